#include "format/time_likeness.h"

#include "base/time_scan.h"

enum { LONGEST = 64, WORD = -1, FIRST_YEAR = 1800, LAST_YEAR = 2200 };

/* A number or a word, and the sign after it. */
typedef struct {
    size_t size;
    int value; /* or WORD */
    char sign;
} piece;

static bool is_in_word(char c) {
    return gs_is_letter(c) || (uint8_t)c >= 0x80;
}

static bool scan_piece(gs_scanner *in, piece *out) {
    const char *start = in->at;
    if (!gs_scan_digits(in, 1, 9, &out->value))
        for (out->value = WORD; is_in_word(gs_scan_peek(in));)
            in->at++;
    out->size = (size_t)(in->at - start);
    out->sign = gs_scan_peek(in);
    while (gs_scan_peek(in) && strchr("-/., ", gs_scan_peek(in)))
        in->at++;
    return out->size;
}

static bool is_up_to(piece number, int most) {
    return number.size <= 2 && number.value >= 1 && number.value <= most;
}

static bool is_month_name(piece word) {
    return word.value == WORD && word.size >= 3 && word.size <= 12;
}

static bool is_year(piece number, size_t size) {
    return number.size == size && number.value != WORD &&
           (size == 2 || (number.value >= FIRST_YEAR && number.value <= LAST_YEAR));
}

/* 1.2.10 is a version and 5 Main 12 an address, so a short year needs more to go by. */
static bool is_date(const piece *p, bool has_clock) {
    bool is_joined = p[0].sign == p[1].sign && p[0].sign && strchr("-/.", p[0].sign);
    if (is_month_name(p[1]))
        return is_up_to(p[0], 31) && (is_year(p[2], 4) || (is_year(p[2], 2) && is_joined));
    if (is_month_name(p[0]))
        return is_up_to(p[1], 31) && is_year(p[2], 4) && has_clock;
    GS_TRY(is_joined);
    if (is_year(p[0], 4))
        return is_up_to(p[1], 12) && is_up_to(p[2], 31) && has_clock;
    bool is_full = has_clock || p[0].sign == '/' || (p[0].size == 2 && p[1].size == 2);
    return is_up_to(p[0], 31) && is_up_to(p[1], is_up_to(p[0], 12) ? 31 : 12) &&
           (is_year(p[2], 4) ? has_clock : is_year(p[2], 2) && is_full);
}

/* Whether something like 12:30, 12.30 or 12h30 is near. */
static bool has_clock(gs_scanner in) {
    for (const char *at = in.at; in.end - at >= 4 && at - in.at < 12; at++)
        if (gs_is_digit(at[0]) && at[1] && strchr(":.h", at[1]) && gs_is_digit(at[2]) &&
            gs_is_digit(at[3]))
            return true;
    return false;
}

bool gs_resembles_date(int64_t number) {
    int64_t year = number / 10000, month = number / 100 % 100, day = number % 100;
    return year >= FIRST_YEAR && year <= LAST_YEAR && month >= 1 && month <= 12 && day >= 1 &&
           day <= 31;
}

bool gs_resembles_time(gs_text text) {
    gs_scanner in = gs_scanner_of(text);
    GS_TRY(text.size >= sizeof "1/1/16" - 1 && text.size <= LONGEST);
    piece p[4];
    for (size_t i = 0; i < GS_COUNT(p) && scan_piece(&in, &p[i]); i++) {
        if (!i && gs_resembles_date(p[0].value) && has_clock(in))
            return true;
        /* A weekday may come first. */
        if (i < 2 || (i == 3 && p[0].value != WORD))
            continue;
        bool is_timed = has_clock(in);
        if ((is_timed || gs_scan_done(&in)) && is_date(p + i - 2, is_timed))
            return true;
    }
    return false;
}
