/* What a thread has at hand while it works on a chunk of input: memory, and a place for what it
 * finds wrong. Findings wait there until the chunk's turn, so they are reported in source order. */
#ifndef GS_RECORD_CONTEXT_H
#define GS_RECORD_CONTEXT_H

#include "geo/geos.h"

typedef enum {
    GS_FINDING_REJECTED,
    GS_FINDING_BAD_VALUE,
    GS_FINDING_LATE,
    GS_FINDING_WARNING, /* nothing was lost, so it is not counted */
    GS_FINDING_FATAL,   /* only the user can say what the record means */
    /* A warning that one option settles for all records. Of those whose causes are alike up to the
     * first quoted value, only the first is shown. */
    GS_FINDING_DOUBT,
} gs_finding_kind;

typedef struct gs_fault gs_fault; /* see fault.h */

typedef struct {
    gs_finding_kind kind;
    /* Within the chunk, or in the chunk's arena if an operator had held it; `data` is NULL for a
     * computed row. */
    gs_text record;
    size_t cause;       /* offset of a C string in gs_context.causes */
    int64_t overdue_us; /* of a late record: how much more lateness would have let it in */
    gs_fault *fault;    /* the context's, when it was found */
} gs_finding;

typedef struct {
    uint64_t read, rejected, bad_values, late, outside_area, sampled, written, dropped;
    uint64_t duplicates, jumps, skipped;
} gs_counters;

typedef struct gs_context {
    gs_arena *arena; /* for columns and batches: one of the two below */
    gs_arena chunk;  /* lasts until the chunk is committed */
    gs_arena slice;  /* may be rewound sooner, by an operator that multiplies rows */
    gs_buffer text;  /* scratch, for use between two calls that do not use it */
    gs_geos *geos;
    size_t worker; /* below the run's thread count; no two threads have the same at once */
    /* Of a live chunk, by the steady clock, and else 0: when its oldest record came, or a time
     * before that, and when it was taken from its source. */
    int64_t due_us, taken_us;
    gs_fault *fault; /* of the branch whose work this is now, if it can fail alone; else NULL */
    gs_error error;
    gs_counters counters;
    gs_buffer findings, causes;
} gs_context;

/* The context must not move afterwards. */
bool gs_context_init(gs_context *context);
void gs_context_reset(gs_context *context);
void gs_context_free(gs_context *context);

/* Returns the finding, or NULL if memory ran out. */
gs_finding *gs_context_report(gs_context *context, gs_finding_kind kind, gs_text record,
                              const char *format, ...) GS_PRINTF(4, 5);

/* Moves the scratch text into the arena, and empties the scratch. */
bool gs_context_take_text(gs_context *context, gs_text *text);

void gs_counters_add(gs_counters *total, const gs_counters *more);

#endif
