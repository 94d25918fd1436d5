/* Entry 0 of the index stands for the end of the line before. Field k of record r lies between
 * entry r * fields + k and the next. */
#include "format/csv_narrow.h"

#include "format/csv_totals.h"

/* A tile is scanned and then has its lines checked, while it is still in the nearest cache. */
enum { BLOCK = 64, TILE = 8192, BYTES_AHEAD = 512, LONGEST_LINE = UINT8_MAX, LANES = 16 };

#ifdef GS_X86
#include <immintrin.h>

_Static_assert(TILE / BLOCK <= UINT8_MAX, "a tile's delimiters are counted in bytes");

/* Quotes are listed with the separators, and all that is listed but delimiters is counted as a line
 * end. A quote then makes the count too high for take_lines(), at no cost to the scan. */
typedef struct {
    __m512i listed; /* each of those bytes, at its remainder by 64 */
    __m512i delimiter, delimiters_seen;
    __m512i offsets; /* of the next block's bytes */
    uint8_t *out;
} scanner;

/* False if two of the bytes to list want one place. */
GS_TARGET_AVX512 static bool ready_scanner(scanner *self, const gs_csv_scan *scan) {
    const uint8_t wanted[] = {(uint8_t)scan->delimiter, (uint8_t)scan->newline,
                              (uint8_t)(scan->quote ? scan->quote : scan->newline)};
    size_t first = scan->from - (uintptr_t)(scan->data + scan->from) % BLOCK;
    uint8_t listed[BLOCK], offsets[BLOCK];
    for (size_t i = 0; i < BLOCK; i++) {
        listed[i] = (uint8_t)(i + 1);
        offsets[i] = (uint8_t)(first + i);
    }
    for (size_t i = 0; i < GS_COUNT(wanted); i++)
        listed[wanted[i] % BLOCK] = wanted[i];
    for (size_t i = 0; i < GS_COUNT(wanted); i++)
        GS_TRY(wanted[i] && listed[wanted[i] % BLOCK] == wanted[i]);
    *self = (scanner){_mm512_loadu_si512(listed), _mm512_set1_epi8(scan->delimiter),
                      .offsets = _mm512_loadu_si512(offsets)};
    return true;
}

GS_TARGET_AVX512 GS_INLINE void scan_block(scanner *self, __m512i bytes) {
    __mmask64 found = _mm512_cmpeq_epi8_mask(_mm512_permutexvar_epi8(bytes, self->listed), bytes);
    _mm512_storeu_si512(self->out, _mm512_maskz_compress_epi8(found, self->offsets));
    self->out += __builtin_popcountll(found);
    self->offsets = _mm512_add_epi8(self->offsets, _mm512_set1_epi8(BLOCK));
    /* A comparison would queue for the one port that all the above need. */
    self->delimiters_seen = _mm512_add_epi8(
        self->delimiters_seen, _mm512_subs_epu8(_mm512_set1_epi8(1), bytes ^ self->delimiter));
}

/* Takes the blocks that the bytes from `at` to `end` lie in, without their other bytes. Returns how
 * many line ends and quotes they have. */
GS_TARGET_AVX512 __attribute__((noinline)) static size_t scan_tile(scanner *kept, const char *at,
                                                                   const char *end) {
    scanner self = *kept;
    self.delimiters_seen = _mm512_setzero_si512();
    const char *block = at - (uintptr_t)at % BLOCK, *last = end - (uintptr_t)end % BLOCK;
    uint64_t counted = UINT64_MAX << (at - block);
    if (block != last) {
        scan_block(&self, _mm512_maskz_loadu_epi8(counted, block));
        counted = UINT64_MAX;
#pragma GCC unroll 4
        for (block += BLOCK; block != last; block += BLOCK) {
            __builtin_prefetch(block + BYTES_AHEAD);
            scan_block(&self, _mm512_load_si512(block));
        }
    }
    if (last != end)
        scan_block(&self, _mm512_maskz_loadu_epi8(counted & ~(UINT64_MAX << (end - last)), last));
    __m512i sums = _mm512_sad_epu8(self.delimiters_seen, _mm512_setzero_si512());
    size_t others = (size_t)(self.out - kept->out - _mm512_reduce_add_epi64(sums));
    *kept = self;
    return others;
}

/* Takes the lines from `line` up to `count`, if each one's last separator is a line end. */
__attribute__((noinline)) static bool take_lines(const gs_csv_dialect *dialect,
                                                 const gs_chunk *chunk, size_t line, size_t count) {
    const size_t fields = dialect->header.count;
    const uint8_t *entry = (const uint8_t *)chunk->index[GS_CSV_SEPARATORS].data + line * fields;
    const char *data = chunk->data, newline = dialect->newline;
    uint32_t *restrict starts = chunk->starts, *restrict ends = chunk->ends;
    for (size_t start = starts[line]; line < count; line++, entry += fields) {
        size_t size = (uint8_t)(entry[fields] - entry[0] - 1), end = start + size;
        if (GS_UNLIKELY(data[end] != newline) ||
            (GS_UNLIKELY(dialect->leads[(uint8_t)data[start]] & GS_LEAD_ODD) &&
             gs_csv_needs_judging(dialect, data + start, size)))
            return false;
        ends[line] = (uint32_t)end;
        starts[line + 1] = (uint32_t)(start = end + 1);
    }
    return true;
}

/* An end that take_lines() works out lies at its separator, or some multiple of 256 bytes before,
 * and that multiple never falls from one line to the next. So where the last lies within 256 bytes
 * of all that was scanned, all are right; and being all the line ends, each line has its fields. */
GS_TARGET_AVX512 static bool frame(const gs_csv_dialect *dialect, const gs_csv_scan *scan,
                                   gs_chunk *chunk) {
    const char *at = scan->data + scan->from, *end = scan->data + scan->size;
    uint8_t *index = (uint8_t *)scan->separators;
    scanner found;
    GS_TRY(ready_scanner(&found, scan));
    index[0] = (uint8_t)(scan->from - 1);
    found.out = index + 1;
    chunk->starts[0] = (uint32_t)scan->from;
    size_t count = 0;
    for (const char *next; at < end; at = next) {
        next = at + GS_MIN((size_t)(end - at), TILE - (uintptr_t)at % BLOCK);
        size_t taken = count;
        count += scan_tile(&found, at, next);
        GS_TRY(count * dialect->header.count < (size_t)(found.out - index) &&
               take_lines(dialect, chunk, taken, count) &&
               next - scan->data - chunk->starts[count] <= LONGEST_LINE);
    }
    while (count && chunk->starts[count - 1] >= chunk->stop)
        count--;
    chunk->next = chunk->starts[count];
    chunk->count = chunk->lines = count;
    return true;
}

/* Sixteen records' entries span some blocks of the index, and each block fills the lanes whose
 * entries it has. Returns how many records it did. */
GS_TARGET_AVX512 static size_t find_in_vectors(const uint8_t *entries, size_t fields,
                                               const uint32_t *records, size_t count,
                                               uint32_t *starts, uint32_t *ends) {
    uint64_t fills[LANES * (LONGEST_LINE + 1) / BLOCK] = {0};
    uint8_t places[BLOCK] = {0};
    size_t blocks = ((LANES - 1) * fields + 1) / BLOCK + 1, done = 0;
    for (size_t lane = 0; lane < LANES; lane++) {
        for (size_t side = 0; side < 2; side++) {
            size_t place = lane * fields + side, byte = lane * sizeof *starts + side;
            places[byte] = (uint8_t)(place % BLOCK);
            fills[place / BLOCK] |= UINT64_C(1) << byte;
        }
    }
    const __m512i order = _mm512_loadu_si512(places), lowest = _mm512_set1_epi32(UINT8_MAX);
    for (; done + LANES <= count; done += LANES, entries += LANES * fields) {
        __m512i both = _mm512_setzero_si512(), record = _mm512_loadu_si512(records + done);
        for (size_t b = 0; b < blocks; b++)
            both = _mm512_mask_permutexvar_epi8(both, fills[b], order,
                                                _mm512_loadu_si512(entries + b * BLOCK));
        __m512i start = _mm512_sub_epi32(_mm512_add_epi32(both, _mm512_set1_epi32(1)), record);
        __m512i end = _mm512_sub_epi32(_mm512_srli_epi32(both, 8), record);
        _mm512_storeu_si512(starts + done, _mm512_add_epi32(record, start & lowest));
        _mm512_storeu_si512(ends + done, _mm512_add_epi32(record, end & lowest));
    }
    return done;
}
#endif

bool gs_csv_narrow_frame(const gs_csv_dialect *dialect, const gs_csv_scan *scan, gs_chunk *chunk) {
#ifdef GS_X86
    /* In a single column, only its text tells a record from a blank line. */
    if (dialect->simd == GS_SIMD_AVX512 && dialect->header.count > 1 &&
        dialect->header.count <= LONGEST_LINE)
        return frame(dialect, scan, chunk);
#endif
    (void)dialect, (void)scan, (void)chunk;
    return false;
}

void gs_csv_narrow_find(const gs_csv_dialect *dialect, const gs_chunk *chunk,
                        const gs_decoding *decoding, size_t position, uint32_t *restrict starts,
                        uint32_t *restrict ends) {
    const uint8_t *entries = (const uint8_t *)chunk->index[GS_CSV_SEPARATORS].data + position;
    const uint32_t *records = chunk->starts, *rows = decoding->rows;
    size_t fields = dialect->header.count, count = decoding->count, i = 0;
#ifdef GS_X86
    if (!rows)
        i = find_in_vectors(entries, fields, records, count, starts, ends);
#endif
    for (; i < count; i++) {
        size_t row = rows ? rows[i] : i;
        uint32_t record = records[row];
        starts[i] = record + (uint8_t)(entries[row * fields] + 1 - record);
        ends[i] = record + (uint8_t)(entries[row * fields + 1] - record);
    }
}
