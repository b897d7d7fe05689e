// Faults and signals, with handlers that read and change the interrupted state.
#define _GNU_SOURCE
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

#ifdef __x86_64__
#define PC REG_RIP
#define RESULT REG_RAX
#else
#define PC REG_EIP
#define RESULT REG_EAX
#endif

static sigjmp_buf escape;
static volatile char *page;

static void skip(int signal, siginfo_t *info, void *context) {
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    registers[PC] += 2;
    registers[RESULT] += signal;
}

static void allow(int signal, siginfo_t *info, void *context) {
    printf("fault at +%d, code %d\n", (int)((char *)info->si_addr - page), info->si_code);
    mprotect((void *)page, 4096, PROT_READ | PROT_WRITE);
}

static void note(int signal) { printf("signal %d\n", signal); }
static void leave(int signal) { siglongjmp(escape, signal); }

static void handle(int signal, void (*handler)(int, siginfo_t *, void *)) {
    struct sigaction action = {.sa_sigaction = handler, .sa_flags = SA_SIGINFO};
    sigaction(signal, &action, 0);
}

int main(void) {
    int value = 100;
    handle(SIGILL, skip);
    __asm__ volatile("stc; ud2; adc $0, %0" : "+a"(value));
    printf("%d\n", value);

    handle(SIGSEGV, allow);
    page = mmap(0, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    page[5] = 9;
    printf("%d\n", page[5]);

    signal(SIGTRAP, note);
    __asm__ volatile("int3");
    signal(SIGUSR1, note);
    raise(SIGUSR1);
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGUSR1);
    sigprocmask(SIG_BLOCK, &set, 0);
    kill(getpid(), SIGUSR1);
    puts("still blocked");
    sigprocmask(SIG_UNBLOCK, &set, 0);

    signal(SIGFPE, leave);
    for (volatile int round = 0, zero = 0; round < 2; round++)
        if (sigsetjmp(escape, 1)) puts("divided by zero");
        else zero = value / zero;
    fflush(stdout);
    puts("lost in the buffer");
    _exit(3);
}
