/* Cuts CSV into records and checks that each has the header's fields. */
#include "format/csv_narrow.h"
#include "format/csv_totals.h"
#include "format/messages.h"

typedef struct {
    const gs_csv_dialect *dialect;
    gs_chunk *chunk;
    gs_csv_scan scan;
    uint32_t *firsts;
    gs_context *context;
} framer;

/* Most of an index is never touched. Growing it would copy all of that, and leave it behind as a
 * hole in the heap; so it is replaced instead, by one that also fits the next, longer chunk. */
static uint32_t *index_room(gs_chunk *chunk, int which, size_t entries) {
    gs_buffer *index = &chunk->index[which];
    size_t bytes = entries * sizeof(uint32_t);
    index->size = 0; /* another format may have had the chunk */
    if (bytes < index->capacity)
        return (uint32_t *)index->data;
    gs_buffer_free(index);
    return (uint32_t *)gs_buffer_room(index, bytes + bytes / 8);
}

bool gs_csv_scan_prepare(const gs_csv_dialect *dialect, gs_chunk *chunk, gs_csv_scan *scan) {
    size_t size = chunk->size;
    memset(chunk->data + size, 0, GS_CHUNK_PADDING);
    if (chunk->at_end && size > chunk->from && chunk->data[size - 1] != dialect->newline)
        chunk->data[size++] = dialect->newline;
    /* Far more than is touched, and untouched memory costs nothing. */
    size_t entries = size + GS_CSV_SCAN_SLACK + 2;
    *scan = (gs_csv_scan){chunk->data,
                          chunk->from,
                          size,
                          dialect->delimiter,
                          dialect->newline,
                          dialect->quote,
                          index_room(chunk, GS_CSV_SEPARATORS, entries),
                          .line_ends = index_room(chunk, GS_CSV_LINE_ENDS, entries)};
    return scan->separators && scan->line_ends;
}

static gs_text line_text(const framer *work, size_t start, size_t end) {
    const char *data = work->chunk->data;
    return (gs_text){data + start, end - start - (end > start && data[end - 1] == '\r')};
}

/* Whether it has nothing but delimiters, spaces and empty quotes. */
static bool is_empty(const framer *work, gs_text text, bool allow_quotes) {
    for (size_t i = 0; i < text.size; i++) {
        char c = text.data[i];
        if (allow_quotes && c == work->dialect->quote && i + 1 < text.size &&
            text.data[i + 1] == c && (i + 2 == text.size || text.data[i + 2] != c))
            i++;
        else
            GS_TRY(c == work->dialect->delimiter || gs_is_space(c));
    }
    return true;
}

/* Files that were joined end to end each bring a header, and may bring a byte-order mark. */
static bool repeats_header(const gs_csv_dialect *dialect, gs_text text) {
    if (text.size >= 3 && memcmp(text.data, "\xef\xbb\xbf", 3) == 0)
        text = (gs_text){text.data + 3, text.size - 3};
    return dialect->header_line.size && gs_text_equal(text, dialect->header_line);
}

#define MIXED_ENDS "the file mixes CR and LF as line ends, so set line_ends = 'any'"

/* Outside quotes. Those at its edges are left over from ends like CR CR LF. */
static bool has_other_line_end(const gs_csv_dialect *dialect, gs_text text) {
    bool is_quoted = false;
    text = gs_text_trim(text);
    for (size_t i = 0; i < text.size; i++) {
        is_quoted ^= text.data[i] == dialect->quote;
        if (!is_quoted && (text.data[i] == '\r' || text.data[i] == '\n'))
            return true;
    }
    return false;
}

/* What may be wrong with the file, if a line has more fields than its header. */
static const char *explain_excess(const gs_csv_dialect *dialect, gs_text text) {
    if (has_other_line_end(dialect, text))
        return "; " MIXED_ENDS;
    return dialect->header.count == 1 ? "; if that is a title, pass over it with the option skip, "
                                        "and if there is one column, name another delimiter"
                                      : "";
}

/* A blank line is nothing, but for a single column it is also how databases write NULL. */
static bool judge_empty(const framer *work, gs_text text, size_t fields, bool *is_record) {
    const gs_csv_dialect *dialect = work->dialect;
    *is_record = dialect->empty_rows == GS_EMPTY_KEPT && fields >= dialect->header.count;
    return dialect->empty_rows != GS_EMPTY_DOUBTED || (fields == 1 && dialect->header.count > 1) ||
           gs_context_report(work->context, GS_FINDING_DOUBT, text,
                             "skipped a row whose fields are all empty, like any others; "
                             "empty_rows = 'skip' says so, and 'keep' reads them as NULL");
}

/* Decides about a line that is not plainly a record. */
static bool judge(framer *work, size_t first, size_t fields, bool *is_record) {
    const uint32_t *separators = work->scan.separators + first;
    size_t wanted = work->dialect->header.count;
    gs_text text = line_text(work, separators[0] + 1U, separators[fields]);
    *is_record = false;
    /* Spaces between delimiters are values, as they are in take_plain_lines(). */
    bool is_bare = fields == 1 || text.size < fields;
    if (text.size == 1 && text.data[0] == '\x1a')
        return true;
    bool is_quoted = work->dialect->quotes_nulls && fields > 1 && text.size < 3 * fields;
    if ((is_bare || is_quoted) && is_empty(work, text, is_quoted))
        return judge_empty(work, text, fields, is_record);
    if (wanted == 1 && has_other_line_end(work->dialect, text))
        return gs_context_report(work->context, GS_FINDING_REJECTED, text, MIXED_ENDS);
    if (repeats_header(work->dialect, text))
        return gs_context_report(work->context, GS_FINDING_REJECTED, text,
                                 "the record repeats the header");
    *is_record = fields >= wanted &&
                 is_empty(work, line_text(work, separators[wanted], separators[fields]), true);
    if (*is_record)
        return gs_csv_totals_judge(work->dialect, work->chunk->data, separators, text, is_record,
                                   work->context);
    return gs_context_report(work->context, GS_FINDING_REJECTED, text,
                             "the record has %zu field%s, but the header has %zu%s", fields,
                             fields == 1 ? "" : "s", wanted,
                             fields > wanted ? explain_excess(work->dialect, text) : "");
}

/* Takes lines from `line` on, of the first `count`, for as long as they are plainly records, and
 * returns the first that is not. `base` is the scan's first separator. */
__attribute__((noinline)) static size_t take_plain_lines(const framer *work, size_t base,
                                                         size_t line, size_t count) {
    gs_chunk *chunk = work->chunk;
    const uint32_t *separators = work->scan.separators, *line_ends = work->scan.line_ends + line;
    uint32_t *restrict firsts = work->firsts + chunk->count;
    uint32_t *restrict starts = chunk->starts + chunk->count, *restrict ends =
                                                                  chunk->ends + chunk->count;
    const uint32_t wanted = (uint32_t)work->dialect->header.count;
    const gs_csv_dialect *dialect = work->dialect;
    const char *data = chunk->data;
    /* In a single column, only its text tells a record from a blank line. */
    const size_t most = wanted > 1 ? count - line : 0;
    uint32_t first = line_ends[0], start = separators[first] + 1;
    size_t i = 0;
    for (; i < most; i++) {
        uint32_t last = line_ends[i + 1], end = separators[last];
        if (last - first != wanted)
            break;
        if (GS_UNLIKELY(dialect->leads[(uint8_t)data[start]] & GS_LEAD_ODD) &&
            gs_csv_needs_judging(dialect, data + start, end - start))
            break;
        firsts[i] = (uint32_t)base + first;
        starts[i] = start;
        ends[i] = end;
        first = last;
        start = end + 1;
    }
    chunk->count += i;
    return line + i;
}

/* Takes the scanned lines that start before the stop. */
static bool take_lines(framer *work, size_t base) {
    gs_chunk *chunk = work->chunk;
    const uint32_t *separators = work->scan.separators, *line_ends = work->scan.line_ends;
    size_t count = work->scan.line_count;
    while (count && separators[line_ends[count - 1]] + 1U >= chunk->stop)
        count--;
    for (size_t line = 0;; line++) {
        line = take_plain_lines(work, base, line, count);
        uint32_t first = line_ends[line];
        chunk->next = separators[first] + 1U;
        if (line == count) {
            chunk->lines += line;
            return true;
        }
        bool is_record;
        chunk->was_ragged = true;
        GS_TRY(judge(work, first, line_ends[line + 1] - first, &is_record));
        work->firsts[chunk->count] = (uint32_t)base + first;
        chunk->starts[chunk->count] = (uint32_t)chunk->next;
        chunk->ends[chunk->count] = separators[line_ends[line + 1]];
        chunk->count += is_record;
    }
}

GS_VECTORISED static void list_even_lines(uint32_t start, uint32_t first, uint32_t fields,
                                          const uint32_t *ends, size_t count,
                                          uint32_t *restrict starts, uint32_t *restrict firsts) {
    starts[0] = start;
    for (size_t i = 1; i < count; i++)
        starts[i] = ends[i - 1] + 1;
    for (size_t i = 0; i < count; i++, first += fields)
        firsts[i] = first;
}

/* Takes the lines of a scan that only counted them, if all are plainly records. Where every so
 * many separators is a line end, and those are all that were counted, each line has its fields. */
__attribute__((noinline)) static bool take_even_lines(const framer *work, size_t base) {
    gs_chunk *chunk = work->chunk;
    const gs_csv_dialect *dialect = work->dialect;
    const uint32_t wanted = (uint32_t)dialect->header.count, *separators = work->scan.separators;
    const char *data = chunk->data, newline = dialect->newline;
    size_t count = work->scan.line_count;
    GS_TRY(count * wanted < work->scan.separator_count);
    uint32_t *restrict firsts = work->firsts + chunk->count;
    uint32_t *restrict starts = chunk->starts + chunk->count;
    uint32_t *restrict ends = chunk->ends + chunk->count;
    uint32_t start = separators[0] + 1;
    for (size_t i = 0; i < count; i++) {
        uint32_t end = ends[i] = separators[(i + 1) * wanted];
        if (GS_UNLIKELY(data[end] != newline) ||
            (GS_UNLIKELY(dialect->leads[(uint8_t)data[start]] & GS_LEAD_ODD) &&
             gs_csv_needs_judging(dialect, data + start, end - start)))
            return false;
        start = end + 1;
    }
    list_even_lines(separators[0] + 1, (uint32_t)base, wanted, ends, count, starts, firsts);
    work->scan.line_ends[count] = (uint32_t)(count * wanted);
    while (count && starts[count - 1] >= chunk->stop)
        count--;
    chunk->next = separators[count * wanted] + 1U;
    chunk->count += count;
    chunk->lines += count;
    return true;
}

/* Odd lines come in company, so after one the next scan lists its lines from the start. */
static bool scan_and_take(framer *work, size_t base) {
    gs_csv_scan *scan = &work->scan;
    scan->counts_lines = !work->chunk->was_ragged && work->dialect->header.count > 1;
    if (scan->counts_lines) {
        gs_csv_scan_run(scan, work->dialect->simd);
        if (take_even_lines(work, base))
            return true;
    }
    scan->counts_lines = work->chunk->was_ragged = false;
    gs_csv_scan_run(scan, work->dialect->simd);
    return take_lines(work, base);
}

/* A quote that is never properly closed would swallow good records. Only its own line is given
 * up. Leaves `next` alone if more input is needed to tell. */
static bool reject_open_quote(framer *work) {
    gs_chunk *chunk = work->chunk;
    const gs_csv_scan *scan = &work->scan;
    const char *end = memchr(chunk->data + scan->opened, scan->newline, scan->size - scan->opened);
    if (!end || !(scan->stopped || chunk->at_end || scan->size - chunk->next > GS_MAX_RECORD_BYTES))
        return true;
    gs_text text = line_text(work, chunk->next, (size_t)(end - chunk->data));
    chunk->next = (size_t)(end - chunk->data) + 1;
    return gs_context_report(work->context, GS_FINDING_REJECTED, text,
                             "%s; if quotes are plain characters here, set quote = ''",
                             scan->stopped && chunk->data + scan->closed < end
                                 ? "text follows a field's closing quote"
                                 : "a quoted field is not closed");
}

static bool begin(framer *work) {
    gs_chunk *chunk = work->chunk;
    GS_TRY(gs_csv_scan_prepare(work->dialect, chunk, &work->scan));
    size_t most_records = chunk->size / work->dialect->header.count + 2;
    chunk->count = chunk->lines = 0;
    chunk->has_quotes = chunk->is_narrow = false;
    return (work->firsts = index_room(chunk, GS_CSV_FIRSTS, most_records)) &&
           (chunk->starts = index_room(chunk, GS_CSV_STARTS, most_records)) &&
           (chunk->ends = index_room(chunk, GS_CSV_ENDS, most_records));
}

/* Takes what lies between the scan's `from` and its `size`. Its separators then follow theirs. */
static bool take_all(framer *work) {
    gs_chunk *chunk = work->chunk;
    gs_csv_scan *scan = &work->scan;
    const uint32_t *first = (const uint32_t *)chunk->index[GS_CSV_SEPARATORS].data;
    size_t taken;
    do {
        GS_TRY(scan_and_take(work, (size_t)(scan->separators - first)));
        chunk->has_quotes |= scan->saw_quote;
        taken = chunk->next;
        if (taken < chunk->stop && scan->in_quote)
            GS_TRY(reject_open_quote(work));
        scan->separators += scan->line_ends[scan->line_count] + 1;
        scan->from = chunk->next;
    } while (chunk->next != taken);
    return true;
}

/* Chunks that follow one that does not suit are likely not to, and each try may cost a scan. */
static bool take_narrow(const framer *work) {
    enum { SPARED_CHUNKS = 15 };
    gs_chunk *chunk = work->chunk;
    if (chunk->narrow_wait) {
        chunk->narrow_wait--;
        return false;
    }
    chunk->is_narrow = gs_csv_narrow_frame(work->dialect, &work->scan, chunk);
    chunk->narrow_wait = chunk->is_narrow ? 0 : SPARED_CHUNKS;
    return chunk->is_narrow;
}

bool gs_csv_frame(const gs_layout *layout, gs_chunk *chunk, gs_context *context) {
    framer work = {layout->detail, chunk, .context = context};
    GS_TRY(begin(&work) && (take_narrow(&work) || take_all(&work)));
    chunk->next = GS_MIN(chunk->next, chunk->size);
    if (chunk->has_quotes)
        chunk->lines =
            gs_count_bytes(gs_text_between(chunk->data + chunk->from, chunk->data + chunk->next),
                           work.scan.newline);
    return true;
}

/* The bytes that a message begins with, if they are a byte-order mark or the header's line. */
static size_t measure_opening(gs_text message, gs_text header) {
    size_t mark = message.size >= 3 && memcmp(message.data, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
    size_t size = mark + header.size;
    bool repeats = header.size && message.size >= size &&
                   memcmp(message.data + mark, header.data, header.size) == 0 &&
                   (message.data[size] == '\n' || message.data[size] == '\r');
    if (!repeats)
        return mark;
    return size + 1 + (size < message.size && !memcmp(message.data + size, "\r\n", 2));
}

/* A followed file begins with a header. Under another's, its values would get the wrong names. */
static bool check_header(const gs_envelope *envelope, gs_text message, gs_text header,
                         gs_context *context) {
    bool begins_file = envelope->is_first && envelope->counts_lines && envelope->partition >= 0;
    return !begins_file || measure_opening(message, header) >= header.size ||
           gs_context_report(context, GS_FINDING_FATAL, (gs_text){message.data, 1},
                             "this file does not begin with the header of the first, %s",
                             gs_quote(header).string);
}

bool gs_csv_frame_messages(const gs_layout *layout, gs_text header, gs_chunk *chunk,
                           gs_context *context) {
    framer work = {layout->detail, chunk, .context = context};
    size_t count = gs_chunk_envelope_count(chunk);
    chunk->at_end = false;
    chunk->stop = chunk->size + 1;
    /* Each scan takes one more entry than it finds separators. */
    GS_TRY(index_room(chunk, GS_CSV_SEPARATORS, chunk->size + count + GS_CSV_SCAN_SLACK + 2) &&
           begin(&work));
    chunk->at_end = true;
    for (const gs_envelope *envelope = gs_chunk_envelopes(chunk); count--; envelope++) {
        gs_text message = gs_envelope_bytes(chunk, envelope);
        if (envelope->kind > GS_ENVELOPE_LINES || !message.size)
            continue;
        work.scan.from = envelope->start;
        /* The example's titles may have been a message of their own. */
        if (envelope->is_first)
            work.scan.from += GS_MAX(measure_opening(message, header),
                                     measure_opening(message, work.dialect->header_line));
        work.scan.size = envelope->end + (message.data[message.size - 1] != layout->newline);
        chunk->data[envelope->end] = layout->newline;
        GS_TRY(check_header(envelope, message, header, context) && take_all(&work));
    }
    return true;
}
