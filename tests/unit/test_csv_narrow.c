/* The narrow index of CSV, against a reader that takes one byte at a time. */
#include "base/hash.h"
#include "format/csv_narrow.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

enum { MOST_BYTES = 20000, ROOM = MOST_BYTES + 2048, LONGEST = 256, TRIALS = 3000 };

typedef struct {
    gs_csv_dialect dialect;
    gs_chunk chunk;
    uint64_t draws;
    uint32_t separators[ROOM], starts[ROOM + 1], ends[ROOM];
} trial;

static size_t draw(trial *self, size_t below) {
    return gs_hash_mix(++self->draws) % below;
}

static void add_line(trial *self, size_t fields, size_t size) {
    char *line = gs_chunk_room(&self->chunk, size);
    assert_non_null(line);
    /* Each is a separator's or a quote's byte but for its top bits. */
    for (size_t i = 0; i < size; i++)
        line[i] = "7.lbJI{<\xac\x8a"[draw(self, 10)];
    for (size_t left = fields - 1, i = 0; left; i++)
        if (draw(self, size - 1 - i) < left)
            line[i] = self->dialect.delimiter, left--;
    line[size - 1] = '\n';
    self->chunk.size += size;
}

/* With `has_faults`, a few lines are long, ragged, or have a quote. */
static void fill(trial *self, bool has_faults) {
    size_t fields = 2 + draw(self, draw(self, 4) ? 30 : LONGEST - 2);
    size_t wanted = draw(self, draw(self, 4) ? 1500 : MOST_BYTES);
    self->dialect = (gs_csv_dialect){",;\t|"[draw(self, 4)], '\n', .quote = '"',
                                     .simd = gs_simd_best(), .header.count = fields};
    gs_chunk *chunk = &self->chunk;
    chunk->size = chunk->from = draw(self, 130);
    assert_non_null(gs_chunk_room(chunk, ROOM));
    memset(chunk->data, ",\n\""[draw(self, 3)], chunk -> from);
    while (chunk->size < wanted) {
        size_t fault = has_faults ? draw(self, 4 + wanted / 50) : SIZE_MAX;
        size_t count = fields + (fault == 0) - (fault == 1);
        size_t size = draw(self, 8) ? count + draw(self, LONGEST + 1 - count) : LONGEST;
        add_line(self, count, size + (fault == 2 ? LONGEST : 0));
        if (fault == 3)
            chunk->data[chunk->size - 1 - draw(self, size)] = '"';
    }
    chunk->size -= draw(self, 2) * draw(self, GS_MIN(chunk->size - chunk->from, 300) + 1);
    chunk->stop = chunk->size + 1 - draw(self, 2) * draw(self, chunk->size - chunk->from + 1);
    chunk->starts = self->starts;
    chunk->ends = self->ends;
}

/* Lists the separators of the lines that start before the stop. False unless all lines suit. */
static bool read_slowly(trial *self, size_t *lines) {
    const gs_chunk *chunk = &self->chunk;
    size_t fields = self->dialect.header.count, count = 0, start = chunk->from;
    self->separators[0] = (uint32_t)chunk->from - 1;
    *lines = 0;
    for (size_t at = start, first = 0; at < chunk->size; at++) {
        char byte = chunk->data[at];
        GS_TRY(byte != '"');
        if (byte == '\n' || byte == self->dialect.delimiter)
            self->separators[++count] = (uint32_t)at;
        if (byte != '\n')
            continue;
        GS_TRY(count - first == fields && at - start < LONGEST);
        *lines += start < chunk->stop;
        first = count;
        start = at + 1;
    }
    return chunk->size - start < LONGEST;
}

static void compare_field(trial *self, const uint32_t *rows, size_t count) {
    static uint32_t starts[ROOM], ends[ROOM];
    size_t fields = self->dialect.header.count, position = draw(self, fields);
    gs_csv_narrow_find(&self->dialect, &self->chunk, &(gs_decoding){.rows = rows, .count = count},
                       position, starts, ends);
    for (size_t i = 0; i < count; i++) {
        const uint32_t *around = self->separators + (rows ? rows[i] : i) * fields + position;
        assert_int_equal(starts[i], (uint32_t)(around[0] + 1));
        assert_int_equal(ends[i], around[1]);
    }
}

static void compare(trial *self, size_t lines) {
    static uint32_t rows[ROOM];
    size_t fields = self->dialect.header.count, picked = 0;
    assert_int_equal(self->chunk.count, lines);
    assert_int_equal(self->chunk.next, (uint32_t)(self->separators[lines * fields] + 1));
    for (size_t line = 0; line < lines; line++) {
        assert_int_equal(self->starts[line], (uint32_t)(self->separators[line * fields] + 1));
        assert_int_equal(self->ends[line], self->separators[(line + 1) * fields]);
        rows[picked] = (uint32_t)line;
        picked += draw(self, 2);
    }
    compare_field(self, NULL, lines);
    compare_field(self, rows, picked);
}

/* Returns how many of the trials suited it. */
static size_t check(bool has_faults) {
    static trial self;
    size_t suited = 0, lines;
    for (size_t i = 0; i < TRIALS; i++) {
        fill(&self, has_faults);
        gs_csv_scan scan;
        assert_true(gs_csv_scan_prepare(&self.dialect, &self.chunk, &scan));
        bool suits = read_slowly(&self, &lines);
        bool is_framed = gs_csv_narrow_frame(&self.dialect, &scan, &self.chunk);
        assert_int_equal(is_framed, suits && gs_simd_best() == GS_SIMD_AVX512);
        if (is_framed)
            compare(&self, lines);
        suited += suits;
    }
    gs_chunk_free(&self.chunk);
    return suited;
}

static void frames_short_even_lines(void **state) {
    (void)state;
    assert_int_equal(check(false), TRIALS);
}

static void declines_exactly_the_chunks_that_do_not_suit(void **state) {
    (void)state;
    assert_in_range(check(true), TRIALS / 20, TRIALS / 2);
}

/* The first line lacks a field, and the separator that is taken for its end lies 256 bytes on. */
static void is_not_misled_by_a_separator_with_the_same_lowest_byte(void **state) {
    (void)state;
    static trial self = {.dialect = {',', '\n', .quote = '"', .header.count = 2}};
    self.dialect.simd = gs_simd_best();
    add_line(&self, 1, 5);
    add_line(&self, 1, LONGEST);
    self.chunk.data[self.chunk.size - 1] = ',';
    self.chunk.stop = self.chunk.size;
    self.chunk.starts = self.starts;
    self.chunk.ends = self.ends;
    gs_csv_scan scan;
    assert_true(gs_csv_scan_prepare(&self.dialect, &self.chunk, &scan));
    assert_false(gs_csv_narrow_frame(&self.dialect, &scan, &self.chunk));
    gs_chunk_free(&self.chunk);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(frames_short_even_lines),
        cmocka_unit_test(declines_exactly_the_chunks_that_do_not_suit),
        cmocka_unit_test(is_not_misled_by_a_separator_with_the_same_lowest_byte),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
