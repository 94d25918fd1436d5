#include "record/rows.h"

#include "base/reuse.h"
#include "base/serial.h"

#include <stdlib.h>

bool gs_rows_init(gs_rows *rows, const gs_type *types, size_t width) {
    *rows = (gs_rows){.columns = calloc(width + 1, sizeof *rows->columns)};
    GS_TRY(rows->columns);
    rows->width = width;
    for (size_t i = 0; types && i < width; i++)
        rows->columns[i].type = types[i];
    return true;
}

static bool init_like(gs_rows *rows, const gs_rows *like) {
    GS_TRY(gs_rows_init(rows, NULL, like->width));
    for (size_t i = 0; i < like->width; i++)
        rows->columns[i].type = like->columns[i].type;
    return true;
}

void gs_rows_free(gs_rows *rows) {
    for (size_t i = 0; i < rows->width; i++) {
        free(rows->columns[i].nulls);
        free(rows->columns[i].data);
        free(rows->columns[i].y);
        free(rows->columns[i].shapes);
    }
    free(rows->columns);
    gs_arena_free(&rows->text);
    *rows = (gs_rows){0};
}

#define RESIZE(array, count, size)                        \
    do {                                                  \
        void *resized = reallocarray(array, count, size); \
        GS_TRY(resized);                                  \
        (array) = resized;                                \
    } while (0)

static bool resize_column(gs_column *column, size_t capacity) {
    RESIZE(column->nulls, capacity, 1);
    RESIZE(column->data, capacity, gs_type_width(column->type));
    if (column->type == GS_GEOMETRY) {
        RESIZE(column->y, capacity, sizeof *column->y);
        RESIZE(column->shapes, capacity, sizeof *column->shapes);
    }
    return true;
}

/* Adds rows whose values are not yet set. */
static bool extend(gs_rows *rows, size_t more) {
    size_t count = rows->count + more, capacity = GS_MAX(count, 2 * rows->capacity);
    GS_TRY(count < GS_NO_ROW / 2);
    for (size_t i = 0; i < rows->width; i++) {
        if (count > rows->capacity && rows->columns[i].type != GS_NULL)
            GS_TRY(resize_column(&rows->columns[i], capacity));
        rows->columns[i].count = count;
    }
    if (count > rows->capacity)
        rows->capacity = capacity;
    rows->count = count;
    return true;
}

static bool store(gs_rows *rows, gs_column *column, size_t row, gs_value value) {
    return gs_value_keep(&value, &rows->text) && gs_column_set(&rows->text, column, row, value);
}

/* Whether its values can be copied as they lie, having no text. */
static bool is_plain(const gs_column *from, gs_type type) {
    return from->type == type && (type <= GS_DOUBLE || (type == GS_GEOMETRY && !from->shapes));
}

static void copy_plain(gs_column *to, size_t first, const gs_column *from, size_t count) {
    if (from && from->nulls)
        memcpy(to->nulls + first, from->nulls, count);
    else
        memset(to->nulls + first, !from, count);
    size_t width = gs_type_width(to->type);
    if (from)
        memcpy((char *)to->data + first * width, from->data, count * width);
    else
        memset((char *)to->data + first * width, 0, count * width);
    if (to->type != GS_GEOMETRY)
        return;
    if (from)
        memcpy(to->y + first, from->y, count * sizeof *to->y);
    else
        memset(to->y + first, 0, count * sizeof *to->y);
    memset(to->shapes + first, 0, count * sizeof *to->shapes);
}

static void share_shapes(gs_column *to, const gs_column *twin, size_t first, size_t count) {
    memcpy(to->nulls + first, twin->nulls + first, count);
    memcpy(to->x + first, twin->x + first, count * sizeof *to->x);
    memcpy(to->y + first, twin->y + first, count * sizeof *to->y);
    memcpy(to->shapes + first, twin->shapes + first, count * sizeof *to->shapes);
}

/* A source's `geom` is mostly one of its other columns again, whose shapes are then kept once. */
bool gs_rows_append(gs_rows *rows, const gs_column *const *columns, const uint32_t *picked,
                    size_t count) {
    size_t first = rows->count, shaped = SIZE_MAX;
    GS_TRY(extend(rows, count));
    for (size_t c = 0; c < rows->width; c++) {
        gs_column *column = &rows->columns[c];
        if (column->type == GS_NULL || !count)
            continue;
        if (!columns[c] || (!picked && is_plain(columns[c], column->type))) {
            copy_plain(column, first, columns[c], count);
            continue;
        }
        if (column->type == GS_GEOMETRY) {
            if (shaped != SIZE_MAX && columns[shaped] == columns[c]) {
                share_shapes(column, &rows->columns[shaped], first, count);
                continue;
            }
            shaped = c;
        }
        for (size_t i = 0; i < count; i++)
            GS_TRY(
                store(rows, column, first + i, gs_column_get(columns[c], picked ? picked[i] : i)));
    }
    return true;
}

const gs_column **gs_rows_columns(const gs_rows *rows, gs_arena *arena) {
    const gs_column **columns = GS_ARRAY(arena, const gs_column *, rows->width);
    for (size_t i = 0; columns && i < rows->width; i++)
        columns[i] = &rows->columns[i];
    return columns;
}

bool gs_rows_retain(gs_rows *rows, const uint32_t *picked, size_t count) {
    gs_rows kept;
    GS_TRY(init_like(&kept, rows));
    const gs_column **columns = gs_rows_columns(rows, &rows->text);
    if (!columns || !gs_rows_append(&kept, columns, picked, count)) {
        gs_rows_free(&kept);
        return false;
    }
    gs_rows_free(rows);
    *rows = kept;
    return true;
}

gs_batch *gs_rows_batch(const gs_rows *rows, const uint32_t *picked, size_t count,
                        uint64_t first_identity, gs_context *context) {
    const gs_column **columns = gs_rows_columns(rows, context->arena);
    return columns ? gs_batch_of_columns(context, columns, picked, count, first_identity) : NULL;
}

static size_t bytes_of_row(const gs_rows *rows) {
    size_t row_bytes = 0;
    for (size_t i = 0; i < rows->width; i++) {
        gs_type type = rows->columns[i].type;
        if (type != GS_NULL)
            row_bytes += 1 + gs_type_width(type);
        if (type == GS_GEOMETRY)
            row_bytes += sizeof(double) + sizeof(gs_text);
    }
    return row_bytes;
}

size_t gs_rows_bytes(const gs_rows *rows) {
    return rows->capacity * bytes_of_row(rows) + rows->text.bytes;
}

bool gs_rows_compact(gs_rows *rows, const uint32_t *picked, size_t count) {
    size_t used = rows->count * bytes_of_row(rows) + gs_arena_used(&rows->text);
    if (gs_is_outsized(&rows->lean_turns, used, gs_rows_bytes(rows)))
        return gs_rows_retain(rows, picked, count);
    gs_arena old = gs_arena_detach(&rows->text);
    bool is_done = true;
    for (gs_column *column = rows->columns; column < rows->columns + rows->width; column++) {
        for (size_t i = 0; is_done && column->type != GS_NULL && i < count; i++)
            is_done = store(rows, column, i, gs_column_get(column, picked[i]));
        column->count = count;
    }
    rows->count = is_done ? count : 0;
    gs_arena_recycle(&rows->text, &old);
    return is_done;
}

void gs_rows_save(const gs_rows *rows, gs_buffer *out) {
    gs_save_word(out, rows->count);
    for (size_t row = 0; row < rows->count; row++)
        for (size_t c = 0; c < rows->width; c++)
            if (rows->columns[c].type != GS_NULL)
                gs_value_save(out, gs_column_get(&rows->columns[c], row));
}

bool gs_rows_load(gs_rows *rows, gs_cursor *in) {
    for (uint64_t left = gs_load_word(in); left && !in->failed; left--) {
        GS_TRY(extend(rows, 1));
        for (size_t c = 0; c < rows->width; c++) {
            gs_column *column = &rows->columns[c];
            if (column->type == GS_NULL)
                continue;
            GS_TRY(store(rows, column, rows->count - 1, gs_value_restore(in, column->type)));
        }
    }
    return true;
}
