#include "operator/join.h"

#include "base/hash.h"
#include "operator/join_index.h"

#include <stdatomic.h>

enum { EMITTED_AT_ONCE = 4096 };

typedef struct {
    gs_node node;
    gs_join *join;
    gs_join_index index;
    uint64_t version;      /* of the table */
    atomic_uchar *matched; /* for each row of the table, if unmatched ones are kept */
} joiner;

const char *gs_join_kind_words(const bool keeps[GS_SIDES]) {
    if (keeps[GS_LEFT])
        return keeps[GS_RIGHT] ? "full, " : "left, ";
    return keeps[GS_RIGHT] ? "right, " : "";
}

static void explain(const gs_node *node, gs_buffer *out) {
    const gs_join *join = ((const joiner *)node)->join;
    const char *filter = join->keeps[GS_LEFT] ? "anti, " : "semi, ";
    gs_buffer_printf(out, "%s%s (%zu rows) ",
                     join->only_filters ? filter : gs_join_kind_words(join->keeps),
                     join->table->name, join->table->rows.count);
    gs_join_terms_write(out, &join->terms, "an R-tree");
}

static bool index_table(joiner *self, gs_context *caller) {
    gs_join *join = self->join;
    GS_TRY(gs_join_index_build(&self->index, &join->terms, join->table, caller));
    self->node.table_load = gs_join_index_load(&self->index, join->table);
    return !join->keeps[GS_RIGHT] || (self->matched = GS_ZEROED(self->index.own.arena, atomic_uchar,
                                                                join->table->rows.count));
}

static bool need_stream_column(void *node, int column) {
    gs_node *input = ((gs_node *)node)->input;
    if ((size_t)column < input->schema.count)
        input->needed[column] = 1;
    return true;
}

static bool start(gs_node *node, const gs_start *run) {
    joiner *self = (joiner *)node;
    const gs_join_terms *terms = &self->join->terms;
    gs_node_need_passed(node);
    gs_node_need(node, terms->sides[GS_LEFT].shape);
    gs_node_need(node, terms->sides[GS_LEFT].radius);
    for (size_t k = 0; k < terms->key_count; k++)
        gs_node_need(node, terms->sides[GS_LEFT].keys[k]);
    if (terms->residual)
        gs_expr_columns(terms->residual, need_stream_column, node);
    return index_table(self, run->context);
}

static const gs_column *gather(const gs_column *from, const uint32_t *rows, gs_request request,
                               gs_arena *arena) {
    GS_TRY(gs_request_through(&request, rows, arena));
    return gs_column_gather(arena, from, request.rows, request.count);
}

const gs_column *gs_join_ask_parent(gs_batch *batch, gs_request request, const uint32_t *partners,
                                    gs_context *context) {
    const gs_column *column = gs_batch_ask_parent(batch, request, context);
    if (!column || request.column != GS_ROW_IDENTITY)
        return column;
    gs_column *identities = gs_column_new(context->arena, GS_INT, request.count);
    for (size_t i = 0; identities && i < request.count; i++)
        identities->integers[i] = (int64_t)gs_hash_pair((uint64_t)column->integers[i],
                                                        partners[gs_request_row(request, i)]);
    return identities;
}

const gs_column *gs_join_fill(gs_batch *batch, gs_request request, int first_of_table,
                              const gs_table *table, const uint32_t *table_rows,
                              gs_context *context) {
    if (request.column >= first_of_table)
        return gather(&table->rows.columns[request.column - first_of_table], table_rows, request,
                      context->arena);
    return gs_join_ask_parent(batch, request, table_rows, context);
}

typedef struct {
    const joiner *join;
    const gs_table *table;
    const gs_column *stream_shapes;
    uint64_t version;
    gs_row_pairs rows;
} pairs;

static const gs_column *fill(gs_batch *batch, gs_request request, gs_context *context) {
    const pairs *joined = batch->owner;
    int first_of_table = (int)joined->join->node.input->schema.count;
    int shape_side = request.column - (int)joined->join->node.schema.count;
    if (shape_side == GS_LEFT)
        return gather(joined->stream_shapes, joined->rows.stream_rows, request, context->arena);
    if (shape_side == GS_RIGHT)
        return gather(joined->join->index.shapes.shapes, joined->rows.table_rows, request,
                      context->arena);
    return gs_join_fill(batch, request, first_of_table, joined->table, joined->rows.table_rows,
                        context);
}

bool gs_join_find_partners(const gs_batch *batch, int column, gs_partners *out, gs_arena *arena) {
    *out = (gs_partners){0};
    const gs_batch *maker = batch;
    while (maker->fill == gs_batch_ask_parent)
        maker = maker->parent;
    const pairs *joined = maker->owner;
    if (maker->fill != fill || column < (int)joined->join->node.input->schema.count)
        return true;
    gs_request request = {.count = batch->count};
    GS_TRY((batch == maker || (request.rows = gs_batch_trace(batch, maker, arena))) &&
           gs_request_through(&request, joined->rows.table_rows, arena));
    *out = (gs_partners){request.rows, gs_hash_pair((uintptr_t)joined->join, joined->version)};
    return true;
}

/* Its rows are still to be given their room. */
static pairs *new_pairs(const joiner *self, gs_arena *arena) {
    pairs *made = GS_NEW(arena, pairs);
    if (made)
        *made = (pairs){self, self->join->table, .version = self->version};
    return made;
}

static gs_batch *batch_of(const pairs *joined, gs_batch *stream, gs_context *context) {
    GS_TRY(stream);
    return gs_batch_derive(context, stream, joined->rows.stream_rows, joined->rows.count, fill,
                           joined);
}

/* Keeps the pairs that pass the residual, and adds those of rows that are kept without a match. */
static const pairs *settle(const pairs *tried, gs_batch *stream, size_t from, size_t to,
                           gs_context *context) {
    const gs_join *join = tried->join->join;
    gs_request passed = {.count = tried->rows.count};
    if (join->terms.residual) {
        gs_batch *batch = batch_of(tried, stream, context);
        GS_TRY(batch &&
               (passed.rows = gs_expr_select(join->terms.residual, batch, context, &passed.count)));
    }
    pairs *kept = new_pairs(tried->join, context->arena);
    GS_TRY(kept && gs_row_pairs_init(&kept->rows, passed.count + to - from, context->arena));
    for (size_t row = from, i = 0; row < to; row++) {
        size_t before = kept->rows.count;
        for (; i < passed.count && tried->rows.stream_rows[gs_request_row(passed, i)] == row; i++)
            gs_row_pairs_add(&kept->rows, row, tried->rows.table_rows[gs_request_row(passed, i)]);
        if (join->keeps[GS_LEFT] && kept->rows.count == before)
            gs_row_pairs_add(&kept->rows, row, GS_NO_ROW);
    }
    return kept;
}

/* Reading first keeps threads from fighting over the cache line. */
static void mark_matched(joiner *self, const pairs *kept) {
    for (size_t i = 0; i < kept->rows.count; i++) {
        uint32_t row = kept->rows.table_rows[i];
        if (row != GS_NO_ROW && !atomic_load_explicit(&self->matched[row], memory_order_relaxed))
            atomic_store_explicit(&self->matched[row], 1, memory_order_relaxed);
    }
}

static gs_batch *filtered(const pairs *kept, gs_batch *stream, gs_context *context) {
    bool wants_match = !kept->join->join->keeps[GS_LEFT];
    const uint32_t *rows = kept->rows.stream_rows;
    size_t count = 0;
    uint32_t *picked = GS_ARRAY(context->arena, uint32_t, kept->rows.count), last = GS_NO_ROW;
    GS_TRY(picked);
    for (size_t i = 0; i < kept->rows.count; last = rows[i++]) {
        picked[count] = rows[i];
        count += (rows[i] != last) & ((kept->rows.table_rows[i] != GS_NO_ROW) == wants_match);
    }
    return gs_batch_pick(context, stream, count < stream->count ? picked : NULL, count);
}

static bool join_slice(joiner *self, gs_batch *batch, gs_candidates *found, size_t from, size_t *to,
                       gs_task *task) {
    pairs *tried = new_pairs(self, task->context.arena);
    GS_TRY(tried &&
           gs_candidates_slice(found, &self->index, from, to, &tried->rows, &task->context));
    tried->stream_shapes = found->shapes.shapes;
    const pairs *kept = tried;
    if (self->join->terms.residual || self->join->keeps[GS_LEFT])
        GS_TRY(kept = settle(tried, batch, from, *to, &task->context));
    if (self->matched)
        mark_matched(self, kept);
    return gs_emit(&self->node,
                   (self->join->only_filters ? filtered : batch_of)(kept, batch, &task->context),
                   task);
}

static bool process(gs_node *node, gs_batch *batch, gs_task *task) {
    joiner *self = (joiner *)node;
    gs_candidates found;
    GS_TRY(gs_candidates_begin(&found, &self->index, batch, &task->context));
    found.wants_one = self->join->only_filters && !self->join->terms.residual;
    for (size_t from = 0, to; from < batch->count; from = to) {
        gs_slice slice = gs_slice_begin(task);
        GS_TRY(join_slice(self, batch, &found, from, &to, task) && gs_slice_end(task, slice));
        if (task->in_order && gs_node_is_sated(node))
            break;
    }
    return true;
}

/* Stands for the stream beside a table's row that met none of it. */
static const gs_column *fill_nulls(gs_batch *batch, gs_request request, gs_context *context) {
    const gs_node *input = batch->owner;
    if (request.column < 0)
        return gs_column_repeat(context->arena, GS_INT, gs_value_integral(GS_INT, INT64_MIN),
                                request.count);
    return gs_column_nulls(context->arena, input->schema.fields[request.column].type,
                           request.count);
}

static bool emit_unmatched(joiner *self, gs_task *task) {
    gs_context *context = &task->context;
    size_t count = self->matched ? self->join->table->rows.count : 0;
    for (size_t row = 0; row < count && !gs_node_is_sated(&self->node);) {
        gs_slice slice = gs_slice_begin(task);
        pairs *alone = new_pairs(self, context->arena);
        GS_TRY(alone && gs_row_pairs_init(&alone->rows, EMITTED_AT_ONCE, context->arena));
        for (; row < count && alone->rows.count < EMITTED_AT_ONCE; row++)
            if (!atomic_exchange(&self->matched[row], 1))
                gs_row_pairs_add(&alone->rows, 0, (uint32_t)row);
        gs_batch *nothing = gs_batch_root(context, 1, fill_nulls, self->node.input);
        GS_TRY(gs_emit(&self->node, batch_of(alone, nothing, context), task) &&
               gs_slice_end(task, slice));
    }
    return true;
}

static bool control(gs_node *node, gs_event event, gs_task *task) {
    joiner *self = (joiner *)node;
    bool is_replaced = event.kind == GS_EVENT_TABLE && event.old_table == self->join->table;
    GS_TRY(!(is_replaced || event.kind == GS_EVENT_END) || emit_unmatched(self, task));
    if (is_replaced) {
        self->join->table = event.table;
        self->version++;
        GS_TRY(index_table(self, &task->context));
    }
    return gs_emit_event(node, event, task);
}

static bool save(gs_node *node, gs_buffer *out, gs_context *context) {
    (void)context;
    joiner *self = (joiner *)node;
    for (size_t row = 0; row < self->join->table->rows.count; row++)
        gs_buffer_add_char(out, (char)atomic_load(&self->matched[row]));
    return true;
}

static bool load(gs_node *node, gs_cursor *in, gs_context *context) {
    (void)context;
    joiner *self = (joiner *)node;
    gs_text marks = gs_load_bytes(in, self->join->table->rows.count);
    for (size_t row = 0; row < marks.size; row++)
        atomic_store(&self->matched[row], marks.data[row] != 0);
    return true;
}

static void release(void *node) {
    gs_join_index_free(&((joiner *)node)->index);
}

static const gs_table *leans_on(const gs_node *node, int *column) {
    *column = GS_NO_COLUMN;
    return ((const joiner *)node)->join->table;
}

static const gs_operator join_operator = {
    .name = "join",
    .explain = explain,
    .start = start,
    .process = process,
    .control = control,
    .release = release,
};

static const gs_operator marking_join_operator = {
    .name = "join",
    .explain = explain,
    .start = start,
    .process = process,
    .control = control,
    .state = {"matches", 1},
    .leans_on = leans_on,
    .save = save,
    .load = load,
    .release = release,
};

gs_node *gs_join_new(gs_arena *arena, gs_node *input, gs_join *join) {
    joiner *self =
        gs_node_new(arena, sizeof *self,
                    join->keeps[GS_RIGHT] ? &marking_join_operator : &join_operator, input, NULL);
    GS_TRY(self);
    self->join = join;
    for (size_t i = 0; i < join->table->schema.count; i++)
        GS_TRY(gs_node_add_column(&self->node, arena, join->table->schema.fields[i]));
    return &self->node;
}
