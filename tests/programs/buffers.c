// The usual ways of reading a line and cutting off its end, with no bound that the code shows.
#include <stdio.h>
#include <string.h>

int main(void) {
    char line[64], copy[64], joined[128], *second = NULL;
    size_t size = 0;
    if (!fgets(line, sizeof line, stdin)) return 1;
    line[strcspn(line, "\n")] = 0;
    strcpy(copy, line);
    int length = strlen(copy);
    long read = getline(&second, &size, stdin);
    if (read < 1) return 2;
    second[read - 1] = 0;
    sprintf(joined, "%d-%ld", length, read);
    printf("%d %x", length, copy[0]);
    printf(", %d %x", (int)read, second[0]);
    printf("\n");
    const char *blank = strchr(line, ' '), *digit = strchr("0123456789", second[0]);
    if ((blank && (int)(blank - line) == 1) || (digit && (int)(digit - "0123456789") == 1)) puts("one");
    return puts(joined) < 0;
}
