// A branch under a VM. The byte code says:
//
//     if (*balance < amount) return 0;
//     *balance -= amount;
//     return 1;
#include "vm.h"

enum { AMOUNT };
enum { REFUSE = 24 };

static const uint8_t code[] = {
    PUSH, 0, LOAD32, GET, AMOUNT, BELOW, JUMP_NONZERO, REFUSE,
    PUSH, 0, LOAD32, GET, AMOUNT, SUB, PUSH, 0, STORE32,
    PUSH, 1, RETURN,
    [REFUSE] = PUSH, 0, RETURN,
};

uint32_t withdraw(uint32_t *balance, uint32_t amount) { return run(code, balance, amount, 0, 0); }
