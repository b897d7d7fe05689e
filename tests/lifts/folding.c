// Jumps and conditions that only look as if they depended on something.
//! build -O1 -shared -fPIC -masm=intel
#include <stdint.h>
#define NAKED __attribute__((naked))

NAKED
//= has return 7
//= at-most 1
uint32_t computed_jump(void) {
    asm("lea rcx, [rip + 1f]; mov rax, 1337; add rax, 50; xor rax, 7331; lea rax, [rax + rcx - 6600]; jmp rax; ud2;"
        "1: mov eax, 7; ret");
}

NAKED
//= at-most 1
uint32_t jump_by_known_bits(uint64_t x) {
    asm("lea rcx, [rip + 1f]; shl rdi, 8; and edi, 0xff; add rcx, rdi; jmp rcx; ud2; 1: mov eax, 7; ret");
}

// (x | y) + (x & y) - x - y is zero, which takes all 128 bits to see.
NAKED
//= at-most 1
uint32_t jump_that_takes_the_egraph(uint64_t x, uint64_t y) {
    asm("mov rax, rdi; or rax, rsi; mov rdx, rdi; and rdx, rsi; add rax, rdx; sub rax, rdi; sub rax, rsi;"
        "lea rcx, [rip + 1f]; add rax, rcx; jmp rax; ud2; 1: mov eax, 7; ret");
}

NAKED
//= at-most 1
uint32_t product_of_neighbours_is_even(uint64_t x) {
    asm("lea rax, [rdi + 1]; imul rax, rdi; test al, 1; jnz 1f; mov eax, 7; ret; 1: wrmsr");
}

NAKED
//= has ult
//= at-most 4
uint32_t jump_by_flag_arithmetic(uint32_t a, uint32_t b) {
    asm("cmp edi, esi; pushfq; pop rax; and eax, 1; imul eax, eax, 6; lea rcx, [rip + 1f]; add rax, rcx; push rax; ret;"
        "1: mov eax, 30; ret; mov eax, 40; ret");
}

// Only the prover sees that the index is below 3.
NAKED
//= has 50
uint32_t table_with_a_hidden_bound(uint64_t x) {
    asm("mov rax, rdi; shr rax, 2; lea rdx, [rdi + 1]; and edx, 4; or rax, rdx; jnz 3f; lea rcx, [rip + 4f];"
        "movsxd rax, dword ptr [rcx + rdi * 4]; add rax, rcx; jmp rax;"
        "5: mov eax, 30; ret; 2: mov eax, 50; ret; 3: xor eax, eax; ret; 4: .long 5b - 4b, 2b - 4b, 5b - 4b, 1 << 30");
}

NAKED
//= has [undefined]
//= at-most 1
uint32_t branch_on_an_undefined_register(uint32_t x) {
    asm("test r11, r11; js 1f; mov eax, edi; ret; 1: mov eax, edi; ret");
}

NAKED
//= at-most 2
uint32_t junk_branch(uint32_t x) {
    asm("bt edi, 3; jc 1f; lea eax, [rdi + 5]; jmp 2f; 1: mov eax, 5; add eax, edi; 2: ret");
}

NAKED
//= partial unsupported instruction `wrmsr`
//= has return
uint32_t one_path_is_unsupported(uint32_t x) {
    asm("test edi, edi; jz 1f; wrmsr; 1: mov eax, 1; ret");
}

NAKED
//= partial could not be bounded
uint32_t jump_to_anywhere(uint64_t x) {
    asm("push rax; imul rdi, rdi; jmp rdi");
}

asm(".section .patched, \"awx\"; patched: mov eax, 1; ret; .text");

NAKED
//= with --private .patched
//= has return 42
uint32_t code_written_before_it_runs(void) {
    asm("mov byte ptr [rip + patched + 1], 42; jmp patched");
}

// Every third entry is 3 more than a multiple of 7.
static const int opaque[12] = {10, 4, 9, 52, 8, 1, 24, 6, 2, 87, 5, 5};

//= at-most 2
uint32_t opaque_table(uint32_t x) {
    return x ^ opaque[x % 4 * 3] % 7;
}
