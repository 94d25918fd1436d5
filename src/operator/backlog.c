#include "operator/backlog.h"

#include "base/heap.h"
#include "base/serial.h"

#include <stdlib.h>

enum { IDENTITY, WATERMARK, RECORD, OWN_COLUMNS };
enum { EMITTED_AT_ONCE = 4096, LEAST_WASTE = 1024 };

/* Rows are stored in the order of their arrival. */
typedef struct {
    int64_t time_us;
    uint32_t lane, row;
} entry;
GS_STORED_AS_WORDS(entry, 2);

static entry *entries(const gs_buffer *list) {
    return (entry *)list->data;
}

static size_t count_of(const gs_buffer *list) {
    return list->size / sizeof(entry);
}

static bool precedes(entry a, entry b) {
    if (a.time_us != b.time_us)
        return a.time_us < b.time_us;
    return a.lane != b.lane ? a.lane < b.lane : a.row < b.row;
}

static size_t own_column(const gs_backlog *backlog, int which) {
    return backlog->rows.width - OWN_COLUMNS + (size_t)which;
}

bool gs_backlog_init(gs_backlog *backlog, const gs_node *node, gs_arena *arena) {
    size_t width = node->schema.count;
    gs_type *types = GS_ARRAY(arena, gs_type, width + OWN_COLUMNS);
    GS_TRY(types);
    gs_node_held_types(node, types);
    types[width + IDENTITY] = types[width + WATERMARK] = GS_INT;
    types[width + RECORD] = GS_TEXT;
    return gs_rows_init(&backlog->rows, types, width + OWN_COLUMNS);
}

void gs_backlog_free(gs_backlog *backlog) {
    gs_rows_free(&backlog->rows);
    gs_buffer_free(&backlog->queue);
    gs_buffer_free(&backlog->heap);
}

size_t gs_backlog_count(const gs_backlog *backlog) {
    return count_of(&backlog->queue) - backlog->taken + count_of(&backlog->heap);
}

size_t gs_backlog_bytes(const gs_backlog *backlog) {
    return gs_rows_bytes(&backlog->rows) + backlog->queue.capacity + backlog->heap.capacity;
}

GS_DEFINE_HEAP(entry, precedes)

/* Enters rows from the number `first` on. */
static bool push(gs_backlog *backlog, const int64_t *times_us, uint32_t lane, size_t first,
                 size_t count) {
    GS_TRY(gs_buffer_room(&backlog->queue, count * sizeof(entry)));
    entry *queue = entries(&backlog->queue);
    size_t queued = count_of(&backlog->queue), taken = backlog->taken;
    bool is_done = true;
    for (size_t i = 0; is_done && i < count; i++) {
        entry added = {times_us ? times_us[i] : 0, lane, (uint32_t)(first + i)};
        if (queued == taken || precedes(queue[queued - 1], added))
            queue[queued++] = added;
        else
            is_done = heap_push(&backlog->heap, added);
    }
    backlog->queue.size = queued * sizeof(entry);
    return is_done;
}

/* Takes at most `most` rows whose turn has come, and returns their count. */
static size_t pop(gs_backlog *backlog, gs_turn until, size_t most, uint32_t *rows) {
    const entry last = {until.time_us, until.lane, GS_NO_ROW}, *queue = entries(&backlog->queue);
    size_t count = 0, taken = backlog->taken, queued = count_of(&backlog->queue);
    while (count < most) {
        bool is_heap_due = backlog->heap.size && precedes(*entries(&backlog->heap), last);
        const entry limit = is_heap_due ? *entries(&backlog->heap) : last;
        while (count < most && taken < queued && precedes(queue[taken], limit))
            rows[count++] = queue[taken++].row;
        if (count == most || !is_heap_due)
            break;
        rows[count++] = limit.row;
        heap_pop(&backlog->heap);
    }
    backlog->taken = taken;
    return count;
}

/* Drops the rows that were taken. */
static bool compact(gs_backlog *backlog) {
    gs_buffer_consume(&backlog->queue, backlog->taken * sizeof(entry));
    backlog->taken = 0;
    size_t count = backlog->rows.count, kept = 0;
    uint32_t *places = calloc(2 * count + 1, sizeof *places), *picked = places + count;
    GS_TRY(places);
    gs_buffer *lists[] = {&backlog->queue, &backlog->heap};
    for (size_t l = 0; l < GS_COUNT(lists); l++)
        for (size_t i = 0; i < count_of(lists[l]); i++)
            places[entries(lists[l])[i].row] = 1;
    for (uint32_t row = 0; row < count; row++)
        if (places[row])
            picked[places[row] = (uint32_t)kept++] = row;
    for (size_t l = 0; l < GS_COUNT(lists); l++)
        for (size_t i = 0; i < count_of(lists[l]); i++)
            entries(lists[l])[i].row = places[entries(lists[l])[i].row];
    bool is_done = gs_rows_compact(&backlog->rows, picked, kept);
    free(places);
    return is_done;
}

static const gs_column **columns_of(const gs_backlog *backlog, gs_batch *batch,
                                    gs_context *context) {
    const gs_column **columns = GS_ZEROED(context->arena, const gs_column *, backlog->rows.width);
    size_t first_own = own_column(backlog, 0);
    for (size_t i = 0; columns && i < first_own; i++)
        GS_TRY(backlog->rows.columns[i].type == GS_NULL ||
               (columns[i] = gs_batch_column(batch, (int)i, context)));
    GS_TRY(columns &&
           (columns[first_own + IDENTITY] = gs_batch_column(batch, GS_ROW_IDENTITY, context)) &&
           (columns[first_own + WATERMARK] = gs_batch_column(batch, GS_ROW_WATERMARK, context)));
    return columns;
}

static const gs_column *records_of(const gs_batch *batch, const uint8_t *wanted, gs_arena *arena) {
    gs_column *records = gs_column_nulls(arena, GS_TEXT, batch->count);
    for (size_t row = 0; records && row < batch->count; row++) {
        gs_text record = wanted[row] ? gs_batch_record(batch, row) : (gs_text){0};
        GS_TRY(!record.data || gs_column_set(arena, records, row, gs_value_text(record)));
    }
    return records;
}

bool gs_backlog_add(gs_backlog *backlog, gs_batch *batch, const int64_t *times_us,
                    const uint8_t *with_record, gs_context *context) {
    GS_TRY(backlog->rows.count < 2 * gs_backlog_count(backlog) + LEAST_WASTE || compact(backlog));
    const gs_column **columns = columns_of(backlog, batch, context);
    GS_TRY(columns && (!with_record || (columns[own_column(backlog, RECORD)] =
                                            records_of(batch, with_record, context->arena))));
    size_t first = backlog->rows.count;
    return gs_rows_append(&backlog->rows, columns, NULL, batch->count) &&
           push(backlog, times_us, batch->lane, first, batch->count);
}

typedef struct {
    const gs_backlog *backlog;
    uint32_t *rows;
    gs_context *context;
    gs_text *records; /* copied to its chunk once, since findings are told apart by their address */
    bool is_lent;     /* the rows lie together, and their columns need no copy */
} taken_rows;

static const gs_column *fill(gs_batch *batch, gs_request request, gs_context *context) {
    const taken_rows *taken = batch->owner;
    size_t column =
        request.column >= 0
            ? (size_t)request.column
            : own_column(taken->backlog, request.column == GS_ROW_IDENTITY ? IDENTITY : WATERMARK);
    if (taken->is_lent && !request.rows)
        return gs_column_view(context->arena, &taken->backlog->rows.columns[column], taken->rows[0],
                              batch->count);
    GS_TRY(gs_request_through(&request, taken->rows, context->arena));
    return gs_column_gather(context->arena, &taken->backlog->rows.columns[column], request.rows,
                            request.count);
}

static gs_text record_of(const gs_batch *batch, size_t row) {
    const taken_rows *taken = batch->owner;
    gs_value record = gs_column_get(
        &taken->backlog->rows.columns[own_column(taken->backlog, RECORD)], taken->rows[row]);
    if (taken->records[row].data || record.type == GS_NULL)
        return taken->records[row];
    if (gs_value_keep(&record, &taken->context->chunk))
        taken->records[row] = record.text;
    else /* so that the finding which wants it fails too */
        taken->context->findings.failed = true;
    return taken->records[row];
}

static bool are_together(const uint32_t *rows, size_t count) {
    uint32_t apart = !count;
    for (size_t i = 1; i < count; i++)
        apart |= rows[i] - rows[i - 1] - 1;
    return !apart;
}

static gs_batch *take(gs_backlog *backlog, gs_turn until, size_t most, bool may_lend,
                      gs_context *context) {
    most = GS_MIN(most, gs_backlog_count(backlog));
    taken_rows *taken = GS_NEW(context->arena, taken_rows);
    uint32_t *rows = GS_ARRAY(context->arena, uint32_t, most);
    GS_TRY(taken && rows);
    size_t count = pop(backlog, until, most, rows);
    *taken = (taken_rows){backlog, rows, context, .is_lent = may_lend && are_together(rows, count)};
    gs_batch *batch = gs_batch_root(context, count, fill, taken);
    const uint8_t *lacks_record = backlog->rows.columns[own_column(backlog, RECORD)].nulls;
    if (!batch || (taken->is_lent && !memchr(lacks_record + rows[0], 0, count)))
        return batch;
    batch->record = record_of;
    return (taken->records = GS_ZEROED(context->arena, gs_text, count)) ? batch : NULL;
}

gs_batch *gs_backlog_take(gs_backlog *backlog, gs_turn until, size_t most, gs_context *context) {
    return take(backlog, until, most, false, context);
}

static bool has_due(const gs_backlog *backlog, gs_turn until) {
    const entry last = {until.time_us, until.lane, GS_NO_ROW};
    return (backlog->heap.size && precedes(*entries(&backlog->heap), last)) ||
           (backlog->taken < count_of(&backlog->queue) &&
            precedes(entries(&backlog->queue)[backlog->taken], last));
}

/* A slice ends with weighing all state, which is too much for each event of each input. */
bool gs_backlog_release(gs_backlog *backlog, gs_turn until, gs_node *node, gs_task *task) {
    while (has_due(backlog, until) && !gs_node_is_sated(node)) {
        gs_slice slice = gs_slice_begin(task);
        gs_batch *batch = take(backlog, until, EMITTED_AT_ONCE, true, &task->context);
        GS_TRY(gs_emit(node, batch, task) && gs_slice_end(task, slice));
    }
    return true;
}

bool gs_backlog_save(gs_backlog *backlog, gs_buffer *out) {
    GS_TRY(compact(backlog));
    gs_rows_save(&backlog->rows, out);
    gs_buffer_add_text(out, gs_buffer_text(&backlog->queue));
    gs_buffer_add_text(out, gs_buffer_text(&backlog->heap));
    return true;
}

bool gs_backlog_load(gs_backlog *backlog, gs_cursor *in) {
    GS_TRY(gs_rows_load(&backlog->rows, in));
    for (size_t i = 0; i < backlog->rows.count && !in->failed; i++) {
        entry saved = {0};
        gs_text bytes = gs_load_bytes(in, sizeof saved);
        memcpy(&saved, bytes.data, bytes.size);
        in->failed |= saved.row >= backlog->rows.count;
        GS_TRY(in->failed || push(backlog, &saved.time_us, saved.lane, saved.row, 1));
    }
    return true;
}
