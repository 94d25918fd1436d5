/* A quicker index for the commonest CSV: no quotes, and lines of under 256 bytes that are all
 * plainly records. It keeps only the lowest byte of each separator's offset, which the record's
 * start completes. A quarter of the size, it is quicker both to write and to look a column up in.
 */
#ifndef GS_FORMAT_CSV_NARROW_H
#define GS_FORMAT_CSV_NARROW_H

#include "format/csv.h"

/* Frames a chunk for which `scan` is prepared. False if the chunk or the processor does not allow
 * it; then only the contents of the indexes have changed. */
bool gs_csv_narrow_frame(const gs_csv_dialect *dialect, const gs_csv_scan *scan, gs_chunk *chunk);

/* Where the field at `position` lies in each requested record of a chunk that was so framed. */
void gs_csv_narrow_find(const gs_csv_dialect *dialect, const gs_chunk *chunk,
                        const gs_decoding *decoding, size_t position, uint32_t *starts,
                        uint32_t *ends);

#endif
