// Calls each function that is linked in, in a process of its own, and prints all that it does.
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#define FUNCTIONS(X) X(0) X(1) X(2) X(3) X(4) X(5) X(6) X(7) X(8) X(9) X(10) X(11)
#define DECLARE(n) __attribute__((weak)) uint32_t f##n(uint32_t, uint32_t, unsigned char *, const char **);
#define LIST(n) f##n,
FUNCTIONS(DECLARE)

int note(const char *text, uint32_t number) { return printf("note %s %u\n", text, number); }
uint64_t widen(uint32_t number) { return number * 0x9e3779b97f4a7c15; }
void fill(char *to, uint32_t count) {
    for (uint32_t i = 0; i < count; i++) to[i] = 'a' + count + i;
}

static uint32_t draw(void) {
    static uint64_t state = 1;
    state = state * 6364136223846793005 + 1442695040888963407;
    return (uint32_t)(state >> 32) >> (state >> 30 & 3) * 9;
}

int main(int count, char **arguments) {
    uint32_t (*functions[])(uint32_t, uint32_t, unsigned char *, const char **) = {FUNCTIONS(LIST)};
    for (unsigned index = 0; index < sizeof functions / sizeof *functions; index++) {
        int status = 0;
        fflush(stdout);
        if (functions[index] && fork() == 0) {
            setitimer(ITIMER_VIRTUAL, &(struct itimerval){.it_value.tv_usec = 500000}, 0);
            for (int call = atoi(arguments[1]); call > 0; call--) {
                unsigned char buffer[64];
                const char *name = "unset";
                for (int i = 0; i < 64; i++) buffer[i] = draw();
                uint32_t a = draw(), b = draw(), result = functions[index](a, b, buffer, &name), sum = 0;
                for (int i = 0; i < 64; i++) sum = sum * 31 + buffer[i];
                printf("%x %x: %x %x %s\n", a, b, result, sum, name);
            }
            exit(0);
        }
        wait(&status);
        printf("status %d\n--\n", status);
    }
}
