/* Parses many plain decimals, like -73.922592163085938, at once. Results are correctly rounded. */
#ifndef GS_BASE_DECIMALS_H
#define GS_BASE_DECIMALS_H

#include "base/cpu.h"
#include "base/text.h"

/* Readable bytes that must lie before and after the text. */
enum { GS_DECIMALS_PADDING = 32 };

/* Number i is the bytes from starts[i] to ends[i]. */
typedef struct {
    const char *text;
    const uint32_t *starts, *ends;
    size_t count;
    char point; /* or comma */
} gs_decimals;

/* Those that it does not take on (empty, spaced, very long, with an exponent, not a number, or too
 * near a rounding boundary) it lists in `left`, for gs_parse_double(). Returns how many it left. */
size_t gs_parse_decimals(gs_simd simd, gs_decimals all, double *values, uint32_t *left);

#endif
