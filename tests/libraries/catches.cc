// A function whose callee catches what a third one throws.
extern "C" {
int risky(int);

__attribute__((noinline)) int attempt(int n) {
    try {
        return risky(n);
    } catch (...) {
        return -1;
    }
}

int both(int n) { return attempt(n) + attempt(n + 1); }
}
