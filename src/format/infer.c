#include "format/infer.h"

#include "base/hash.h"
#include "format/cell.h"

#include <math.h>

/* From here on whole numbers are taken for identifiers or clock ticks, and kept as integers. */
static const double LONG_INTEGER = 1e11;
/* Bit 0 of a set of widths stands for negative numbers, which text has in reverse. */
enum { NEGATIVE = 1, WIDEST = 31 };

bool gs_is_absent_word(gs_text text) {
    GS_TRY(gs_cell_is_absent(text));
    text = gs_text_trim(text);
    /* Spelt so, these are sodium and a name. */
    return text.size > 1 && !gs_choices_have("--|–|—|none|nat|nil", text) &&
           !gs_text_equal(text, gs_text_of("Na")) && !gs_text_equal(text, gs_text_of("Nan"));
}

bool gs_sorts_as_date(gs_text date) {
    return date.size >= sizeof "2016-01-31" - 1 && gs_is_digit(date.data[1]) &&
           date.data[4] == '-' && date.data[7] == '-' && gs_is_digit(date.data[9]);
}

static void note_absent(gs_evidence *evidence, gs_text text) {
    text = gs_text_trim(text);
    evidence->absent++;
    if (!text.size || text.size >= sizeof evidence->absent_word ||
        (evidence->absent_word[0] &&
         (gs_is_absent_word(gs_text_of(evidence->absent_word)) || !gs_is_absent_word(text))))
        return;
    *(char *)mempcpy(evidence->absent_word, text.data, text.size) = '\0';
}

static void note_variety(gs_evidence *evidence, gs_text text) {
    if (!evidence->counts[GS_TEXT])
        evidence->text_hash = gs_hash_text(text);
    else if (!evidence->has_varied_text)
        evidence->has_varied_text = gs_hash_text(text) != evidence->text_hash;
}

static size_t count_leading_digits(gs_text text) {
    size_t digits = 0;
    while (digits < text.size && gs_is_digit(text.data[digits]))
        digits++;
    return digits;
}

uint32_t gs_numeral_width(gs_text text) {
    size_t digits = count_leading_digits(text);
    GS_TRY(digits || (text.size && text.data[0] == '-'));
    GS_TRY(digits == text.size || gs_type_is_number(gs_cell_guess(text).type));
    return 1U << GS_MIN(digits, (size_t)WIDEST);
}

static uint32_t width_of_number(double number) {
    uint32_t digits = 1;
    for (int64_t rest = (int64_t)fmin(fabs(number), 1e18); rest >= 10; rest /= 10)
        digits++;
    return number < 0 ? NEGATIVE : 1U << digits;
}

bool gs_widths_are_uneven(uint32_t widths) {
    return widths & NEGATIVE || widths & (widths - 1);
}

static gs_type look_of_text(gs_evidence *evidence, gs_text text, const gs_time_style *style) {
    int64_t instant;
    gs_time_shape shape;
    /* Shapes are long, and a table may have little else. */
    if (evidence->counts[GS_GEOMETRY] && gs_text_looks_like_wkt(text)) {
        evidence->has_varied_text |= evidence->counts[GS_TEXT] > 0;
        return GS_GEOMETRY;
    }
    if (gs_cell_is_absent(text)) {
        note_absent(evidence, text);
        return GS_NULL;
    }
    if (style->format && strchr(style->format, '%') && gs_time_parse(text, style, &instant)) {
        evidence->in_format++;
        return GS_TIMESTAMP;
    }
    if (gs_time_sniff(text, &shape)) {
        evidence->has_points |= shape.has_points;
        evidence->has_odd_dates |= !gs_sorts_as_date(text);
        evidence->day_first += shape.proves == GS_DAY_FIRST;
        evidence->month_first += shape.proves == GS_MONTH_FIRST;
        return shape.has_clock ? GS_TIMESTAMP : GS_DATE;
    }
    size_t digits = count_leading_digits(text);
    uint32_t width = gs_numeral_width(text);
    note_variety(evidence, text);
    evidence->quoted_numbers += width != 0;
    evidence->widths |= width;
    evidence->codes += digits == text.size;
    evidence->has_clocks |= digits && digits <= 2 && text.size >= digits + 3 &&
                            text.data[digits] == ':' && gs_is_digit(text.data[digits + 1]);
    return gs_cell_is_shape(text) ? GS_GEOMETRY : GS_TEXT;
}

void gs_evidence_add(gs_evidence *evidence, gs_value value, const gs_time_style *style) {
    gs_type look = value.type;
    if (gs_type_is_number(look)) {
        double number = look == GS_INT ? (double)value.integer : value.real;
        if (evidence->first_number == 0)
            evidence->first_number = number;
        evidence->widths |= width_of_number(number);
        evidence->has_long_integer |= look == GS_INT && fabs(number) >= LONG_INTEGER;
    } else if (look == GS_TEXT) {
        look = look_of_text(evidence, value.text, style);
    } else if (look == GS_JSON && gs_cell_is_shape(value.text)) {
        look = GS_GEOMETRY;
    }
    evidence->counts[look]++;
}

size_t gs_evidence_count(const gs_evidence *evidence) {
    size_t total = 0;
    for (size_t type = GS_NULL + 1; type <= GS_JSON; type++)
        total += evidence->counts[type];
    return total;
}

/* The commonest kind of value, and how many are of it. */
static gs_type commonest(const gs_evidence *evidence, size_t *count) {
    const size_t *counts = evidence->counts;
    const struct {
        gs_type type;
        size_t count;
    } kinds[] = {
        {counts[GS_DOUBLE] ? GS_DOUBLE : GS_INT, counts[GS_INT] + counts[GS_DOUBLE]},
        {counts[GS_TIMESTAMP] ? GS_TIMESTAMP : GS_DATE, counts[GS_TIMESTAMP] + counts[GS_DATE]},
        {GS_GEOMETRY, counts[GS_GEOMETRY]},
        {GS_BOOL, counts[GS_BOOL]},
        {GS_JSON, counts[GS_JSON]},
        {GS_TEXT, counts[GS_TEXT]},
    };
    size_t best = 0;
    for (size_t i = 1; i < GS_COUNT(kinds); i++)
        best = kinds[i].count > kinds[best].count ? i : best;
    *count = kinds[best].count;
    return *count ? kinds[best].type : GS_VARIANT;
}

gs_type gs_evidence_looks(const gs_evidence *evidence) {
    size_t count;
    gs_type type = commonest(evidence, &count);
    return 2 * count >= gs_evidence_count(evidence) ? type : GS_VARIANT;
}

bool gs_evidence_is_unread(const gs_evidence *evidence) {
    return evidence->unread && 10 * evidence->unread >= 9 * evidence->counts[GS_TEXT];
}

gs_date_order gs_evidence_order(const gs_evidence *evidence) {
    if (evidence->day_first == evidence->month_first)
        return GS_ORDER_UNKNOWN;
    return evidence->day_first > evidence->month_first ? GS_DAY_FIRST : GS_MONTH_FIRST;
}

static bool is_unmistakable(gs_type looks) {
    return looks == GS_TIMESTAMP || looks == GS_DATE || looks == GS_GEOMETRY;
}

static gs_type firm_type(const gs_evidence *evidence, gs_type looks, size_t count) {
    size_t total = gs_evidence_count(evidence);
    if (evidence->codes || looks == GS_TEXT)
        return GS_TEXT;
    if (is_unmistakable(looks))
        return looks;
    /* A few odd values among numbers are bad values. Many are data, and a variant keeps them. */
    return 10 * count >= 9 * total ? looks : GS_VARIANT;
}

static bool has_numeral_text(const gs_evidence *evidence, gs_type type) {
    size_t numerals = evidence->quoted_numbers;
    if (type == GS_TEXT)
        numerals += evidence->counts[GS_INT] + evidence->counts[GS_DOUBLE];
    return evidence->quoted_numbers && numerals == gs_evidence_count(evidence) &&
           (evidence->is_glimpse || gs_widths_are_uneven(evidence->widths));
}

void gs_evidence_settle(const gs_evidence *evidence, gs_typing typing, gs_field *field) {
    size_t count;
    commonest(evidence, &count);
    gs_type looks = gs_evidence_looks(evidence), type = GS_VARIANT;
    bool is_agreed = count == gs_evidence_count(evidence) &&
                     (looks == GS_TEXT || (!evidence->absent && gs_type_is_number(looks)));
    if (typing == GS_TYPE_FIRMLY)
        type = firm_type(evidence, looks, count);
    else if (typing == GS_TYPE_LOOSELY)
        type = is_unmistakable(looks) ? looks : evidence->codes ? GS_TEXT : GS_VARIANT;
    else if (typing == GS_TYPE_IF_AGREED && is_agreed)
        type = looks;
    /* Whole numbers are held as doubles, so that a fraction far into the file is read as it is. */
    field->type = type == GS_INT && !evidence->has_long_integer ? GS_DOUBLE : type;
    bool says_more = looks != GS_VARIANT && looks != field->type && field->type != GS_TEXT;
    field->seen = says_more ? looks : GS_NULL;
    /* A few fractions must not have long integers computed with as doubles. */
    if (field->type == GS_VARIANT && looks == GS_DOUBLE && evidence->has_long_integer)
        field->seen = GS_INT;
    if (has_numeral_text(evidence, field->type))
        field->flags |= GS_FIELD_NUMERAL_TEXT;
}
