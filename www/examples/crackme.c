// A whole program that asks for a password, and checks it under a VM. The byte code says:
//
//     for (key = 91, i = 0; i != 8; i++) {
//         wrong |= text[i] ^ key ^ low;
//         low = low >> 8 | high << 24, high >>= 8, key = key * 5 + 3;
//     }
//     return (wrong & 255 | text[8]) == 0;
#include "vm.h"
#include <stdio.h>

enum { WRONG, KEY, INDEX, LOW, HIGH };
enum { ROUND = 14 };

static const uint8_t code[] = {
    CONSTANT(0xa583a42e), SET, LOW, CONSTANT(0x849c8a8d), SET, HIGH,
    [ROUND] = GET, INDEX, LOAD8, GET, KEY, XOR, GET, LOW, XOR, GET, WRONG, OR, SET, WRONG,
    GET, LOW, PUSH, 8, SHR, GET, HIGH, CONSTANT(1 << 24), MUL, OR, SET, LOW,
    GET, HIGH, PUSH, 8, SHR, SET, HIGH,
    GET, KEY, PUSH, 5, MUL, PUSH, 3, ADD, SET, KEY,
    GET, INDEX, PUSH, 1, ADD, SET, INDEX,
    GET, INDEX, PUSH, 8, EQUAL, JUMP_ZERO, ROUND,
    GET, WRONG, PUSH, 255, AND, PUSH, 8, LOAD8, OR, PUSH, 0, EQUAL, RETURN,
};

__attribute__((noinline)) uint32_t check(char *text) { return run(code, text, 0, 91, 0); }

int main(void) {
    char text[16] = {0};
    printf("Password: ");
    int is_right = scanf("%15s", text) == 1 && check(text);
    puts(is_right ? "Correct!" : "Wrong.");
    return !is_right;
}
