#include "operator/unnest.h"

#include "base/json.h"
#include "expr/path_watch.h"
#include "operator/join.h"
#include "record/convert.h"

/* About how many rows are made before they are passed on. */
enum { SLICE_ROWS = 8192 };

typedef struct {
    gs_node node;
    const gs_expr *const *lists;
    gs_path_watch **watches; /* of each one's elements */
    size_t count;
} unnester;

/* The lists of one batch. */
typedef struct {
    gs_batch *batch;
    const gs_column **lists;
    uint32_t *lengths; /* of each row's longest */
} measured;

typedef struct {
    int first_column;
    gs_path_watch *const *watches;
    gs_column **elements;
    uint32_t *places; /* in the list */
} unnested;

static void explain(const gs_node *node, gs_buffer *out) {
    const unnester *self = (const unnester *)node;
    for (size_t i = 0; i < self->count; i++) {
        gs_buffer_add_string(out, i ? ", " : "");
        gs_expr_write(out, self->lists[i]);
    }
}

static bool start(gs_node *node, const gs_start *run) {
    (void)run;
    const unnester *self = (const unnester *)node;
    gs_node_need_passed(node);
    for (size_t i = 0; i < self->count; i++)
        gs_node_need(node, self->lists[i]);
    return true;
}

static gs_json_cursor elements_of(gs_value list) {
    return gs_json_enter(gs_value_is_list(list) ? list.text : (gs_text){0});
}

static bool measure(const gs_column *lists, measured *work, gs_context *context) {
    for (size_t row = 0; row < lists->count; row++) {
        gs_value list = gs_column_get(lists, row);
        if (gs_value_is_list(list))
            work->lengths[row] = GS_MAX(work->lengths[row], (uint32_t)gs_json_length(list.text));
        else if (list.type != GS_NULL)
            GS_TRY(gs_context_report(
                context, GS_FINDING_BAD_VALUE, gs_batch_record(work->batch, row),
                "%s is not a list, so unnest gives no row%s", gs_value_quote(list).string,
                gs_value_is_object(list) ? "; an object's members are written x.*" : ""));
    }
    return true;
}

static const gs_column *fill(gs_batch *batch, gs_request request, gs_context *context) {
    const unnested *made = batch->owner;
    if (request.column >= made->first_column) {
        int list = request.column - made->first_column;
        const gs_column *asked = made->elements[list];
        GS_TRY(!request.rows ||
               (asked = gs_column_gather(context->arena, asked, request.rows, request.count)));
        GS_TRY(request.type != GS_NULL ||
               gs_path_watch_see(made->watches[list], asked, batch, request.rows, context));
        return asked;
    }
    return gs_join_ask_parent(batch, request, made->places, context);
}

static gs_column *list_elements(const gs_column *lists, const uint32_t *rows,
                                const uint32_t *places, size_t count, gs_arena *arena) {
    gs_column *out = gs_column_new(arena, GS_VARIANT, count);
    gs_json_cursor cursor = {0};
    for (size_t i = 0; out && i < count; i++) {
        if (!places[i])
            cursor = elements_of(gs_column_get(lists, rows[i]));
        gs_text json;
        gs_value element = GS_NULL_VALUE;
        GS_TRY(!gs_json_next_element(&cursor, &json) || gs_value_from_json(json, arena, &element));
        GS_TRY(gs_column_set(arena, out, i, element));
    }
    return out;
}

static bool emit_slice(unnester *self, const measured *work, size_t from, size_t count,
                       gs_task *task) {
    gs_arena *arena = task->context.arena;
    unnested *made = GS_NEW(arena, unnested);
    uint32_t *rows = GS_ARRAY(arena, uint32_t, count);
    GS_TRY(made && rows && (made->places = GS_ARRAY(arena, uint32_t, count)) &&
           (made->elements = GS_ARRAY(arena, gs_column *, self->count)));
    made->watches = self->watches;
    made->first_column = (int)self->node.input->schema.count;
    for (size_t row = from, i = 0; i < count; row++) {
        for (uint32_t place = 0; place < work->lengths[row]; place++, i++) {
            rows[i] = (uint32_t)row;
            made->places[i] = place;
        }
    }
    for (size_t k = 0; k < self->count; k++)
        GS_TRY(made->elements[k] = list_elements(work->lists[k], rows, made->places, count, arena));
    return gs_emit(&self->node,
                   gs_batch_derive(&task->context, work->batch, rows, count, fill, made), task);
}

static bool process(gs_node *node, gs_batch *batch, gs_task *task) {
    unnester *self = (unnester *)node;
    gs_context *context = &task->context;
    measured work = {batch, GS_ARRAY(context->arena, const gs_column *, self->count),
                     GS_ZEROED(context->arena, uint32_t, batch->count)};
    GS_TRY(work.lists && work.lengths);
    for (size_t k = 0; k < self->count; k++)
        GS_TRY((work.lists[k] = gs_expr_eval(self->lists[k], batch, context)) &&
               measure(work.lists[k], &work, context));
    /* An estimator must see all rows of one sampled record in one batch. */
    const uint32_t *records = NULL;
    if (batch->census)
        GS_TRY(records = gs_batch_trace(batch, batch->census->population, context->arena));
    for (size_t from = 0, to = 0; from < batch->count; from = to) {
        size_t count = 0;
        for (; to < batch->count &&
               (count < SLICE_ROWS || (records && records[to] == records[to - 1]));
             to++)
            count += work.lengths[to];
        gs_slice slice = gs_slice_begin(task);
        GS_TRY(emit_slice(self, &work, from, count, task) && gs_slice_end(task, slice));
        if (task->in_order && gs_node_is_sated(node))
            break;
    }
    return true;
}

static const gs_operator unnest_operator = {
    .name = "unnest",
    .explain = explain,
    .start = start,
    .process = process,
};

gs_node *gs_unnest_new(gs_arena *arena, gs_node *input, const gs_expr *const *lists, size_t count) {
    unnester *self = gs_node_new(arena, sizeof *self, &unnest_operator, input, NULL);
    GS_TRY(self && (self->watches = GS_ARRAY(arena, gs_path_watch *, count)));
    self->lists = lists;
    self->count = count;
    for (size_t i = 0; i < count; i++)
        GS_TRY((self->watches[i] = gs_path_watch_elements(lists[i], arena)) &&
               gs_node_add_column(&self->node, arena, (gs_field){"unnest", .type = GS_VARIANT}));
    return &self->node;
}
