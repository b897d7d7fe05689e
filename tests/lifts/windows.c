// The thread's blocks on Windows, and its calling conventions.
//! build -O1 -target x86_64-windows-msvc -nostdlib -shared -Wl,-noentry
//! build -O1 -target i386-windows-msvc -nostdlib -shared -Wl,-noentry
#include <stdint.h>
#define EXPORT __declspec(dllexport)

static uint8_t *peb(void) {
    uint8_t *found;
#ifdef __x86_64__
    asm("mov %%gs:0x30, %0; mov 0x60(%0), %0" : "=r"(found));
#else
    asm("mov %%fs:0x18, %0; mov 0x30(%0), %0" : "=r"(found));
#endif
    return found;
}

EXPORT
//= has thread @peb
//= once load
int being_debugged(int a) {
    return peb()[2] ? 0 : a;
}

EXPORT
//= at-most 6
int six_arguments(int a, int b, int c, int d, int e, int f) {
    return a - b * c + (d ^ e) - f;
}

EXPORT
//= inferred
//= has (%a0: u32, %a1: u32, %a2: u32) -> u32
int inferred_from_use(int a, int b, int c) {
    return a * b - c;
}
