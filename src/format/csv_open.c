/* Works out a CSV file's dialect and header from its first lines. */
#include "format/csv_totals.h"

#include <utf8proc.h>

/* A live source is judged by its header and first record alone, however much has arrived. */
enum { LIVE_LINES = 2 };

static bool read_character(const gs_opening *opening, const char *name, char *character) {
    const gs_option *option = gs_option_find(opening->options, name);
    if (!option)
        return true;
    const char *value =
        gs_choices_have("\\t|tab", gs_text_of(option->value)) ? "\t" : option->value;
    *character = value[0];
    return (value[0] ? !value[1] && value[0] != '\n' && value[0] != '\r' : name[0] == 'q') ||
           gs_invalid(&opening->context->error, option->at, "%s takes one ASCII character", name);
}

/* Sets `is_early` if the lines may all come before the first record. */
static const gs_csv_preview *choose_delimiter(gs_opening *opening, size_t lines,
                                              gs_csv_dialect *dialect, bool *is_early) {
    char given[2] = {0};
    GS_TRY(read_character(opening, "delimiter", given));
    if (given[0] && given[0] == dialect->quote) {
        gs_error_set(&opening->context->error, GS_ERROR_INVALID,
                     gs_option_find(opening->options, "delimiter")->at,
                     "delimiter and quote must differ");
        return NULL;
    }
    const char *candidates = ",\t;|";
    bool is_tsv = opening->layout->format == &gs_tsv_format;
    /* A file may be misnamed, but an option is not. */
    if (is_tsv)
        candidates = gs_option_find(opening->options, "format") ? "\t" : "\t,;|";
    const gs_csv_preview *best = NULL;
    double best_fit = 0;
    gs_csv_dialect trial = *dialect;
    for (const char *candidate = given[0] ? given : candidates; *candidate; candidate++) {
        trial.delimiter = *candidate;
        const gs_csv_preview *seen = gs_csv_preview_new(opening, &trial, lines);
        GS_TRY(seen);
        double fit = gs_csv_preview_fit(seen);
        bool is_preamble =
            gs_csv_preview_is_preamble(seen, gs_option_is(opening->options, "units_row", "true"));
        *is_early |= is_preamble && best_fit == 0;
        /* With the wrong delimiter, text follows a closing quote, and no more lines are seen. */
        if (!best || fit > best_fit || (best_fit == 0 && seen->count > best->count)) {
            *is_early = is_preamble;
            best = seen;
            best_fit = fit;
            dialect->delimiter = *candidate;
            opening->wants_more = !seen->is_enough;
        }
        if (is_tsv && dialect->delimiter == '\t' && best_fit > 0)
            break;
    }
    return best;
}

/* A live source shows one more line for as long as none can be a record. */
static const gs_csv_preview *look_ahead(gs_opening *opening, gs_csv_dialect *dialect) {
    for (size_t lines = opening->is_live ? LIVE_LINES : GS_CSV_PREVIEW_LINES;; lines++) {
        bool is_early = false;
        const gs_csv_preview *seen = choose_delimiter(opening, lines, dialect, &is_early);
        if (!seen || !is_early || seen->count < lines || lines > GS_CSV_TITLE_LINES)
            return seen;
    }
}

/* Without the no-break and zero-width spaces that come with text from a web page. */
static gs_text trim_name(gs_text name) {
    const char *start = NULL, *stop = name.data, *end = name.data + name.size;
    for (const char *at = name.data; at < end;) {
        int32_t character;
        const char *next = at + utf8proc_iterate((const uint8_t *)at, end - at, &character);
        if (utf8proc_category(character) != UTF8PROC_CATEGORY_ZS && character != 0x200b &&
            character != 0xfeff) {
            start = start ? start : at;
            stop = next;
        }
        at = next;
    }
    return start ? gs_text_between(start, stop) : (gs_text){0};
}

static bool name_columns(const gs_opening *opening, const gs_csv_line *first, size_t width,
                         bool has_header, gs_csv_dialect *dialect) {
    gs_error *error = &opening->context->error;
    if (width > GS_MAX_COLUMNS)
        return gs_fail(error, "it has more columns than the limit of %d", GS_MAX_COLUMNS);
    for (size_t i = 0; i < width; i++) {
        gs_text name = has_header ? first->fields[i] : (gs_text){0};
        if (name.size && (!gs_text_is_utf8(name) || memchr(name.data, 0, name.size)))
            return gs_fail(error,
                           "its header has %s, which is not UTF-8 text; if it is a text file, name "
                           "its encoding, as in encoding = 'windows-1252' or 'utf-16le'",
                           gs_quote(name).string);
        if (i == 0 && name.size > 2 && memcmp(name.data, "# ", 2) == 0)
            name = gs_text_trim((gs_text){name.data + 2, name.size - 2});
        name = name.size ? gs_csv_without_guard(dialect, trim_name(name)) : name;
        gs_field field = {
            name.size ? gs_arena_string(opening->arena, name)
                      : gs_arena_printf(opening->arena, "column%zu", dialect->header.count + 1),
            .type = GS_VARIANT};
        GS_TRY(field.name && gs_schema_add(&dialect->header, opening->arena, field));
    }
    return true;
}

static bool add_guess(const gs_opening *opening, bool was_guessed, const char *guess) {
    gs_layout *layout = opening->layout;
    if (!was_guessed)
        return true;
    GS_TRY(guess);
    layout->guesses =
        layout->guesses ? gs_arena_printf(opening->arena, "%s; %s", layout->guesses, guess) : guess;
    return layout->guesses;
}

static bool read_numerals(const gs_opening *opening, const gs_csv_preview *seen, size_t first,
                          gs_csv_dialect *dialect) {
    gs_options options = opening->options;
    gs_numeral_style *style = &dialect->numerals;
    char decimal = gs_option_text(options, "decimal", "")[0];
    style->thousands = gs_option_text(options, "thousands", "")[0];
    style->minus = gs_option_is(options, "negative", "brackets")   ? GS_MINUS_BRACKETS
                   : gs_option_is(options, "negative", "trailing") ? GS_MINUS_LAST
                                                                   : GS_MINUS_FIRST;
    if (decimal && decimal == style->thousands)
        return gs_invalid(&opening->context->error, gs_option_find(options, "thousands")->at,
                          "decimal and thousands must differ");
    if (!decimal && (style->thousands == '.' || style->thousands == ','))
        decimal = style->thousands == '.' ? ',' : '.';
    bool guesses = !decimal && dialect->delimiter == ';';
    if (guesses)
        decimal = gs_csv_preview_decimal(seen, first);
    style->decimal_comma = decimal == ',';
    dialect->is_undecided = guesses && !decimal;
    return add_guess(opening, guesses && decimal == ',', "the decimal sign is a comma");
}

static size_t offset_of(const gs_opening *opening, const gs_csv_line *line) {
    return (size_t)(line->text.data - opening->head->data);
}

static size_t offset_after(const gs_opening *opening, const gs_csv_line *line) {
    return GS_MIN(offset_of(opening, line) + line->text.size + 1, opening->head->size);
}

/* The value of `skip` that would make this line the header. */
static size_t count_lines_above(const gs_opening *opening, const gs_csv_line *line, char newline) {
    return gs_count_bytes((gs_text){opening->head->data, offset_of(opening, line)}, newline);
}

/* Passes over a row of units, and says what is doubtful about the header at line `first`. Sets
 * `records` to the first line after both. */
static bool look_below_header(const gs_opening *opening, const gs_csv_preview *seen, size_t first,
                              const gs_csv_dialect *dialect, size_t *records) {
    gs_options options = opening->options;
    gs_layout *layout = opening->layout;
    const gs_csv_line *header = &seen->lines[first], *next = header + 1;
    bool is_told = gs_option_find(options, "units_row"), has_next = first + 1 < seen->count;
    bool has_units = is_told ? has_next && gs_option_is(options, "units_row", "true")
                             : gs_csv_preview_has_units(seen, first);
    *records = first + 1 + has_units;
    layout->body = offset_after(opening, has_units ? next : header);
    if (has_units && !is_told)
        return (layout->doubt = gs_arena_printf(
                    opening->arena,
                    "the line below the header, %s, is skipped as a row of units; units_row = true "
                    "says so, false reads it as a record, and skip = %zu as the header",
                    gs_quote(gs_text_trim(next->text)).string,
                    count_lines_above(opening, next, dialect->newline)));
    if (!has_next || has_units || 2 * header->filled >= dialect->header.count ||
        gs_option_find(options, "skip") || gs_option_find(options, "header"))
        return true;
    return (layout->doubt = gs_arena_printf(
                opening->arena,
                "the header names only %zu of %zu columns; if it is a title, set skip = %zu, and "
                "else header = true",
                header->filled, dialect->header.count,
                count_lines_above(opening, next, dialect->newline)));
}

/* Notes how a line that is no record may begin. */
static bool learn_leads(const gs_opening *opening, const gs_csv_preview *seen, size_t records,
                        gs_csv_dialect *dialect) {
    if (gs_option_find(opening->options, "total_rows"))
        dialect->totals = gs_option_is(opening->options, "total_rows", "true") ? GS_TOTALS_SKIPPED
                                                                               : GS_TOTALS_NONE;
    if (gs_option_find(opening->options, "empty_rows"))
        dialect->empty_rows =
            gs_option_is(opening->options, "empty_rows", "keep") ? GS_EMPTY_KEPT : GS_EMPTY_SKIPPED;
    if (dialect->header_line.size)
        dialect->leads[(uint8_t)dialect->header_line.data[0]] = dialect->leads[0xef] = GS_LEAD_ODD;
    return gs_csv_totals_learn(seen, records, dialect, opening->arena);
}

static bool read_header(gs_opening *opening, const gs_csv_preview *seen, gs_csv_dialect *dialect) {
    gs_options options = opening->options;
    bool is_told = gs_option_find(options, "header");
    size_t titles = gs_option_find(options, "skip") || gs_option_is(options, "header", "false")
                        ? 0
                        : gs_csv_preview_titles(seen);
    size_t records = titles;
    const gs_csv_line *first = &seen->lines[titles];
    bool is_numbered = !gs_option_is(options, "header", "false") && first->count > 1 &&
                       gs_csv_preview_has_row_numbers(seen, titles, dialect->quote);
    bool has_header = is_told ? gs_option_is(options, "header", "true")
                              : is_numbered || gs_csv_preview_has_header(seen, titles);
    opening->layout->body = titles ? offset_of(opening, first) : opening->head->from;
    dialect->trims = first->is_spaced;
    dialect->quotes_nulls = gs_csv_preview_quotes_nulls(seen, titles);
    dialect->may_quote_nulls = gs_csv_preview_may_quote_nulls(seen, titles);
    if (has_header && first->count > 1) {
        gs_text line = first->text;
        line.size -= line.data[line.size - 1] == '\r';
        GS_TRY(line.data = gs_arena_string(opening->arena, line));
        dialect->header_line = line;
    }
    if (is_numbered)
        GS_TRY(gs_schema_add(&dialect->header, opening->arena,
                             (gs_field){"column1", .type = GS_VARIANT}));
    return name_columns(opening, first,
                        has_header ? gs_csv_preview_width(seen, titles) : first->count, has_header,
                        dialect) &&
           (!has_header || look_below_header(opening, seen, titles, dialect, &records)) &&
           learn_leads(opening, seen, records, dialect) &&
           add_guess(opening,
                     opening->layout->format == &gs_tsv_format && dialect->delimiter != '\t' &&
                         !gs_option_find(options, "delimiter"),
                     "its delimiter is not a tab") &&
           add_guess(opening, titles,
                     gs_arena_printf(opening->arena, "%zu title line%s skipped", titles,
                                     titles == 1 ? " is" : "s are")) &&
           add_guess(opening, !is_told && !has_header, "it has no header") &&
           add_guess(opening, is_numbered, "its header has no name for the first column") &&
           add_guess(opening, dialect->quotes_nulls,
                     "missing values are in quotes, so \"\" is NULL") &&
           read_numerals(opening, seen, records, dialect);
}

/* Just past the quoted field that opens at `at`, which may hold line ends of either kind. */
static size_t skip_quoted(const gs_chunk *head, size_t at, char quote) {
    const char *end = head->data + head->size, *next = head->data + at;
    while (next < end && *next == quote) {
        if (!(next = memchr(next + 1, quote, (size_t)(end - next - 1))))
            return head->at_end ? at + 1 : head->size;
        next++;
    }
    return (size_t)(next - head->data);
}

/* A lone CR ends lines if the first line ends with one. False if that cannot be told yet. */
static bool find_newline(const gs_chunk *head, char quote, char *newline) {
    size_t at = head->from;
    while (at < head->size && head->data[at] != '\n' && head->data[at] != '\r') {
        bool opens = quote && head->data[at] == quote &&
                     (at == head->from || strchr(",\t;|", head->data[at - 1]));
        at = opens ? skip_quoted(head, at, quote) : at + 1;
    }
    while (at < head->size && head->data[at] == '\r')
        at++;
    *newline = at < head->size && head->data[at] != '\n' ? '\r' : '\n';
    return at < head->size || head->at_end;
}

static bool skip_lines(gs_chunk *head, int64_t count, char newline) {
    for (; count > 0; count--) {
        const char *end = memchr(head->data + head->from, newline, head->size - head->from);
        head->from = end ? (size_t)(end - head->data) + 1 : head->size;
        if (!end)
            return head->at_end;
    }
    return true;
}

bool gs_csv_open(gs_opening *opening) {
    gs_layout *layout = opening->layout;
    gs_csv_dialect dialect = {.quote = '"',
                              .simd = opening->simd,
                              .is_raw = gs_option_is(opening->options, "raw", "true")};
    GS_TRY(read_character(opening, "quote", &dialect.quote));
    opening->wants_more =
        !find_newline(opening->head, dialect.quote, &dialect.newline) ||
        !skip_lines(opening->head, gs_option_count(opening->options, "skip", 0), dialect.newline);
    if (opening->wants_more)
        return true;
    const gs_csv_preview *seen = look_ahead(opening, &dialect);
    GS_TRY(seen);
    if (opening->wants_more)
        return true;
    if (!seen->count && opening->head->from == opening->head->size)
        return gs_fail(&opening->context->error, "skip leaves none of its lines");
    if (!seen->count)
        return gs_fail(&opening->context->error,
                       "it has no first line that can be read; name its delimiter, or if quotes "
                       "are plain characters here, set quote = ''");
    GS_TRY(read_header(opening, seen, &dialect));
    gs_csv_dialect *kept = GS_NEW(opening->arena, gs_csv_dialect);
    GS_TRY(layout->detail = kept);
    *kept = dialect;
    layout->newline = dialect.newline;
    layout->is_by_line = layout->is_untyped = true;
    return true;
}
