// Floating point, frames of variable size, other threads, and faults.
//! build -O0 -shared -fPIC
//! build -O2 -shared -fPIC
//! build -O1 -m32 -mno-sse -shared -fPIC
#include <math.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>

//= has fmul.
//= has -> f32
float scaled(float x, int n, double y) {
    return x * n + y;
}

//= inferred
//= has -> f64
//= has : f64
double sum_of_squares(double x, double y) {
    return x * x + y * y;
}

//= inferred
//= has -> u32
//= has fcmp.
int is_between(double low, double high) {
    return low < 2.5 && 2.5 <= high;
}

//= has ftoi.
int truncated_mean(int a, int b) {
    return (a + 0.5 * b) / 3;
}

//= once call @pow(
//= once call @printf(
int prints_a_power(double x, int n) {
    return printf("%d %f\n", n, pow(x, 2.5));
}

double mystery(double);

//= has -> f64
//= once call @mystery(
int unknown_callee(int n) {
    return mystery(n * 0.25) > 1.5;
}

//= once call @alloca(
unsigned variable_length(unsigned char n, unsigned k) {
    volatile unsigned squares[n + 1];
    for (unsigned i = 0; i <= n; i++) squares[i] = i * i;
    return squares[k % (n + 1)];
}

//= once call @atomic_add32(
//= once call @atomic_compare_swap32(
int counts_and_claims(int *counter, int *owner) {
    return __sync_fetch_and_add(counter, 3) + __sync_val_compare_and_swap(owner, 0, 7);
}

//= has call @barrier(
int waits(volatile int *flag) {
    while (*flag & 1) {}
    return *flag;
}

//= lacks call @
int ignores_junk(int x) {
    asm volatile("smsw %%ax; rdrand %%eax; fnop" : : : "eax", "cc");
    return x + 1;
}

//= partial an exception handler may run
int faults_under_a_handler(const struct sigaction *action) {
    sigaction(SIGILL, action, 0);
    __builtin_trap();
}

static sigjmp_buf back;
static void on_fault(int number) {
    siglongjmp(back, number);
}

//= has call @siglongjmp(
int recovers_from_a_division(int x, int y) {
    signal(SIGFPE, on_fault);
    return sigsetjmp(back, 1) ? 0 : x / y;
}

//= inferred
//= has fdiv.
long double third(int n) {
    return n / 3.0L;
}

//= has @strtold(
//= has fmul.
double doubled_from_text(const char *text, int n) {
    long double strtold(const char *, char **);
    return strtold(text, 0) * n;
}
