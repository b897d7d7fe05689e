// Functions that take or give a whole vector register. With DRIVER, a program that prints what they do.
#include <immintrin.h>
#include <stdio.h>
#include <string.h>

typedef __float128 quad;
__m128i lane_sum(__m128i a, __m128i b);
__m128 blend(__m128 a, float weight, __m128 b);
__m128i fetched(const __m128i *from);
int top_lane(int shift, __m128i a);
quad negated(quad a);
int is_less(quad a, quad b);
__m128i twice_over(__m128i (*step)(__m128i, int), __m128i a);
double scalar(double a, double b);

#ifndef DRIVER
__m128i lane_sum(__m128i a, __m128i b) { return _mm_add_epi32(a, b); }
__m128 blend(__m128 a, float weight, __m128 b) { return a + b * weight; }
__m128i fetched(const __m128i *from) { return from[1]; }
int top_lane(int shift, __m128i a) { return ((__v4si)a)[3] >> (shift & 7); }
quad negated(quad a) { return -a; }
int is_less(quad a, quad b) { return a < b; }
__m128i twice_over(__m128i (*step)(__m128i, int), __m128i a) { return _mm_add_epi64(step(a, 3), _mm_set_epi64x(1, 2)); }
double scalar(double a, double b) { return __builtin_copysign(__builtin_fabs(a) + 1, b); }
#else
#define SHOW(value) do { __typeof__(value) it = value; unsigned long long bits[2] = {0}; memcpy(bits, &it, sizeof it); printf("%llx %llx\n", bits[0], bits[1]); } while (0)
static __m128i shifted(__m128i a, int count) { return _mm_slli_epi32(a, count); }

int main(void) {
    __m128i both[2] = {_mm_set_epi32(-9, 7, 5, 3), _mm_set_epi32(100, 200, -300, 400)};
    SHOW(lane_sum(both[0], both[1]));
    SHOW(blend(_mm_set_ps(1, 2, 3, 4), 0.5f, _mm_set_ps(8, 6, -4, 2)));
    SHOW(fetched(both));
    SHOW(top_lane(1, both[0]));
    SHOW(negated(1.0Q / 3));
    SHOW(is_less(1.0Q / 3, 0.5Q) + 2 * is_less(0.5Q, -1.0Q));
    SHOW(twice_over(shifted, both[1]));
    SHOW(scalar(-2, -1));
}
#endif
