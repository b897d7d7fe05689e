// Addresses that are not accessed through, and numbers that only look like them. The check moves every object.
//! build -O0 -shared -fPIC -Wl,-Bsymbolic
//! build -O2 -shared -fPIC -Wl,-Bsymbolic
//! build -O2 -m32 -shared -fPIC -Wl,-Bsymbolic

static char pool[64], *top = pool;
static int first[4] = {1, 2, 3, 4}, second[4] = {5, 6, 7, 8};
static __thread int total = 5;
int optional(int) __attribute__((weak));

//= with --emit c
//= has "granted"
//= has "denied"
void stores_a_choice(const char **out, int ok) {
    *out = ok ? "granted" : "denied";
}

//= with --emit c
//= inferred
//= has return "hello";
const char *returns_a_string(void) {
    return "hello";
}

//= has @pool
long subtracts_the_start(unsigned n) {
    if (top + 16 > pool + 64) top = pool;
    *top = 1;
    top += n & 7;
    return top - pool;
}

//= loops 1
long runs_down_from_the_end(unsigned a, unsigned b) {
    long r = 0;
#pragma nounroll
    for (int *q = second + 4; q != second + (a & 3);) r = r * 3 + (*--q += first[b & 3]++);
    return r;
}

//= lacks global @
//= lacks constant @
unsigned long adds_a_number(unsigned long x, unsigned long *out) {
    *out = 0x3000;
    return x * 1103515245 + 12345;
}

//= with --emit c
//= has __attribute__((weak))
int tests_a_weak_import(int x) {
    return optional ? optional(x) + 1 : -1;
}

//= has thread @
//= lacks call @
int adds_to_a_thread_local(int x) {
    return total += x;
}

//= with --emit c
//= has u"wide text"
const void *returns_utf16(void) {
    return u"wide text";
}

//= once switch %
unsigned switches_in_a_loop(const unsigned char *code, unsigned x) {
    for (unsigned pc = 0;; pc += 2) switch (code[pc]) {
        case 1: x += code[pc + 1]; break;
        case 2: x *= 3; break;
        case 3: x ^= x >> 5; break;
        case 4: x <<= code[pc + 1] & 7; break;
        case 5: x = ~x; break;
        case 6: x -= x >> 9; break;
        default: return x;
    }
}

char copied_to[16] = "x", copied_from[16] = "hello";
//= loops 1
int two_globals_in_step(int key) {
    char *from = copied_from, *to = copied_to;
    while (*from) *to++ = *from++ + key;
    return 0;
}

//= loops 1
int two_globals_moved_by_one_instruction(unsigned count) {
    char *from = copied_from, *to = copied_to;
    unsigned long left = count % 16;
    __asm__ volatile("rep movsb" : "+S"(from), "+D"(to), "+c"(left) : : "memory");
    return 0;
}

char *strchr(const char *text, int wanted);
//= has call @strchr(
int a_place_in_an_alphabet(int letter) {
    static const char alphabet[] = "gfedcba_xyz";
    const char *found = strchr(alphabet, letter);
    return found && (int)(found - alphabet) == 4;
}

//= loops 1
int the_last_byte_that_was_copied(int key) {
    char *to = copied_to + 1;
    for (const char *from = copied_from; *from; from++) *to++ = *from ^ key;
    return to[-1];
}

static int north, east, south, west;
//= lacks switch
int one_of_several_variables(int *pointer) {
    if (pointer == &north) return optional(north);
    if (pointer == &east) return optional(east++) + 1;
    if (pointer == &south) return optional(south--) * 3;
    if (pointer == &west) return optional(west += 2) - 4;
    return 0;
}

static const char early_letter[] = "a", between[] = "not read", late_letter[] = "z";
const char *keeps_between(void) { return between; }
//= with --emit c
//= lacks not read
int one_of_two_letters(int which) { return *(volatile const char *)(which ? early_letter : late_letter); }

static const char *const names[] = {"zero", "one", "two", "three"};
//= has @names
const char *a_table_read_from_its_end(unsigned index) {
    const char *const *end = names - 1;
    __asm__("sub %1, %0" : "+r"(end) : "r"((index | ~3ul) * sizeof *names));
    return *end;
}
