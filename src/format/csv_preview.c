#include "format/csv_preview.h"

#include "base/number.h"
#include "format/cell.h"

enum { LEAST_LINES = 2, FIRST_YEAR = 1800, LAST_YEAR = 2200 };

gs_type gs_csv_look_of(gs_text field) {
    double real;
    gs_time_shape shape;
    if (gs_parse_double(field, &real))
        return GS_DOUBLE;
    if (gs_cell_is_absent(field))
        return GS_NULL;
    if (gs_time_sniff(field, &shape))
        return GS_TIMESTAMP;
    if (gs_is_numeral(field))
        return GS_DOUBLE;
    return gs_cell_is_shape(field) ? GS_GEOMETRY : GS_TEXT;
}

static bool is_value(gs_type look) {
    return look != GS_NULL && look != GS_TEXT;
}

static bool read_line(const gs_csv_dialect *dialect, const gs_csv_scan *scan, size_t number,
                      gs_arena *arena, gs_csv_line *out) {
    const uint32_t *separators = scan->separators + scan->line_ends[number];
    size_t all = scan->line_ends[number + 1] - scan->line_ends[number];
    /* Of a line that is too wide, enough is read to show that, and to leave it unlike the next. */
    size_t count = GS_MIN(all, GS_MAX_COLUMNS + 1 + number % GS_CSV_PREVIEW_LINES);
    *out = (gs_csv_line){
        gs_text_between(scan->data + (separators[0] + 1U), scan->data + separators[all]),
        GS_ARRAY(arena, gs_text, count),
        GS_ARRAY(arena, gs_type, count),
        count,
        .is_spaced = count > 1,
        .is_quoted = true,
        .has_quotes = GS_ARRAY(arena, bool, count)};
    GS_TRY(out->fields && out->looks && out->has_quotes);
    for (size_t i = 0; i < count; i++) {
        gs_text field =
            gs_text_between(scan->data + (separators[i] + 1U), scan->data + separators[i + 1]);
        out->is_spaced &= i == 0 || (field.size && field.data[0] == ' ') ||
                          (i > 1 && i + 1 == count && !gs_text_trim(field).size);
        out->is_quoted &= out->has_quotes[i] = field.size && field.data[0] == dialect->quote;
        GS_TRY(gs_csv_unquote(dialect, field, arena, &field));
        field = out->fields[i] = gs_text_trim(field);
        out->looks[i] = field.size ? gs_csv_look_of(field) : GS_NULL;
        out->filled += field.size > 0;
        out->values += is_value(out->looks[i]);
    }
    return true;
}

static void find_usual_width(gs_csv_preview *seen) {
    for (size_t i = 0; i < seen->count; i++) {
        size_t width = seen->lines[i].count, alike = 0;
        if (width < 2 || width == seen->usual_width)
            continue;
        for (size_t j = 0; j < seen->count; j++)
            alike += seen->lines[j].count == width;
        if (alike > seen->usual_count) {
            seen->usual_count = alike;
            seen->usual_width = width;
        }
    }
}

gs_csv_preview *gs_csv_preview_new(const gs_opening *opening, const gs_csv_dialect *dialect,
                                   size_t wanted) {
    gs_arena *arena = opening->context->arena;
    gs_csv_preview *seen = GS_NEW(arena, gs_csv_preview);
    gs_csv_scan scan;
    GS_TRY(seen && gs_csv_scan_prepare(dialect, opening->head, &scan));
    gs_csv_scan_run(&scan, dialect->simd);
    for (size_t i = 0; i < scan.line_count && seen->count < wanted; i++) {
        GS_TRY(read_line(dialect, &scan, i, arena, &seen->lines[seen->count]));
        seen->count += seen->lines[seen->count].filled > 0;
    }
    seen->is_enough = opening->head->at_end || (scan.stopped && seen->count) ||
                      seen->count >= (opening->is_live ? wanted : LEAST_LINES);
    find_usual_width(seen);
    return seen;
}

/* What most of a column's fields below line `first` look like. */
static gs_type look_below(const gs_csv_preview *seen, size_t first, size_t column) {
    size_t counts[GS_GEOMETRY + 1] = {0};
    gs_type commonest = GS_NULL;
    for (size_t i = first + 1; i < seen->count; i++) {
        gs_type look = column < seen->lines[i].count ? seen->lines[i].looks[column] : GS_NULL;
        if (look != GS_NULL && ++counts[look] >= counts[commonest])
            commonest = look;
    }
    return commonest;
}

/* Whether the field and the one after it are like 2019 and 2020, which name columns. */
static bool starts_years(const gs_csv_line *line, size_t column) {
    int64_t year, next;
    return column + 1 < line->count && line->fields[column].size == 4 &&
           line->fields[column + 1].size == 4 && gs_parse_int(line->fields[column], &year) &&
           gs_parse_int(line->fields[column + 1], &next) && year >= FIRST_YEAR &&
           year <= LAST_YEAR && next == year + 1;
}

/* A line's fields that stand out from the values below them, and those that are values. */
typedef struct {
    size_t names, values;
} votes;

static votes vote_on(const gs_csv_preview *seen, size_t first) {
    const gs_csv_line *line = &seen->lines[first];
    votes cast = {0};
    for (size_t i = 0; i < line->count; i++) {
        gs_type look = line->looks[i], below = look_below(seen, first, i);
        bool is_year = starts_years(line, i) || (i && starts_years(line, i - 1));
        if (look != GS_NULL && is_value(below) && (look != below || is_year))
            cast.names++;
        else
            cast.values += is_value(look);
    }
    return cast;
}

bool gs_csv_preview_has_header(const gs_csv_preview *seen, size_t first) {
    votes cast = vote_on(seen, first);
    return cast.names >= cast.values;
}

static bool is_sure_header(const gs_csv_preview *seen, size_t first) {
    votes cast = vote_on(seen, first);
    return cast.names && !cast.values;
}

/* A comment, or the line by which Excel is told the delimiter. */
static bool is_remark(const gs_csv_line *line) {
    gs_text text = gs_text_trim(line->text);
    return (line->filled == 1 && line->fields[0].size && line->fields[0].data[0] == '#') ||
           (text.size == 5 && gs_text_is((gs_text){text.data, 4}, "sep="));
}

/* Titles are much emptier than the line of names below them. */
size_t gs_csv_preview_titles(const gs_csv_preview *seen) {
    size_t fullest = 0;
    bool are_remarks = true;
    for (size_t i = 0; i < seen->count && i < GS_CSV_TITLE_LINES && fullest <= 2; i++) {
        const gs_csv_line *line = &seen->lines[i];
        bool is_usual = line->count == seen->usual_width;
        bool is_comment = is_remark(line) || (line->text.data[0] == '#' && !is_usual);
        bool is_full =
            line->filled >= GS_MAX(2 * fullest, (size_t)2) && 2 * line->filled > seen->usual_width;
        if (i && !is_comment && is_full && (are_remarks || is_sure_header(seen, i)))
            return i;
        /* Such a line is a header whose first column, an index, has no name. */
        if (is_usual && !line->fields[0].size)
            break;
        are_remarks &= is_remark(line);
        fullest = GS_MAX(fullest, is_comment ? 1 : line->filled);
    }
    return 0;
}

static bool is_dashes(gs_text field) {
    return field.size && gs_count_bytes(field, '-') == field.size;
}

static bool is_marked_as_unit(gs_text field) {
    return is_dashes(field) || (field.size > 1 && gs_is_unit(field)) ||
           (field.size > 2 && strchr("[(", field.data[0]) &&
            strchr("])", field.data[field.size - 1]));
}

static bool is_thin(const gs_csv_line *line, size_t widest) {
    return is_remark(line) ||
           (line->fields[0].size && line->filled <= 2 && 2 * line->filled <= widest);
}

bool gs_csv_preview_is_preamble(const gs_csv_preview *seen, bool expects_units) {
    GS_TRY(seen->count);
    const gs_csv_line *last = &seen->lines[seen->count - 1];
    size_t widest = 0, thin = 0, units = 0;
    for (const gs_csv_line *line = seen->lines; line <= last; line++)
        widest = GS_MAX(widest, line->count);
    while (thin < seen->count && is_thin(&seen->lines[thin], widest))
        thin++;
    for (size_t i = 0; i < last->count; i++)
        units += is_marked_as_unit(last->fields[i]);
    return thin + 1 >= seen->count ||
           (thin + 2 == seen->count && (expects_units || (units >= 2 && !last->values)));
}

/* How many fields below line `first` in this column are of this look. */
static size_t count_below(const gs_csv_preview *seen, size_t first, size_t column, gs_type look) {
    size_t count = 0;
    for (size_t i = first + 1; i < seen->count; i++)
        count += column < seen->lines[i].count && seen->lines[i].looks[column] == look;
    return count;
}

bool gs_csv_preview_has_units(const gs_csv_preview *seen, size_t first) {
    size_t second = first + 1, above_values = 0, dashes = 0;
    GS_TRY(second + 1 < seen->count);
    const gs_csv_line *line = &seen->lines[second];
    GS_TRY(!line->values && line->count > 1 && line->count == seen->lines[first].count);
    for (size_t i = 0; i < line->count; i++) {
        gs_text field = line->fields[i];
        dashes += is_dashes(field);
        above_values += line->looks[i] == GS_TEXT && !is_dashes(field) &&
                        !gs_is_digit(field.data[0]) && is_value(look_below(seen, second, i)) &&
                        !count_below(seen, second, i, GS_TEXT);
    }
    return above_values >= 2 ||
           (above_values + dashes == line->filled && (above_values || dashes >= 2));
}

bool gs_csv_preview_has_row_numbers(const gs_csv_preview *seen, size_t first, char quote) {
    const gs_csv_line *header = &seen->lines[first];
    bool fills_last = false;
    GS_TRY(header->is_quoted);
    for (const gs_csv_line *line = header + 1; line < seen->lines + seen->count; line++) {
        GS_TRY(line->count == header->count + 1 && line->text.data[0] == quote &&
               gs_parse_int(line->fields[0], &(int64_t){0}));
        fills_last |= line->fields[header->count].size > 0;
    }
    return fills_last;
}

double gs_csv_preview_fit(const gs_csv_preview *seen) {
    const gs_csv_line *first = &seen->lines[gs_csv_preview_titles(seen)];
    /* Text within one column may hold delimiters too, but then its name does not. */
    if (!seen->count || first->count == 1)
        return 0;
    size_t alike = 0, values = 0, fields = 1;
    for (const gs_csv_line *line = first; line < seen->lines + seen->count; line++) {
        alike += line->count == first->count;
        values += line->values;
        fields += line->filled;
    }
    /* The share of values breaks ties: a wrong delimiter cuts numbers up or glues them to text. */
    return (double)(2 * seen->usual_count + alike) + (double)values / (double)fields;
}

/* A point outweighs a comma, since 3,10 may be a list. But 12.000 proves nothing. */
char gs_csv_preview_decimal(const gs_csv_preview *seen, size_t first) {
    char found = '\0';
    gs_value number;
    for (const gs_csv_line *line = seen->lines + first; line < seen->lines + seen->count; line++) {
        for (size_t i = 0; i < line->count; i++) {
            gs_text field = line->fields[i];
            if (line->looks[i] != GS_DOUBLE)
                continue;
            const char *point = memrchr(field.data, '.', field.size);
            const char *comma = memrchr(field.data, ',', field.size);
            if (comma && (!point || point < comma) && (point || gs_count_bytes(field, ',') == 1))
                found = ',';
            else if (point && !gs_numeral_is_ambiguous(field, '.') &&
                     gs_numeral_read(field, (gs_numeral_style){0}, &number))
                return '.';
        }
    }
    return found;
}

static bool quotes_all(const gs_csv_preview *seen, size_t first) {
    bool has_values = false;
    for (const gs_csv_line *line = seen->lines + first; line < seen->lines + seen->count; line++) {
        GS_TRY(line->is_quoted && line->count > 1);
        has_values |= line->values > 0;
    }
    return has_values;
}

static bool has_quoted_gap(const gs_csv_preview *seen, size_t first, size_t column) {
    for (const gs_csv_line *line = seen->lines + first + 1; line < seen->lines + seen->count;
         line++)
        if (column < line->count && line->has_quotes[column] && !line->fields[column].size)
            return true;
    return false;
}

/* Or nothing at all, in several records. Digits in quotes may be text, and so do not count. */
static bool has_only_bare_numbers(const gs_csv_preview *seen, size_t first, size_t column) {
    bool has_number = false;
    for (const gs_csv_line *line = seen->lines + first + 1; line < seen->lines + seen->count;
         line++) {
        if (column >= line->count || (line->has_quotes[column] && !line->fields[column].size))
            continue;
        GS_TRY(line->looks[column] == GS_DOUBLE && !line->has_quotes[column]);
        has_number = true;
    }
    return has_number || seen->count > first + LEAST_LINES;
}

/* A writer that leaves any field bare and empty has that for NULL. */
static bool has_bare_gap(const gs_csv_preview *seen, size_t first) {
    for (const gs_csv_line *line = seen->lines + first + 1; line < seen->lines + seen->count;
         line++)
        for (size_t i = 0; i < line->count; i++)
            if (!line->has_quotes[i] && !line->fields[i].size)
                return true;
    return false;
}

bool gs_csv_preview_may_quote_nulls(const gs_csv_preview *seen, size_t first) {
    const gs_csv_line *header = &seen->lines[first];
    return header->count == 1 || (header->is_quoted && !has_bare_gap(seen, first));
}

bool gs_csv_preview_quotes_nulls(const gs_csv_preview *seen, size_t first) {
    if (quotes_all(seen, first))
        return true;
    GS_TRY(seen->lines[first].is_quoted && !has_bare_gap(seen, first));
    for (size_t i = 0; i < seen->lines[first].count; i++)
        if (has_quoted_gap(seen, first, i) && has_only_bare_numbers(seen, first, i))
            return true;
    return false;
}

size_t gs_csv_preview_width(const gs_csv_preview *seen, size_t first) {
    size_t width = 1;
    for (const gs_csv_line *line = seen->lines + first; line < seen->lines + seen->count; line++)
        for (size_t i = width; i < GS_MIN(line->count, seen->lines[first].count); i++)
            if (line->fields[i].size)
                width = i + 1;
    return width;
}
