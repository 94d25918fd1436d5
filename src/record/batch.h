/* A batch: some rows, and a way to get their columns.
 *
 * Nothing is decoded or computed until it is asked for, and then only for the rows asked about.
 * A source's batch is the root. Each operator that picks, repeats or extends rows makes a batch
 * whose rows point into its parent's, so a request runs up the chain with its row numbers, and any
 * row can be traced to its record. A batch belongs to one thread at a time. */
#ifndef GS_RECORD_BATCH_H
#define GS_RECORD_BATCH_H

#include "record/column.h"
#include "record/context.h"
#include "record/schema.h"

/* Columns that every batch has besides its schema's. Both are GS_INT and never NULL. */
enum {
    GS_ROW_IDENTITY = -2,  /* the same in every run, however the input is cut into batches */
    GS_ROW_WATERMARK = -3, /* of its partition, just before the record; INT64_MIN if none */
};

typedef struct {
    int column;
    /* The type that the caller will convert to, or GS_NULL. A source decodes straight to it;
     * others may answer in the column's own type. */
    gs_type type;
    const uint32_t *rows; /* NULL for all */
    size_t count;
    bool is_quantity; /* the caller computes with it, so 007 is as good as 7 */
} gs_request;

typedef struct gs_batch gs_batch;
typedef struct gs_census gs_census;
typedef struct gs_column_cache gs_column_cache;
typedef const gs_column *(*gs_fill)(gs_batch *batch, gs_request request, gs_context *context);

struct gs_batch {
    size_t count;
    gs_fill fill;
    const void *owner; /* for fill() */
    gs_batch *parent;
    const uint32_t *rows;    /* in the parent; NULL if they are the same */
    const gs_census *census; /* of the sample that these rows descend from */
    /* Which input of a union the rows came by. Rows of one lane arrive in the same order in every
     * run, and of equal times the lower lane's come first. */
    uint32_t lane;
    bool fills_once; /* it remembers each value, because making one is costly or may be reported */
    uint8_t *rejected; /* see gs_batch_watch() */
    /* Set on a source's batch. */
    gs_text (*record)(const gs_batch *batch, size_t row);
    gs_arena *arena;
    gs_fault *fault; /* of the branch that made it, whose work it is to fill its columns */
    gs_column_cache *cache;
};

gs_batch *gs_batch_root(gs_context *context, size_t count, gs_fill fill, const void *owner);
/* With no `fill`, it has its parent's columns. */
gs_batch *gs_batch_derive(gs_context *context, gs_batch *parent, const uint32_t *rows, size_t count,
                          gs_fill fill, const void *owner);
/* The given rows; the batch itself if they are NULL. */
gs_batch *gs_batch_pick(gs_context *context, gs_batch *batch, const uint32_t *rows, size_t count);
/* Rows of finished columns, whose identities count up from `first_identity`. */
gs_batch *gs_batch_of_columns(gs_context *context, const gs_column *const *columns,
                              const uint32_t *rows, size_t count, uint64_t first_identity);

const gs_column *gs_batch_take(gs_batch *batch, gs_request request, gs_context *context);
const gs_column *gs_batch_column(gs_batch *batch, int column, gs_context *context);
/* Passes a request on to the parent: the fill() of a batch that only picks rows. */
const gs_column *gs_batch_ask_parent(gs_batch *batch, gs_request request, gs_context *context);

static inline uint32_t gs_request_row(gs_request request, size_t i) {
    return request.rows ? request.rows[i] : (uint32_t)i;
}

/* Restates a request through a list of rows, which may be NULL. */
bool gs_request_through(gs_request *request, const uint32_t *rows, gs_arena *arena);
/* For each row, the row of `ancestor` that it comes from. */
const uint32_t *gs_batch_trace(const gs_batch *batch, const gs_batch *ancestor, gs_arena *arena);
/* The raw record behind a row; no text if the row was computed. */
gs_text gs_batch_record(const gs_batch *batch, size_t row);

#endif
