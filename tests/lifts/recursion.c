// Byte code that calls itself, to a depth that an argument decides.
//! build -O0 -shared -fPIC
//! build -O2 -shared -fPIC
//! build -O1 -m32 -no-pie -fno-pic -nostdlib
#include <stdint.h>

enum { HALT, PUSH, ARGUMENT, ADD, SUBTRACT, SKIP_IF_SMALL, CALL, RETURN, DOWN, UP, COUNT };

// f(n) = n < 2 ? n : f(n - 1) + f(n - 2), with its argument and result on the stack.
__attribute__((used)) static uint8_t stack_code[] = {
    CALL, 3, HALT,
    /* 3 */ ARGUMENT, SKIP_IF_SMALL, 20,
    ARGUMENT, PUSH, 1, SUBTRACT, CALL, 3, ARGUMENT, PUSH, 2, SUBTRACT, CALL, 3, ADD, RETURN,
    /* 20 */ ARGUMENT, RETURN,
};

// f() { if (n < 2) sum += n; else { n--; f(); n--; f(); n += 2; } }
__attribute__((used)) static uint8_t register_code[] = {
    CALL, 3, HALT,
    /* 3 */ SKIP_IF_SMALL, 14, DOWN, CALL, 3, DOWN, CALL, 3, UP, UP, RETURN,
    /* 14 */ COUNT, RETURN,
};

//= has [returns]
//= lacks interpreter:
uint32_t pointers_on_a_return_stack(uint32_t n) {
    const uint8_t *returns[64], **top = returns, *pc = register_code;
    for (uint32_t sum = 0;;) switch (*pc++) {
        case CALL: *top++ = pc + 1; pc = register_code + *pc; break;
        case RETURN: pc = *--top; break;
        case SKIP_IF_SMALL: pc = n < 2 ? register_code + *pc : pc + 1; break;
        case DOWN: n--; break;
        case UP: n++; break;
        case COUNT: sum += n; break;
        default: return sum;
    }
}

//= has [returns]
//= lacks interpreter:
uint32_t one_stack_for_everything(uint32_t n) {
    uint32_t stack[256];
    int pc = 0, sp = 0, fp = 0;
    stack[sp++] = n;
    for (;;) switch (stack_code[pc++]) {
        case PUSH: stack[sp++] = stack_code[pc++]; break;
        case ARGUMENT: stack[sp++] = stack[fp - 3]; break;
        case ADD: sp--; stack[sp - 1] += stack[sp]; break;
        case SUBTRACT: sp--; stack[sp - 1] -= stack[sp]; break;
        case SKIP_IF_SMALL: pc = stack[--sp] < 2 ? stack_code[pc] : pc + 1; break;
        case CALL: stack[sp++] = fp; stack[sp++] = pc + 1; fp = sp; pc = stack_code[pc]; break;
        case RETURN: stack[fp - 3] = stack[sp - 1]; sp = fp - 2; pc = stack[fp - 1]; fp = stack[fp - 2]; break;
        default: return stack[0];
    }
}

static struct {
    uint16_t pc, depth, returns[64];
    uint32_t n, sum;
} machine;

//= has [returns]
//= lacks interpreter:
uint32_t state_in_a_global(uint32_t n) {
    machine.pc = machine.depth = machine.sum = 0;
    machine.n = n;
    for (;;) {
        uint8_t opcode = register_code[machine.pc++];
        if (opcode == CALL) machine.returns[machine.depth++] = machine.pc + 1, machine.pc = register_code[machine.pc];
        else if (opcode == RETURN) machine.pc = machine.returns[--machine.depth];
        else if (opcode == SKIP_IF_SMALL) machine.pc = machine.n < 2 ? register_code[machine.pc] : machine.pc + 1;
        else if (opcode == DOWN) machine.n--;
        else if (opcode == UP) machine.n++;
        else if (opcode == COUNT) machine.sum += machine.n;
        else return machine.sum;
    }
}
