/* The CSV scanner at every vector level, against a reader that takes one byte at a time. */
#include "base/hash.h"
#include "format/csv_scan.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

enum { LONGEST = 700, ROOM = LONGEST + 2 * GS_CSV_SCAN_SLACK, TRIALS = 20000 };

typedef struct {
    uint32_t separators[ROOM], line_ends[ROOM];
    size_t separator_count, line_count;
    bool in_quote;
    size_t opened;
} expectation;

static bool only_blanks_follow(const char *text, size_t at, size_t size) {
    at += strspn(text + at, " \r");
    return at >= size || text[at] == ',' || text[at] == '\n';
}

static void read_slowly(const char *text, size_t from, size_t size, expectation *out) {
    *out = (expectation){.separator_count = 1};
    bool at_field_start = true;
    for (size_t at = from; at < size; at++) {
        if (out->in_quote) {
            if (text[at] == '"' && at + 1 < size && text[at + 1] == '"')
                at++;
            else if (text[at] == '"' && !only_blanks_follow(text, at + 1, size))
                return;
            else if (text[at] == '"')
                out->in_quote = false;
        } else if (text[at] == ',' || text[at] == '\n') {
            if (text[at] == '\n')
                out->line_ends[++out->line_count] = (uint32_t)out->separator_count;
            out->separators[out->separator_count++] = (uint32_t)at;
            at_field_start = true;
        } else {
            out->in_quote = at_field_start && text[at] == '"';
            out->opened = at;
            at_field_start &= text[at] == ' ';
        }
    }
}

static void compare(gs_csv_scan scan, gs_simd simd, const expectation *expected) {
    uint32_t separators[ROOM + 32], line_ends[ROOM + 32];
    scan.separators = separators;
    scan.line_ends = line_ends;
    gs_csv_scan_run(&scan, simd);
    assert_int_equal(scan.in_quote, expected->in_quote);
    if (scan.in_quote)
        assert_int_equal(scan.opened, expected->opened);
    assert_int_equal(scan.separator_count, expected->separator_count);
    assert_int_equal(scan.line_count, expected->line_count);
    assert_memory_equal(separators + 1, expected->separators + 1,
                        (scan.separator_count - 1) * sizeof(uint32_t));
    if (!scan.counts_lines)
        assert_memory_equal(line_ends, expected->line_ends,
                            (scan.line_count + 1) * sizeof(uint32_t));
}

static void check(const char *const *pieces, size_t piece_count) {
    size_t lines = 0;
    for (uint64_t trial = 0; trial < TRIALS; trial++) {
        char text[ROOM + 32] = {0};
        size_t from = trial % 67, size = from, wanted = gs_hash_mix(trial) % LONGEST;
        memset(text, ',', from);
        while (size < wanted)
            size = (size_t)(stpcpy(text + size, pieces[gs_hash_pair(trial, size) % piece_count]) -
                            text);
        memset(text + size, ",\n\""[trial % 3], GS_CSV_SCAN_SLACK);
        expectation expected;
        read_slowly(text, from, size, &expected);
        lines += expected.line_count;
        for (gs_simd simd = GS_SIMD_PORTABLE; simd <= gs_simd_best(); simd++) {
            gs_csv_scan scan = {text, from, size, ',', '\n', .quote = '"'};
            compare(scan, simd, &expected);
            scan.counts_lines = true;
            compare(scan, simd, &expected);
        }
    }
    assert_true(lines > TRIALS);
}

static void finds_separators_however_dense(void **state) {
    (void)state;
    static const char *const pieces[] = {",", ",,,,,,,,,,,,,,,,",   "\n", "\r\n",
                                         "1", "-73.922592163085938"};
    check(pieces, GS_COUNT(pieces));
}

static void passes_over_what_is_quoted(void **state) {
    (void)state;
    static const char *const pieces[] = {
        "plain text of some length,", "12\" pizza,", "\"a,b\",",   "\"line\nbreak\"\r\n",
        "\"say \"\"hi\"\"\",",        " \"\" ,",     "\"\"\"\"\n", "\n"};
    check(pieces, GS_COUNT(pieces));
}

static void passes_over_quotes_that_are_nearly_all_in_place(void **state) {
    (void)state;
    static const char *const usual[] = {"\"1\",", "\"\",",          "\"a,\nb\"\n",
                                        "7,",     "\"\"\"x\"\"\",", "\"y\"\r\n"};
    const char *pieces[100] = {"5\"\",", "\"z\" ,", "\"z\"z,"};
    for (size_t i = 3; i < GS_COUNT(pieces); i++)
        pieces[i] = usual[i % GS_COUNT(usual)];
    check(pieces, GS_COUNT(pieces));
}

static void stops_at_a_quote_that_closes_badly(void **state) {
    (void)state;
    static const char *const pieces[] = {
        "\"", ",", ",", "\n", "\n", " ", "\r", "words and more words", "x"};
    check(pieces, GS_COUNT(pieces));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(finds_separators_however_dense),
        cmocka_unit_test(passes_over_what_is_quoted),
        cmocka_unit_test(passes_over_quotes_that_are_nearly_all_in_place),
        cmocka_unit_test(stops_at_a_quote_that_closes_badly),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
