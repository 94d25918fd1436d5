/* Finds the separators of CSV: each delimiter and line end that is not inside quotes.
 *
 * A quote opens only at the start of a field, so the one in `12" pizza` is just a character.
 * The cost is linear, 64 bytes at a step, plus a little for each quote that is out of place. */
#ifndef GS_FORMAT_CSV_SCAN_H
#define GS_FORMAT_CSV_SCAN_H

#include "base/cpu.h"
#include "base/text.h"

/* Bytes that are read past `size`, and entries that are written past the last one. */
enum { GS_CSV_SCAN_SLACK = 64 };

typedef struct {
    const char *data;
    size_t from, size; /* `from` starts a record */
    char delimiter, newline;
    char quote; /* 0 for none */

    /* Both need room for an entry for each byte. Entry 0 stands for the end of the line before. */
    uint32_t *separators; /* offsets */
    uint32_t *line_ends;  /* indexes into `separators` */
    size_t separator_count, line_count;
    bool counts_lines; /* and does not list them, which takes a third less time */

    bool saw_quote;
    bool in_quote; /* the scan ended inside the field that opens at `opened` */
    bool stopped;  /* and early: its closing quote, at `closed`, has more text after it */
    size_t opened, closed;
} gs_csv_scan;

void gs_csv_scan_run(gs_csv_scan *scan, gs_simd simd);

#endif
