// Functions under a stack machine, each needing something else of a patch. `driver.c` calls them.
#include "protected.h"

int snprintf(char *, size_t, const char *, ...);
size_t strlen(const char *);

enum { PUSH, GET, SET, ADD, SUB, MUL, REM, XOR, AND, SHR, BELOW, LOAD8, ADDRESS, COUNT, NATIVE, JUMP, JUMP_ZERO, RETURN };
enum { TABLE, GREETING, TOTAL };
enum { LENGTH, FORMAT, CALL_BACK, CHOOSE };

EXPORTED unsigned total;
static const unsigned char table[16] = {3, 1, 4, 1, 5, 9, 2, 6, 5, 3, 5, 8, 9, 7, 9, 3};
static const char greeting[] = "patched";

static inline __attribute__((always_inline)) word choose(word which, word x) {
    switch (which) {
    case 0: return x * 7;
    case 1: return x ^ 0x55;
    case 2: total += x; return 9;
    case 3: return x >> 3;
    case 5: return x % 11;
    case 6: return table[x & 15];
    default: return 0;
    }
}

#define BINARY(result) { word y = *--top, x = top[-1]; top[-1] = (result); break; }

static inline __attribute__((always_inline)) word run(const unsigned char *code, word a, word b) {
    word registers[4], stack[8], *top = stack;
    registers[0] = a, registers[1] = b;
    for (const unsigned char *pc = code;;) {
        switch (*pc++) {
        case PUSH: *top++ = *pc++; break;
        case GET: *top++ = registers[*pc++]; break;
        case SET: registers[*pc++] = *--top; break;
        case ADD: BINARY(x + y)
        case SUB: BINARY(x - y)
        case MUL: BINARY(x * y)
        case REM: BINARY(x % y)
        case XOR: BINARY(x ^ y)
        case AND: BINARY(x & y)
        case SHR: BINARY(x >> (y & 31))
        case BELOW: BINARY(x < y)
        case LOAD8: top[-1] = *(const unsigned char *)top[-1]; break;
        case ADDRESS: *top++ = *pc == TABLE ? (word)table : *pc == GREETING ? (word)greeting : (word)&total, pc++; break;
        case COUNT: top[-1] = total += top[-1]; break;
        case NATIVE:
            switch (*pc++) {
            case LENGTH: top[-1] = strlen((const char *)top[-1]); break;
            case FORMAT: BINARY(snprintf((char *)x, 40, "%s %u %u %u %u %u", greeting, (unsigned)y, 2, 3, 4, 5))
            case CALL_BACK: BINARY(((callback *)x)(y))
            default: BINARY(choose(x, y))
            }
            break;
        case JUMP: pc = code + *pc; break;
        case JUMP_ZERO: pc = *--top ? pc + 1 : code + *pc; break;
        default: return top[-1];
        }
    }
}

#define PROTECTED(a, b, ...) static const unsigned char code[] = {__VA_ARGS__, RETURN}; return run(code, (word)(a), (word)(b));

// A loop with a division.
word gcd(word a, word b) {
    PROTECTED(a, b, GET, 1, JUMP_ZERO, 17, GET, 1, GET, 0, GET, 1, REM, SET, 1, SET, 0, JUMP, 0, GET, 0)
}

// A table of the file, and a variable that a program may hold in its library's place.
word count(word a, word b) {
    PROTECTED(a, b, ADDRESS, TABLE, GET, 0, PUSH, 15, AND, ADD, LOAD8, GET, 1, ADD, COUNT)
}

// An address that is returned as a number, so that only its value says what it is.
word address(word a, word b) {
    PROTECTED(a, b, ADDRESS, GREETING, GET, 0, PUSH, 3, AND, ADD)
}

// The distance from an address.
word distance(word a, word b) {
    PROTECTED(a, b, GET, 0, ADDRESS, GREETING, SUB)
}

// Imports, one with more arguments than registers.
word format(char *text, word b) {
    PROTECTED(text, b, GET, 0, GET, 1, NATIVE, FORMAT, GET, 0, NATIVE, LENGTH, MUL)
}

// A value that lives across a call, which unwinds the stack.
word call_back(callback *function, word b) {
    PROTECTED(function, b, GET, 0, GET, 1, NATIVE, CALL_BACK, GET, 1, XOR)
}

// A jump table.
word branch(word a, word b) {
    PROTECTED(a, b, GET, 0, GET, 1, NATIVE, CHOOSE)
}

// A frame of several pages.
word spread(word a, word b) {
    volatile unsigned char cells[3 << 12];
    cells[a & 0x1fff] = 0, cells[b & 0x1fff] = 1;
    PROTECTED(cells[a & 0x1fff], b, GET, 0, GET, 1, ADD)
}

// Floating point, in vector registers or on the x87.
double scale(word a, double x) {
    static const unsigned char code[] = {GET, 0, PUSH, 7, AND, RETURN};
    double step = (int)run(code, a, 0);
    return x < step ? (x - step) / 4 : (float)(x * step) + 0.5;
}

word tally(unsigned *counter, word b) {
    PROTECTED(__atomic_fetch_add(counter, 3, __ATOMIC_SEQ_CST), b, GET, 0, GET, 1, XOR)
}
