// What may be frozen, what is the interpreter's own, and how far a local reaches: with no options.
//! build -O0
//! build -O2
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { STOP, SET, TAKE, ADD, TRIPLE, DOWN, AGAIN };
// sum = 0; for (n = 3; n--;) sum = sum * 3 + x;
#define PROGRAM {SET, 0, 0, SET, 1, 3, TAKE, 2, 0, TRIPLE, 0, 0, ADD, 0, 2, DOWN, 1, 0, AGAIN, 1, 9, STOP, 0, 0}
static const uint8_t fixed[] = PROGRAM;
struct machine {
    uint8_t input[8];
    uint32_t next, cell[3];
};

#define RUN(m, code, x)                                                                       \
    for ((m)->next = 0;;) {                                                                   \
        uint8_t op = (code)[(m)->next], a = (code)[(m)->next + 1], b = (code)[(m)->next + 2]; \
        (m)->next += 3;                                                                       \
        switch (op) {                                                                         \
        case SET: (m)->cell[a] = b; continue;                                                 \
        case TAKE: (m)->cell[a] = x; continue;                                                \
        case ADD: (m)->cell[a] += (m)->cell[b]; continue;                                     \
        case TRIPLE: (m)->cell[a] *= 3; continue;                                             \
        case DOWN: (m)->cell[a]--; continue;                                                  \
        case AGAIN: if ((m)->cell[a]) (m)->next = b; continue;                                \
        }                                                                                     \
        break;                                                                                \
    }

static struct machine global;
//= lacks store
//= lacks switch
//= has [scratch]
uint32_t state_in_a_global(uint32_t x) {
    RUN(&global, fixed, x)
    return global.cell[0];
}

//= lacks call
//= lacks switch
uint32_t state_and_code_on_the_heap(uint32_t x) {
    struct machine *m = calloc(1, sizeof *m);
    uint8_t *code = memcpy(malloc(64), fixed, sizeof fixed);
    RUN(m, code, x)
    uint32_t result = m->cell[0];
    free(code);
    free(m);
    return result;
}

//= lacks switch
//= once call @read(
uint32_t input_inside_the_state(void) {
    struct machine m = {0};
    read(0, m.input, 4);
    RUN(&m, fixed, m.input[1])
    return m.cell[0];
}

static uint8_t filled_in[32];
__attribute__((constructor)) static void fill_in(void) {
    for (volatile unsigned i = 0; i < sizeof fixed; i++) filled_in[i] = fixed[i];
}

//= lacks switch
//= has [startup]
uint32_t code_from_a_constructor(uint32_t x) {
    struct machine m = {0};
    RUN(&m, filled_in, x)
    return m.cell[0];
}

//= with --no-startup
//= has still an interpreter
//= has try --startup
uint32_t code_that_is_not_there_yet(uint32_t x) {
    struct machine m = {0};
    RUN(&m, filled_in, x)
    return m.cell[0];
}

uint8_t overruled[] = PROGRAM;
//= with --variable overruled --explain
//= has still an interpreter
//= has is a variable: an option says so
uint32_t never_frozen(uint32_t x) {
    struct machine m = {0};
    RUN(&m, overruled, x)
    return m.cell[0];
}

static char plan[16] = "+-*+x";
void change_plan(const char *text) { strncpy(plan, text, 15); }

//= has @plan
//= lacks [byte-code]
//= lacks still an interpreter
int text_that_other_code_changes(int x) {
    for (const char *step = plan; *step; step++) {
        if (*step == '+') x += 5;
        else if (*step == '-') x -= 3;
        else if (*step == '*') x *= 7;
    }
    return x;
}

//= has malloc
int *block_that_outlives_the_call(int x) {
    int *block = malloc(sizeof *block);
    *block = x;
    return block;
}

static __attribute__((noinline)) int next_number(void) {
    short number = 0;
    scanf("%hd", &number);
    return number;
}

//= has [2] at
//= lacks [extent]
int scanned_into_two_bytes(void) {
    return next_number() + 1;
}

//= partial which is undefined on entry
long through_an_undefined_register(void) {
    long value;
    __asm__ volatile("mov 0x80(%%r11), %0" : "=r"(value));
    return value;
}

int main(void) { return 0; }

// Each handler is a function that moves the program counter, and the dispatch is entered in its middle.
void (*volatile handlers[4])(const uint8_t **, uint32_t *);
//= with --no-startup
//= has still an interpreter
uint32_t handlers_that_move_the_counter(const uint8_t *start, uint32_t x) {
    const uint8_t *pc = start;
    int steps = 0;
    if (x & 1) goto second;
    for (; steps < 20; steps++) {
        switch (*pc & 7) {
        case 0: handlers[0](&pc, &x); break;
        case 1: x *= 3; pc++; break;
        case 2: x ^= 77; pc++; break;
        case 3: x >>= 1; pc++; break;
        case 4: second: handlers[1](&pc, &x); break;
        default: return x;
        }
    }
    return x;
}
