#include "store/arrow_reader.h"

#include "base/sort.h"
#include "format/cell.h"
#include "geo/crs.h"
#include "record/convert.h"
#include "store/arrow_value.h"

#include <math.h>
#include <stdatomic.h>
#include <stdlib.h>

enum { MOST_ROWS = 16384, STREAMS = 4 };

/* A record batch, which the reader and each of its chunks have a share in. */
typedef struct {
    gs_arrow_array array;
    atomic_size_t shares;
} shared_batch;

typedef struct {
    const gs_arrow_array *array;
    int64_t first;
} chunk_rows;

struct gs_arrow_reader {
    gs_arrow_stream stream;
    gs_arena arena;
    gs_arrow_type table;
    gs_schema schema;
    gs_layout layout;
    uint32_t *row_numbers;
    shared_batch *batch; /* NULL at the end */
    uint64_t rows_before;
    bool is_touched;
};

static void leave_batch(void *object) {
    shared_batch *batch = object;
    if (!batch || atomic_fetch_sub(&batch->shares, 1) > 1)
        return;
    if (batch->array.release)
        batch->array.release(&batch->array);
    free(batch);
}

static bool check_status(gs_arrow_reader *reader, int status, gs_error *error) {
    const char *cause = status ? reader->stream.get_last_error(&reader->stream) : NULL;
    return !status || gs_fail(error, "%s", cause ? cause : strerror(status));
}

static uint64_t batch_end(const gs_arrow_reader *reader) {
    return reader->rows_before + (reader->batch ? (uint64_t)reader->batch->array.length : 0);
}

static bool next_batch(gs_arrow_reader *reader, gs_error *error) {
    reader->rows_before = batch_end(reader);
    leave_batch(reader->batch);
    shared_batch *batch = reader->batch = calloc(1, sizeof *batch);
    GS_TRY(batch);
    atomic_init(&batch->shares, 1);
    GS_TRY(check_status(reader, reader->stream.get_next(&reader->stream, &batch->array), error));
    if (batch->array.release)
        return (size_t)batch->array.n_children == reader->table.child_count ||
               gs_fail(error, "a record batch has other columns than the stream's schema");
    leave_batch(batch);
    reader->batch = NULL;
    return true;
}

static bool seek(gs_arrow_reader *reader, uint64_t row, gs_error *error) {
    while (reader->batch && row >= batch_end(reader))
        GS_TRY(next_batch(reader, error));
    return true;
}

/* Bytes that nothing describes are geometries if the first of them are WKB. */
static void recognise_wkb(gs_arrow_reader *reader, size_t column) {
    gs_arrow_type *type = &reader->table.children[column];
    if (type->kind != GS_ARROW_BYTES || !reader->batch ||
        !gs_arrow_fits(type, reader->batch->array.children[column]))
        return;
    const gs_arrow_array *array = &reader->batch->array;
    gs_arrow_reading reading = {.arena = &reader->arena};
    gs_value first = GS_NULL_VALUE;
    for (int64_t row = 0; row < array->length && first.type == GS_NULL; row++)
        if (!gs_arrow_value(&reading, type, array->children[column], array->offset + row, &first))
            return;
    if (first.type == GS_TEXT && gs_text_looks_like_wkb(first.text)) {
        type->kind = GS_ARROW_WKB;
        type->type = GS_GEOMETRY;
    }
}

static bool note_crs(gs_arrow_reader *reader, const gs_arrow_type *column, gs_error *error) {
    const char *own = column->crs, *other = reader->layout.crs;
    if (own && other && strcmp(own, other) != 0 &&
        !(gs_crs_is_wgs84(own) && gs_crs_is_wgs84(other)))
        return gs_fail(error,
                       "the column %s is in crs %.40s, but an earlier one is in %.40s; convert one "
                       "of them, or leave it out",
                       column->name, own, other);
    reader->layout.crs = own ? own : other;
    return true;
}

static bool list_fields(gs_arrow_reader *reader, gs_error *error) {
    for (size_t i = 0; i < reader->table.child_count; i++) {
        recognise_wkb(reader, i);
        const gs_arrow_type *column = &reader->table.children[i];
        bool is_open = column->type == GS_VARIANT && column->kind != GS_ARROW_JSON;
        GS_TRY(note_crs(reader, column, error) &&
               GS_APPEND(
                   &reader->arena, reader->schema.fields, reader->schema.count,
                   (gs_field){column->name, column->type, .flags = is_open ? 0 : GS_FIELD_TYPED}));
    }
    return true;
}

static bool begin(gs_arrow_reader *reader, gs_error *error) {
    gs_arrow_schema schema = {0};
    GS_TRY(check_status(reader, reader->stream.get_schema(&reader->stream, &schema), error));
    bool is_read = gs_arrow_type_read(&schema, &reader->arena, &reader->table, error);
    schema.release(&schema);
    reader->layout =
        (gs_layout){&gs_arrow_format, .newline = '\n', .noun = "row", .detail = &reader->table};
    return is_read && (reader->row_numbers = gs_row_numbers(&reader->arena, MOST_ROWS)) &&
           next_batch(reader, error) && seek(reader, 0, error) && list_fields(reader, error);
}

gs_arrow_reader *gs_arrow_reader_open(gs_arrow_stream *stream, gs_error *error) {
    gs_arrow_reader *reader = calloc(1, sizeof *reader);
    if (!reader) {
        stream->release(stream);
        return NULL;
    }
    reader->stream = *stream;
    if (begin(reader, error))
        return reader;
    gs_arrow_reader_close(reader);
    return NULL;
}

void gs_arrow_reader_close(gs_arrow_reader *reader) {
    if (!reader)
        return;
    leave_batch(reader->batch);
    reader->stream.release(&reader->stream);
    gs_arena_free(&reader->arena);
    free(reader);
}

const gs_schema *gs_arrow_reader_schema(const gs_arrow_reader *reader) {
    return &reader->schema;
}

const gs_layout *gs_arrow_reader_layout(const gs_arrow_reader *reader) {
    return &reader->layout;
}

const char *gs_arrow_reader_primary(const gs_arrow_reader *reader) {
    return reader->table.primary;
}

bool gs_arrow_reader_can_read(const gs_arrow_reader *reader, size_t column) {
    return !reader->table.children[column].unreadable;
}

bool gs_arrow_reader_is_untouched(const gs_arrow_reader *reader) {
    return !reader->is_touched;
}

/* Findings know a record by its address, so each row has one blank byte. */
static bool fill_chunk(gs_arrow_reader *reader, uint64_t first, size_t most, gs_chunk *chunk,
                       gs_arena *arena) {
    size_t count = reader->batch ? (size_t)(batch_end(reader) - first) : 0;
    count = GS_MIN(count, GS_MIN(most, (size_t)MOST_ROWS));
    chunk->size = chunk->from = 0;
    chunk_rows *rows = chunk->delivery = GS_NEW(arena, chunk_rows);
    GS_TRY(rows && gs_chunk_room(chunk, count));
    memset(chunk->data, ' ', count);
    chunk->size = chunk->count = chunk->next = count;
    chunk->starts = chunk->ends = reader->row_numbers;
    chunk->offset = first;
    chunk->at_end = !count;
    if (!count)
        return true;
    const gs_arrow_array *array = &reader->batch->array;
    *rows = (chunk_rows){array, array->offset + (int64_t)(first - reader->rows_before)};
    atomic_fetch_add(&reader->batch->shares, 1);
    return gs_arena_own(arena, reader->batch, leave_batch);
}

bool gs_arrow_reader_take(gs_arrow_reader *reader, uint64_t first, size_t most, gs_chunk *chunk,
                          gs_arena *arena, gs_error *error) {
    reader->is_touched = true;
    return seek(reader, first, error) && fill_chunk(reader, first, most, chunk, arena);
}

bool gs_arrow_reader_peek(gs_arrow_reader *reader, size_t most, gs_chunk *chunk, gs_arena *arena) {
    return fill_chunk(reader, 0, most, chunk, arena);
}

/* Whether the masked words all lie in a range, which is checked by wrapping round. This is where
 * they come from memory, which is quicker in several streams at once. */
GS_VECTORISED static bool are_within(const uint64_t *words, size_t count, uint64_t mask,
                                     uint64_t least, uint64_t most) {
    uint64_t signs = 0;
    size_t part = count / STREAMS;
    for (size_t i = 0; i < part; i++)
#pragma GCC unroll 8
        for (size_t at = i, left = STREAMS; left--; at += part)
            signs |= ((words[at] & mask) - least) | (most - (words[at] & mask));
    for (size_t at = STREAMS * part; at < count; at++)
        signs |= ((words[at] & mask) - least) | (most - (words[at] & mask));
    return !(signs >> 63);
}

/* For the types that are laid out as ours are. A whole column with no NULL is not even copied.
 * False if a value needs a closer look. */
static bool take_plain(const gs_arrow_type *type, const gs_arrow_array *array, int64_t first,
                       const gs_decoding *decoding, gs_column *out) {
    const uint64_t largest_double = UINT64_C(0x7fefffffffffffff);
    bool is_time = type->kind == GS_ARROW_TIMESTAMP && type->multiplier == type->divisor &&
                   !(type->is_local && decoding->style.zone);
    GS_TRY(type->width == 8 && type->type == out->type && (uintptr_t)array->buffers[1] % 8 == 0 &&
           (is_time || type->kind == GS_ARROW_FLOAT || type->kind == GS_ARROW_INT));
    uint64_t *words = (uint64_t *)array->buffers[1] + array->offset + first;
    if (decoding->rows || gs_arrow_validity(array)) {
        uint64_t *restrict copy = out->data;
        for (size_t i = 0; i < decoding->count; i++)
            copy[i] = words[gs_decoding_row(decoding, i)];
        words = copy;
    }
    GS_TRY(is_time
               ? are_within(words, out->count, UINT64_MAX, (uint64_t)GS_TIME_MIN_US, GS_TIME_MAX_US)
               : type->kind == GS_ARROW_INT ||
                     are_within(words, out->count, INT64_MAX, 0, largest_double));
    out->data = words;
    return true;
}

static bool copy_nulls(const gs_arrow_array *array, int64_t first, const gs_decoding *decoding,
                       gs_column *out, gs_arena *arena) {
    const void *validity = gs_arrow_validity(array);
    for (size_t i = 0; validity && i < out->count; i++)
        if (!gs_arrow_bit(validity, array->offset + first + (int64_t)gs_decoding_row(decoding, i)))
            GS_TRY(gs_column_set(arena, out, i, GS_NULL_VALUE));
    return true;
}

static bool store(const gs_decoding *decoding, gs_value value, gs_text record, gs_column *out,
                  size_t i, gs_context *context) {
    if (value.type == GS_NULL || (value.type == out->type && !decoding->null_text))
        return gs_column_set(context->arena, out, i, value);
    /* A format of times, and the option null, go by a number's digits. */
    if (gs_type_is_number(value.type) && (decoding->style.format || decoding->null_text)) {
        gs_value digits = value;
        GS_TRY(gs_value_convert(&digits, GS_TEXT, &decoding->style, context, NULL) == GS_CONVERTED);
        if (out->type == GS_TIMESTAMP || out->type == GS_DATE ||
            gs_cell_is_declared_null(decoding, digits.text))
            value = digits;
    }
    return gs_cell_store(decoding, value, record, out, i, context);
}

static gs_column *decode(const gs_layout *layout, gs_chunk *chunk, const gs_decoding *decoding,
                         gs_context *context) {
    const gs_arrow_type *table = layout->detail;
    const chunk_rows *rows = chunk->delivery;
    size_t column = 0;
    while (column < table->child_count &&
           strcmp(table->children[column].name, decoding->field->name) != 0)
        column++;
    if (column == table->child_count || !decoding->count)
        return gs_column_nulls(context->arena, decoding->type, decoding->count);
    const gs_arrow_type *type = &table->children[column];
    const gs_arrow_array *array = rows->array->children[column];
    GS_TRY(!type->unreadable ||
           gs_fail(&context->error,
                   "the column %s has the Arrow type '%s', which cannot be read; %s", type->name,
                   type->unreadable,
                   type->type == GS_GEOMETRY ? "encode it as WKB" : "cast it, or leave it out"));
    GS_TRY(gs_arrow_fits(type, array) ||
           gs_fail(&context->error,
                   "the column %s has another type in a record batch than in the stream's schema; "
                   "cast each batch to that",
                   type->name));
    gs_column *out = gs_column_new(context->arena, decoding->type, decoding->count);
    GS_TRY(out);
    /* A stream of structs may have null rows, and what lies beneath those has no meaning. */
    const void *row_validity = gs_arrow_validity(rows->array);
    if (!decoding->null_text && !row_validity &&
        take_plain(type, array, rows->first, decoding, out))
        return copy_nulls(array, rows->first, decoding, out, context->arena) ? out : NULL;
    gs_arrow_reading reading = {context->arena, decoding->style.zone, .checker = &chunk->checker};
    for (size_t i = 0; i < out->count; i++) {
        size_t row = gs_decoding_row(decoding, i);
        gs_text record = gs_chunk_record(chunk, row);
        int64_t index = rows->first + (int64_t)row;
        gs_value value = GS_NULL_VALUE;
        if ((!row_validity || gs_arrow_bit(row_validity, index)) &&
            !gs_arrow_value(&reading, type, array, index, &value)) {
            GS_TRY(reading.fault.code &&
                   gs_context_report(context, GS_FINDING_BAD_VALUE, record, "in column %s, %s",
                                     type->name, reading.fault.message));
            gs_error_clear(&reading.fault);
            value = GS_NULL_VALUE;
        }
        GS_TRY(store(decoding, value, record, out, i, context));
    }
    return out;
}

const gs_format gs_arrow_format = {.name = "arrow", .decode = decode};

void gs_arrow_write_row(const gs_layout *layout, const gs_chunk *chunk, size_t row,
                        gs_context *context, gs_buffer *out) {
    const gs_arrow_type *table = layout->detail;
    const chunk_rows *rows = chunk->delivery;
    gs_json_checker *checker = NULL;
    gs_arrow_reading reading = {context->arena, .checker = &checker};
    gs_buffer_add_char(out, '{');
    for (size_t i = 0; i < table->child_count; i++) {
        const gs_arrow_type *type = &table->children[i];
        const gs_arrow_array *array = rows->array->children[i];
        gs_value value;
        if (type->unreadable || !gs_arrow_fits(type, array) ||
            !gs_arrow_value(&reading, type, array, rows->first + (int64_t)row, &value))
            value = GS_NULL_VALUE;
        gs_json_write_string(out, gs_text_of(type->name));
        gs_buffer_add_char(out, ':');
        gs_value_write_json(out, value);
        gs_buffer_add_char(out, ',');
    }
    gs_json_close(out, '}');
    if (checker)
        gs_json_checker_free(checker);
}
