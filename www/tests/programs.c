// Functions that put the page in each of its states. `programs.ts` compiles this.
#include "../examples/vm.h"

uint32_t choose(uint32_t x, volatile uint32_t *out) {
    switch (x) {
    case 0: out[0] = 3; return out[1];
    case 1: out[2] = 5; out[3] = 6; return 7;
    case 2: return out[4] * out[5];
    case 3: out[6] += 9; return 1;
    case 4: return out[7] ^ out[8] ^ out[9];
    }
    return 0;
}

uint32_t stuck(uint32_t x) {
    if (x == 7) __asm__ volatile("rdmsr");
    return x + 1;
}

// Byte code that is there only after start-up.
static const uint8_t *volatile unpacked;
static const uint8_t increment[] = {GET, 0, PUSH, 41, ADD, RETURN};

__attribute__((noinline)) uint32_t packed(uint32_t x) { return run(unpacked, 0, x, 0, 0); }

// An interpreter that keeps its program counter in a global.
static const uint8_t *volatile counter;

uint32_t scratchy(uint32_t x) {
    static const uint8_t code[] = {1, 2, 3, 4, 2, 1, 4, 3, 3, 1, 2, 4, 1, 3, 2, 2, 4, 1, 0};
    for (counter = code;;) {
        switch (*counter++) {
        case 0: return x;
        case 1: x *= 3; break;
        case 2: x ^= 5; break;
        case 3: x += x >> 7; break;
        case 4: x = -x; break;
        }
    }
}

// A loop whose variables are globals, as those of some interpreters are.
static volatile uint32_t number, rounds;

uint32_t collatz(uint32_t x) {
    number = (x & 255) + 1;
    uint32_t count = 0;
    for (; number != 1; rounds = ++count) number = number & 1 ? number * 3 + 1 : number >> 1;
    return count;
}

int32_t total;

int32_t bump(int32_t by) { return total += by; }
int32_t peek(void) { return total; }

void classify(uint32_t x, volatile uint32_t *out) {
    switch (x) {
    case 0: case 5: case 10: case 15: case 20: case 25: case 30: case 35: out[0] = 1; break;
    case 1: case 6: case 11: case 16: case 21: case 26: case 31: case 36: out[1]; break;
    case 2: case 7: case 12: case 17: case 22: case 27: case 32: case 37: *(volatile uint8_t *)out = 2; break;
    case 3: case 8: case 13: case 18: case 23: case 28: case 33: case 38: *(volatile uint8_t *)out; break;
    }
}

// No input that can be found takes its branch.
void guarded(uint32_t x, volatile uint32_t *out) {
    uint32_t hash = x;
#pragma clang loop unroll(disable)
    for (int round = 0; round < 200; round++) hash = (hash ^ hash >> 15) * 0x2c1b3c6d + x;
    if (hash == 0x12345678) *out = 1;
}

uint32_t markup(uint32_t x) __asm__("<img src=x onerror=alert(1)>");
uint32_t markup(uint32_t x) { return x * 3; }

void five_hundred_blocks(volatile uint32_t *p) {
#pragma clang loop unroll(full)
    for (uint32_t i = 0; i < 250; i++) {
        if (p[i] > i) p[i + 1] += i + 1;
    }
}

#ifdef LONG_RUN
#define LIST_10(...) __VA_ARGS__, __VA_ARGS__, __VA_ARGS__, __VA_ARGS__, __VA_ARGS__, \
                     __VA_ARGS__, __VA_ARGS__, __VA_ARGS__, __VA_ARGS__, __VA_ARGS__

uint32_t long_run(uint32_t x) {
    static const uint8_t code[] = {PUSH, 1, LIST_10(LIST_10(LIST_10(LIST_10(LIST_10(PUSH, 3, MUL))))), GET, 0, ADD, RETURN};
    return run(code, 0, x, 0, 0);
}
#endif

void _start(void) {
    unpacked = increment;
    __asm__ volatile("syscall" : : "a"(60), "D"(packed(1)));
}
