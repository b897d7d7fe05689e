// A program that needs a data file, and calls itself. `programs.ts` compiles this.
#include <stdio.h>

__attribute__((noinline)) unsigned paths(unsigned n) { return n < 2 ? 1 : paths(n - 1) * 3 + paths(n - 2); }

__attribute__((noinline)) unsigned twice(unsigned n) { return paths(n & 7) ^ paths(n >> 29); }

int main(int count, char **words) {
    char line[32];
    FILE *file = fopen("data/greeting.txt", "r");
    if (!file || !fgets(line, sizeof line, file)) return 3;
    printf("%s, %s! %u\n", line, count > 1 ? words[1] : "nobody", twice(count));
    return 0;
}
