// How many numbers it draws depends on the input, and so does which block it frees.
#include <stdio.h>
#include <stdlib.h>
int main(void) {
    srand(7);
    int sum = rand() % 100, c;
    char *blocks[2] = {malloc(8), malloc(16)};
    while ((c = getchar()) > '\n') sum += c ^ rand() % 26;
    free(blocks[sum & 1]);
    printf("%d\n", sum);
}
