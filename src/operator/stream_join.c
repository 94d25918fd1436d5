/* A symmetric join: each row searches the other side's store, and then enters its own.
 *
 * What follows from the rows is listed in their order: a pair to try, or a row that has left the
 * window. The residual then runs over many pairs at once. A row's pairs all come before its
 * leaving, so walking the list tells whether it was matched. In time order, rows leave before the
 * first row that cannot meet them at the latest, which makes the list the same whenever watermarks
 * come. */
#include "operator/join.h"
#include "operator/stream_join_rows.h"
#include "operator/window.h"

enum { SLICE_PAIRS = 8192 };

typedef struct {
    gs_node node;
    const gs_stream_join *join;
    gs_join_store stores[GS_SIDES];
    int64_t seen[GS_SIDES];
    gs_buffer listed[GS_SIDES]; /* of uint32_t; empty between calls */
    gs_buffer found;
} joiner;

static void explain(const gs_node *node, gs_buffer *out) {
    const gs_stream_join *join = ((const joiner *)node)->join;
    gs_buffer_printf(out, "%stwo streams within ", gs_join_kind_words(join->keeps));
    if (join->within_rows)
        gs_buffer_printf(out, "%lld rows", (long long)join->within_rows);
    else
        gs_duration_write_words(out, join->within_us);
    gs_buffer_add_string(out, join->is_ordered ? ", " : ", as their rows come, ");
    gs_join_terms_write(out, &join->terms, "R-trees");
}

static bool mark(void *needed, int column) {
    ((uint8_t *)needed)[column] = 1;
    return true;
}

static bool start(gs_node *node, const gs_start *run) {
    joiner *self = (joiner *)node;
    const gs_stream_join *join = self->join;
    uint8_t *needed = GS_ZEROED(run->arena, uint8_t, (size_t)join->width + GS_SIDES);
    GS_TRY(needed);
    memcpy(needed, node->needed, (size_t)join->width);
    if (join->terms.residual)
        gs_expr_columns(join->terms.residual, mark, needed);
    memset(node->input->needed + join->width, 1, GS_JOIN_OWN_COLUMNS);
    node->needs_watermarks = true;
    return gs_join_rows_start(join, GS_LEFT, needed, node->input, &self->stores[GS_LEFT]) &&
           gs_join_rows_start(join, GS_RIGHT, needed, node->input, &self->stores[GS_RIGHT]);
}

static size_t listed_count(const joiner *self) {
    return self->listed[GS_LEFT].size / sizeof(uint32_t);
}

static void list(joiner *self, gs_side side, uint32_t own_row, uint32_t other_row) {
    gs_buffer_add(&self->listed[side], &own_row, sizeof own_row);
    gs_buffer_add(&self->listed[!side], &other_row, sizeof other_row);
}

/* For each listed entry, whether it is a pair that meets the whole condition. */
static const uint8_t *try_pairs(const joiner *self, gs_held_pairs listed, gs_context *context) {
    uint8_t *passes = GS_ZEROED(context->arena, uint8_t, listed.count);
    uint32_t *pairs = GS_ARRAY(context->arena, uint32_t, listed.count);
    GS_TRY(passes && pairs);
    gs_request passed = {0};
    for (size_t i = 0; i < listed.count; i++) {
        pairs[passed.count] = (uint32_t)i;
        passed.count +=
            listed.rows[GS_LEFT][i] != GS_NO_ROW && listed.rows[GS_RIGHT][i] != GS_NO_ROW;
    }
    if (self->join->terms.residual && passed.count) {
        listed.is_trial = true;
        gs_batch *batch = gs_join_rows_batch(listed, context);
        GS_TRY(batch &&
               (batch = gs_batch_pick(context, batch, passed.count < listed.count ? pairs : NULL,
                                      passed.count)));
        GS_TRY(passed.rows =
                   gs_expr_select(self->join->terms.residual, batch, context, &passed.count));
    }
    for (size_t i = 0; i < passed.count; i++)
        passes[pairs[gs_request_row(passed, i)]] = 1;
    return passes;
}

/* The entries that make rows of the output. */
static gs_batch *settle(joiner *self, gs_context *context) {
    const uint32_t *left = (const uint32_t *)self->listed[GS_LEFT].data,
                   *right = (const uint32_t *)self->listed[GS_RIGHT].data;
    gs_held_pairs listed = {self->join, self->stores, {left, right}, .count = listed_count(self)};
    const uint8_t *passes = try_pairs(self, listed, context);
    uint32_t *kept[] = {GS_ARRAY(context->arena, uint32_t, listed.count),
                        GS_ARRAY(context->arena, uint32_t, listed.count)};
    GS_TRY(passes && kept[GS_LEFT] && kept[GS_RIGHT]);
    size_t count = 0;
    for (size_t i = 0; i < listed.count; i++) {
        kept[GS_LEFT][count] = left[i];
        kept[GS_RIGHT][count] = right[i];
        if (passes[i]) {
            gs_join_store_row(&self->stores[GS_LEFT], left[i])->is_matched = true;
            gs_join_store_row(&self->stores[GS_RIGHT], right[i])->is_matched = true;
            count++;
        } else if (left[i] == GS_NO_ROW || right[i] == GS_NO_ROW) {
            gs_side side = left[i] == GS_NO_ROW ? GS_RIGHT : GS_LEFT;
            count += !gs_join_store_row(&self->stores[side], listed.rows[side][i])->is_matched;
        }
    }
    return gs_join_rows_batch(
        (gs_held_pairs){self->join, self->stores, {kept[GS_LEFT], kept[GS_RIGHT]}, .count = count},
        context);
}

/* Emits what is listed, if that is at least so much. */
static bool flush(joiner *self, size_t least, gs_task *task) {
    GS_TRY(!self->listed[GS_LEFT].failed && !self->listed[GS_RIGHT].failed);
    if (listed_count(self) < least)
        return true;
    gs_slice slice = gs_slice_begin(task);
    GS_TRY(gs_node_is_sated(&self->node) ||
           gs_emit(&self->node, settle(self, &task->context), task));
    self->listed[GS_LEFT].size = self->listed[GS_RIGHT].size = 0;
    return gs_slice_end(task, slice);
}

/* INT64_MAX if the side holds no row. */
static int64_t oldest_time(const joiner *self, gs_side side) {
    uint32_t row = gs_join_store_oldest(&self->stores[side]);
    return row == GS_NO_ROW ? INT64_MAX : gs_join_store_row(&self->stores[side], row)->time_us;
}

static void leave(joiner *self, gs_side side) {
    gs_join_store *store = &self->stores[side];
    if (self->join->keeps[side])
        list(self, side, gs_join_store_oldest(store), GS_NO_ROW);
    gs_join_store_leave(store);
}

static bool leave_before(joiner *self, int64_t time_us, gs_task *task) {
    for (;;) {
        int64_t left_us = oldest_time(self, GS_LEFT), right_us = oldest_time(self, GS_RIGHT);
        if (GS_MIN(left_us, right_us) >= time_us)
            return true;
        leave(self, left_us <= right_us ? GS_LEFT : GS_RIGHT);
        GS_TRY(flush(self, SLICE_PAIRS, task));
    }
}

static bool list_matches(joiner *self, gs_side side, uint32_t row) {
    const gs_stream_join *join = self->join;
    const gs_held_row *held = gs_join_store_row(&self->stores[side], row);
    gs_join_search search = {held->key, held->time_us - join->within_us,
                             held->time_us + (join->is_ordered ? 0 : join->within_us),
                             gs_join_store_box(&self->stores[side], row)};
    if (join->within_rows) {
        search.least = self->seen[!side] - join->within_rows;
        search.most = self->seen[!side] - 1;
    }
    GS_TRY(gs_join_store_search(&self->stores[!side], search, &self->found));
    for (size_t i = 0; i < self->found.size / sizeof(uint32_t); i++)
        list(self, side, row, ((const uint32_t *)self->found.data)[i]);
    return true;
}

static bool meet_next(joiner *self, gs_side side, gs_task *task) {
    const gs_stream_join *join = self->join;
    gs_join_store *store = &self->stores[side];
    uint32_t row = (uint32_t)store->entered;
    const gs_held_row *held = gs_join_store_row(store, row);
    if (join->within_rows && store->entered - store->left == (size_t)join->within_rows)
        leave(self, side);
    else if (!join->within_rows && join->is_ordered)
        GS_TRY(leave_before(self, held->time_us - join->within_us, task));
    self->seen[side]++;
    return (!held->can_match || list_matches(self, side, row)) && gs_join_store_enter(store) &&
           flush(self, SLICE_PAIRS, task);
}

static gs_batch *admit(gs_batch *batch, int time_column, gs_context *context) {
    size_t count;
    const uint32_t *rows = gs_window_admit(NULL, batch, time_column, context, &count);
    return rows ? gs_batch_pick(context, batch, count < batch->count ? rows : NULL, count) : NULL;
}

static bool process(gs_node *node, gs_batch *batch, gs_task *task) {
    const gs_stream_join *join = ((joiner *)node)->join;
    return gs_defer(
        node, join->is_ordered ? batch : admit(batch, join->width + GS_JOIN_TIME, &task->context),
        task);
}

static bool commit(gs_node *node, void *deferred, gs_task *task) {
    joiner *self = (joiner *)node;
    gs_batch *batch = deferred;
    gs_context *context = &task->context;
    for (gs_side side = 0; side < GS_SIDES; side++)
        GS_TRY(gs_join_store_tidy(&self->stores[side], context->arena) &&
               gs_join_rows_append(self->join, side, batch, self->seen[side], &self->stores[side],
                                   context));
    const gs_column *sides = gs_batch_column(batch, self->join->width + GS_JOIN_SIDE, context);
    GS_TRY(sides);
    for (size_t row = 0; row < batch->count; row++)
        GS_TRY(meet_next(self, (gs_side)sides->integers[row], task));
    return flush(self, 1, task);
}

/* A row that may yet come out unmatched keeps its own time, so the watermark waits for it. */
static bool follow_watermark(joiner *self, int64_t watermark_us, gs_task *task) {
    const gs_stream_join *join = self->join;
    if (!join->within_rows && watermark_us > GS_TIME_MIN_US)
        GS_TRY(leave_before(self, watermark_us - join->within_us, task) && flush(self, 1, task));
    for (gs_side side = 0; side < GS_SIDES; side++)
        if (join->keeps[side])
            watermark_us = GS_MIN(watermark_us, oldest_time(self, side));
    return gs_emit_watermark(&self->node, watermark_us, task);
}

static bool control(gs_node *node, gs_event event, gs_task *task) {
    joiner *self = (joiner *)node;
    if (event.kind == GS_EVENT_WATERMARK)
        return follow_watermark(self, event.time_us, task);
    if (event.kind == GS_EVENT_END)
        GS_TRY(leave_before(self, INT64_MAX, task) && flush(self, 1, task));
    return gs_emit_event(node, event, task);
}

static size_t bytes(gs_node *node) {
    const joiner *self = (joiner *)node;
    size_t total = self->found.capacity;
    for (gs_side side = 0; side < GS_SIDES; side++)
        total += gs_join_store_bytes(&self->stores[side]) + self->listed[side].capacity;
    return total;
}

static bool save(gs_node *node, gs_buffer *out, gs_context *context) {
    joiner *self = (joiner *)node;
    for (gs_side side = 0; side < GS_SIDES; side++) {
        gs_save_word(out, (uint64_t)self->seen[side]);
        GS_TRY(gs_join_store_save(&self->stores[side], out, context->arena));
    }
    return true;
}

static bool load(gs_node *node, gs_cursor *in, gs_context *context) {
    (void)context;
    joiner *self = (joiner *)node;
    for (gs_side side = 0; side < GS_SIDES; side++) {
        gs_load_words(in, &self->seen[side], "c");
        GS_TRY(gs_join_store_load(&self->stores[side], in));
    }
    return true;
}

static void release(void *node) {
    joiner *self = node;
    for (gs_side side = 0; side < GS_SIDES; side++) {
        gs_join_store_free(&self->stores[side]);
        gs_buffer_free(&self->listed[side]);
    }
    gs_buffer_free(&self->found);
}

static const gs_operator stream_join_operator = {
    .name = "join",
    .remedy = "shorten WITHIN, or set lateness on both sources so that old records can be dropped",
    .explain = explain,
    .start = start,
    .process = process,
    .commit = commit,
    .control = control,
    .bytes = bytes,
    .state = {"stream join", 1, GS_STATE_HOLDS_ROWS},
    .save = save,
    .load = load,
    .release = release,
};

gs_node *gs_stream_join_new(gs_arena *arena, gs_node *input, const gs_stream_join *join) {
    gs_schema schema = {input->schema.fields, .count = (size_t)join->width + GS_JOIN_TIME + 1};
    joiner *self = gs_node_new(arena, sizeof *self, &stream_join_operator, input, &schema);
    GS_TRY(self);
    self->join = join;
    return &self->node;
}

typedef struct {
    gs_node node;
    int time_column;
} admitter;

static void explain_admitter(const gs_node *node, gs_buffer *out) {
    (void)node;
    gs_buffer_add_string(out, "records that have a time and are not late");
}

static bool start_admitter(gs_node *node, const gs_start *run) {
    (void)run;
    gs_node_need_passed(node);
    node->input->needed[((admitter *)node)->time_column] = 1;
    node->needs_watermarks = true;
    return true;
}

static bool pass_admitted(gs_node *node, gs_batch *batch, gs_task *task) {
    return gs_emit(node, admit(batch, ((admitter *)node)->time_column, &task->context), task);
}

static const gs_operator admit_operator = {
    .name = "admit",
    .explain = explain_admitter,
    .start = start_admitter,
    .process = pass_admitted,
};

gs_node *gs_admit_new(gs_arena *arena, gs_node *input, int time_column) {
    admitter *self = gs_node_new(arena, sizeof *self, &admit_operator, input, NULL);
    GS_TRY(self);
    self->time_column = time_column;
    return &self->node;
}
