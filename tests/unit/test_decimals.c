/* The decimal parsers at every vector level, against the C library's strtod. */
#include "base/buffer.h"
#include "base/decimals.h"
#include "base/hash.h"
#include "base/serial.h"

#include <inttypes.h>
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include <cmocka.h>

enum { COUNT = 100003 };

typedef void (*speller)(gs_buffer *out, uint64_t random);

static bool is_plain_decimal(const char *text) {
    text += *text == '-';
    size_t before = strspn(text, "0123456789"), point = text[before] == '.';
    size_t after = strspn(text + before + point, "0123456789");
    return before + after > 0 && !text[before + point + after];
}

/* With points and commas swapped, a decimal comma must give the same. */
static void compare_with_commas(gs_simd simd, gs_decimals all, size_t size, const double *expected,
                                size_t left_count) {
    static uint32_t left[COUNT];
    static double values[COUNT];
    char *swapped = test_malloc(size);
    for (size_t i = 0; i < size; i++)
        swapped[i] = (char)(all.text[i] == '.' ? ',' : all.text[i] == ',' ? '.' : all.text[i]);
    all.text = swapped;
    all.point = ',';
    assert_int_equal(gs_parse_decimals(simd, all, values, left), left_count);
    for (size_t i = 0; i < left_count; i++)
        values[left[i]] = expected[left[i]];
    assert_memory_equal(values, expected, sizeof values);
    test_free(swapped);
}

/* Whatever is not left must be right. Returns the most that any level left. */
static size_t check(speller spell) {
    static uint32_t starts[COUNT], ends[COUNT], left[COUNT];
    static double values[COUNT];
    gs_buffer text = {0};
    gs_buffer_repeat(&text, '7', GS_DECIMALS_PADDING);
    for (size_t i = 0; i < COUNT; i++) {
        starts[i] = (uint32_t)text.size;
        spell(&text, gs_hash_pair(1, i));
        ends[i] = (uint32_t)text.size;
        gs_buffer_add_char(&text, ",-.9"[i % 4]); /* what lies around a number must not matter */
    }
    gs_buffer_repeat(&text, '.', GS_DECIMALS_PADDING);
    size_t most_left = 0;
    for (gs_simd simd = GS_SIMD_PORTABLE; simd <= gs_simd_best(); simd++) {
        gs_decimals all = {text.data, starts, ends, COUNT, '.'};
        size_t left_count = gs_parse_decimals(simd, all, values, left);
        compare_with_commas(simd, all, text.size, values, left_count);
        most_left = GS_MAX(most_left, left_count);
        for (size_t i = 0, next = 0; i < COUNT; i++) {
            if (next < left_count && left[next] == i) {
                next++;
                continue;
            }
            char one[512];
            snprintf(one, sizeof one, "%.*s", (int)(ends[i] - starts[i]), text.data + starts[i]);
            if (!is_plain_decimal(one) ||
                gs_double_bits(strtod(one, NULL)) != gs_double_bits(values[i]))
                fail_msg("level %d read \"%s\" as %.17g", simd, one, values[i]);
        }
    }
    gs_buffer_free(&text);
    return most_left;
}

static double unit(uint64_t random) {
    return (double)(random >> 11) * 0x1p-53;
}

static void spell_coordinate(gs_buffer *out, uint64_t random) {
    double degrees = 1 + 179 * unit(random);
    gs_buffer_printf(out, "%.17g", (random & 1 ? -1 : 1) * (random & 2 ? (float)degrees : degrees));
}

static void spell_amount(gs_buffer *out, uint64_t random) {
    static const char *const odd[] = {".00", "0", "-0", "5.", "-.5", "00012", "99999999"};
    if (random % 16 < GS_COUNT(odd))
        gs_buffer_add_string(out, odd[random % 16]);
    else
        gs_buffer_printf(out, "%.*f", (int)(random >> 4 & 3), 1000 * unit(random) - 100);
}

static void spell_digits(gs_buffer *out, uint64_t random) {
    size_t size = random % 28, point = (random >> 8) % 32;
    gs_buffer_repeat(out, '-', random >> 16 & 1);
    if (random % 1009 == 0)
        size += 256;
    for (size_t i = 0; i < size; i++)
        gs_buffer_add_char(out, (char)(i == point ? '.' : '0' + gs_hash_pair(random, i) % 10));
}

/* From 2 to 16 bytes, which for whole numbers is beyond the doubles that are exact. */
static void spell_middling(gs_buffer *out, uint64_t random) {
    size_t size = random & 1 ? 16 : 2 + (random >> 1) % 15, point = 1 + (random >> 8) % 24;
    for (size_t i = 0; i < size; i++) {
        char digit = (char)('0' + gs_hash_pair(random, i) % 10);
        gs_buffer_add_char(out, (char)(i == point && size > 2  ? '.'
                                       : !i && random % 3 == 0 ? '-'
                                                               : digit));
    }
}

/* Halfway between two doubles, or as near as 16 to 22 digits come. */
static void spell_near_tie(gs_buffer *out, uint64_t random) {
    double low = ldexp(1 + unit(random), (int)(random % 64));
    long double tie = ((long double)low + nextafter(low, INFINITY)) / 2;
    gs_buffer_printf(out, "%.*Lg", 16 + (int)((random >> 6) % 7), tie);
}

static void spell_noise(gs_buffer *out, uint64_t random) {
    static const char alphabet[] = "0123456789012345678901234567890123456789..--+e /:\xb9";
    for (size_t i = 0; i < (random & 1 ? random % 9 : random % 26); i++)
        gs_buffer_add_char(out, alphabet[gs_hash_pair(random, i) % (sizeof alphabet - 1)]);
}

static const char *shared_opening;

/* Up to 18 decimals, near ties among them, and now and then a byte that is anything. */
static void spell_alike(gs_buffer *out, uint64_t random) {
    size_t start = out->size;
    gs_buffer_add_string(out, shared_opening);
    long double whole = fabsl(strtold(shared_opening, NULL));
    double low = (double)whole + unit(random);
    long double tie = ((long double)low + nextafter(low, INFINITY)) / 2;
    char fraction[32];
    snprintf(fraction, sizeof fraction, "%.*Lf", random % 61 ? 16 : 18, tie - whole);
    gs_buffer_add(out, fraction + 2, random % 3 ? strlen(fraction + 2) : (random >> 8) % 17);
    uint64_t chance = gs_hash_mix(random);
    if (chance % 97 == 0)
        out->data[start + (chance >> 8) % (out->size - start)] = (char)(1 + (chance >> 32) % 255);
    if (chance % 499 == 0)
        out->size = start + (chance >> 8) % (out->size - start);
}

static void numbers_that_begin_alike_are_read_right_or_left(void **state) {
    (void)state;
    static const char *const openings[] = {"-73.", "40.", "-0.", "123456.", "-999999.", "1234567."};
    for (size_t i = 0; i < GS_COUNT(openings); i++) {
        shared_opening = openings[i];
        assert_in_range(check(spell_alike), 1, COUNT - 1);
    }
}

static uint64_t shared_whole;

/* A tie's fraction is odd / 2^bits, and 10^16 times that is 5^16 * odd / 2^(bits - 16). So the odd
 * numbers whose product with 5^16 leaves a small remainder are as near as 16 decimals come. */
static void spell_nearest_tie(gs_buffer *out, uint64_t random) {
    const uint64_t fives = UINT64_C(152587890625);
    uint64_t inverse = 1;
    while (inverse * fives != 1)
        inverse *= 2 - inverse * fives;
    int shift = 53 - ilogb((double)shared_whole) - 16;
    uint64_t remainder = (random >> 16 & 0xfff) >> (random >> 32) % 12 | 1;
    uint64_t odd =
        ((random >> 63 ? -remainder : remainder) * inverse & ((UINT64_C(1) << shift) - 1)) |
        (random & 0xffff) << shift;
    uint64_t decimals = (uint64_t)((((__uint128_t)odd * fives >> (shift - 1)) + 1) >> 1);
    gs_buffer_printf(out, "%" PRIu64 ".%016" PRIu64, shared_whole, decimals);
}

static void the_nearest_ties_are_never_rounded_the_wrong_way(void **state) {
    (void)state;
    static const uint64_t wholes[] = {1, 9, 10, 73, 99, 100, 999, 1000, 9999, 99999, 999999};
    for (size_t i = 0; i < GS_COUNT(wholes); i++) {
        shared_whole = wholes[i];
        assert_in_range(check(spell_nearest_tie), 1, COUNT);
    }
}

static void coordinates_of_17_digits_stay_on_the_fast_path(void **state) {
    (void)state;
    assert_in_range(check(spell_coordinate), 0, COUNT / 100);
}

static void short_amounts_stay_on_the_fast_path(void **state) {
    (void)state;
    assert_in_range(check(spell_amount), 0, COUNT / 100);
}

static void numbers_of_two_words_are_read_right(void **state) {
    (void)state;
    assert_in_range(check(spell_middling), 0, COUNT / 10);
}

static void any_digits_are_read_right_or_left(void **state) {
    (void)state;
    assert_in_range(check(spell_digits), 1, COUNT / 2);
}

static void ties_are_never_rounded_the_wrong_way(void **state) {
    (void)state;
    assert_in_range(check(spell_near_tie), 1, COUNT);
}

static void text_that_is_no_decimal_is_left(void **state) {
    (void)state;
    assert_in_range(check(spell_noise), COUNT / 4, COUNT - 1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(coordinates_of_17_digits_stay_on_the_fast_path),
        cmocka_unit_test(short_amounts_stay_on_the_fast_path),
        cmocka_unit_test(numbers_of_two_words_are_read_right),
        cmocka_unit_test(any_digits_are_read_right_or_left),
        cmocka_unit_test(numbers_that_begin_alike_are_read_right_or_left),
        cmocka_unit_test(ties_are_never_rounded_the_wrong_way),
        cmocka_unit_test(the_nearest_ties_are_never_rounded_the_wrong_way),
        cmocka_unit_test(text_that_is_no_decimal_is_left),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
