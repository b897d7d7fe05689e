// What is known of memory on each path.
//! build -O0 -shared -fPIC -Wl,-Bsymbolic -fstack-protector-all
//! build -O1 -m32 -shared -fPIC -Wl,-Bsymbolic -fstack-protector-all
#include <stdint.h>

//= lacks load
//= lacks store
//= lacks stack_chk
int each_branch_has_its_own(int a) {
    volatile int cell = 100;
    if (a) {
        cell = 200;
        return cell + 1;
    }
    return cell;
}

//= lacks load
//= at-most 6
uint32_t overlapping(uint32_t a, uint8_t b) {
    volatile union { uint64_t whole; uint32_t halves[2]; uint8_t bytes[8]; } cell;
    cell.whole = a;
    cell.bytes[1] = b;
    return cell.halves[0] + cell.halves[1];
}

//= once load
int a_store_may_alias(volatile int *p, volatile int *q) {
    *p = 1;
    *q = 2;
    return *p;
}

//= lacks load
int another_offset_does_not(volatile int *p) {
    p[0] = 1;
    p[1] = 2;
    return p[0];
}

//= lacks load
int two_spellings(char *p, uintptr_t i) {
    char *volatile further = p + 8;
    *(volatile int *)(further + i * 4 - 4) = 9;
    return *(volatile int *)(p + (i + 1) * 4);
}

//= has local @
//= loops 1
uint32_t local_array(uint32_t x) {
    volatile uint32_t counts[4] = {0};
    volatile uint32_t beside = 17;
    for (; x; x >>= 2) counts[x & 3]++;
    return counts[0] * beside + counts[3];
}

int mode = 2;

//= has global @mode
//= lacks [byte-code]
int switch_on_a_global(int a) {
    switch (mode) {
    case 0: return a + 1;
    case 1: return a * 3;
    case 2: return a ^ 77;
    case 3: return a >> 2;
    case 4: return -a;
    }
    return 0;
}

int flags[8] = {1, 0, 1, 1, 0, 0, 1, 0};

//= has global @flags
//= lacks [byte-code]
int scan_of_a_global_array(int a) {
    for (volatile int i = 0; i < 8; i++)
        if (flags[i]) a = a * 3 + i;
    return a;
}

__attribute__((tls_model("initial-exec"))) static __thread int per_thread = 5;

//= has thread @
//= once store
int thread_local_storage(int a) {
    return per_thread += a;
}

__attribute__((tls_model("initial-exec"))) static __thread const char *thread_name = "main";

//= has thread @
int follows_a_thread_local_pointer(const char *name) {
    if (name) thread_name = name;
    return thread_name[1];
}

static int chosen_global;

//= has local @
int chooses_a_global_or_a_local(int a, int b) {
    volatile int local = b;
    volatile int *chosen = a & 4 ? &chosen_global : &local;
    *chosen += a;
    return local;
}
