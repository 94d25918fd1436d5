/* Rows of totals, and notes, as a spreadsheet has them among or below its records.
 *
 * A line is judged by itself and by the habits of the first records, never by its place, so the
 * verdict is the same from a pipe and on any thread. */
#ifndef GS_FORMAT_CSV_TOTALS_H
#define GS_FORMAT_CSV_TOTALS_H

#include "format/csv_preview.h"

/* In gs_csv_dialect.leads, of each byte. */
enum {
    GS_LEAD_ODD = 1,   /* a line that begins with it may be no record */
    GS_LEAD_TOTAL = 2, /* and may be totals, whatever follows */
    GS_LEAD_LABEL = 4, /* it is the first byte of a word like "Total"; shifted, the next two */
};

/* Sets the dialect's `habits` and `leads` from the records that begin at line `first`. */
bool gs_csv_totals_learn(const gs_csv_preview *seen, size_t first, gs_csv_dialect *dialect,
                         gs_arena *arena);

/* A quick test, which no row of totals fails. It reads four bytes. */
static inline bool gs_csv_may_be_totals(const gs_csv_dialect *dialect, const char *line) {
    const uint8_t *leads = dialect->leads, *at = (const uint8_t *)line + (*line == dialect->quote);
    return leads[at[0]] & GS_LEAD_TOTAL ||
           leads[at[0]] & leads[at[1]] >> 1 & leads[at[2]] >> 2 & GS_LEAD_LABEL;
}

/* Whether a line with an odd first byte may be empty, the header again, or totals. */
GS_INLINE bool gs_csv_needs_judging(const gs_csv_dialect *dialect, const char *line, size_t size) {
    size_t mark = *line == '\xef' ? 3 : 0;
    return size <= dialect->header.count * (dialect->quotes_nulls ? 3 : 1) ||
           size - mark - dialect->header_line.size <= 1 || gs_csv_may_be_totals(dialect, line);
}

/* For a line with the header's fields, which lie between these separators. */
bool gs_csv_totals_judge(const gs_csv_dialect *dialect, const char *data,
                         const uint32_t *separators, gs_text line, bool *is_record,
                         gs_context *context);

#endif
