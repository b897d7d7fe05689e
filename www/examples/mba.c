// Mixed Boolean-arithmetic under a VM. All of the byte code comes to `(x + y) ^ 0x5eedc0de`.
#include "vm.h"

enum { X, Y, SUM, KEY };

static const uint8_t code[] = {
    // sum = 3 * (x | ~y) + (~x | y) - 2 * ~y - 2 * ~(x ^ y)
    PUSH, 3, GET, X, GET, Y, NOT, OR, MUL,
    GET, X, NOT, GET, Y, OR, ADD,
    PUSH, 2, GET, Y, NOT, MUL, SUB,
    PUSH, 2, GET, X, GET, Y, XOR, NOT, MUL, SUB, SET, SUM,
    // sum += (x & y) * (x | y) + (x & ~y) * (~x & y) - x * y, which is zero
    GET, X, GET, Y, AND, GET, X, GET, Y, OR, MUL,
    GET, X, GET, Y, NOT, AND, GET, X, NOT, GET, Y, AND, MUL, ADD,
    GET, X, GET, Y, MUL, SUB, GET, SUM, ADD, SET, SUM,
    // return (sum | key) - (sum & key)
    CONSTANT(0x5eedc0de), SET, KEY,
    GET, SUM, GET, KEY, OR, GET, SUM, GET, KEY, AND, SUB, RETURN,
};

uint32_t mix(uint32_t x, uint32_t y) { return run(code, 0, x, y, 0); }
