// A small stack machine, as a protector would put in place of a function's code.
#include <stdint.h>

enum {
    PUSH = 1, PUSH32, GET, SET, GET_AT, SET_AT, LOAD8, LOAD32, STORE32,
    ADD, SUB, MUL, REM, AND, OR, XOR, NOT, SHR, BELOW, EQUAL,
    JUMP, JUMP_ZERO, JUMP_NONZERO, RETURN,
};

#define CONSTANT(x) PUSH32, (x) & 255, (x) >> 8 & 255, (x) >> 16 & 255, (x) >> 24 & 255
#define BINARY(result) { uint32_t y = *--top, x = top[-1]; top[-1] = (result); break; }

// Runs `code` with the arguments in registers 0 to 2. Loads and stores are relative to `memory`.
static inline __attribute__((always_inline))
uint32_t run(const uint8_t *code, void *memory, uint32_t a, uint32_t b, uint32_t c) {
    uint32_t registers[8], stack[16], *top = stack;
    registers[0] = a, registers[1] = b, registers[2] = c;
    for (const uint8_t *pc = code;;) {
        switch (*pc++) {
        case PUSH: *top++ = *pc++; break;
        case PUSH32: __builtin_memcpy(top++, pc, 4); pc += 4; break;
        case GET: *top++ = registers[*pc++]; break;
        case SET: registers[*pc++] = *--top; break;
        case GET_AT: top[-1] = registers[top[-1]]; break;
        case SET_AT: top -= 2; registers[top[1]] = top[0]; break;
        case LOAD8: top[-1] = ((uint8_t *)memory)[top[-1]]; break;
        case LOAD32: top[-1] = ((uint32_t *)memory)[top[-1]]; break;
        case STORE32: top -= 2; ((uint32_t *)memory)[top[1]] = top[0]; break;
        case ADD: BINARY(x + y)
        case SUB: BINARY(x - y)
        case MUL: BINARY(x * y)
        case REM: BINARY(x % y)
        case AND: BINARY(x & y)
        case OR: BINARY(x | y)
        case XOR: BINARY(x ^ y)
        case NOT: top[-1] = ~top[-1]; break;
        case SHR: BINARY(x >> (y & 31))
        case BELOW: BINARY(x < y)
        case EQUAL: BINARY(x == y)
        case JUMP: pc = code + *pc; break;
        case JUMP_ZERO: pc = *--top ? pc + 1 : code + *pc; break;
        case JUMP_NONZERO: pc = *--top ? code + *pc : pc + 1; break;
        case RETURN: return top[-1];
        default: __builtin_trap();
        }
    }
}
