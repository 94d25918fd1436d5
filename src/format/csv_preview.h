/* The first lines of a CSV file as one dialect would split them, and what they suggest.
 *
 * A wrong guess can cost a record, so each needs positive evidence. Without it the first line is
 * the header, and whatever does not fit that is rejected aloud. */
#ifndef GS_FORMAT_CSV_PREVIEW_H
#define GS_FORMAT_CSV_PREVIEW_H

#include "format/csv.h"

enum { GS_CSV_PREVIEW_LINES = 200, GS_CSV_TITLE_LINES = 20 };

typedef struct {
    gs_text text;
    gs_text *fields; /* unquoted and trimmed */
    gs_type *looks;  /* GS_DOUBLE, GS_TIMESTAMP, GS_GEOMETRY, GS_TEXT, or GS_NULL if missing */
    size_t count, filled;
    size_t values;    /* fields that look like something other than text */
    bool is_spaced;   /* a space follows every delimiter */
    bool is_quoted;   /* every field is */
    bool *has_quotes; /* of each field */
} gs_csv_line;

typedef struct {
    gs_csv_line lines[GS_CSV_PREVIEW_LINES]; /* none is blank */
    size_t count;
    size_t usual_width, usual_count; /* of the most common number of fields above 1 */
    bool is_enough;                  /* no more input is needed to judge by */
} gs_csv_preview;

/* One of a line's `looks`. */
gs_type gs_csv_look_of(gs_text field);

/* Of at most `wanted` lines, in the opening's scratch memory. */
gs_csv_preview *gs_csv_preview_new(const gs_opening *opening, const gs_csv_dialect *dialect,
                                   size_t wanted);
/* Whether the last line may be a title, the header or its units, so that records have yet to come.
 */
bool gs_csv_preview_is_preamble(const gs_csv_preview *seen, bool expects_units);

/* How well the delimiter suits the lines: higher is better, and 0 is not at all. */
double gs_csv_preview_fit(const gs_csv_preview *seen);
size_t gs_csv_preview_titles(const gs_csv_preview *seen);

/* Each judges the table that starts at line `first`. */
bool gs_csv_preview_has_header(const gs_csv_preview *seen, size_t first);
/* Whether the line after the header holds units, or underlines it. */
bool gs_csv_preview_has_units(const gs_csv_preview *seen, size_t first);
/* Whether each record begins with a number that the header has no name for, as R's write.table
 * puts it. */
bool gs_csv_preview_has_row_numbers(const gs_csv_preview *seen, size_t first, char quote);
/* The sign that the numbers prove, or 0. */
char gs_csv_preview_decimal(const gs_csv_preview *seen, size_t first);
/* Whether "" is how a missing value is written: even numbers are in quotes and nothing is without,
 * or it stands among numbers. */
bool gs_csv_preview_quotes_nulls(const gs_csv_preview *seen, size_t first);
/* Whether it may be: in a single column, where writers avoid a blank line, or if all names are in
 * quotes and no field is bare and empty. */
bool gs_csv_preview_may_quote_nulls(const gs_csv_preview *seen, size_t first);
/* Columns without a name or a value at the right edge are a spreadsheet's leftovers. */
size_t gs_csv_preview_width(const gs_csv_preview *seen, size_t first);

#endif
