// A crackme: a stack machine on the heap checks a word. Its byte code comes from a file.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { END, PUSH, LETTER, ADD, XOR, EQUAL, AND, SKIP_IF, SAY };
struct machine {
    unsigned next, depth;
    unsigned char stack[16];
    char word[12];
};

static void farewell(void) { puts("bye"); }

static unsigned char *load(void) {
    FILE *file = fopen("code.bin", "rb");
    if (!file) exit(2);
    unsigned char *code = malloc(256);
    fread(code, 1, 256, file);
    fclose(file);
    return code;
}

int main(int argc, char **argv) {
    struct machine *m = calloc(1, sizeof *m);
    atexit(farewell);
    printf("word? ");
#if defined LOADS_LATE
    if (scanf("%11s", m->word) != 1) return 1;
    unsigned char *code = load();
#elif defined BY_ARGUMENT
    unsigned char *code = load();
    strncpy(m->word, argv[1], sizeof m->word - 1);
#else
    unsigned char *code = load();
    if (!fgets(m->word, sizeof m->word, stdin)) return 1;
#endif
    for (;;) {
        unsigned char op = code[m->next], operand = code[m->next + 1], *top = m->stack + m->depth;
        m->next += 2;
        switch (op) {
        case PUSH: *top = operand, m->depth++; break;
        case LETTER: *top = m->word[operand], m->depth++; break;
        case ADD: top[-2] += top[-1], m->depth--; break;
        case XOR: top[-2] ^= top[-1], m->depth--; break;
        case EQUAL: top[-2] = top[-2] == top[-1], m->depth--; break;
        case AND: top[-2] &= top[-1], m->depth--; break;
        case SKIP_IF: m->depth--; if (top[-1]) m->next += operand; break;
        case SAY: putchar(operand); break;
        default: return operand;
        }
    }
}
