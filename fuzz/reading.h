/* One run of the whole engine over a source, for targets that compare several. */
#ifndef FUZZ_READING_H
#define FUZZ_READING_H

#include "engine/holding.h"
#include "fuzz.h"

typedef struct {
    const char *sql, *format;
    gs_simd simd;
    size_t chunk_bytes;        /* 0 for the usual */
    const gs_holding *holding; /* what app://held stands for; may be NULL */
} fuzz_reading;

/* Each takes a byte, which chooses the columns and their format, or the size of a small chunk. */
fuzz_reading fuzz_choose_query(gs_text *input, const char *from, gs_arena *arena);
size_t fuzz_choose_chunk_bytes(gs_text *input);

/* The rows and the counters; nothing if it fails. They must be UTF-8, and JSON must be valid. */
gs_buffer fuzz_outcome_of(fuzz_reading way);

#endif
