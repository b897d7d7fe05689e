// A small register machine that hashes in a loop. It needs no library, and starts at its first byte.
enum { LOAD, ADD, XOR, ROTATE, MULTIPLY, STORE, FETCH, LOOP, HALT };

static const unsigned char program[] = {
    LOAD, 1, 77, LOAD, 2, 33, ADD, 0, 3, XOR, 0, 1, ROTATE, 0, 5, MULTIPLY, 0, 2,
    STORE, 3, 0, FETCH, 1, 0, ADD, 1, 2, LOOP, 3, 6, HALT, 0, 0,
};

unsigned run(void) {
    unsigned r[4] = {0, 0, 0, 1000000}, memory[16], pc = 0;
    for (unsigned i = 0; i < 16; i++) memory[i] = i * r[3];
    for (;;) {
        unsigned code = program[pc], a = program[pc + 1], b = program[pc + 2];
        pc += 3;
        switch (code) {
        case LOAD: r[a] = b; break;
        case ADD: r[a] += r[b]; break;
        case XOR: r[a] ^= r[b]; break;
        case ROTATE: r[a] = r[a] << b | r[a] >> (32 - b); break;
        case MULTIPLY: r[a] *= r[b]; break;
        case STORE: memory[r[a] & 15] = r[b]; break;
        case FETCH: r[a] = memory[r[b] & 15]; break;
        case LOOP: if (--r[a]) pc = b; break;
        default: return r[0];
        }
    }
}
