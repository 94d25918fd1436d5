/* Decodes one field of the requested records. */
#include "base/decimals.h"
#include "base/number.h"
#include "format/cell.h"
#include "format/csv_narrow.h"

#include <math.h>

_Static_assert((int)GS_CHUNK_PADDING >= (int)GS_DECIMALS_PADDING, "decimals are read in vectors");

typedef struct {
    const gs_csv_dialect *dialect;
    const gs_chunk *chunk;
    const gs_decoding *decoding;
    uint32_t *starts, *ends; /* of each requested field */
    gs_column *out;
    gs_context *context;
} decoder;

bool gs_csv_unquote(const gs_csv_dialect *dialect, gs_text field, gs_arena *arena,
                    gs_text *content) {
    gs_text bare = gs_text_trim(field);
    char quote = dialect->quote;
    if (!quote || bare.size < 2 || bare.data[0] != quote || bare.data[bare.size - 1] != quote) {
        /* What is left of line ends like CR CR LF. */
        while (field.size &&
               (field.data[field.size - 1] == '\r' || field.data[field.size - 1] == '\n'))
            field.size--;
        if (field.size && field.data[0] == '\n')
            field.data++, field.size--;
        *content = dialect->trims ? bare : field;
        if (!content->size)
            content->data = NULL;
        return true;
    }
    *content = (gs_text){bare.data + 1, bare.size - 2};
    if (!memchr(content->data, quote, content->size))
        return true;
    char *copy = gs_arena_alloc(arena, content->size, 1);
    GS_TRY(copy);
    size_t size = 0;
    for (size_t i = 0; i < content->size; i += content->data[i] == quote ? 2 : 1)
        copy[size++] = content->data[i];
    *content = (gs_text){copy, size};
    return true;
}

typedef uint32_t four_offsets __attribute__((vector_size(16), aligned(4), may_alias));

/* The separators before and after two fields. */
GS_INLINE four_offsets around_two(const uint32_t *first, const uint32_t *second) {
    uint64_t a, b;
    memcpy(&a, first, sizeof a);
    memcpy(&b, second, sizeof b);
    return (four_offsets)(uint64_t __attribute__((vector_size(16)))){a, b};
}

/* Stores are what takes the time, so each is of four. */
GS_INLINE void find_bounds(const uint32_t *separators, const uint32_t *firsts, const uint32_t *rows,
                           size_t count, uint32_t *restrict starts, uint32_t *restrict ends) {
#define AROUND(i) (separators + firsts[rows ? rows[i] : (i)])
    size_t i = 0;
    for (; i + 4 <= count; i += 4) {
        four_offsets low = around_two(AROUND(i), AROUND(i + 1));
        four_offsets high = around_two(AROUND(i + 2), AROUND(i + 3));
        *(four_offsets *)(starts + i) = __builtin_shufflevector(low, high, 0, 2, 4, 6) + 1;
        *(four_offsets *)(ends + i) = __builtin_shufflevector(low, high, 1, 3, 5, 7);
    }
    for (; i < count; i++) {
        starts[i] = AROUND(i)[0] + 1;
        ends[i] = AROUND(i)[1];
    }
#undef AROUND
}

static bool find_fields(decoder *work, size_t position) {
    const gs_chunk *chunk = work->chunk;
    const uint32_t *rows = work->decoding->rows;
    size_t count = work->decoding->count;
    uint32_t *restrict starts = work->starts = GS_ARRAY(work->context->arena, uint32_t, count);
    uint32_t *restrict ends = work->ends = GS_ARRAY(work->context->arena, uint32_t, count);
    GS_TRY(starts && ends);
    const uint32_t *separators = (const uint32_t *)chunk->index[GS_CSV_SEPARATORS].data + position;
    const uint32_t *firsts = (const uint32_t *)chunk->index[GS_CSV_FIRSTS].data;
    if (chunk->is_narrow)
        gs_csv_narrow_find(work->dialect, chunk, work->decoding, position, starts, ends);
    else if (rows)
        find_bounds(separators, firsts, rows, count, starts, ends);
    else
        find_bounds(separators, firsts, NULL, count, starts, ends);
    for (size_t i = 0; position + 1 == work->dialect->header.count && i < count; i++)
        ends[i] -= ends[i] > starts[i] && chunk->data[ends[i] - 1] == '\r';
    return true;
}

static gs_text field_text(const decoder *work, size_t i) {
    return gs_text_between(work->chunk->data + work->starts[i], work->chunk->data + work->ends[i]);
}

/* Text stays as it is unless it spells a number or a boolean. */
static gs_value guess(const gs_csv_dialect *dialect, gs_text text) {
    gs_value value = gs_cell_guess(text);
    gs_numeral_style style = dialect->numerals;
    if (value.type == GS_DOUBLE && style.decimal_comma)
        value = gs_value_text(text);
    if (value.type != GS_TEXT || !text.size || gs_is_letter(text.data[0]) ||
        memchr(text.data, ':', text.size) /* a time, told quickly */ ||
        gs_numeral_read(text, style, &value))
        return value;
    style.decimal_comma = true;
    return dialect->is_undecided && gs_numeral_read(text, style, &value) ? value
                                                                         : gs_value_text(text);
}

static bool refuse(const decoder *work, size_t i, gs_text text, const char *cause) {
    return gs_context_report(work->context, GS_FINDING_BAD_VALUE,
                             gs_chunk_record(work->chunk, gs_decoding_row(work->decoding, i)),
                             "%s in column %s %s", gs_quote(text).string,
                             work->decoding->field->name, cause) &&
           gs_column_set(work->context->arena, work->out, i, GS_NULL_VALUE);
}

static bool store(const decoder *work, const gs_decoding *decoding, size_t i, gs_value value) {
    return gs_cell_store(decoding, value,
                         gs_chunk_record(work->chunk, gs_decoding_row(decoding, i)), work->out, i,
                         work->context);
}

static bool decode_number(const decoder *work, size_t i, gs_text text) {
    gs_numeral_style style = work->dialect->numerals;
    gs_value value = gs_value_text(text);
    /* Plain digits are left as text, so that the column can tell whether it would change them. */
    if (!style.decimal_comma && gs_parse_double(gs_text_trim(text), &(double){0}))
        return store(work, work->decoding, i, value);
    gs_value number = guess(work->dialect, text);
    if (gs_type_is_number(number.type))
        return store(work, work->decoding, i, number);
    gs_advice advice = gs_numeral_advise(text, style);
    if (!advice.string[0])
        return store(work, work->decoding, i, value);
    const char *cause = gs_arena_printf(work->context->arena, "is not a number; %s", advice.string);
    return cause && refuse(work, i, text, cause);
}

/* Among numbers or booleans, NA and "" are no text, though a variant could hold them. */
static bool decode_variant(const decoder *work, size_t i, gs_text text) {
    gs_value value = guess(work->dialect, text);
    gs_type seen = work->decoding->field->seen;
    if (value.type != GS_TEXT || (!gs_type_is_number(seen) && seen != GS_BOOL) ||
        !gs_cell_is_absent(gs_text_trim(text)))
        return store(work, work->decoding, i, value);
    gs_decoding as_seen = *work->decoding;
    as_seen.type = seen == GS_BOOL ? GS_BOOL : GS_DOUBLE;
    return store(work, &as_seen, i, value);
}

static bool is_missing(const decoder *work, gs_text text) {
    const gs_decoding *decoding = work->decoding;
    return !text.data ||
           (!text.size && work->dialect->quotes_nulls &&
            !(decoding->field->flags & GS_FIELD_DECLARED)) ||
           gs_cell_is_declared_null(decoding, text);
}

/* Times that are numbers have the file's decimal sign, like 42400,5. */
static bool with_decimal_point(const decoder *work, gs_text *text) {
    const char *format = work->decoding->style.format;
    const char *comma = text->size ? memchr(text->data, ',', text->size) : NULL;
    if (!comma || !format || strchr(format, '%') ||
        !(work->dialect->numerals.decimal_comma || work->dialect->is_undecided))
        return true;
    char *copy = gs_arena_alloc(work->context->arena, text->size, 1);
    GS_TRY(copy);
    memcpy(copy, text->data, text->size);
    copy[comma - text->data] = '.';
    text->data = copy;
    return true;
}

static bool refuse_code(const decoder *work, size_t i, gs_text text) {
    const char *name = work->decoding->field->name;
    const char *cause = gs_arena_printf(work->context->arena,
                                        "would lose its leading zero, since the first values are "
                                        "numbers; set types = '%s text' to keep it, or '%s %s'",
                                        name, name, gs_type_name(work->decoding->type));
    return cause && refuse(work, i, gs_text_trim(text), cause);
}

/* Any field, of any type. */
static bool decode_one(const decoder *work, size_t i) {
    gs_text text;
    GS_TRY(gs_csv_unquote(work->dialect, field_text(work, i), work->context->arena, &text));
    if (is_missing(work, text))
        return gs_column_set(work->context->arena, work->out, i, GS_NULL_VALUE);
    if (!gs_text_is_utf8(text))
        return refuse(work, i, text,
                      "is not UTF-8; name the file's encoding, as in encoding = 'windows-1252'");
    text = gs_csv_without_guard(work->dialect, text);
    if (gs_csv_is_late_code(work->decoding, text))
        return refuse_code(work, i, text);
    GS_TRY(gs_csv_doubt(work->dialect, work->decoding, text,
                        gs_chunk_record(work->chunk, gs_decoding_row(work->decoding, i)),
                        work->context));
    if (gs_type_is_number(work->decoding->type))
        return decode_number(work, i, text);
    if (work->decoding->type == GS_VARIANT)
        return decode_variant(work, i, text);
    if (work->decoding->type == GS_TIMESTAMP || work->decoding->type == GS_DATE)
        GS_TRY(with_decimal_point(work, &text));
    return store(work, work->decoding, i, gs_value_text(text));
}

/* Takes the quotes off fields that hold nothing else special. */
static void strip_plain_quotes(decoder *work) {
    char quote = work->dialect->quote;
    for (size_t i = 0; i < work->decoding->count; i++) {
        gs_text text = field_text(work, i);
        if (text.size > 2 && text.data[0] == quote && text.data[text.size - 1] == quote &&
            !memchr(text.data + 1, quote, text.size - 2))
            work->starts[i]++, work->ends[i]--;
    }
}

/* Whether any field begins with a zero and another digit. Every number passes here, and fractions
 * like 0.5 would take a branch both ways, so there is none. */
static bool any_is_zero_led(const decoder *work) {
    const char *data = work->chunk->data;
    uint32_t least = UINT32_MAX;
#pragma GCC unroll 4
    for (size_t i = 0, count = work->decoding->count; i < count; i++) {
        uint16_t pair;
        memcpy(&pair, data + work->starts[i], sizeof pair);
        least = GS_MIN(least, (uint32_t)be16toh(pair) ^ ('0' << 8 | '0'));
    }
    return least <= 9;
}

static bool check_padding(const decoder *work) {
    if (!gs_csv_minds_padding(work->decoding) || !any_is_zero_led(work))
        return true;
    for (size_t i = 0; i < work->decoding->count; i++)
        if (!gs_column_is_null(work->out, i) && gs_cell_is_padded(field_text(work, i)))
            GS_TRY(decode_one(work, i));
    return true;
}

static char decimal_sign(const decoder *work) {
    return work->dialect->numerals.decimal_comma ? ',' : '.';
}

static size_t parse_decimals(const decoder *work, double *values, uint32_t *left) {
    gs_decimals all = {work->chunk->data, work->starts, work->ends, work->decoding->count,
                       decimal_sign(work)};
    return gs_parse_decimals(work->dialect->simd, all, values, left);
}

static bool decode_doubles(decoder *work) {
    size_t count = work->decoding->count;
    uint32_t *left = GS_ARRAY(work->context->arena, uint32_t, count);
    GS_TRY(left);
    if (work->chunk->has_quotes)
        strip_plain_quotes(work);
    double *reals = work->out->reals;
    size_t left_count = parse_decimals(work, reals, left);
    for (size_t i = 0; i < left_count; i++)
        reals[left[i]] = 0;
    for (size_t i = 0; work->decoding->field->seen == GS_INT && i < count; i++)
        if (GS_UNLIKELY(fabs(reals[i]) >= 0x1p53))
            left[left_count++] = (uint32_t)i;
    for (size_t i = 0; i < left_count; i++)
        GS_TRY(decode_one(work, left[i]));
    return check_padding(work);
}

/* A plain decimal is a double if it has a point. Otherwise it is an integer, unless it is padded
 * or too long for the double that it was read as. */
static bool decode_variants(decoder *work) {
    size_t count = work->decoding->count;
    uint32_t *left = GS_ARRAY(work->context->arena, uint32_t, count + 1);
    double *reals = GS_ARRAY(work->context->arena, double, count);
    GS_TRY(left && reals);
    left[parse_decimals(work, reals, left)] = GS_NO_ROW;
    for (size_t i = 0; i < count; i++) {
        gs_text text = field_text(work, i);
        bool is_decimal = *left != i;
        left += !is_decimal;
        if (is_decimal && memchr(text.data, decimal_sign(work), text.size))
            work->out->values[i] = gs_value_double(reals[i]);
        else if (is_decimal && fabs(reals[i]) < 0x1p53 && (text.size == 1 || text.data[0] != '0'))
            work->out->values[i] = gs_value_integral(GS_INT, (int64_t)reals[i]);
        else
            GS_TRY(decode_one(work, i));
    }
    return true;
}

/* A short cut for a field in its plainest form. */
static bool decode_plain(const decoder *work, size_t i) {
    gs_text text = field_text(work, i);
    switch (work->decoding->type) {
    case GS_TIMESTAMP:
        return gs_time_parse(text, &work->decoding->style, &work->out->integers[i]);
    case GS_INT:
        return gs_parse_int(text, &work->out->integers[i]) && text.data[0] != '+' &&
               (text.data[0] != '0' || text.size == 1);
    case GS_TEXT:
        work->out->texts[i] = text;
        return text.size && !gs_is_space(text.data[0]) && !gs_is_space(text.data[text.size - 1]) &&
               text.data[0] != work->dialect->quote && text.data[0] != '\'' &&
               gs_cell_is_utf8(text);
    default:
        return false;
    }
}

/* The first of them in the batch stands for all. */
static bool warn_of_ambiguity(const decoder *work) {
    gs_type type = work->decoding->type;
    if (!work->dialect->is_undecided || (!gs_type_is_number(type) && type != GS_VARIANT))
        return true;
    for (size_t i = 0; i < work->decoding->count; i++) {
        gs_text text;
        GS_TRY(gs_csv_unquote(work->dialect, field_text(work, i), work->context->arena, &text));
        char sign = (char)(text.size > 4 ? text.data[text.size - 4] : '\0');
        if ((sign == '.' || sign == ',') && gs_numeral_is_ambiguous(text, sign))
            return gs_context_report(
                work->context, GS_FINDING_WARNING,
                gs_chunk_record(work->chunk, gs_decoding_row(work->decoding, i)),
                "%s in column %s is read as a fraction, but may count thousands; say which with "
                "decimal = '%c' or thousands = '%c'",
                gs_quote(text).string, work->decoding->field->name, sign, sign);
    }
    return true;
}

/* From 1977 to 2041, 15 digits hold no part of a microsecond, and a double is off by under half of
 * one. Other times are left 0. */
GS_VECTORISED static void scale_epochs(const decoder *work, const double *numbers, double unit_us) {
    int64_t *restrict times_us = work->out->integers;
    const uint32_t *starts = work->starts, *ends = work->ends;
    for (size_t i = 0, count = work->decoding->count; i < count; i++) {
        double time_us = numbers[i] * unit_us + 0.5;
        bool is_exact = (time_us > 2e14) & (time_us < 0x1p51) & (ends[i] - starts[i] <= 16);
        times_us[i] = (int64_t)(is_exact ? time_us : 0);
    }
}

static bool decode_epochs(const decoder *work, int64_t unit_us) {
    size_t count = work->decoding->count;
    uint32_t *left = GS_ARRAY(work->context->arena, uint32_t, count);
    double *numbers = GS_ARRAY(work->context->arena, double, count);
    GS_TRY(left && numbers);
    size_t left_count = parse_decimals(work, numbers, left);
    for (size_t i = 0; i < left_count; i++)
        numbers[left[i]] = 0;
    scale_epochs(work, numbers, (double)unit_us);
    for (size_t i = 0; i < count; i++)
        GS_TRY(work->out->integers[i] || decode_plain(work, i) || decode_one(work, i));
    return true;
}

/* 0 unless times are counted in whole microseconds or more. */
static int64_t epoch_unit_us(const gs_decoding *decoding) {
    const char *format = decoding->style.format;
    int64_t unit_us;
    return decoding->type == GS_TIMESTAMP && format && !strchr(format, '%') &&
                   gs_time_parse(gs_text_of("1"), &decoding->style, &unit_us)
               ? unit_us
               : 0;
}

static bool decode_all(decoder *work) {
    const gs_decoding *decoding = work->decoding;
    /* A null text that could pass for a value rules the short cuts out. */
    const char *null_text = decoding->null_text;
    bool is_plain = !null_text || (decoding->type != GS_TEXT && !strpbrk(null_text, "0123456789"));
    if (is_plain && decoding->type == GS_DOUBLE)
        return decode_doubles(work);
    if (is_plain && decoding->type == GS_VARIANT)
        return decode_variants(work);
    int64_t unit_us = is_plain ? epoch_unit_us(decoding) : 0;
    if (unit_us)
        return decode_epochs(work, unit_us);
    for (size_t i = 0; i < decoding->count; i++)
        GS_TRY((is_plain && decode_plain(work, i)) || decode_one(work, i));
    return true;
}

gs_column *gs_csv_decode(const gs_layout *layout, gs_chunk *chunk, const gs_decoding *decoding,
                         gs_context *context) {
    decoder work = {layout->detail, chunk, decoding, .context = context};
    int position = gs_schema_find(&work.dialect->header, decoding->field->name);
    if (position == GS_NO_COLUMN)
        return gs_column_nulls(context->arena, decoding->type, decoding->count);
    GS_TRY(work.out = gs_column_new(context->arena, decoding->type, decoding->count));
    GS_TRY(find_fields(&work, (size_t)position) && warn_of_ambiguity(&work) && decode_all(&work));
    return work.out;
}
