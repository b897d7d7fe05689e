// Calls much of the C library, before and after its first input. It is linked statically.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int letters;

// It acts as `getchar` does, and is not the library's.
static int next_letter(void) {
    letters++;
    return getchar();
}

static void bye(void) { puts("bye"); }

int main(void) {
    char word[32] = "", line[32] = "";
    int number = 0;
    atexit(bye);
    printf("%s, %d words: ", "please", 2);
    fflush(stdout);
    if (scanf("%d %15s", &number, word) != 2) exit(3);
    next_letter();
    fgets(line, sizeof line, stdin);
    fprintf(stderr, "%d\n", letters);
    if (strlen(word) == (size_t)number && !strcmp(line, "open\n")) fputs("right\n", stdout);
    return memcmp(word, line, (number & 3) + 1) == 0;
}
