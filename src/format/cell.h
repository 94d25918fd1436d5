/* Putting one value from the input into a column: the same rules for every format. */
#ifndef GS_FORMAT_CELL_H
#define GS_FORMAT_CELL_H

#include "base/cpu.h"
#include "format/format.h"

#include <endian.h>

static inline size_t gs_decoding_row(const gs_decoding *decoding, size_t i) {
    return decoding->rows ? decoding->rows[i] : i;
}

/* For text within a chunk: it goes a word at a time, and reads up to eight bytes after the end. */
GS_INLINE bool gs_cell_is_utf8(gs_text text) {
    gs_text whole = text;
    uint64_t all = 0, word;
    for (; text.size > sizeof word; text.data += sizeof word, text.size -= sizeof word) {
        memcpy(&word, text.data, sizeof word);
        all |= word;
    }
    memcpy(&word, text.data, sizeof word);
    all |= text.size ? le64toh(word) << 8 * (sizeof word - text.size) : 0;
    return !(all & UINT64_MAX / 255 * 128) || gs_text_is_utf8(whole);
}

/* Whether the option null, which has a spelling on each line, declares this text to be missing. */
bool gs_cell_is_declared_null(const gs_decoding *decoding, gs_text text);

/* Sets row i of `out`. A value that does not fit becomes NULL, and is reported against `record`. */
bool gs_cell_store(const gs_decoding *decoding, gs_value value, gs_text record, gs_column *out,
                   size_t i, gs_context *context);
/* The same for checked JSON, which is empty for a missing value. */
bool gs_cell_store_json(const gs_decoding *decoding, gs_text json, gs_text record, gs_column *out,
                        size_t i, gs_context *context);

/* Untyped text as the number or boolean that it spells. Text that would lose something as a
 * number, like 007, stays text. */
gs_value gs_cell_guess(gs_text text);

/* Digits with a leading zero, like 007. */
bool gs_cell_is_padded(gs_text text);
/* NA, null and their like. */
bool gs_cell_is_absent(gs_text text);
/* Whether it begins as WKT, WKB in hexadecimal or a GeoJSON geometry does. */
bool gs_cell_is_shape(gs_text text);

#endif
