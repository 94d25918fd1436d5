#include "base/cpu.h"
#include "base/sort.h"
#include "operator/geofence_state.h"

#include <stdlib.h>

enum { ALLOCATION_BYTES = 16, AHEAD = 32 };

static void explain(const gs_node *node, gs_buffer *out) {
    const gs_geofence *self = (const gs_geofence *)node;
    const gs_geofencing *plan = &self->plan;
    gs_buffer_printf(out, "%s (%zu rows) through an index, ", plan->table->name,
                     plan->table->rows.count);
    gs_follower_write(out, &self->follower);
    gs_follower_write_duration(out, "debounce", plan->debounce_us ? plan->debounce_us : GS_NEVER);
    gs_follower_write_duration(out, "dwell", plan->dwell_us);
    gs_follower_write_duration(out, plan->reports_lost ? "time-out" : "crossings within",
                               plan->timeout_us);
}

static bool start(gs_node *node, const gs_start *run) {
    gs_geofence *self = (gs_geofence *)node;
    GS_TRY(self->versions[0].fences = gs_fences_new(self->plan.table));
    self->version_count = 1;
    GS_TRY(gs_table_fence_index(self->plan.table, run->context));
    node->table_load = gs_table_load_with_fence_index(self->plan.table);
    return gs_follower_start(node, run, node->needed);
}

static size_t visit_bytes(size_t count) {
    return count ? count * sizeof(gs_visit) + ALLOCATION_BYTES : 0;
}

static void drop_visits(gs_follower *follower, void *state) {
    gs_visitor *object = state;
    follower->own_bytes -= visit_bytes(object->count);
    free(object->visits);
    object->visits = NULL;
    object->count = 0;
}

bool gs_geofence_settle(gs_geofence *self, gs_visitor *object) {
    size_t size = self->visits.size, count = size / sizeof(gs_visit);
    self->visits.size = 0;
    GS_TRY(!self->visits.failed);
    if (count != object->count) {
        drop_visits(&self->follower, object);
        GS_TRY(!count || (object->visits = malloc(size)));
        object->count = (uint32_t)count;
        self->follower.own_bytes += visit_bytes(count);
    }
    object->is_restless = count;
    if (count)
        memcpy(object->visits, self->visits.data, size);
    return true;
}

bool gs_geofence_report(gs_geofence *self, const gs_visitor *object, const gs_fences *fences,
                        gs_fence_event event, gs_task *task) {
    gs_draft *draft = &self->follower.draft;
    GS_TRY(gs_follower_report(&self->follower, object, event.name, event.time_us, task));
    gs_fences_describe(fences, event.fence, self->columns, draft, &task->context);
    gs_draft_set(draft, self->columns.properties - GS_FENCE + GS_FENCE_DURATION,
                 gs_seconds_value(event.duration_us));
    return true;
}

/* Gives each row the way from its object's fix before, or else a way of no length. */
static bool trace_ways(gs_geofence *self, const gs_column *times, const gs_column *points,
                       gs_way *ways, uint8_t *is_traced) {
    const gs_objects *objects = &self->follower.objects;
    const uint32_t *keys = self->follower.keys;
    size_t count = times->count, size = objects->keys.count * sizeof(uint32_t);
    if (size > self->last_rows.size)
        gs_buffer_repeat(&self->last_rows, 0, size - self->last_rows.size);
    uint32_t *last_rows = (uint32_t *)self->last_rows.data;
    GS_TRY(!self->last_rows.failed);
    const int64_t *times_us = times->integers, timeout_us = self->plan.timeout_us;
    const double *x = points->x, *y = points->y;
    for (size_t row = 0; row < count; row++) {
        const gs_followed *later = gs_objects_find(objects, keys[GS_MIN(row + AHEAD, count - 1)]);
        if (later) {
            __builtin_prefetch(&later->fix.time_us, 0, 2);
            __builtin_prefetch(&later->fix.y, 0, 2);
        }
        const gs_followed *object = gs_objects_find(objects, keys[row]);
        size_t last = last_rows[keys[row]];
        last_rows[keys[row]] = (uint32_t)row + 1;
        int64_t before_us = last ? times_us[last - 1] : object ? object->fix.time_us : 0;
        bool is_known = (last || object) && times_us[row] - before_us <= timeout_us;
        size_t start = is_known && last ? last - 1 : row;
        ways[row].from =
            is_known && !last ? (gs_xy){object->fix.x, object->fix.y} : (gs_xy){x[start], y[start]};
        ways[row].to = (gs_xy){x[row], y[row]};
        is_traced[row] = is_known;
    }
    for (size_t row = 0; row < count; row++)
        last_rows[keys[row]] = 0;
    return true;
}

/* Inlined, since GCC takes a function that only prefetches for one without effect. */
GS_INLINE void fetch_visits(const gs_geofence *self) {
    const gs_hit *hits = (const gs_hit *)self->passages.crossed.data;
    for (size_t i = 0; i < self->passages.crossed.size / sizeof *hits; i++) {
        const gs_visitor *object = (const gs_visitor *)gs_objects_find(
            &self->follower.objects, self->follower.keys[hits[i].probe]);
        if (!object)
            continue;
        __builtin_prefetch(object->followed.record);
        __builtin_prefetch(object->visits);
        __builtin_prefetch(object->count ? &object->visits[object->count - 1].left_us : NULL);
    }
}

/* An object whose way meets no edge is in the fences that it was in, and need not be located. */
static bool prepare(gs_follower *follower, gs_batch *batch, gs_task *task) {
    gs_geofence *self = (gs_geofence *)follower;
    gs_context *context = &task->context;
    const gs_fence_index *index = gs_table_fence_index(self->versions[0].fences->table, context);
    const gs_column *times = gs_batch_column(batch, follower->input.time, context);
    const gs_column *points = gs_batch_column(batch, follower->input.geometry, context);
    gs_way *ways = GS_ARRAY(context->arena, gs_way, batch->count);
    uint8_t *is_settled = GS_ARRAY(context->arena, uint8_t, batch->count);
    self->next_hit = self->next_crossed = 0;
    GS_TRY(index && times && points && ways && (self->is_settled = is_settled) &&
           trace_ways(self, times, points, ways, is_settled) &&
           gs_fence_index_follow(index, context->geos, ways, is_settled, batch->count,
                                 &self->passages, &context->error));
    fetch_visits(self);
    return true;
}

typedef struct {
    const gs_hit *first, *end;
} hit_run;

/* Those of the row, which come next. */
static hit_run take_hits(const gs_buffer *list, size_t *next, size_t row) {
    const gs_hit *hits = (const gs_hit *)list->data;
    size_t first = *next;
    while (*next < list->size / sizeof *hits && hits[*next].probe == row)
        ++*next;
    return first < *next ? (hit_run){hits + first, hits + *next} : (hit_run){0};
}

/* One fix of an object, and the fences that hold it. */
typedef struct {
    gs_geofence *self;
    gs_visitor *object;
    int64_t time_us;
    bool is_settled;
    hit_run hits; /* none if it is settled */
    gs_task *task;
} move;

static bool report(const move *at, const char *event, uint32_t fence, int64_t duration_us) {
    return gs_geofence_report(at->self, at->object, at->self->versions[0].fences,
                              (gs_fence_event){event, fence, at->time_us, duration_us}, at->task);
}

/* Gathers the visits that go on or begin, and reports those that end. */
static bool leave(const move *at) {
    const gs_visit *old = at->object->visits;
    const gs_hit *hit = at->hits.first;
    for (size_t left = at->object->count; left || hit < at->hits.end;) {
        bool is_new = !left || (hit < at->hits.end && hit->shape < old->fence);
        gs_visit visit =
            is_new ? (gs_visit){hit->shape, GS_ARRIVING, at->time_us, GS_NEVER} : (left--, *old++);
        bool is_inside = hit < at->hits.end && hit->shape == visit.fence;
        if (is_inside)
            hit++;
        is_inside |= at->is_settled && visit.left_us == GS_NEVER;
        visit.left_us = is_inside ? GS_NEVER : GS_MIN(visit.left_us, at->time_us);
        if (!is_inside && visit.stage == GS_ARRIVING)
            continue;
        if (!is_inside && at->time_us - visit.left_us >= at->self->plan.debounce_us)
            GS_TRY(report(at, "exit", visit.fence, visit.left_us - visit.since_us));
        else
            gs_buffer_add(&at->self->visits, &visit, sizeof visit);
    }
    return true;
}

static bool is_visited(const move *at, uint32_t fence) {
    for (size_t i = 0; i < at->object->count; i++)
        if (at->object->visits[i].fence == fence)
            return true;
    for (const gs_hit *hit = at->hits.first; hit < at->hits.end; hit++)
        if (hit->shape == fence)
            return true;
    return false;
}

/* A passage that took less than the debounce time is jitter too. */
static bool cross(const move *at, hit_run crossed, int64_t span_us) {
    for (const gs_hit *hit = crossed.first; hit < crossed.end; hit++)
        GS_TRY(span_us < at->self->plan.debounce_us || is_visited(at, hit->shape) ||
               report(at, "cross", hit->shape, span_us));
    return true;
}

/* Takes the visits that have lasted long enough from this stage to the next. */
static bool advance(const move *at, gs_visit_stage stage, int64_t least_us, const char *event) {
    for (size_t i = 0; i < at->object->count; i++) {
        gs_visit *visit = &at->object->visits[i];
        int64_t stay_us = at->time_us - visit->since_us;
        if (visit->stage != stage || visit->left_us != GS_NEVER || stay_us < least_us)
            continue;
        visit->stage++;
        GS_TRY(report(at, event, visit->fence, stay_us));
    }
    return true;
}

static bool is_restless(const gs_geofence *self, const gs_visitor *object) {
    uint32_t last_stage = self->plan.dwell_us == GS_NEVER ? GS_ENTERED : GS_DWELLING;
    for (size_t i = 0; i < object->count; i++)
        if (object->visits[i].stage < last_stage || object->visits[i].left_us != GS_NEVER)
            return true;
    return false;
}

/* Out of line, so that the many rows which change nothing do not pay for its stack frame. */
__attribute__((noinline)) static bool change(gs_geofence *self, gs_visitor *object,
                                             const gs_step *step, gs_task *task) {
    move at = {self,
               object,
               object->followed.fix.time_us,
               self->is_settled[step->row],
               take_hits(&self->passages.holding, &self->next_hit, step->row),
               task};
    hit_run crossed = take_hits(&self->passages.crossed, &self->next_crossed, step->row);
    GS_TRY(leave(&at) &&
           (!step->before || cross(&at, crossed, at.time_us - step->before->time_us)) &&
           gs_geofence_settle(self, object) &&
           advance(&at, GS_ARRIVING, self->plan.debounce_us, "enter") &&
           advance(&at, GS_ENTERED, self->plan.dwell_us, "dwell"));
    object->is_restless = is_restless(self, object);
    return true;
}

static bool meet(gs_follower *follower, void *state, const gs_step *step, gs_task *task) {
    gs_geofence *self = (gs_geofence *)follower;
    gs_visitor *object = state;
    return ((self->is_settled[step->row] && !object->is_restless) ||
            change(self, object, step, task)) &&
           gs_follower_wait(follower, object, self->plan.timeout_us);
}

/* Unless it is reported lost, an object in a fence is kept, since its exit is still owed. */
static bool ring(gs_follower *follower, void *state, int64_t due_us, gs_task *task) {
    gs_geofence *self = (gs_geofence *)follower;
    gs_visitor *object = state;
    if (object->count && !self->plan.reports_lost)
        return true;
    move at = {self, object, due_us, .task = task};
    for (size_t i = 0; i < object->count; i++) {
        gs_visit visit = object->visits[i];
        GS_TRY(visit.stage == GS_ARRIVING ||
               report(&at, "lost", visit.fence,
                      GS_MIN(visit.left_us, object->followed.fix.time_us) - visit.since_us));
    }
    gs_follower_forget(follower, object);
    return true;
}

static bool commit(gs_node *node, void *deferred, gs_task *task) {
    gs_geofence *self = (gs_geofence *)node;
    gs_batch *batch = deferred;
    if (self->version_count == 1)
        return gs_follower_commit(node, batch, task);
    const uint32_t *rows = gs_row_numbers(task->context.arena, batch->count);
    GS_TRY(rows && gs_geofence_catch_up(self, task));
    for (size_t from = 0, count; from < batch->count; from += count) {
        count = batch->count - from;
        if (self->version_count > 1)
            count = GS_MIN(count, self->versions[1].serial - self->follower.serial);
        gs_batch *part = gs_batch_pick(&task->context, batch, rows + from, count);
        GS_TRY(part && gs_follower_commit(node, part, task) && gs_geofence_catch_up(self, task));
    }
    return true;
}

static bool control(gs_node *node, gs_event event, gs_task *task) {
    gs_geofence *self = (gs_geofence *)node;
    if (event.kind == GS_EVENT_TABLE && event.old_table == self->plan.table)
        GS_TRY(gs_geofence_replace(self, event.table, task));
    else if (event.kind == GS_EVENT_WATERMARK || event.kind == GS_EVENT_FLUSH ||
             event.kind == GS_EVENT_END)
        GS_TRY(gs_geofence_catch_up(self, task));
    return gs_follower_control(node, event, task);
}

static size_t bytes(gs_node *node) {
    const gs_geofence *self = (gs_geofence *)node;
    size_t total = gs_follower_bytes(node) + self->last_rows.capacity;
    for (size_t i = 0; i < self->version_count; i++)
        total += gs_fences_bytes(self->versions[i].fences);
    return total;
}

static void release(void *node) {
    gs_geofence *self = node;
    gs_follower_release(node);
    for (size_t i = 0; i < self->version_count; i++)
        gs_fences_free(self->versions[i].fences);
    gs_passages_free(&self->passages);
    gs_buffer_free(&self->last_rows);
    gs_buffer_free(&self->visits);
}

static const gs_follower_kind geofence_kind = {
    sizeof(gs_visitor), .meet = meet, .ring = ring, .prepare = prepare, .release = drop_visits,
};

static const gs_operator geofence_operator = {
    .name = "geofence",
    .remedy = "let silent objects go, as in timeout => '30 minutes', or select fewer columns",
    .explain = explain,
    .start = start,
    .process = gs_defer_batch,
    .commit = commit,
    .control = control,
    .bytes = bytes,
    .state = {"geofence", 1, GS_STATE_HOLDS_ROWS},
    .save = gs_geofence_save,
    .load = gs_geofence_load,
    .release = release,
};

gs_node *gs_geofence_new(gs_arena *arena, gs_node *input, gs_following following,
                         gs_geofencing plan) {
    static const gs_field own[GS_FENCE_COLUMNS] = {
        {"event", .type = GS_TEXT},
        {"fence", GS_VARIANT, .flags = GS_FIELD_OBJECT | GS_FIELD_LACKS_GEOM},
        {"duration_s", .type = GS_DOUBLE}};
    gs_geofence *self = gs_follower_new(arena, sizeof *self, &geofence_operator, &geofence_kind,
                                        input, NULL, following);
    GS_TRY(self);
    gs_node *node = &self->follower.node;
    int width = (int)input->schema.count;
    self->plan = plan;
    self->columns = (gs_fence_columns){width + GS_FENCE, width + GS_FENCE_COLUMNS};
    for (size_t i = 0; i < GS_COUNT(own); i++)
        GS_TRY(gs_node_add_column(node, arena, own[i]));
    return gs_table_add_columns(plan.table, node, arena) ? node : NULL;
}
