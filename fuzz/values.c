/* Numbers, times, JSON and shapes, each from one text. */
#include "base/decimals.h"
#include "base/number.h"
#include "base/serial.h"
#include "base/timestamp.h"
#include "fuzz.h"
#include "geo/geometry.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <time.h>

/* The C library also takes spaces, hex digits and words. */
static bool is_only(const char *string, gs_text text, const char *allowed) {
    return text.size && strspn(string, allowed) == text.size;
}

static void check_integer(const char *string, gs_text text) {
    char *end;
    errno = 0;
    int64_t expected = strtoll(string, &end, 10), actual;
    bool is_number = !errno && is_only(string, text, "+-0123456789") && !*end;
    REQUIRE(gs_parse_int(text, &actual) == is_number);
    REQUIRE(!is_number || actual == expected);
}

/* Copies enough to fill every lane of a vector, and some to be left over. */
static void check_vectors(gs_text text, bool is_number, double expected, gs_arena *arena) {
    enum { COPIES = 19 };
    uint32_t starts[COPIES], ends[COPIES], left[COPIES];
    double values[COPIES];
    char *padded = GS_ZEROED(arena, char, text.size + 2 * (size_t)GS_DECIMALS_PADDING);
    REQUIRE(padded);
    memcpy(padded + GS_DECIMALS_PADDING, text.data, text.size);
    for (size_t i = 0; i < COPIES; i++)
        starts[i] = 0, ends[i] = (uint32_t)text.size;
    for (gs_simd level = GS_SIMD_PORTABLE; level <= gs_simd_best(); level++) {
        gs_decimals all = {padded + GS_DECIMALS_PADDING, starts, ends, COPIES, '.'};
        size_t count = gs_parse_decimals(level, all, values, left);
        REQUIRE(is_number || count == COPIES);
        for (size_t i = 0; i < count; i++)
            values[left[i]] = expected;
        for (size_t i = 0; i < COPIES; i++)
            REQUIRE(gs_double_bits(values[i]) == gs_double_bits(expected));
    }
}

void fuzz_number(gs_text input, gs_arena *arena) {
    char *string = gs_arena_string(arena, input), *end;
    REQUIRE(string);
    check_integer(string, input);
    double expected = strtod(string, &end), actual;
    bool is_number = is_only(string, input, "+-0123456789.eE") && !*end && isfinite(expected);
    REQUIRE(gs_parse_double(input, &actual) == is_number);
    check_vectors(input, is_number, expected, arena);
    if (!is_number)
        return;
    REQUIRE(gs_double_bits(actual) == gs_double_bits(expected));
    gs_buffer written = {0};
    gs_write_double(&written, actual);
    REQUIRE(strtod(gs_buffer_string(&written), NULL) == actual);
    gs_buffer_free(&written);
}

static void check_instant(int64_t instant_us, gs_buffer *written) {
    REQUIRE(gs_time_in_range(instant_us));
    written->size = 0;
    gs_time_write(written, instant_us);
    struct tm fields = {0};
    REQUIRE(strptime(gs_buffer_string(written), "%Y-%m-%dT%H:%M:%S", &fields));
    REQUIRE(timegm(&fields) == gs_floor_div(instant_us, GS_SECOND_US));
    int64_t again_us;
    REQUIRE(gs_time_parse(gs_buffer_text(written), &(gs_time_style){0}, &again_us));
    REQUIRE(again_us == instant_us);
}

static void check_duration(gs_text text, gs_buffer *written) {
    void (*const writers[])(gs_buffer *, int64_t) = {gs_duration_write, gs_duration_write_words};
    int64_t duration_us, again_us;
    for (size_t i = 0; i < GS_COUNT(writers) && gs_duration_parse(text, &duration_us); i++) {
        written->size = 0;
        writers[i](written, duration_us);
        REQUIRE(gs_duration_parse(gs_buffer_text(written), &again_us) && again_us == duration_us);
    }
    gs_period period;
    if (gs_period_parse(text, &period)) {
        gs_time_span span = gs_period_span(period, NULL, GS_TIME_MAX_US);
        REQUIRE(span.start_us <= GS_TIME_MAX_US && GS_TIME_MAX_US < span.end_us);
    }
}

/* A byte for the order of dates, one for the zone, a line with any pattern, and the text. */
void fuzz_time(gs_text input, gs_arena *arena) {
    static const char *const zones[] = {"UTC", "America/New_York", "Pacific/Apia", "-03:30"};
    gs_time_style style = {.order = (gs_date_order)fuzz_choose(&input, 3)};
    gs_error error = {0};
    REQUIRE(gs_zone_load(FUZZ_PICK(&input, zones), arena, &style.zone, &error));
    const char *pattern = fuzz_take_line(&input, arena);
    style.format = *pattern && gs_time_format_check(pattern, &error) ? pattern : NULL;
    gs_buffer written = {0};
    int64_t instant_us = 0, days;
    if (gs_time_parse(input, &style, &instant_us)) {
        check_instant(instant_us, &written);
        REQUIRE(style.format || gs_time_sniff(input, &(gs_time_shape){0}));
    }
    REQUIRE(!gs_date_parse(input, &style, &days) || gs_date_in_range(days));
    if (gs_time_pattern_check(pattern, &error))
        gs_time_write_pattern(&written, instant_us, style.zone, pattern);
    check_duration(input, &written);
    gs_buffer_free(&written);
}

/* Writes the value anew from its parts. Each string must survive being written and read. */
static void rewrite(gs_text value, gs_buffer *out, gs_arena *arena) {
    bool is_object = gs_json_is(value, '{');
    gs_text key, item, content, again;
    if (is_object || gs_json_is(value, '[')) {
        gs_buffer_add_char(out, value.data[0]);
        gs_json_cursor cursor = gs_json_enter(value);
        while (is_object ? gs_json_next_member(&cursor, &key, &item)
                         : gs_json_next_element(&cursor, &item)) {
            if (is_object) {
                rewrite(key, out, arena);
                gs_buffer_add_char(out, ':');
            }
            rewrite(item, out, arena);
            gs_buffer_add_char(out, ',');
        }
        gs_json_close(out, is_object ? '}' : ']');
        return;
    }
    gs_buffer_add_text(out, value);
    if (!gs_json_is(value, '"'))
        return;
    gs_buffer quoted = {0};
    REQUIRE(gs_json_string(value, arena, &content) && gs_text_is_utf8(content));
    gs_json_write_string(&quoted, content);
    REQUIRE(gs_json_string(gs_buffer_text(&quoted), arena, &again));
    fuzz_require_same(content, again);
    gs_buffer_free(&quoted);
}

static bool is_json(gs_text text) {
    gs_json_checker *checker = gs_json_checker_new();
    gs_buffer expected = {0};
    REQUIRE(checker);
    bool is_good = !gs_json_index(checker, text, GS_SIMD_PORTABLE, &expected);
    for (gs_simd level = GS_SIMD_AVX2; level <= gs_simd_best(); level++) {
        gs_buffer members = {0};
        REQUIRE(!gs_json_index(checker, text, level, &members) == is_good);
        fuzz_require_same(gs_buffer_text(&expected), gs_buffer_text(&members));
        gs_buffer_free(&members);
    }
    gs_buffer_free(&expected);
    gs_json_checker_free(checker);
    return is_good;
}

void fuzz_json_text(gs_text input, gs_arena *arena) {
    /* Even on text that is not JSON, no read may leave it. */
    gs_json_follow(input, (gs_text[]){gs_text_of("a"), gs_text_of("1")}, 2);
    gs_json_length(input);
    if (!is_json(input))
        return;
    gs_buffer compact = {0}, rewritten = {0};
    gs_json_write_compact(&compact, gs_text_trim(input));
    rewrite(gs_text_trim(input), &rewritten, arena);
    fuzz_require_same(gs_buffer_text(&compact), gs_buffer_text(&rewritten));
    gs_buffer_free(&compact);
    gs_buffer_free(&rewritten);
}

enum { WKT, HEX, GEOJSON, SPELLINGS };

static bool read_shape(size_t spelling, gs_text text, gs_arena *arena, gs_geometry *shape) {
    gs_error error = {0};
    int srid;
    bool is_read = spelling == WKT   ? gs_geometry_from_ewkt(text, arena, shape, &srid, &error)
                   : spelling == HEX ? gs_geometry_from_hex(text, arena, shape, &srid, &error)
                                     : gs_geometry_from_geojson(text, arena, shape, &error);
    if (!is_read)
        fuzz_require_cause(&error);
    return is_read;
}

static gs_buffer spelt(size_t spelling, gs_geometry shape) {
    gs_buffer text = {0};
    if (spelling == HEX)
        gs_geometry_write_hex(&text, shape, 0);
    else
        (spelling == WKT ? gs_geometry_write_wkt : gs_geometry_write_geojson)(&text, shape);
    return text;
}

/* A shape is the same after a round trip through any spelling. */
void fuzz_geometry(gs_text input, gs_arena *arena) {
    size_t given = fuzz_choose(&input, SPELLINGS);
    gs_geometry shape, again;
    if (given == GEOJSON && !is_json(input = gs_text_trim(input)))
        return;
    if (!read_shape(given, input, arena, &shape))
        return;
    gs_buffer expected = spelt(WKT, shape);
    for (size_t spelling = 0; spelling < SPELLINGS; spelling++) {
        gs_buffer text = spelt(spelling, shape);
        REQUIRE(spelling != GEOJSON || is_json(gs_buffer_text(&text)));
        REQUIRE(read_shape(spelling, gs_buffer_text(&text), arena, &again));
        gs_buffer actual = spelt(WKT, again);
        fuzz_require_same(gs_buffer_text(&expected), gs_buffer_text(&actual));
        gs_buffer_free(&actual);
        gs_buffer_free(&text);
    }
    gs_buffer_free(&expected);
}
