// A stack machine that branches on each bit of its input, and compares with a three-way instruction.
#include <stdio.h>

enum { HALT, PUSH, READ, SPLIT, SWAP, DUP, DROP, ADD, XOR, JZ, JMP, CMP, JNE, SAY };

// Reads a byte as a number in base 2 with its digits in reverse, down to a marker, and compares that with `want`.
#define BYTE(want) \
    PUSH, 99, READ, SPLIT, PUSH, 0, \
    SWAP, DUP, PUSH, 99, XOR, JZ, 15, \
    DROP, SWAP, DUP, ADD, SWAP, JZ, 5, DROP, PUSH, 1, ADD, DUP, DROP, JMP, -22, \
    DROP, DROP, PUSH, want, CMP, JNE

static const signed char code[] = {BYTE(0x76), BYTE(0x56), BYTE(0x4e), SAY, 'Y', HALT};

int main(void) {
    unsigned char stack[64], *top = stack, byte;
    const signed char *pc = code;
    int order = 0;
    for (;;) {
        switch (*pc++) {
        case PUSH: *++top = *pc++; break;
        case READ: *++top = getchar(); break;
        case SPLIT:
            byte = *top--;
            for (int bit = 7; bit >= 0; bit--) *++top = byte >> bit & 1;
            break;
        case SWAP: byte = top[0], top[0] = top[-1], top[-1] = byte; break;
        case DUP: top[1] = top[0], top++; break;
        case DROP: top--; break;
        case ADD: top[-1] += top[0], top--; break;
        case XOR: top[-1] ^= top[0], top--; break;
        case JZ: pc += *top ? 1 : *pc + 1; break;
        case JMP: pc += *pc + 1; break;
        case CMP:
            if (top[-1] < top[0]) order = -1;
            else if (top[-1] > top[0]) order = 1;
            else if (top[-1] == top[0]) order = 0;
            top -= 2;
            break;
        case JNE:
            if (order) return puts("N") < 0;
            break;
        case SAY: putchar(*pc++); break;
        default: return 0;
        }
    }
}
