/* A decimal with k digits after its point is a whole number w over 10^k. In the portable code, one
 * multiplication of w by a 64-bit reciprocal gives the quotient to within two units of its 64th
 * bit, which settles the rounding to 53 bits unless the rest lies that close to a half. This is the
 * first step of the method in Lemire, "Number Parsing at a Gigabyte per Second" (2021). */
#include "base/decimals.h"

#ifdef GS_X86
#include <immintrin.h>
#endif

enum { MOST_DIGITS = 19, MOST_IN_PART = 16 };

/* For each k: the largest floor(2^s / 10^k) that fits, 10^k, and 1023 + 126 - s. */
static const struct {
    uint64_t reciprocal, power, exponent;
} scales[MOST_IN_PART + 1] = {
    {UINT64_C(0x8000000000000000), UINT64_C(1), 1086},
    {UINT64_C(0xcccccccccccccccc), UINT64_C(10), 1082},
    {UINT64_C(0xa3d70a3d70a3d70a), UINT64_C(100), 1079},
    {UINT64_C(0x83126e978d4fdf3b), UINT64_C(1000), 1076},
    {UINT64_C(0xd1b71758e219652b), UINT64_C(10000), 1072},
    {UINT64_C(0xa7c5ac471b478423), UINT64_C(100000), 1069},
    {UINT64_C(0x8637bd05af6c69b5), UINT64_C(1000000), 1066},
    {UINT64_C(0xd6bf94d5e57a42bc), UINT64_C(10000000), 1062},
    {UINT64_C(0xabcc77118461cefc), UINT64_C(100000000), 1059},
    {UINT64_C(0x89705f4136b4a597), UINT64_C(1000000000), 1056},
    {UINT64_C(0xdbe6fecebdedd5be), UINT64_C(10000000000), 1052},
    {UINT64_C(0xafebff0bcb24aafe), UINT64_C(100000000000), 1049},
    {UINT64_C(0x8cbccc096f5088cb), UINT64_C(1000000000000), 1046},
    {UINT64_C(0xe12e13424bb40e13), UINT64_C(10000000000000), 1042},
    {UINT64_C(0xb424dc35095cd80f), UINT64_C(100000000000000), 1039},
    {UINT64_C(0x901d7cf73ab0acd9), UINT64_C(1000000000000000), 1036},
    {UINT64_C(0xe69594bec44de15b), UINT64_C(10000000000000000), 1032},
};

GS_INLINE bool scale_down(uint64_t whole, size_t decimals, bool negative, double *value) {
    unsigned zeros = (unsigned)__builtin_clzll(whole | 1);
    uint64_t high = (uint64_t)((__uint128_t)(whole << zeros) * scales[decimals].reciprocal >> 64);
    unsigned top = (unsigned)(high >> 63);
    high >>= top;
    /* Adding the significand, hidden bit and all, lets a carry run on into the exponent. */
    uint64_t bits = ((scales[decimals].exponent + top - zeros - 1) << 52) + ((high + 512) >> 10);
    bits = (bits & -(uint64_t)(whole != 0)) | (uint64_t)negative << 63;
    memcpy(value, &bits, sizeof bits);
    return ((high - 511) & 1023) > 1;
}

static bool parse_portable(const char *at, const char *end, char sign, double *value) {
    bool negative = at < end && *at == '-';
    uint64_t whole = 0;
    size_t digits = 0;
    const char *point = NULL;
    for (at += negative; at < end; at++) {
        if (gs_is_digit(*at)) {
            whole = whole * 10 + (uint64_t)(*at - '0');
            digits++;
        } else if (*at == sign && !point) {
            point = at;
        } else {
            return false;
        }
    }
    size_t decimals = point ? (size_t)(end - point - 1) : 0;
    return digits && digits <= MOST_DIGITS && decimals <= MOST_IN_PART &&
           scale_down(whole, decimals, negative, value);
}

#ifdef GS_X86
enum { MOST_IN_LANE = 22 };

/* A lane with more decimals than are exact here has too many digits anyway. */
static const double powers[25] = {1e0,  1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,  1e8,
                                  1e9,  1e10, 1e11, 1e12, 1e13, 1e14, 1e15, 1e16, 1e17,
                                  1e18, 1e19, 1e20, 1e21, 1e22, 1,    1};

/* How a number begins, up to its point, as the last bytes of a word. The positions in one region
 * mostly all begin alike, and then nothing has to be searched for or moved. */
typedef struct {
    uint64_t size; /* 0 if it is not of this kind */
    uint64_t used, expected, leeway, sign;
    double coarse, fine, margin; /* see with_scales() */
} opening;

/* Such a number is whole + high / 1e8 + low / 1e16, and below 2^bits. 1e-8 is cut into a coarse
 * part, so short that whole + high * coarse is exact, and a fine one. What that leaves is under
 * 2^(bits - 26), and three roundings and two rounded factors put it out by under 2^(bits - 78). */
static opening with_scales(opening like, size_t whole_digits) {
    const double rest_of_scale = -0x1.03023df2d4c94p-82; /* what the double 1e-8 lacks */
    size_t bits = (10 * whole_digits + 2) / 3;
    double half = (double)(UINT64_C(1) << (bits - 1));
    like.coarse = (1e-8 + half) - half;
    like.fine = (1e-8 - like.coarse) + rest_of_scale;
    like.margin = half * 0x1p-76;
    return like;
}

static opening opening_of(const char *at, size_t size, char sign) {
    const uint64_t ones = UINT64_MAX / 255, point = UINT64_C(0xff) << 56;
    size_t is_negative = *at == '-', place = is_negative;
    while (place < size && place < is_negative + MOST_IN_LANE - MOST_IN_PART &&
           gs_is_digit(at[place]))
        place++;
    /* A number that fits one word is as quick to read without. */
    if (size <= 8 || place == is_negative || at[place] != sign)
        return (opening){0};
    uint64_t used = UINT64_MAX << 8 * (7 - place), digits = used << 8 * is_negative & ~point;
    uint64_t expected = ((uint8_t)sign * ones & point) | ('0' * ones & digits) |
                        ('-' * ones & used & ~digits & ~point);
    opening like = {place + 1, used, expected, 9 * ones & digits,
                    .sign = (uint64_t)is_negative << 63};
    return with_scales(like, place - is_negative);
}

#define LANES 4
#define TARGET GS_TARGET_AVX2
#define NAMED(name) name##_avx2
#define SIMD(name) _mm256_##name
#define INTEGERS __m256i
#include "base/decimals_lanes.h"

#define LANES 8
#define TARGET GS_TARGET_AVX512
#define NAMED(name) name##_avx512
#define SIMD(name) _mm512_##name
#define INTEGERS __m512i
#include "base/decimals_lanes.h"
#endif

size_t gs_parse_decimals(gs_simd simd, gs_decimals all, double *values, uint32_t *left) {
    size_t left_count = 0, done = 0;
#ifdef GS_X86
    if (simd >= GS_SIMD_AVX2) {
        gs_decimals vectors = all;
        done = vectors.count &= ~(size_t)7;
        left_count =
            (simd == GS_SIMD_AVX512 ? parse_all_avx512 : parse_all_avx2)(vectors, values, left);
    }
#endif
    (void)simd;
    for (size_t i = done; i < all.count; i++)
        if (!parse_portable(all.text + all.starts[i], all.text + all.ends[i], all.point,
                            &values[i]))
            left[left_count++] = (uint32_t)i;
    return left_count;
}
