/* The CSV and TSV descriptors, and writing. */
#include "format/csv.h"

#include "base/number.h"

#include <utf8proc.h>

static const gs_option_spec options_table[] = {
    {"delimiter", GS_OPTION_TEXT,
     .help =
         "One character, or `'tab'`. Default: whichever of comma, tab, semicolon and bar fits."},
    {"quote", GS_OPTION_TEXT, .help = "One character, or `''` for none. Default: `\"`."},
    {"header", GS_OPTION_BOOL,
     .help = "Whether the first line has names. Default: unless it looks like the records below. "
             "Without one, "
             "columns are `column1`, `column2` and so on."},
    {"skip", GS_OPTION_COUNT,
     .help = "Lines before the header. Default: those that look like a title."},
    {"decimal", GS_OPTION_CHOICE,
     "The decimal sign. Default: a point, or a comma where semicolons separate such numbers.",
     ".|,"},
    {"thousands", GS_OPTION_CHOICE,
     "What groups the digits of numbers like `1,234`. Default: only numbers with decimals, like "
     "`1,234.5`, may have groups.",
     ",|.| |'"},
    {"negative", GS_OPTION_CHOICE, "Reads `(12)`, or `12-`, as -12. Default: they are text.",
     "brackets|trailing"},
    {"units_row", GS_OPTION_BOOL,
     .help = "Whether the line below the header holds units, and is skipped. Default: if it has "
             "only text where records have numbers, with a warning."},
    {"total_rows", GS_OPTION_BOOL,
     .help = "Whether rows like `Total,,12` are skipped or read as records. Default: they are "
             "reported."},
    {"empty_rows", GS_OPTION_CHOICE,
     "Whether rows of only empty fields, and the blank lines of a single column, are skipped or "
     "kept as NULLs. Default: skipped, with a warning.",
     "skip|keep"},
    {"raw", GS_OPTION_BOOL,
     .help = "Also for sinks. Text like `=1+1` is written without an apostrophe before it, and "
             "read with any that it has. Default: only in messages that are sent."},
    {0},
};

static const gs_option_spec writing_options[] = {{"raw", .kind = GS_OPTION_BOOL}, {0}};

static const void *configure(gs_options options, gs_arena *arena, gs_error *error) {
    static const bool is_raw[] = {false, true};
    (void)arena, (void)error;
    return &is_raw[gs_option_is(options, "raw", "true")];
}

static bool starts_with(gs_text text, const char *start) {
    return text.size >= strlen(start) && memcmp(text.data, start, strlen(start)) == 0;
}

/* Without the spaces, line breaks and other unseen characters that a spreadsheet may pass over. */
static gs_text skip_unseen(gs_text text) {
    while (text.size && (uint8_t)(text.data[0] - '!') > '~' - '!') {
        int32_t character;
        ptrdiff_t size =
            utf8proc_iterate((const uint8_t *)text.data, (ptrdiff_t)text.size, &character);
        utf8proc_category_t kind = utf8proc_category(character);
        if (size < 0 || kind < UTF8PROC_CATEGORY_ZS || kind > UTF8PROC_CATEGORY_CF)
            break;
        text = (gs_text){text.data + size, text.size - (size_t)size};
    }
    return text;
}

/* A sign alone is text to a spreadsheet, and a signed number is no formula. */
static bool is_formula(gs_text text) {
    if (starts_with(text, "+") || starts_with(text, "-"))
        return text.size > 1 && !gs_is_numeral(text) && !gs_parse_double(text, &(double){0});
    /* East Asian versions take the full-width signs too. */
    static const char *const signs[] = {"=", "@", "＝", "＠", "＋", "－"};
    for (size_t i = 0; i < GS_COUNT(signs); i++)
        if (starts_with(text, signs[i]))
            return true;
    return false;
}

/* Text that a spreadsheet would compute is written with an apostrophe before it. So is text that
 * looks as if it had got one, which lets a reader take it off again. */
static bool needs_guard(gs_text text) {
    if (!text.size || gs_is_letter(text.data[0]))
        return false;
    for (text = skip_unseen(text); starts_with(text, "'");)
        text = skip_unseen((gs_text){text.data + 1, text.size - 1});
    return is_formula(text);
}

gs_text gs_csv_without_guard(const gs_csv_dialect *dialect, gs_text text) {
    bool has_guard = text.size && text.data[0] == '\'' && !dialect->is_raw && needs_guard(text);
    return has_guard ? (gs_text){text.data + 1, text.size - 1} : text;
}

static bool list(const gs_layout *layout, gs_chunk *chunk, gs_schema *schema, gs_arena *arena,
                 gs_context *context) {
    (void)chunk, (void)context;
    const gs_schema *header = &((const gs_csv_dialect *)layout->detail)->header;
    const gs_schema before = *schema;
    for (size_t i = 0; i < header->count; i++) {
        /* Of names that differ only in case, one alone is the column that earlier files have. */
        int known = gs_schema_find(&before, header->fields[i].name);
        if (known == GS_NO_COLUMN || gs_schema_find(header, before.fields[known].name) != (int)i)
            GS_TRY(gs_schema_add(schema, arena, header->fields[i]));
    }
    return true;
}

static bool has(const gs_layout *layout, const char *name) {
    return gs_schema_find(&((const gs_csv_dialect *)layout->detail)->header, name) != GS_NO_COLUMN;
}

/* Whether it has only numbers and brackets up to the delimiter, like the `-74 41)` of a shape. That
 * can call nothing, and refer to nothing. */
static bool begins_with_plain_numbers(gs_text text, char delimiter) {
    for (size_t i = 0; i < text.size && text.data[i] != delimiter; i++) {
        char c = text.data[i];
        GS_TRY(gs_is_digit(c) || (c && strchr(" +-.()[]", c)) ||
               (c == 'e' && i && gs_is_digit(text.data[i - 1])));
    }
    return true;
}

/* A spreadsheet may split at other delimiters too, and find a formula behind one. */
static bool hides_formula(gs_text text) {
    while (text.size) {
        char c = *text.data++;
        text.size--;
        if (c != ',' && c != ';' && c != '\t')
            continue;
        text = skip_unseen(text);
        if (!begins_with_plain_numbers(text, c) && is_formula(text))
            return true;
    }
    return false;
}

static bool needs_quotes(gs_text text, char delimiter) {
    static const bool is_special[UINT8_MAX + 1] = {
        [','] = true, [';'] = true, ['\t'] = true, ['"'] = true, ['\n'] = true, ['\r'] = true};
    bool may_split = false;
    for (size_t i = 0; i < text.size; i++) {
        char c = text.data[i];
        if (!is_special[(uint8_t)c])
            continue;
        if (c == delimiter || c == '"' || c == '\n' || c == '\r')
            return true;
        may_split = true;
    }
    if (GS_UNLIKELY(may_split) && hides_formula(text))
        return true;
    /* Quotes tell empty text from NULL, and keep spaces at the edges. */
    return !text.size || gs_is_space(text.data[0]) || gs_is_space(text.data[text.size - 1]);
}

static void write_field(gs_buffer *out, gs_text text, bool is_quoted, bool is_guarded) {
    if (is_quoted)
        gs_buffer_add_char(out, '"');
    if (is_guarded)
        gs_buffer_add_char(out, '\'');
    if (!is_quoted) {
        gs_buffer_add_text(out, text);
        return;
    }
    for (size_t i = 0; i < text.size; i++)
        gs_buffer_repeat(out, text.data[i], text.data[i] == '"' ? 2 : 1);
    gs_buffer_add_char(out, '"');
}

static bool guards(const gs_writer *writer, gs_text text) {
    return !(writer->detail && *(const bool *)writer->detail) && needs_guard(text);
}

static void write_header(const gs_writer *writer, gs_buffer *out, char delimiter) {
    for (size_t i = 0; i < writer->column_count; i++) {
        gs_buffer_repeat(out, delimiter, i > 0);
        const char *name = writer->schema->fields[writer->columns[i]].name;
        gs_text text = gs_text_of(name);
        /* Readers guess the delimiter from this line, so it shows them no other. */
        write_field(out, text, strpbrk(name, ",\t;|") || needs_quotes(text, delimiter),
                    guards(writer, text));
    }
    gs_buffer_add_char(out, '\n');
}

static bool write_rows(const gs_writer *writer, gs_batch *batch, gs_buffer *out, char delimiter,
                       gs_context *context) {
    const gs_column **columns = gs_writer_columns(writer, batch, context);
    GS_TRY(columns);
    for (size_t row = 0; row < batch->count; row++) {
        size_t start = out->size;
        for (size_t i = 0; i < writer->column_count; i++) {
            if (i)
                gs_buffer_add_char(out, delimiter);
            gs_value value = gs_column_get(columns[i], row);
            if (value.type == GS_TEXT) {
                write_field(out, value.text, needs_quotes(value.text, delimiter),
                            guards(writer, value.text));
            } else if (value.type < GS_TEXT) {
                gs_value_write_text(out, value);
            } else {
                gs_value_write_text(&context->text, value);
                gs_text text = gs_buffer_text(&context->text);
                write_field(out, text, needs_quotes(text, delimiter), false);
                context->text.size = 0;
            }
        }
        /* Readers skip an empty line. */
        gs_buffer_add_string(out, out->size == start ? "\"\"\n" : "\n");
        gs_writer_end_row(writer, row, out);
    }
    return !context->text.failed;
}

static void begin_csv(gs_writer *writer, gs_buffer *out) {
    write_header(writer, out, ',');
}

static void begin_tsv(gs_writer *writer, gs_buffer *out) {
    write_header(writer, out, '\t');
}

static bool encode_csv(const gs_writer *writer, gs_batch *batch, gs_buffer *out,
                       gs_context *context) {
    return write_rows(writer, batch, out, ',', context);
}

static bool encode_tsv(const gs_writer *writer, gs_batch *batch, gs_buffer *out,
                       gs_context *context) {
    return write_rows(writer, batch, out, '\t', context);
}

#define AS_CSV                                                                          \
    .options = options_table, .open = gs_csv_open, .frame = gs_csv_frame, .list = list, \
    .has = has, .decode = gs_csv_decode, .writing_options = writing_options,            \
    .configure = configure

const gs_format gs_csv_format = {
    .name = "csv",
    .extensions = "csv",
    .help = "Delimited text, quoted as in RFC 4180.",
    AS_CSV,
    .encode = encode_csv,
    .begin = begin_csv,
};

const gs_format gs_tsv_format = {
    .name = "tsv",
    .extensions = "tsv|tab",
    .help = "The same, with tabs.",
    AS_CSV,
    .encode = encode_tsv,
    .begin = begin_tsv,
};
