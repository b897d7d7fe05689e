// Control-flow flattening: every block returns to one dispatcher. Before flattening it read:
//
//     for (i = 0, value = 0; i < length; i++) {
//         digit = text[i] - '0';
//         if (digit > 9) return -1;
//         value = value * 10 + digit;
//     }
//     return value;
#include <stdint.h>

enum { START = 0x3a91c4e7, TEST = 0x71d02b58, READ = 0x0c6f93a2, APPEND = 0x5be8471d, NEXT = 0x248d6ef0,
       REJECT = 0x6903b5cb, DONE = 0x17f4da36 };

uint32_t parse_number(const uint8_t *text, uint32_t length) {
    uint32_t state = START, i = 0, value = 0, digit = 0;
    for (;;) {
        switch (state) {
        case APPEND: value = value * 10 + digit; state = NEXT; break;
        case DONE: return value;
        case READ: digit = text[i] - '0'; state = digit > 9 ? REJECT : APPEND; break;
        case START: i = value = 0; state = TEST; break;
        case REJECT: value = -1; state = DONE; break;
        case NEXT: i++; state = TEST; break;
        case TEST: state = i < length ? READ : DONE; break;
        }
    }
}
