/* The set bits of a mask without a branch: their parity, and for AVX2, which has no instruction for
 * it, their list. */
#ifndef GS_BASE_SET_BITS_H
#define GS_BASE_SET_BITS_H

#include "base/cpu.h"

#include <stdint.h>

/* Bit i is the parity of bits 0 to i. */
GS_INLINE uint64_t gs_parity(uint64_t bits) {
    for (int shift = 1; shift < 64; shift *= 2)
        bits ^= bits << shift;
    return bits;
}

#ifdef GS_X86
#include <immintrin.h>

GS_TARGET_AVX2 GS_INLINE uint64_t gs_parity_avx2(uint64_t bits) {
    return (uint64_t)_mm_cvtsi128_si64(
        _mm_clmulepi64_si128(_mm_cvtsi64_si128((int64_t)bits), _mm_set1_epi8(-1), 0));
}

/* For each byte value, the numbers of its set bits, one to a byte. */
#define BIT_NUMBER(n, bit) \
    ((uint64_t)((n) >> (bit)&1) * (bit) << 8 * __builtin_popcount((n) & ((1 << (bit)) - 1)))
#define BITS_1(n)                                                                \
    (BIT_NUMBER(n, 1) | BIT_NUMBER(n, 2) | BIT_NUMBER(n, 3) | BIT_NUMBER(n, 4) | \
     BIT_NUMBER(n, 5) | BIT_NUMBER(n, 6) | BIT_NUMBER(n, 7))
#define BITS_4(n) BITS_1(n), BITS_1((n) + 1), BITS_1((n) + 2), BITS_1((n) + 3)
#define BITS_16(n) BITS_4(n), BITS_4((n) + 4), BITS_4((n) + 8), BITS_4((n) + 12)
#define BITS_64(n) BITS_16(n), BITS_16((n) + 16), BITS_16((n) + 32), BITS_16((n) + 48)
static const uint64_t gs_set_bits[256] = {BITS_64(0), BITS_64(64), BITS_64(128), BITS_64(192)};

/* Writes `first` plus the number of each set bit, and up to 8 items more. */
GS_TARGET_AVX2 GS_INLINE void gs_list_set_bits(uint32_t *out, uint64_t bits, uint32_t first) {
    __m256i base = _mm256_set1_epi32((int)first);
#pragma GCC unroll 8
    for (int i = 0; i < 8; i++, bits >>= 8) {
        __m256i numbers = _mm256_cvtepu8_epi32(_mm_loadu_si64(&gs_set_bits[bits & 255]));
        _mm256_storeu_si256((__m256i *)out, _mm256_add_epi32(numbers, base));
        out += __builtin_popcount(bits & 255);
        base = _mm256_add_epi32(base, _mm256_set1_epi32(8));
    }
}

/* Writes those of the 32 bytes whose bit is set, and up to 8 more. Returns where the former end. */
GS_TARGET_AVX2 GS_INLINE char *gs_pack_set_bytes(char *out, uint32_t bits, __m256i bytes) {
    __m128i low = _mm256_castsi256_si128(bytes), high = _mm256_extracti128_si256(bytes, 1);
    const __m128i eights[] = {low, _mm_srli_si128(low, 8), high, _mm_srli_si128(high, 8)};
#pragma GCC unroll 4
    for (int i = 0; i < 4; i++, bits >>= 8) {
        _mm_storeu_si64(out, _mm_shuffle_epi8(eights[i], _mm_loadu_si64(&gs_set_bits[bits & 255])));
        out += __builtin_popcount(bits & 255);
    }
    return out;
}
#endif

#endif
