// A program with a block that only one input reaches.
#include <stdio.h>

int main(void) {
    if (getchar() * 3 == 321) puts("open");
}
