// The C library: formats, streams, files, numerals, callbacks and jumps.
#define _GNU_SOURCE
#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>
#include <wchar.h>

static jmp_buf escape;
static __thread int own = 7;

static void say(const char *format, ...) {
    char text[200];
    va_list list;
    va_start(list, format);
    printf("%d ", vsnprintf(text, sizeof text, format, list));
    va_end(list);
    puts(text);
}

static int by_tens(const void *a, const void *b) { return *(int *)a / 10 - *(int *)b / 10; }
static int leave(const void *a, const void *b) { longjmp(escape, 3); }
static void at_end(void) { puts("at exit"); }
__attribute__((destructor)) static void last(void) { puts("destructor"); }

static void formats(void) {
    say("%5d|%-5d|%05d|%+d|% d|%.3d|%.0d|%#x|%#o|%#X|%hhd|%hu", 1, 2, -3, 4, 5, 6, 0, 255, 8, 171, 200, 70000);
    say("%lld %llx %zu %c|%3c|%-6s|%.2s|%*d|%.*s|%%", -1LL << 40, 1ULL << 63, (size_t)9, 'a', 'b', "cd", "efg", -4, 1, 1, "hi");
    say("%f %.0f %e %g %g %g %#g %8.3f %a %.1a %G", 1.5, 2.5, 12345.678, 1e-5, 1e6, 100.0, 1.0, -3.14159, 0.75, 1.96875, 1e-10);
    say("%f %5.1f %Lf %d %Lg %ls", INFINITY, -0.04, 2.5L, 3, 1e3L, L"wide");
    say("%3$s %1$d %2$.1f %1$x", 42, 0.25, "third");
    printf("%d %d %d %d %d %d %d %.1f %.1f\n", 1, 2, 3, 4, 5, 6, 7, 8.0, 9.0);
    char small[4];
    signed char count;
    printf("%d ", snprintf(small, sizeof small, "%300d%hhn", 1, &count));
    printf("[%s] %d\n", small, count);

    int a = 0, b = 0, used = 0;
    double real = 0;
    char word[9] = "", set[9] = "";
    a = sscanf(" 12,0x1f 2.5e1 abcdef]x-y", "%*d,%i%lf %3s%8[]a-f]%n%d", &b, &real, word, set, &used, &a);
    printf("%d %d %g %s %s %d %d\n", a, b, real, word, set, used, sscanf(" ", "%d", &a));
}

static void text(void) {
    char line[] = "a,b;;c", *end;
    for (char *token = strtok(line, ",;"); token; token = strtok(0, ",;")) fputs(token, stdout);
    const char *volatile sample = "hello world";
    printf(" %s %s %zu %d %d\n", strstr(sample, "o w"), strrchr(sample, 'o'), strcspn(sample, "wd"), strncasecmp(sample, "HELLO", 5), strcmp(sample, "z") < 0);
    for (int c = -1; c < 130; c += 9) printf("%d%d%d%d%x ", !!isalpha(c), !!ispunct(c), !!isspace(c), !!isxdigit(c), toupper(c));
    printf("\n%ld ", strtol("-0777z", &end, 0));
    long long huge = strtoll("99999999999999999999", 0, 10);
    printf("%s %lld %d %g\n", end, huge, errno == ERANGE, strtod("-1.25e2", 0));
    volatile double two = 2;
    printf("%.6f %.6f %.3f %g\n", pow(two, 0.3), sin(two), logf(two), fmod(7, two));
    time_t moment = 951827696;
    strftime(line, sizeof line, "%b%d", gmtime(&moment));
    printf("%s %s", line, asctime(gmtime(&moment)));
}

static void files(const char *name) {
    char line[32], *whole = 0;
    size_t room = 0;
    struct stat status;
    FILE *file = fopen(name, "r");
    fseek(file, 0, SEEK_END);
    fstat(fileno(file), &status);
    printf("%ld %d ", ftell(file), (int)status.st_size);
    rewind(file);
    ungetc(getc(file) + 1, file);
    fputs(fgets(line, sizeof line, file), stdout);
    printf("%zu", fread(line, 2, 16, file));
    printf(" %d %.3s\n", !!feof(file), (char *)mmap(0, 4096, PROT_READ, MAP_PRIVATE, open(name, O_RDONLY), 0));
    if (!fopen("/absent", "r")) puts(strerror(errno));

    int number;
    while (scanf("%d", &number) == 1) printf("<%d>", number);
    while (getline(&whole, &room, stdin) > 0) printf("[%s]", whole);
}

int main(int argc, char **argv) {
    atexit(at_end);
    formats();
    text();
    files(argv[1]);
    int items[] = {31, 12, 25, 4, 47, 58}, key = 20;
    qsort(items, 6, sizeof *items, by_tens);
    printf("%d %d %d\n", items[0], items[5], *(int *)bsearch(&key, items, 6, sizeof *items, by_tens));
    int jumped = setjmp(escape);
    if (!jumped) qsort(items, 6, sizeof *items, leave);
    srand(1337);
    printf("%d %d %d\n", jumped, rand(), own++);
    fflush(stdout);
    write(1, "direct\n", 7);
    fputs("complaint\n", stderr);
    return 42;
}
