// Prints what the functions of `protected.c` do. Nothing printed depends on where the files are loaded.
#include "protected.h"
#include <stdio.h>
#include <unwind.h>

extern unsigned total;

static _Unwind_Reason_Code visit(struct _Unwind_Context *context, void *frames) {
    (void)context;
    return ++*(word *)frames < 100 ? _URC_NO_REASON : _URC_END_OF_STACK;
}

// Finds the caller's caller only if the protected function's frame is described. 32-bit Windows has no such tables.
static word unwind(word x) {
    word frames = 0;
#if !defined _WIN32 || defined _WIN64
    _Unwind_Backtrace(visit, &frames);
#endif
    return frames << 16 | x;
}

int main(void) {
    for (unsigned a = 0; a < 9; a++) {
        unsigned b = 1234 * a + 90;
        char text[40];
        printf("%u", (unsigned)gcd(a * 12, b));
        printf(" %u", (unsigned)count(a, b));
        printf(" %s", (const char *)address(a, b));
        printf(" %u", (unsigned)distance(address(a, b), b));
        printf(" %u %s", (unsigned)format(text, b), text);
        printf(" %x", (unsigned)call_back(unwind, b));
        printf(" %u", (unsigned)branch(a, b));
        printf(" %u", (unsigned)spread(a & 1 ? a : b, b));
        printf(" %.2f %u", scale(a, 9.25 - 1.5 * a), (unsigned)tally(&total, b));
        printf(" %u\n", total);
    }
}
