// A VM inside a VM: the stack machine runs an accumulator machine, whose program says:
//
//     while (b != 0) { t = a % b; a = b; b = t; }
//     return a;
#include "vm.h"

enum { A, B, T, PC, ACCUMULATOR, OPCODE, OPERAND };
enum { TAKE, PUT, MODULO, GO, GO_IF_ZERO, STOP };

static const uint8_t inner[] = {
    TAKE, B, GO_IF_ZERO, 20,
    TAKE, A, MODULO, B, PUT, T,
    TAKE, B, PUT, A, TAKE, T, PUT, B,
    GO, 0,
    [20] = TAKE, A, STOP, 0,
};

enum { FETCH = 8, ON_TAKE = 68, ON_PUT = 76, ON_MODULO = 84, ON_GO_IF_ZERO = 96, ON_GO = 104 };
#define WHEN(opcode) GET, OPCODE, PUSH, opcode, EQUAL, JUMP_NONZERO, ON_##opcode

static const uint8_t outer[] = {
    PUSH, 0, SET, PC, JUMP, FETCH,
    [FETCH] = GET, PC, LOAD8, SET, OPCODE,
    GET, PC, PUSH, 1, ADD, LOAD8, SET, OPERAND,
    GET, PC, PUSH, 2, ADD, SET, PC,
    WHEN(TAKE), WHEN(PUT), WHEN(MODULO), WHEN(GO), WHEN(GO_IF_ZERO),
    GET, ACCUMULATOR, RETURN,
    [ON_TAKE] = GET, OPERAND, GET_AT, SET, ACCUMULATOR, JUMP, FETCH,
    [ON_PUT] = GET, ACCUMULATOR, GET, OPERAND, SET_AT, JUMP, FETCH,
    [ON_MODULO] = GET, ACCUMULATOR, GET, OPERAND, GET_AT, REM, SET, ACCUMULATOR, JUMP, FETCH,
    [ON_GO_IF_ZERO] = GET, ACCUMULATOR, JUMP_NONZERO, FETCH, JUMP, ON_GO,
    [ON_GO] = GET, OPERAND, SET, PC, JUMP, FETCH,
};

uint32_t gcd(uint32_t a, uint32_t b) { return run(outer, (void *)inner, a, b, 0); }
