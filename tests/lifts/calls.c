// Calls that are followed, and calls that stay.
//! build -O0 -shared -fPIC -Wl,-Bsymbolic
//! build -O2 -shared -fPIC -Wl,-Bsymbolic
//! build -O1 -m32 -shared -fPIC -Wl,-Bsymbolic
#include <cpuid.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

//= once call @strlen(%text)
int goes_on_after_an_import(char *text) {
    return strlen(text) * 3 + 1;
}

int mystery(int, int);

//= once call @mystery(
//= has [arguments]
int unknown_callee(int a) {
    return mystery(a + 1, 5) + a;
}

//= has local @
//= once call @snprintf(
//= once call @puts(
int frame_buffer(int a) {
    char text[32];
    snprintf(text, sizeof text, "%d and %d", a, a + 1);
    return puts(text) + text[0];
}

//= once call @memset(
int fills_stay_calls_outside_an_interpreter(int a) {
    char text[32];
    memset(text, a, sizeof text);
    text[31] = 0;
    return puts(text);
}

int helper(int a) {
    return a * 7;
}

//= lacks call
int follows_a_helper(int a) {
    return helper(a) + helper(a ^ 9);
}

//= with --keep-call helper
//= once call @helper(
int keeps_a_helper(int a) {
    return helper(a) + 1;
}

//= has call @fibonacci(
//= at-most 24
uint32_t fibonacci(uint8_t n) {
    n &= 15;
    return n < 2 ? n : fibonacci(n - 1) * 3 ^ fibonacci(n - 2);
}

static uint32_t steps(uint32_t n, uint32_t r) {
    return n < 2 ? r : steps(n - 1, r ^ n) * 3 ^ steps(n - 2, r + 1);
}

//= once function @steps(
uint32_t recursive_callee_is_a_second_function(uint32_t n) {
    return steps(n & 7, n) + 1;
}

//= with --keep-native-calls
//= once call @helper(
//= lacks function @helper(
int keeps_native_calls(int a) {
    return helper(a) + 1;
}

#ifdef __x86_64__
typedef struct { long first, second; } both;
#define BOTH(x) ((both){x + 1, x * 7})
#else
typedef uint64_t both;
#define BOTH(x) ((uint64_t)x * x + 7)
#endif

//= inferred
//= has mul
both two_result_registers(uintptr_t x) {
    return BOTH(x);
}

// Functions merged into one call it with a constant that picks the part.
//= with --arg part=0
//= lacks call
uint32_t merged(int part, uint32_t x) {
    volatile int which = part;
    return which == 0 ? merged(1, x) + merged(2, x) : which == 1 ? x * x : x >> 4;
}

//= has indirect @
int through_a_pointer(int (*callback)(int), int a) {
    return callback(a) + 1;
}

//= once call @cpuid(
uint32_t several_results(uint32_t leaf) {
    uint32_t a, b, c, d;
    __cpuid_count(leaf & 1, 0, a, b, c, d);
    return a + c * d;
}

static volatile int raised;

static void handler(int number) {
    raised = number;
}

//= with --private .bss
//= lacks call
//= has [signals]
int branch_by_signal(int a) {
    raised = 0;
    signal(SIGUSR1, handler);
    if (a > 3) raise(SIGUSR1);
    return raised + a;
}

// `push; ret` to an import, with the address to come back to under it.
__attribute__((naked))
//= once call @abs(
int import_by_return(int a) {
#ifdef __x86_64__
    asm("push %rax; lea 1f(%rip), %rax; push %rax; push abs@GOTPCREL(%rip); ret; 1: pop %rcx; inc %eax; ret");
#else
    asm("call 2f; 2: pop %ecx; 3: add $_GLOBAL_OFFSET_TABLE_ + (3b - 2b), %ecx; push 4(%esp);"
        "lea 1f@GOTOFF(%ecx), %eax; push %eax; push abs@GOT(%ecx); ret; 1: pop %ecx; inc %eax; ret");
#endif
}

#define FOUR(x) x x x x

// Like a statically linked library: thousands of blocks.
void library(char *p) {
    FOUR(FOUR(FOUR(FOUR(FOUR(FOUR(if (*p++ == 7) asm volatile("fldz; fstp %st(0)");))))))
}

//= once call @library(
int costly_callee(int a, char *p) {
    library(p);
    return a + 1;
}

__attribute__((noinline)) static int greets(const char *text) { return puts(text) + 1; }
__attribute__((noinline)) static int greets_a_letter(unsigned at) {
    char own[10] = {0};
    for (unsigned i = 0; i < (at & 7); i++) own[i] = at + i;
    return greets(own) + own[3];
}
//= has call @puts
int a_return_address_between_two_locals(const char *name, unsigned at) {
    char copy[24];
    strcpy(copy, name);
    memcpy(copy + strlen(copy), "+suffix", 8);
    int first = greets(copy + (strchr(copy, '+') - copy > 2));
    return first + greets_a_letter(at) + greets_a_letter(first);
}
