// Interpreters whose byte code is in writable data, beside real globals.
//! build -O0 -no-pie -fno-pic
//! build -O2 -no-pie -fno-pic
//! build -O1 -m32 -no-pie -fno-pic
#include <stdint.h>

enum { END = 3, SET = 11, ADD = 24, MUL = 30, SHIFT = 47, SKIP = 52, JUMP = 68, GLOBAL = 75, COUNT = 81, PEEK = 99 };

int before = 2;
// while (r1) { r0 = r0 * 7 + r1; r1 >>= 3; } return r0;
#define LOOP SET, 2, 7, SKIP, 1, 15, MUL, 0, 2, ADD, 0, 1, SHIFT, 1, 3, JUMP, 0, -12, END, 0, 0
int8_t loop[] = {LOOP};
// if (mode) r0 += r1; r0 *= r1; return r0;
int8_t asks[] = {GLOBAL, 2, 0, SKIP, 2, 6, ADD, 0, 1, MUL, 0, 1, END, 0, 0};
int mode = 1;
// counts[r0 & 3] += r1; counts[1] += r0; return counts[r1 & 3];
int8_t counting[] = {COUNT, 0, 1, SET, 2, 1, COUNT, 2, 0, PEEK, 0, 1, END, 0, 0};

#define HANDLERS(CASE, pc) \
    CASE(END) return r[pc[1]]; \
    CASE(SET) r[pc[1]] = pc[2]; \
    CASE(ADD) r[pc[1]] += r[pc[2]]; \
    CASE(MUL) r[pc[1]] *= r[pc[2]]; \
    CASE(SHIFT) r[pc[1]] >>= pc[2]; \
    CASE(SKIP) pc += r[pc[1]] ? 0 : pc[2] - 3; \
    CASE(JUMP) pc += pc[2] - 3; \
    CASE(GLOBAL) r[pc[1]] = mode; \
    CASE(COUNT) counts[r[pc[1]] & 3] += r[pc[2]]; \
    CASE(PEEK) r[pc[1]] = counts[r[pc[2]] & 3];
#define STATE uint32_t r[4] = {a, b}, counts[4] = {0}
#define AS_CASE(opcode) break; case opcode:
#define AS_TEST(opcode) else if (*(volatile int8_t *)pc == opcode)
#define AS_LABEL(opcode) pc += 3; goto next; opcode##_:

static uint32_t by_switch(int8_t *pc, uint32_t a, uint32_t b) {
    for (STATE;; pc += 3) switch (*pc) { HANDLERS(AS_CASE, pc) }
}

static uint32_t by_tests(int8_t *pc, uint32_t a, uint32_t b) {
    for (STATE;; pc += 3) if (0); HANDLERS(AS_TEST, pc)
}

static uint32_t by_search(int8_t *pc, uint32_t a, uint32_t b) {
#define ENTRY(opcode) {opcode, &&opcode##_}
    static volatile struct { int8_t opcode; void *handler; } table[] = {
        ENTRY(END), ENTRY(SET), ENTRY(ADD), ENTRY(MUL), ENTRY(SHIFT),
        ENTRY(SKIP), ENTRY(JUMP), ENTRY(GLOBAL), ENTRY(COUNT), ENTRY(PEEK),
    };
    STATE;
next:;
    int low = 0, high = 9;
    while (low < high) {
        int middle = (low + high) / 2;
        if (table[middle].opcode < *pc) low = middle + 1; else high = middle;
    }
    goto *table[low].handler;
    HANDLERS(AS_LABEL, pc)
    pc += 3;
    goto next;
}

static int8_t *volatile global_pc;

static uint32_t by_globals(int8_t *start, uint32_t a, uint32_t b) {
    static uint32_t r[4], counts[4];
    r[0] = a, r[1] = b;
    for (global_pc = start;; global_pc += 3) switch (*global_pc) { HANDLERS(AS_CASE, global_pc) }
}

//= loops 1
//= at-most 11
//= has [byte-code]
//= has vm: program counter in
uint32_t loop_by_switch(uint32_t a, uint32_t b) {
    return by_switch(loop, a, b);
}

//= loops 1
//= at-most 11
uint32_t loop_by_tests(uint32_t a, uint32_t b) {
    return by_tests(loop, a, b);
}

//= loops 1
//= at-most 11
uint32_t loop_by_search(uint32_t a, uint32_t b) {
    return by_search(loop, a, b);
}

//= loops 1
//= lacks switch
uint32_t scratch_is_found(uint32_t a, uint32_t b) {
    return by_globals(loop, a, b);
}

//= with --private .bss
//= lacks store
//= at-most 11
uint32_t scratch_is_private(uint32_t a, uint32_t b) {
    return by_globals(loop, a, b);
}

//= has global @mode
//= at-most 8
uint32_t a_real_global_stays(uint32_t a, uint32_t b) {
    return by_switch(asks, a, b);
}

//= has [16] at
//= at-most 24
uint32_t array_beside_the_registers(uint32_t a, uint32_t b) {
    return by_switch(counting, a, b);
}

static int8_t hidden[] = {LOOP};
int8_t *decoded;
void *malloc(__SIZE_TYPE__);

//= with --no-startup
//= has try --startup
uint32_t needs_startup(uint32_t a, uint32_t b) {
    return by_search(decoded, a, b);
}

//= with --startup
//= loops 1
//= at-most 11
uint32_t after_startup(uint32_t a, uint32_t b) {
    return by_switch(decoded, a, b);
}

int main(int count) {
    decoded = malloc(sizeof hidden);
    for (int i = 0; i < sizeof hidden; i++) decoded[i] = hidden[i];
    return after_startup(count, count);
}

#define TIMES_8(x) x x x x x x x x
__attribute__((noinline)) void large(volatile uint32_t *p) { TIMES_8(TIMES_8(TIMES_8(p[0] += p[1]; p[1] ^= p[0];))) }

// Much plain code beside an interpreter does not make it a plain callee.
//= with --keep-call large
//= loops 1
//= has vm: program counter in
uint32_t beside_a_large_callee(uint32_t a, uint32_t b, uint32_t *p) {
    large(p);
    return by_switch(loop, a, b);
}

//= with --keep-call large
//= loops 1
//= has vm: program counter in
uint32_t started_beside_a_large_callee(uint32_t a, uint32_t b, uint32_t *p) {
    large(p);
    return by_switch(decoded, a, b);
}
