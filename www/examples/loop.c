// A loop under a VM. The byte code says:
//
//     if (modulus == 0) return 0;
//     for (result = 1; exponent != 0; exponent >>= 1) {
//         if (exponent & 1) result = result * base % modulus;
//         base = base * base % modulus;
//     }
//     return result;
#include "vm.h"

enum { BASE, EXPONENT, MODULUS, RESULT };
enum { TEST = 12, SQUARE = 36, DONE = 56, FAIL = 60 };

static const uint8_t code[] = {
    GET, MODULUS, JUMP_ZERO, FAIL,
    PUSH, 1, SET, RESULT, JUMP, TEST,
    [TEST] = GET, EXPONENT, JUMP_ZERO, DONE,
    GET, EXPONENT, PUSH, 1, AND, JUMP_ZERO, SQUARE,
    GET, RESULT, GET, BASE, MUL, GET, MODULUS, REM, SET, RESULT, JUMP, SQUARE,
    [SQUARE] = GET, BASE, GET, BASE, MUL, GET, MODULUS, REM, SET, BASE,
    GET, EXPONENT, PUSH, 1, SHR, SET, EXPONENT, JUMP, TEST,
    [DONE] = GET, RESULT, RETURN,
    [FAIL] = PUSH, 0, RETURN,
};

uint32_t power(uint32_t base, uint32_t exponent, uint32_t modulus) { return run(code, 0, base, exponent, modulus); }
