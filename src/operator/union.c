/* Each input ends in a port, a small node that tells the union which input a batch came by. */
#include "base/hash.h"
#include "base/serial.h"
#include "operator/backlog.h"
#include "operator/merge.h"

typedef struct uniter uniter;

typedef struct {
    gs_node node;
    uniter *owner;
    uint32_t number, first_lane;
    int64_t watermark_us, last_turn_us;
    bool has_ended, is_idle;
} port;

struct uniter {
    gs_node node;
    gs_node **ports;
    size_t count, open_count;
    /* A tournament among the ports that are waited for: place i has the slower of those at 2i and
     * 2i + 1, or NULL, and from `count` on come the ports themselves. */
    port **slower;
    int64_t furthest_us; /* the highest watermark of any port */
    int64_t demanded_us; /* the lowest, when all demands were last set */
    int time_column;
    bool is_live, merges;
    bool is_waking; /* its idle inputs, whose events must not move it on meanwhile */
    int64_t watermark_us;
    gs_backlog backlog;
};

static port *port_at(const uniter *self, size_t number) {
    return (port *)self->ports[number];
}

static void explain_port(const gs_node *node, gs_buffer *out) {
    const port *self = (const port *)node;
    gs_buffer_printf(out, "%u of %zu, of a union", self->number + 1, self->owner->count);
}

static void explain(const gs_node *node, gs_buffer *out) {
    const uniter *self = (const uniter *)node;
    gs_buffer_printf(out, "of %zu inputs, %s", self->count,
                     !self->merges                       ? "as their rows come"
                     : self->time_column == GS_NO_COLUMN ? "one after another"
                                                         : "merged by event_time");
}

static port *slower_of(port *a, port *b) {
    if (!a || !b)
        return a ? a : b;
    if (a->watermark_us != b->watermark_us)
        return a->watermark_us < b->watermark_us ? a : b;
    return a->number < b->number ? a : b;
}

/* After any change to the port's watermark, idleness or end. */
static void rank(uniter *self, port *changed) {
    size_t place = self->count + changed->number;
    self->slower[place] = changed->has_ended || changed->is_idle ? NULL : changed;
    while (place /= 2)
        self->slower[place] = slower_of(self->slower[2 * place], self->slower[2 * place + 1]);
    self->furthest_us = GS_MAX(self->furthest_us, changed->watermark_us);
}

/* The input that all others wait for; NULL if every one has ended or is idle. */
static port *slowest(const uniter *self) {
    return self->slower[1];
}

static void set_demand(const uniter *self, port *one) {
    const port *awaited = slowest(self);
    bool is_ahead = one->watermark_us > awaited->watermark_us ||
                    (self->merges && self->time_column == GS_NO_COLUMN && one != awaited);
    one->node.demand = is_ahead ? GS_AHEAD : GS_AWAITED;
}

/* Until the lowest watermark moves, a change bears only on its own port and on the slowest. Without
 * a port, all are set. */
static void set_demands(uniter *self, port *changed) {
    port *awaited = slowest(self);
    if (!awaited || self->is_live)
        return;
    if (changed && awaited->watermark_us == self->demanded_us) {
        set_demand(self, changed);
        set_demand(self, awaited);
        return;
    }
    self->demanded_us = awaited->watermark_us;
    for (size_t i = 0; i < self->count; i++)
        set_demand(self, port_at(self, i));
}

static void rank_all(uniter *self) {
    self->open_count = 0;
    for (size_t i = 0; i < self->count; i++) {
        rank(self, port_at(self, i));
        self->open_count += !port_at(self, i)->has_ended;
    }
    set_demands(self, NULL);
}

static bool start(gs_node *node, const gs_start *run) {
    uniter *self = (uniter *)node;
    self->merges = node->needs_order && !self->is_live;
    bool merges_by_time = self->merges && self->time_column != GS_NO_COLUMN;
    for (size_t i = 0; i < self->count; i++) {
        gs_node *input = self->ports[i];
        memcpy(input->needed, node->needed, node->schema.count);
        input->needs_order = node->needs_order;
        input->needs_watermarks = node->needs_watermarks || merges_by_time;
        if (merges_by_time)
            input->needed[self->time_column] = 1;
    }
    rank_all(self);
    return gs_backlog_init(&self->backlog, node, run->arena);
}

/* Two inputs' records get identities of their own, so that a sample draws them independently. An
 * input that was idle may find that windows have closed without it. */
static const gs_column *fill(gs_batch *batch, gs_request request, gs_context *context) {
    const port *from = batch->owner;
    const gs_column *column = gs_batch_ask_parent(batch, request, context);
    bool is_identity = request.column == GS_ROW_IDENTITY;
    if (!column ||
        !(is_identity ? from->number : request.column == GS_ROW_WATERMARK && from->owner->is_live))
        return column;
    gs_column *own = gs_column_new(context->arena, GS_INT, request.count);
    for (size_t i = 0; own && i < request.count; i++)
        own->integers[i] =
            is_identity ? (int64_t)gs_hash_pair((uint64_t)column->integers[i], from->first_lane)
                        : GS_MAX(column->integers[i], from->owner->watermark_us);
    return own;
}

static bool process(gs_node *node, gs_batch *batch, gs_task *task) {
    const port *from = (port *)node;
    uniter *self = from->owner;
    GS_TRY(batch = gs_batch_derive(&task->context, batch, NULL, batch->count, fill, from));
    batch->lane += from->first_lane;
    batch->census = NULL;
    if (!self->merges && !self->is_live)
        return gs_emit(&self->node, batch, task);
    return (!self->merges || self->time_column == GS_NO_COLUMN ||
            gs_node_decode_needed(node, batch, &task->context)) &&
           gs_defer(&self->node, batch, task);
}

/* A row behind its watermark takes its turn there, and one without a time after the row before it,
 * so no turn depends on how far the other inputs have come. */
static bool hold_by_time(uniter *self, port *from, gs_batch *batch, gs_context *context) {
    const gs_column *times = gs_batch_column(batch, self->time_column, context);
    const gs_column *watermarks = times ? gs_batch_column(batch, GS_ROW_WATERMARK, context) : NULL;
    int64_t *turns_us = GS_ARRAY(context->arena, int64_t, batch->count);
    uint8_t *may_be_lost = GS_ARRAY(context->arena, uint8_t, batch->count);
    GS_TRY(watermarks && turns_us && may_be_lost);
    for (size_t row = 0; row < batch->count; row++) {
        bool is_null = gs_column_is_null(times, row);
        int64_t time_us = is_null ? from->last_turn_us : times->integers[row];
        from->last_turn_us = turns_us[row] = GS_MAX(time_us, watermarks->integers[row]);
        may_be_lost[row] = is_null || turns_us[row] > time_us;
    }
    return gs_backlog_add(&self->backlog, batch, turns_us, may_be_lost, context);
}

static bool commit(gs_node *node, void *deferred, gs_task *task) {
    uniter *self = (uniter *)node;
    gs_batch *batch = deferred;
    port *from = port_at(self, ((const port *)batch->owner)->number);
    if (from->is_idle) {
        from->is_idle = false;
        rank(self, from);
    }
    if (!self->merges)
        return gs_emit(node, batch, task);
    if (self->time_column != GS_NO_COLUMN)
        return hold_by_time(self, from, batch, &task->context);
    if (from != slowest(self))
        return gs_backlog_add(&self->backlog, batch, NULL, NULL, &task->context);
    batch->lane = 0;
    return gs_emit(node, batch, task);
}

static bool wake(gs_node *node, int64_t watermark_us, gs_task *task) {
    if (node->op->catch_up)
        return node->op->catch_up(node, watermark_us, task);
    for (size_t i = 0; i < node->other_input_count; i++)
        GS_TRY(wake(node->other_inputs[i], watermark_us, task));
    return !node->input || wake(node->input, watermark_us, task);
}

static bool wake_idle_inputs(uniter *self, int64_t watermark_us, gs_task *task) {
    self->is_waking = true;
    for (size_t i = 0; i < self->count; i++)
        GS_TRY(!port_at(self, i)->is_idle || wake(self->ports[i], watermark_us, task));
    self->is_waking = false;
    return true;
}

/* When no input is awaited, time has come as far as any of them has seen it. */
static bool move_on(uniter *self, port *changed, gs_task *task) {
    rank(self, changed);
    if (self->is_waking)
        return true;
    const port *awaited = slowest(self);
    int64_t watermark_us = awaited ? awaited->watermark_us : self->furthest_us;
    bool is_open = self->open_count, has_time = self->time_column != GS_NO_COLUMN;
    set_demands(self, changed);
    gs_turn until =
        awaited ? (gs_turn){has_time ? watermark_us : 0, awaited->first_lane} : GS_LAST_TURN;
    /* One that does not merge has a backlog only if it did so before a restart. */
    GS_TRY(gs_backlog_release(&self->backlog, until, &self->node, task));
    if (is_open && watermark_us > self->watermark_us)
        GS_TRY(wake_idle_inputs(self, watermark_us, task) &&
               gs_emit_watermark(&self->node, self->watermark_us = watermark_us, task));
    return awaited ||
           gs_emit_event(&self->node, (gs_event){.kind = is_open ? GS_EVENT_IDLE : GS_EVENT_END},
                         task);
}

static bool control(gs_node *node, gs_event event, gs_task *task) {
    port *from = (port *)node;
    uniter *self = from->owner;
    switch (event.kind) {
    case GS_EVENT_WATERMARK:
        if (self->time_column == GS_NO_COLUMN || event.time_us <= from->watermark_us)
            return true;
        from->watermark_us = event.time_us;
        from->is_idle = false;
        return move_on(self, from, task);
    case GS_EVENT_IDLE:
        from->is_idle = true;
        return move_on(self, from, task);
    case GS_EVENT_END:
        self->open_count -= !from->has_ended;
        from->has_ended = true;
        return move_on(self, from, task) &&
               (!self->is_live || !slowest(self) ||
                gs_emit_event(&self->node, (gs_event){.kind = GS_EVENT_FLUSH}, task));
    case GS_EVENT_TICK:
    case GS_EVENT_FLUSH:
        return gs_emit_event(&self->node, event, task);
    default: /* these come by every input */
        return from->number || gs_emit_event(&self->node, event, task);
    }
}

static size_t bytes(gs_node *node) {
    return gs_backlog_bytes(&((uniter *)node)->backlog);
}

static bool save(gs_node *node, gs_buffer *out, gs_context *context) {
    (void)context;
    uniter *self = (uniter *)node;
    gs_save_word(out, (uint64_t)self->watermark_us);
    for (size_t i = 0; i < self->count; i++) {
        gs_save_word(out, (uint64_t)port_at(self, i)->watermark_us);
        gs_save_word(out, (uint64_t)port_at(self, i)->last_turn_us);
        gs_save_word(out, port_at(self, i)->has_ended);
    }
    return gs_backlog_save(&self->backlog, out);
}

static bool load(gs_node *node, gs_cursor *in, gs_context *context) {
    (void)context;
    uniter *self = (uniter *)node;
    self->watermark_us = (int64_t)gs_load_word(in);
    for (size_t i = 0; i < self->count; i++) {
        port_at(self, i)->watermark_us = (int64_t)gs_load_word(in);
        port_at(self, i)->last_turn_us = (int64_t)gs_load_word(in);
        port_at(self, i)->has_ended = gs_load_word(in);
    }
    rank_all(self);
    return gs_backlog_load(&self->backlog, in);
}

/* While it holds no rows. Its inputs will tell it their watermarks and ends again. */
static bool is_dispensable(const gs_node *node, gs_cursor state) {
    gs_load_bytes(&state, (1 + 3 * ((const uniter *)node)->count) * sizeof(uint64_t));
    return !gs_load_word(&state) && !state.failed && !state.rest.size;
}

static void release(void *node) {
    gs_backlog_free(&((uniter *)node)->backlog);
}

static const gs_operator port_operator = {
    .name = "input",
    .explain = explain_port,
    .process = process,
    .census = gs_drop_census,
    .control = control,
};

static const gs_operator union_operator = {
    .name = "union",
    .remedy = "set lateness on its sources, so that records need not wait for their end",
    .explain = explain,
    .start = start,
    .commit = commit,
    .bytes = bytes,
    .state = {"union", 1, GS_STATE_HOLDS_ROWS, .is_dispensable = is_dispensable},
    .save = save,
    .load = load,
    .release = release,
    .ignores_order = true,
};

gs_node *gs_union_new(gs_arena *arena, gs_node *const *inputs, size_t count, int time_column,
                      bool is_live) {
    uniter *self = gs_node_new(arena, sizeof *self, &union_operator, inputs[0], NULL);
    GS_TRY(self && (self->ports = GS_ARRAY(arena, gs_node *, count)) &&
           (self->slower = GS_ZEROED(arena, port *, 2 * count)));
    self->count = count;
    self->time_column = time_column;
    self->is_live = is_live;
    self->watermark_us = self->furthest_us = INT64_MIN;
    self->node.paths = 0;
    for (size_t i = 0; i < count; i++) {
        port *added = gs_node_new(arena, sizeof *added, &port_operator, inputs[i], NULL);
        GS_TRY(added);
        *added = (port){added->node, self,
                        (uint32_t)i, (uint32_t)self->node.paths,
                        INT64_MIN,   .last_turn_us = INT64_MIN};
        self->ports[i] = &added->node;
        self->node.paths += inputs[i]->paths;
    }
    self->node.input = self->ports[0];
    self->node.other_inputs = self->ports + 1;
    self->node.other_input_count = count - 1;
    return &self->node;
}
