#include "format/csv_scan.h"

#include "base/set_bits.h"

enum { BLOCK = 64, BYTES_AHEAD = 512, ENTRIES_AHEAD = 128, MOST_UNQUOTED_BLOCKS = 8 };

/* Bit i is about byte i of a block. */
typedef struct {
    uint64_t separators, newlines, quotes;
} marks;

static bool is_separator(const gs_csv_scan *scan, char c) {
    return c == scan->delimiter || c == scan->newline;
}

static bool starts_field(const gs_csv_scan *scan, size_t at) {
    while (at > scan->from && scan->data[at - 1] == ' ' && scan->delimiter != ' ')
        at--;
    return at == scan->from || is_separator(scan, scan->data[at - 1]);
}

/* At the end of the data it cannot be told, and is asked again when there is more. */
static bool ends_field(const gs_csv_scan *scan, size_t at) {
    while (at < scan->size && !is_separator(scan, scan->data[at]) &&
           (scan->data[at] == ' ' || scan->data[at] == '\r'))
        at++;
    return at == scan->size || is_separator(scan, scan->data[at]);
}

/* The bytes of a block that are inside quotes. */
static uint64_t find_quoted(gs_csv_scan *scan, size_t block, uint64_t quotes) {
    uint64_t inside = scan->in_quote ? UINT64_MAX : 0;
    for (; quotes; quotes &= quotes - 1) {
        unsigned bit = (unsigned)__builtin_ctzll(quotes);
        size_t at = block + bit;
        if (scan->in_quote) {
            scan->closed = at;
            scan->stopped = at + 1 < scan->size && scan->data[at + 1] != scan->quote &&
                            !ends_field(scan, at + 1);
            if (scan->stopped)
                break;
        } else if (!scan->saw_quote || at != scan->closed + 1) { /* else it is a doubled quote */
            if (!starts_field(scan, at))
                continue;
            scan->opened = at;
            scan->saw_quote = true;
        }
        scan->in_quote = !scan->in_quote;
        inside ^= UINT64_MAX << bit;
    }
    return inside;
}

typedef marks (*marker)(const char *block, char delimiter, char newline, char quote);
/* Writes the offset of each set bit. */
typedef void (*lister)(uint32_t *out, uint64_t bits, uint32_t block);

/* What has been found so far, where the compiler can keep it in registers. */
typedef struct {
    uint32_t *separators, *line_ends;
    size_t separator_count, line_count;
} findings;

GS_INLINE findings findings_of(const gs_csv_scan *scan) {
    return (findings){scan->separators, scan->line_ends, scan->separator_count, scan->line_count};
}

GS_INLINE void keep(gs_csv_scan *scan, findings so_far) {
    scan->separator_count = so_far.separator_count;
    scan->line_count = so_far.line_count;
}

/* Whether a block has a line end is hard to predict, so the first is written regardless. */
GS_INLINE void list_block(findings *so_far, marks found, size_t block, lister list,
                          bool lists_lines) {
    uint64_t all = found.separators, newlines = found.newlines;
    list(so_far->separators + so_far->separator_count, all, (uint32_t)block);
    so_far->separator_count += (size_t)__builtin_popcountll(all);
    uint32_t *line_end = so_far->line_ends + so_far->line_count + 1;
    so_far->line_count += (size_t)__builtin_popcountll(newlines);
    if (!lists_lines)
        return;
    do {
        /* `newlines | -newlines` covers the first line end and all after it. */
        *line_end++ = (uint32_t)so_far->separator_count -
                      (uint32_t)__builtin_popcountll(all & (newlines | -newlines));
        newlines &= newlines - 1;
    } while (GS_UNLIKELY(newlines));
}

/* Takes whole blocks until one has a quote, and returns where it stopped. It is kept out of line,
 * where nothing else competes for its registers. */
typedef size_t (*runner)(gs_csv_scan *scan, size_t block);

GS_INLINE size_t run_blocks(gs_csv_scan *scan, size_t block, marker mark, lister list,
                            bool lists_lines) {
    const char *data = scan->data;
    const char delimiter = scan->delimiter, newline = scan->newline, quote = scan->quote;
    findings so_far = findings_of(scan);
    size_t end = scan->size - (scan->size - block) % BLOCK;
#pragma GCC unroll 2
    for (; block != end; block += BLOCK) {
        __builtin_prefetch(data + block + BYTES_AHEAD);
        __builtin_prefetch(so_far.separators + so_far.separator_count + ENTRIES_AHEAD, 1);
        marks found = mark(data + block, delimiter, newline, quote);
        if (GS_UNLIKELY(found.quotes))
            break;
        list_block(&so_far, found, block, list, lists_lines);
    }
    keep(scan, so_far);
    return block;
}

GS_INLINE size_t run_plain(gs_csv_scan *scan, size_t block, marker mark, lister list) {
    return scan->counts_lines ? run_blocks(scan, block, mark, list, false)
                              : run_blocks(scan, block, mark, list, true);
}

static bool all_end_fields(const gs_csv_scan *scan, size_t block, uint64_t closes) {
    for (; closes; closes &= closes - 1)
        GS_TRY(ends_field(scan, block + (size_t)__builtin_ctzll(closes) + 1));
    return true;
}

GS_INLINE size_t last_place(size_t block, uint64_t bits, size_t otherwise) {
    size_t place = block + BLOCK - 1 - (size_t)__builtin_clzll(bits | 1);
    return bits ? place : otherwise;
}

/* A runner for blocks whose quotes all stand where a writer puts them: at the edges of a field, or
 * doubled. Their parity then tells what is inside. It leaves a long stretch without any to the
 * plain runner. */
GS_INLINE size_t run_quoted_blocks(gs_csv_scan *scan, size_t block, marker mark, lister list,
                                   uint64_t (*parity)(uint64_t)) {
    const char *data = scan->data;
    const char delimiter = scan->delimiter, newline = scan->newline, quote = scan->quote;
    const bool lists_lines = !scan->counts_lines;
    findings so_far = findings_of(scan);
    size_t end = scan->size - (scan->size - block) % BLOCK;
    size_t opened = scan->opened, closed = scan->closed, quiet = 0;
    uint64_t was_inside = scan->in_quote ? UINT64_MAX : 0;
    uint64_t was_separator = is_separator(scan, data[block - 1]), was_close = closed + 1 == block;
    for (; block != end && quiet < MOST_UNQUOTED_BLOCKS; block += BLOCK) {
        __builtin_prefetch(data + block + BYTES_AHEAD);
        marks found = mark(data + block, delimiter, newline, quote);
        marks next = mark(data + block + 1, delimiter, newline, quote);
        uint64_t inside = parity(found.quotes) ^ was_inside, closes = found.quotes & ~inside;
        uint64_t opens = found.quotes & inside & ~(closes << 1 | was_close);
        uint64_t unsure = closes & ~(next.separators | next.quotes);
        if (GS_UNLIKELY(opens & ~(found.separators << 1 | was_separator)) ||
            (unsure && !all_end_fields(scan, block, unsure)))
            break;
        list_block(&so_far, (marks){found.separators & ~inside, found.newlines & ~inside, 0}, block,
                   list, lists_lines);
        opened = last_place(block, opens, opened);
        closed = last_place(block, closes, closed);
        quiet = (quiet + 1) & -(size_t) !(found.quotes | inside);
        was_inside = -(inside >> 63);
        was_separator = found.separators >> 63;
        was_close = closes >> 63;
    }
    keep(scan, so_far);
    scan->in_quote = was_inside;
    scan->opened = opened;
    scan->closed = closed;
    return block;
}

GS_INLINE void scan_blocks(gs_csv_scan *scan, marker mark, lister list, runner run,
                           runner run_quoted) {
    for (size_t block = scan->from; block < scan->size && !scan->stopped;) {
        /* A careful step ends on a cache line, so that the quick ones read whole lines. */
        size_t step = GS_MIN(BLOCK - (uintptr_t)(scan->data + block) % BLOCK, scan->size - block);
        marks found = mark(scan->data + block, scan->delimiter, scan->newline, scan->quote);
        uint64_t counted = UINT64_MAX >> (BLOCK - step),
                 quotes = scan->quote ? found.quotes & counted : 0;
        counted &= ~find_quoted(scan, block, quotes);
        findings so_far = findings_of(scan);
        list_block(&so_far, (marks){found.separators & counted, found.newlines & counted, 0}, block,
                   list, !scan->counts_lines);
        keep(scan, so_far);
        block += step;
        if (!quotes && !scan->in_quote)
            block = run(scan, block);
        else if (scan->saw_quote && !scan->stopped)
            block = run_quoted(scan, block);
    }
}

GS_INLINE marks mark_portable(const char *block, char delimiter, char newline, char quote) {
    marks found = {0};
    for (unsigned i = 0; i < BLOCK; i++) {
        found.separators |= (uint64_t)(block[i] == delimiter || block[i] == newline) << i;
        found.newlines |= (uint64_t)(block[i] == newline) << i;
        found.quotes |= (uint64_t)(block[i] == quote) << i;
    }
    return found;
}

GS_INLINE void list_portable(uint32_t *out, uint64_t bits, uint32_t block) {
    for (; bits; bits &= bits - 1)
        *out++ = block + (uint32_t)__builtin_ctzll(bits);
}

static size_t run_portable(gs_csv_scan *scan, size_t block) {
    return run_plain(scan, block, mark_portable, list_portable);
}

static size_t run_quoted_portable(gs_csv_scan *scan, size_t block) {
    return run_quoted_blocks(scan, block, mark_portable, list_portable, gs_parity);
}

#ifdef GS_X86
GS_TARGET_AVX2 GS_INLINE uint64_t match_avx2(const char *block, char byte) {
    __m256i wanted = _mm256_set1_epi8(byte);
    __m256i low = _mm256_cmpeq_epi8(_mm256_loadu_si256((const __m256i *)block), wanted);
    __m256i high = _mm256_cmpeq_epi8(_mm256_loadu_si256((const __m256i *)block + 1), wanted);
    return (uint32_t)_mm256_movemask_epi8(low) | (uint64_t)(uint32_t)_mm256_movemask_epi8(high)
                                                     << 32;
}

GS_TARGET_AVX2 GS_INLINE marks mark_avx2(const char *block, char delimiter, char newline,
                                         char quote) {
    uint64_t newlines = match_avx2(block, newline);
    return (marks){match_avx2(block, delimiter) | newlines, newlines, match_avx2(block, quote)};
}

GS_TARGET_AVX2 __attribute__((noinline)) static size_t run_avx2(gs_csv_scan *scan, size_t block) {
    return run_plain(scan, block, mark_avx2, gs_list_set_bits);
}

GS_TARGET_AVX2 __attribute__((noinline)) static size_t run_quoted_avx2(gs_csv_scan *scan,
                                                                       size_t block) {
    return run_quoted_blocks(scan, block, mark_avx2, gs_list_set_bits, gs_parity_avx2);
}

GS_TARGET_AVX2 static void scan_avx2(gs_csv_scan *scan) {
    scan_blocks(scan, mark_avx2, gs_list_set_bits, run_avx2, run_quoted_avx2);
}

GS_TARGET_AVX512 GS_INLINE marks mark_avx512(const char *block, char delimiter, char newline,
                                             char quote) {
    __m512i bytes = _mm512_loadu_si512(block);
    __mmask64 newlines = _mm512_cmpeq_epi8_mask(bytes, _mm512_set1_epi8(newline));
    return (marks){
        _kor_mask64(_mm512_cmpeq_epi8_mask(bytes, _mm512_set1_epi8(delimiter)), newlines), newlines,
        _mm512_cmpeq_epi8_mask(bytes, _mm512_set1_epi8(quote))};
}

GS_TARGET_AVX512 GS_INLINE void store_sixteen(uint32_t *out, __m512i numbers, __m512i base) {
    __m512i offsets = _mm512_cvtepu8_epi32(_mm512_castsi512_si128(numbers));
    _mm512_storeu_si512(out, _mm512_add_epi32(offsets, base));
}

GS_TARGET_AVX512 GS_INLINE void list_avx512(uint32_t *out, uint64_t bits, uint32_t block) {
    const int64_t step = 0x0808080808080808, first = 0x0706050403020100;
    __m512i numbers = _mm512_maskz_compress_epi8(
        bits,
        _mm512_setr_epi64(first, first + step, first + 2 * step, first + 3 * step, first + 4 * step,
                          first + 5 * step, first + 6 * step, first + 7 * step));
    /* Spread from a register, it would take a turn at the one port that compares and shuffles. */
    __asm__("" : "+m"(block));
    __m512i base = _mm512_set1_epi32((int)block);
    store_sixteen(out, numbers, base);
    for (int left = __builtin_popcountll(bits); GS_UNLIKELY(left > 16); left -= 16) {
        numbers = _mm512_alignr_epi32(numbers, numbers, 4);
        store_sixteen(out += 16, numbers, base);
    }
}

GS_TARGET_AVX512 __attribute__((noinline)) static size_t run_avx512(gs_csv_scan *scan,
                                                                    size_t block) {
    return run_plain(scan, block, mark_avx512, list_avx512);
}

GS_TARGET_AVX512 __attribute__((noinline)) static size_t run_quoted_avx512(gs_csv_scan *scan,
                                                                           size_t block) {
    return run_quoted_blocks(scan, block, mark_avx512, list_avx512, gs_parity_avx2);
}

GS_TARGET_AVX512 static void scan_avx512(gs_csv_scan *scan) {
    scan_blocks(scan, mark_avx512, list_avx512, run_avx512, run_quoted_avx512);
}
#endif

void gs_csv_scan_run(gs_csv_scan *scan, gs_simd simd) {
    scan->saw_quote = scan->in_quote = scan->stopped = false;
    scan->separators[0] = (uint32_t)scan->from - 1;
    scan->line_ends[0] = 0;
    scan->separator_count = 1;
    scan->line_count = 0;
#ifdef GS_X86
    if (simd >= GS_SIMD_AVX2) {
        (simd == GS_SIMD_AVX512 ? scan_avx512 : scan_avx2)(scan);
        return;
    }
#endif
    (void)simd;
    scan_blocks(scan, mark_portable, list_portable, run_portable, run_quoted_portable);
}
