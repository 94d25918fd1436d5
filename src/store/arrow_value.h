/* Reading one value of an Arrow array, of any type. */
#ifndef GS_STORE_ARROW_VALUE_H
#define GS_STORE_ARROW_VALUE_H

#include "base/json.h"
#include "store/arrow_type.h"

typedef struct {
    gs_arena *arena;           /* for text that is not in the array as it is */
    const gs_zone *zone;       /* of timestamps that state none */
    gs_json_checker **checker; /* made on first use */
    gs_error fault;            /* why a value is bad; no code if memory ran out */
} gs_arrow_reading;

/* Whether the array has the buffers and children of that type. An array does not say what type it
 * is, and PyArrow passes on batches of any. */
bool gs_arrow_fits(const gs_arrow_type *type, const gs_arrow_array *array);

/* NaN is NULL, bytes are hexadecimal text, and what is nested is JSON. */
bool gs_arrow_value(gs_arrow_reading *reading, const gs_arrow_type *type,
                    const gs_arrow_array *array, int64_t index, gs_value *value);

static inline bool gs_arrow_bit(const void *bits, int64_t index) {
    return ((const uint8_t *)bits)[index >> 3] >> (index & 7) & 1;
}

/* NULL if no value is missing. */
static inline const void *gs_arrow_validity(const gs_arrow_array *array) {
    return array->null_count && array->n_buffers ? array->buffers[0] : NULL;
}

#endif
