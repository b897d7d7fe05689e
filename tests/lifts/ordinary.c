// Ordinary C whose results must also be right as C: indexes by remainders, choices of places, and shared stack.
//! build -O0 -m32 -shared -fPIC -Wl,-Bsymbolic
//! build -O2 -m32 -shared -fPIC -Wl,-Bsymbolic
//! build -O2 -shared -fPIC -Wl,-Bsymbolic

#define HELPER static __attribute__((noinline))
void fill(char *to, unsigned count);
int note(const char *text, unsigned number);

static unsigned char before[40] = {1}, grid[3][5], after[40] = {2};
//= has @grid[15]
//= lacks object-bounds
unsigned remainders_that_were_multiplied_out(unsigned a, unsigned b) {
    return ++grid[(a - 1000) % 3][(a + b + 22) % 5];
}
int neighbours(int i) { return before[i]++ + after[i]++; }

static char week[7];
//= has @week[7]
//= lacks object-bounds
unsigned a_remainder_by_seven_with_an_addend(unsigned a) {
    return ++week[(a - 0x29e9) % 7];
}

HELPER void swap(unsigned *x, unsigned *y) { unsigned t = *x; *x = *y + 7; *y = t; }
//= lacks [extent]
unsigned an_argument_or_a_local(unsigned a, unsigned b) {
    unsigned r = 1;
    swap(&a, a & 1 ? &b : &r);
    swap(&a, b & 2 ? &b : &r);
    return a + 3 * b + 5 * r;
}

static unsigned up(unsigned a) { return a + 5; }
static unsigned turn(unsigned a) { return a << 5 | a >> 27; }
static unsigned (*steps[])(unsigned) = {up, turn, up};
//= has function @up(
//= has function @turn(
unsigned the_functions_in_a_table(unsigned a, unsigned b) {
    steps[b & 1] = steps[2 - (a & 1)];
    return steps[a % 3](b);
}

static unsigned ring[5], *cursor = ring;
static int states[3];
//= lacks first-call
unsigned states_beside_a_stored_pointer(unsigned a) {
    unsigned r = 1;
    *cursor++ = a;
    if (cursor == ring + 5) cursor = ring;
    for (int i = 0; i < 3; i++) switch (states[i]) {
        case 0: r += a; states[i] = 1 + (a >> i & 1); break;
        case 1: r ^= 9; states[i] = 3; break;
        case 2: r *= 7; states[i] = 4; break;
        case 3: r -= a; states[i] = 2; break;
        case 4: r += i; states[i] = 0;
    }
    return r + *cursor + (cursor - ring);
}

HELPER unsigned with_array(unsigned a) { char own[64]; fill(own, a & 7); return own[a & 3]; }
HELPER unsigned inner(unsigned a) { return note("told", a) + a; }
HELPER unsigned outer(unsigned a) { return inner(a) * 3 + a; }
//= lacks indirect
unsigned links_where_an_array_was(unsigned a) {
    return with_array(a) + outer(a);
}

//= has call @alloca(
unsigned an_array_of_variable_length(unsigned a, unsigned b) {
    unsigned n = (b & 7) + 1, many[n];
    for (unsigned i = 0; i < n; i++) many[i] = a ^ i;
    return many[a % n];
}

//= inferred
//= lacks f64
int a_number_made_after_a_call(int a) {
    return (int)(note("told", a) * 0.25L);
}

struct node { struct node *next; int kind; const struct { int (*unused)(void), (*visit)(struct node *); } *methods; };

//= with --strict
//= lacks interpreter
int a_walk_over_a_list(struct node *node) {
    int sum = 0;
    for (; node; node = node->next) {
        if (node->kind == 700) sum += note("large", sum);
        else if (node->kind == -3) sum ^= note("negative", sum);
        else if (node->kind == 55555) break;
        sum += node->methods->visit(node);
    }
    return sum;
}
