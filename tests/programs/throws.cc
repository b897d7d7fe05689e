// One exception is caught where it is thrown, and one is not caught at all.
#include <stdio.h>
int main() {
    int c = getchar();
    if (c == 'x') throw 3;
    try { if (c == 'y') throw c + 1; puts("plain"); } catch (int n) { printf("caught %d\n", n); }
}
