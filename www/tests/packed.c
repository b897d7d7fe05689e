// A program whose loader, in a section of its own, decrypts its code. `programs.ts` compiles and encrypts this.
__asm__(".text\n"
        ".ascii \"<hidden>\"\n"
        "program: mov $60, %eax; mov $7, %edi; syscall; hlt\n"
        ".ascii \"in the clear\"\n"
        ".fill 4096, 1, 0x90\n"
        "end: .ascii \"</hidden>\"\n"
        ".section UPX1, \"ax\"\n"
        ".globl _start\n"
        "_start: mov $program, %eax\n"
        "next: xorb $0x5a, (%rax); inc %eax; cmp $end, %eax; jne next\n"
        "jmp program\n");
