/* Rows that outlive their batch: growing columns that own their text. */
#ifndef GS_RECORD_ROWS_H
#define GS_RECORD_ROWS_H

#include "record/batch.h"

typedef struct {
    gs_column *columns; /* one of type GS_NULL is not stored, and must not be read */
    size_t width, count, capacity;
    gs_arena text;
    unsigned lean_turns;
} gs_rows;

bool gs_rows_init(gs_rows *rows, const gs_type *types, size_t width);
void gs_rows_free(gs_rows *rows);

/* Copies the picked rows of the columns, or the first `count` if `picked` is NULL. A column that
 * is NULL gives NULLs. */
bool gs_rows_append(gs_rows *rows, const gs_column *const *columns, const uint32_t *picked,
                    size_t count);
/* Keeps only these rows, in this order, and gives back the memory of the rest. */
bool gs_rows_retain(gs_rows *rows, const uint32_t *picked, size_t count);
/* The same for rows whose numbers rise, when more are to come: it keeps the memory for those. */
bool gs_rows_compact(gs_rows *rows, const uint32_t *picked, size_t count);

/* Both are valid until the rows change. */
const gs_column **gs_rows_columns(const gs_rows *rows, gs_arena *arena);
gs_batch *gs_rows_batch(const gs_rows *rows, const uint32_t *picked, size_t count,
                        uint64_t first_identity, gs_context *context);

size_t gs_rows_bytes(const gs_rows *rows);
void gs_rows_save(const gs_rows *rows, gs_buffer *out);
/* Appends what was saved. */
bool gs_rows_load(gs_rows *rows, gs_cursor *in);

#endif
