#include "base/json_scan.h"

#include "base/set_bits.h"

enum { BLOCK = 64 };

/* What one block hands to the next. */
typedef struct {
    uint64_t in_string; /* all ones or none */
    uint64_t escaped;   /* 1 if its first byte is */
} carry;

/* The bytes that follow a backslash which is not itself escaped. */
GS_INLINE uint64_t find_escaped(uint64_t backslashes, uint64_t *carried) {
    uint64_t escaped = *carried;
    *carried = 0;
    for (backslashes &= ~escaped; backslashes; backslashes &= ~escaped) {
        uint64_t first = backslashes & -backslashes;
        backslashes ^= first;
        escaped |= first << 1;
        *carried = first >> 63;
    }
    return escaped;
}

/* The bytes that come just after those of the mask. */
GS_INLINE uint64_t follow(uint64_t mask, uint64_t *carried) {
    uint64_t next = mask << 1 | *carried;
    *carried = mask >> 63;
    return next;
}

/* The last block of a text is filled up with spaces. */
GS_INLINE void copy_block(void *block, const char *at, size_t left) {
    if (left >= BLOCK) {
        memcpy(block, at, BLOCK);
    } else {
        memset(block, ' ', BLOCK);
        memcpy(block, at, left);
    }
}

GS_INLINE void list_bits(uint64_t bits, const char *text, uint32_t at, char *bytes,
                         uint32_t *places) {
    for (; bits; bits &= bits - 1) {
        uint32_t place = at + (uint32_t)__builtin_ctzll(bits);
        *places++ = place;
        *bytes++ = text[place];
    }
}

/* Copies each run of kept bytes, and up to a block beyond it, which the next run overwrites. */
GS_INLINE void pack_runs(const void *block, uint64_t kept, char *out) {
    char bytes[2 * BLOCK] = {0};
    memcpy(bytes, block, BLOCK);
    while (kept) {
        uint64_t after = kept + (kept & -kept);
        memcpy(out, bytes + __builtin_ctzll(kept), BLOCK);
        out += __builtin_popcountll(kept & ~after);
        kept &= after;
    }
}

/* ---- Portable ---- */

typedef uint8_t lanes __attribute__((vector_size(16)));
typedef uint64_t words __attribute__((vector_size(16)));
typedef struct {
    lanes parts[4];
} block_portable;

GS_INLINE block_portable load_portable(gs_text text, size_t from) {
    block_portable block;
    copy_block(&block, text.data + from, text.size - from);
    return block;
}

GS_INLINE uint64_t between_portable(block_portable block, uint8_t low, uint8_t high) {
    /* The product has a word's eight flags side by side in its top byte. */
    const uint64_t flags = 0x0101010101010101, gather = 0x0102040810204080;
    uint64_t mask = 0;
    for (int i = 0; i < 4; i++) {
        words hits = (words)(block.parts[i] - low <= (uint8_t)(high - low)) & flags;
        mask |= (hits[0] * gather >> 56 | hits[1] * gather >> 56 << 8) << 16 * i;
    }
    return mask;
}

GS_INLINE uint64_t equal_portable(block_portable block, uint8_t byte) {
    return between_portable(block, byte, byte);
}

#define parity_portable gs_parity
#define high_portable(block) between_portable(block, 0x80, 0xff)
#define list_portable(block, ...) list_bits(__VA_ARGS__)
#define pack_portable(block, kept, out) pack_runs(&(block), kept, out)
#define NAME(name) name##_portable
#define TARGET
#include "base/json_lanes.h"

#ifdef GS_X86

/* ---- AVX2. Every processor that has it can also multiply without carries. ---- */

#define TARGET GS_TARGET_AVX2

typedef struct {
    __m256i low, high;
} block_avx2;

/* 16 bytes from `from` on, with spaces for those from `size` on. The text has at least 16. */
TARGET GS_INLINE __m128i load_part(const char *text, size_t from, size_t size) {
    size_t start = GS_MIN(from, size - 16);
    __m128i picks =
        _mm_add_epi8(_mm_setr_epi8(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15),
                     _mm_set1_epi8((char)(from - start)));
    return _mm_blendv_epi8(
        _mm_shuffle_epi8(_mm_loadu_si128((const __m128i *)(text + start)), picks),
        _mm_set1_epi8(' '), _mm_cmpgt_epi8(picks, _mm_set1_epi8(15)));
}

/* A last block is put together in registers if it can be: a copy would stall the loads. */
TARGET GS_INLINE block_avx2 load_avx2(gs_text text, size_t from) {
    const char *at = text.data + from;
    char last[BLOCK];
    if (text.size - from < BLOCK) {
        if (text.size >= 16) {
            __m128i parts[4];
#pragma GCC unroll 4
            for (size_t i = 0; i < 4; i++)
                parts[i] = load_part(text.data, from + 16 * i, text.size);
            return (block_avx2){_mm256_setr_m128i(parts[0], parts[1]),
                                _mm256_setr_m128i(parts[2], parts[3])};
        }
        copy_block(last, at, text.size - from);
        at = last;
    }
    return (block_avx2){_mm256_loadu_si256((const __m256i *)at),
                        _mm256_loadu_si256((const __m256i *)(at + 32))};
}

TARGET GS_INLINE uint64_t mask_avx2(__m256i low, __m256i high) {
    return (uint32_t)_mm256_movemask_epi8(low) | (uint64_t)_mm256_movemask_epi8(high) << 32;
}

TARGET GS_INLINE uint64_t equal_avx2(block_avx2 block, char byte) {
    __m256i wanted = _mm256_set1_epi8(byte);
    return mask_avx2(_mm256_cmpeq_epi8(block.low, wanted), _mm256_cmpeq_epi8(block.high, wanted));
}

TARGET GS_INLINE uint64_t between_avx2(block_avx2 block, uint8_t low, uint8_t high) {
    /* Moves the range to the bottom of the signed bytes. */
    __m256i shift = _mm256_set1_epi8((char)(0x80 - low));
    __m256i limit = _mm256_set1_epi8((char)(0x80 + high - low + 1));
    return mask_avx2(_mm256_cmpgt_epi8(limit, _mm256_add_epi8(block.low, shift)),
                     _mm256_cmpgt_epi8(limit, _mm256_add_epi8(block.high, shift)));
}

#define parity_avx2 gs_parity_avx2

TARGET GS_INLINE void pack_bytes_avx2(block_avx2 block, uint64_t kept, char *out) {
    out = gs_pack_set_bytes(out, (uint32_t)kept, block.low);
    gs_pack_set_bytes(out, (uint32_t)(kept >> 32), block.high);
}

TARGET GS_INLINE void pack_avx2(block_avx2 block, uint64_t kept, char *out) {
    if (kept & (kept + 1)) {
        pack_bytes_avx2(block, kept, out);
    } else { /* there is no gap to close */
        _mm256_storeu_si256((__m256i *)out, block.low);
        _mm256_storeu_si256((__m256i *)out + 1, block.high);
    }
}

TARGET GS_INLINE void list_avx2(block_avx2 block, uint64_t bits, const char *text, uint32_t at,
                                char *bytes, uint32_t *places) {
    (void)text;
    pack_bytes_avx2(block, bits, bytes);
    gs_list_set_bits(places, bits, at);
}

#define high_avx2(block) mask_avx2((block).low, (block).high)
#define NAME(name) name##_avx2
#include "base/json_lanes.h"

/* ---- AVX-512 ---- */

#define TARGET GS_TARGET_AVX512

typedef __m512i block_avx512;

TARGET GS_INLINE __m512i load_avx512(gs_text text, size_t from) {
    const char *at = text.data + from;
    size_t left = text.size - from;
    return _mm512_mask_loadu_epi8(_mm512_set1_epi8(' '),
                                  _bzhi_u64(UINT64_MAX, (unsigned)GS_MIN(left, (size_t)BLOCK)), at);
}

TARGET GS_INLINE uint64_t equal_avx512(__m512i block, char byte) {
    return _mm512_cmpeq_epi8_mask(block, _mm512_set1_epi8(byte));
}

TARGET GS_INLINE uint64_t between_avx512(__m512i block, uint8_t low, uint8_t high) {
    return _mm512_cmple_epu8_mask(_mm512_sub_epi8(block, _mm512_set1_epi8((char)low)),
                                  _mm512_set1_epi8((char)(high - low)));
}

TARGET GS_INLINE void pack_avx512(__m512i block, uint64_t kept, char *out) {
    _mm512_storeu_si512(out, _mm512_maskz_compress_epi8(kept, block));
}

TARGET GS_INLINE void widen_avx512(__m128i offsets, uint32_t at, uint32_t *places) {
    _mm512_storeu_si512(
        places, _mm512_add_epi32(_mm512_cvtepu8_epi32(offsets), _mm512_set1_epi32((int)at)));
}

TARGET GS_INLINE void list_avx512(__m512i block, uint64_t bits, const char *text, uint32_t at,
                                  char *bytes, uint32_t *places) {
    (void)text;
    __m512i counting = _mm512_set_epi64(0x3f3e3d3c3b3a3938, 0x3736353433323130, 0x2f2e2d2c2b2a2928,
                                        0x2726252423222120, 0x1f1e1d1c1b1a1918, 0x1716151413121110,
                                        0x0f0e0d0c0b0a0908, 0x0706050403020100);
    __m512i offsets = _mm512_maskz_compress_epi8(bits, counting);
    pack_avx512(block, bits, bytes);
    widen_avx512(_mm512_castsi512_si128(offsets), at, places);
    widen_avx512(_mm512_extracti32x4_epi32(offsets, 1), at, places + 16);
    if (__builtin_popcountll(bits) > 32) {
        widen_avx512(_mm512_extracti32x4_epi32(offsets, 2), at, places + 32);
        widen_avx512(_mm512_extracti32x4_epi32(offsets, 3), at, places + 48);
    }
}

#define high_avx512 _mm512_movepi8_mask
#define parity_avx512 parity_avx2
#define NAME(name) name##_avx512
#include "base/json_lanes.h"

#endif

const gs_json_scanner *gs_json_scanner_for(gs_simd simd) {
#ifdef GS_X86
    if (simd != GS_SIMD_PORTABLE)
        return simd == GS_SIMD_AVX512 ? &scanner_avx512 : &scanner_avx2;
#endif
    (void)simd;
    return &scanner_portable;
}
