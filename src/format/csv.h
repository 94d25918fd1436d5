/* Shared by the files of the CSV format. */
#ifndef GS_FORMAT_CSV_H
#define GS_FORMAT_CSV_H

#include "format/csv_scan.h"
#include "format/format.h"
#include "format/numeral.h"

typedef struct {
    char delimiter, newline, quote;
    gs_numeral_style numerals;
    bool is_undecided;    /* nothing has shown which the decimal sign is, so both are read */
    bool trims;           /* spaces around fields are layout, not data */
    bool quotes_nulls;    /* "" is how a missing value is written */
    bool may_quote_nulls; /* the first lines do not show whether it is */
    bool is_raw;          /* an apostrophe before a formula is part of the text */
    enum { GS_TOTALS_GUESSED, GS_TOTALS_SKIPPED, GS_TOTALS_NONE } totals;
    enum { GS_EMPTY_DOUBTED, GS_EMPTY_SKIPPED, GS_EMPTY_KEPT } empty_rows;
    const uint8_t *habits; /* of each column; see csv_totals.h for both */
    uint8_t leads[UINT8_MAX + 1];
    gs_simd simd;
    gs_schema header;
    gs_text header_line; /* without its line end, if there is one and it has several names */
} gs_csv_dialect;

/* What gs_chunk.index holds. Field k of record r lies between separators firsts[r] + k and the
 * next, unless the index is narrow: see csv_narrow.h. */
enum { GS_CSV_SEPARATORS, GS_CSV_LINE_ENDS, GS_CSV_FIRSTS, GS_CSV_STARTS, GS_CSV_ENDS };

bool gs_csv_open(gs_opening *opening);
bool gs_csv_frame(const gs_layout *layout, gs_chunk *chunk, gs_context *context);
gs_column *gs_csv_decode(const gs_layout *layout, gs_chunk *chunk, const gs_decoding *decoding,
                         gs_context *context);

/* Readies a scan of the chunk from its `from`, ending an unfinished last line if the input ends. */
bool gs_csv_scan_prepare(const gs_csv_dialect *dialect, gs_chunk *chunk, gs_csv_scan *scan);
/* A field's content, without its quotes. Its `data` is NULL if there is nothing, not even quotes.
 */
bool gs_csv_unquote(const gs_csv_dialect *dialect, gs_text field, gs_arena *arena,
                    gs_text *content);
/* Takes off the apostrophe that keeps a spreadsheet from computing the text. */
gs_text gs_csv_without_guard(const gs_csv_dialect *dialect, gs_text text);

/* csv_doubts.c: `text` is the content of a field that is not missing. */
bool gs_csv_doubt(const gs_csv_dialect *dialect, const gs_decoding *decoding, gs_text text,
                  gs_text record, gs_context *context);
/* Whether a code like 007 would lose its zeros, and be the worse for it. */
bool gs_csv_minds_padding(const gs_decoding *decoding);
/* Whether it is one like 07030, among whole numbers, which is then a bad value. */
bool gs_csv_is_late_code(const gs_decoding *decoding, gs_text text);

#endif
