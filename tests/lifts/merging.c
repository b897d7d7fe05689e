// Paths that meet, and the phis that they need.
//! build -O0 -shared -fPIC
//! build -O1 -m32 -shared -fPIC -fno-unroll-loops
#include <stdint.h>

#define DIAMOND(n) if (a >> (n) & 1) { *p = x; x = x * 3 + (n); } else { x ^= x >> 5; }
#define FOUR(n) DIAMOND(n) DIAMOND(n + 1) DIAMOND(n + 2) DIAMOND(n + 3)

// All paths would be 2^24, and the budget is about twenty times the code.
//= with --max-steps 10000
//= at-most 330
uint32_t twenty_four_diamonds(uint32_t a, uint32_t x, volatile uint32_t *p) {
    FOUR(0) FOUR(4) FOUR(8) FOUR(12) FOUR(16) FOUR(20)
    return x;
}

//= once mul
//= has switch
uint32_t five_ways_meet(uint32_t a, uint32_t b) {
    volatile uint32_t x;
    switch (a) {
    case 10: x = b + 1; break;
    case 11: x = b ^ 9; break;
    case 12: x = b >> 3; break;
    case 14: x = b | 64; break;
    default: x = 0;
    }
    return x * b;
}

//= once mul
uint32_t short_circuit(uint32_t a, uint32_t *p) {
    volatile uint32_t x = 1;
    if ((a > 5 && p[0]) || (a & 1 && p[1] == 3)) x = p[2];
    return x * a;
}

//= lacks store
uint32_t half_built(uint32_t a, uint8_t b) {
    volatile union { uint32_t whole; uint8_t bytes[4]; } cell;
    cell.bytes[0] = b;
    if (a & 1) cell.bytes[1] = 1; else { cell.bytes[1] = b; cell.bytes[2] = 9; }
    if (a & 1) cell.bytes[2] = 3;
    cell.bytes[3] = 0;
    return cell.whole;
}

//= loops 2
uint32_t nested_loops(uint8_t a, uint8_t b) {
    volatile uint32_t sum = 0;
    for (int i = 0; i < a; i++)
        for (int j = 0; j < b; j++) sum = sum * 5 + (i ^ j);
    return sum;
}

//= loops 1
//= at-most 14
uint32_t long_loop(uint32_t x) {
    for (int i = 0; i < 100000; i++) x = x * 33 ^ x >> 7;
    return x;
}

//= at-most 2
uint32_t loop_that_leaves_nothing(uint32_t x) {
    volatile uint32_t key = 1;
    for (int i = 0; i < 1000; i++) key = key * 33 + i;
    return x ^ key;
}

//= inferred
//= has (%a0: ptr, %a1: u32) -> u32
//= loops 1
uint32_t with_no_signature(uint8_t *p, uint32_t n) {
    volatile uint32_t sum = 0;
    for (n &= 63; n; n--) sum = sum * 31 + *p++;
    return sum;
}
