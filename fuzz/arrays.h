/* Arrow's C structs from a fuzzer's bytes. The interface trusts pointers, offsets and lengths, so
 * those are always right. Formats, names, metadata, nesting and values are the input's. */
#ifndef FUZZ_ARRAYS_H
#define FUZZ_ARRAYS_H

#include "fuzz.h"
#include "store/arrow_abi.h"

/* Takes a line for a field, and then those of its children. It has a digit for how many they are,
 * or 5 for a dictionary; and then, between tabs, the format, the name, and keys and values. */
gs_arrow_schema *fuzz_schema_take(gs_text *input, gs_arena *arena);

typedef struct {
    gs_text *input;
    gs_arena *arena;
    /* Gives the same values with offsets, unaligned buffers, and nulls that are not counted. */
    bool is_awkward;
    int64_t spent;
} fuzz_builder;

/* Takes a byte for each value, which is odd for a null, and then the values. Texts and lists begin
 * with a byte for their size. A field that Arrow does not define gets no buffers. NULL if it would
 * be too large. */
gs_arrow_array *fuzz_array_take(fuzz_builder *builder, const gs_arrow_schema *schema,
                                int64_t length);

#endif
