#include "operator/window.h"

#include "base/cpu.h"
#include "base/sort.h"

/* Days and months vary in length, so a size a little over the advance may still leave gaps. */
#define MOST_OVERLAP_WITH_GAPS 2.5

typedef struct {
    gs_node node;
    gs_window window;
    int time_column, census_time_column;
    const char *at;
} windower;

static int64_t within_range(int64_t time_us) {
    return GS_MAX(GS_MIN(time_us, GS_TIME_MAX_US), GS_TIME_MIN_US);
}

static double rough_length_us(gs_period period) {
    double days = 365.25 / 12 * (double)period.months + (double)(7 * period.weeks + period.days);
    return days * (double)GS_DAY_US + (double)period.fixed_us;
}

double gs_window_overlap(const gs_window *window) {
    return window->step_rows ? (double)window->size_rows / (double)window->step_rows
                             : rough_length_us(window->size) / rough_length_us(window->step);
}

gs_time_span gs_window_pane(const gs_window *window, int64_t time_us) {
    if (window->kind == GS_WINDOW_NONE)
        return (gs_time_span){INT64_MIN, INT64_MAX};
    return window->kind == GS_WINDOW_HOPPING
               ? gs_hop_pane(window, within_range(time_us))
               : gs_period_span(window->step, window->zone, within_range(time_us));
}

/* Times mostly come in runs that share a pane. */
static bool move_pane(const gs_window *window, gs_time_span *pane, int64_t time_us) {
    bool moves = time_us < pane->start_us || time_us >= pane->end_us;
    if (moves)
        *pane = gs_window_pane(window, time_us);
    return moves;
}

int64_t *gs_window_starts(const gs_window *window, const int64_t *times_us, size_t count,
                          gs_arena *arena) {
    int64_t *starts = GS_ARRAY(arena, int64_t, count);
    gs_time_span pane = {0, 0};
    for (size_t i = 0; starts && i < count; i++) {
        move_pane(window, &pane, times_us[i]);
        starts[i] = pane.start_us;
    }
    return starts;
}

bool gs_window_equal(const gs_window *a, const gs_window *b) {
    return a->kind == b->kind && !memcmp(&a->step, &b->step, sizeof a->step) &&
           !memcmp(&a->size, &b->size, sizeof a->size) && a->step_rows == b->step_rows &&
           a->size_rows == b->size_rows && a->silence_us == b->silence_us;
}

static void write_length(gs_buffer *out, gs_period period, int64_t rows) {
    int64_t count = period.months + period.weeks + period.days + rows;
    const char *unit = period.months ? "month" : period.weeks ? "week" : rows ? "row" : "day";
    if (count)
        gs_buffer_printf(out, "%lld %s%s", (long long)count, unit, count > 1 ? "s" : "");
    else
        gs_duration_write_words(out, period.fixed_us);
}

void gs_window_write(gs_buffer *out, const gs_window *window) {
    static const char *const names[] = {[GS_WINDOW_TUMBLING] = "tumbling, ",
                                        [GS_WINDOW_HOPPING] = "hopping, ",
                                        [GS_WINDOW_CUMULATIVE] = "cumulative, every ",
                                        [GS_WINDOW_SESSION] = "session",
                                        [GS_WINDOW_UNTIL] = "until a condition"};
    gs_buffer_add_string(out, names[window->kind]);
    if (window->kind == GS_WINDOW_HOPPING) {
        write_length(out, window->size, window->size_rows);
        gs_buffer_add_string(out, ", every ");
    }
    if (window->kind != GS_WINDOW_SESSION && window->kind != GS_WINDOW_UNTIL)
        write_length(out, window->step, window->step_rows);
    if (window->silence_us) {
        gs_buffer_add_string(out, window->kind == GS_WINDOW_SESSION ? ", gap " : ", time-out ");
        gs_duration_write_words(out, window->silence_us);
    }
    if (!gs_window_is_keyed(window))
        gs_buffer_printf(out, ", %s", gs_zone_name(window->zone));
}

int64_t gs_window_longest_us(const gs_window *window) {
    if (gs_window_is_keyed(window) || window->kind == GS_WINDOW_CUMULATIVE)
        return GS_LATENESS_ALL;
    gs_period size = window->kind == GS_WINDOW_HOPPING ? window->size : window->step;
    int64_t days = 31 * size.months + 7 * size.weeks + size.days;
    return days ? (days + 1) * GS_DAY_US : size.fixed_us; /* the clocks may change */
}

int64_t gs_window_closing(const gs_window *window, gs_event event) {
    if (event.kind == GS_EVENT_END)
        return INT64_MAX;
    if (event.kind != GS_EVENT_WATERMARK || event.time_us < GS_TIME_MIN_US)
        return INT64_MIN;
    if (window->kind != GS_WINDOW_HOPPING)
        return gs_window_pane(window, event.time_us).start_us;
    return gs_hop_before(window, gs_hop_ending_after(window, within_range(event.time_us))).end_us;
}

/* A hopping window's rows come out at its end, so none that is held is behind the watermark. */
bool gs_window_forward(gs_node *node, const gs_window *window, gs_event event, gs_task *task) {
    if (event.kind != GS_EVENT_WATERMARK || window->kind == GS_WINDOW_HOPPING)
        return gs_emit_event(node, event, task);
    int64_t closed_us = gs_window_closing(window, event);
    return closed_us == INT64_MIN || gs_emit_watermark(node, closed_us, task);
}

/* By the calendar, several hopping windows may end together. */
bool gs_window_announce(gs_node *node, const gs_window *window, gs_time_span closed,
                        gs_task *task) {
    bool is_shared =
        window->kind == GS_WINDOW_HOPPING && gs_hop_after(window, closed).end_us == closed.end_us;
    return window->kind == GS_WINDOW_NONE || is_shared ||
           gs_emit_watermark(node, closed.end_us, task);
}

/* It is overdue by all that it is behind the watermark, not just by what this window lacked: other
 * windows, which may be smaller, would have to let it in too. */
bool gs_report_late(const char *cause, gs_batch *batch, size_t row, int64_t time_us,
                    int64_t watermark_us, gs_context *context) {
    gs_time_write(&context->text, time_us);
    gs_finding *finding =
        gs_context_report(context, GS_FINDING_LATE, gs_batch_record(batch, row),
                          "the record of %s is late: %s", gs_buffer_string(&context->text), cause);
    context->text.size = 0;
    GS_TRY(finding);
    finding->overdue_us = watermark_us - time_us;
    return true;
}

GS_VECTORISED static bool is_any_behind(const int64_t *times_us, const int64_t *watermarks_us,
                                        size_t count) {
    int64_t behind = 0;
    for (size_t row = 0; row < count; row++)
        behind |= watermarks_us[row] > times_us[row];
    return behind;
}

const uint32_t *gs_window_admit(const gs_window *window, gs_batch *batch, int time_column,
                                gs_context *context, size_t *count) {
    const gs_column *times = gs_batch_column(batch, time_column, context);
    const gs_column *watermarks = times ? gs_batch_column(batch, GS_ROW_WATERMARK, context) : NULL;
    uint32_t *rows = gs_row_numbers(context->arena, batch->count);
    GS_TRY(watermarks && rows);
    bool hops = window && window->kind == GS_WINDOW_HOPPING;
    bool has_gaps = hops && gs_window_overlap(window) < MOST_OVERLAP_WITH_GAPS;
    *count = batch->count;
    if (!has_gaps && !times->nulls && !is_any_behind(times->integers, watermarks->integers, *count))
        return rows;
    const char *cause = hops     ? "the first of its windows had closed"
                        : window ? "its window had closed"
                                 : "the watermark had passed it";
    gs_time_span pane = {0, 0}, first = pane; /* the first window of that pane */
    size_t kept = 0;
    for (size_t row = 0; row < batch->count; row++) {
        int64_t time_us = times->integers[row], watermark_us = watermarks->integers[row];
        if (gs_column_is_null(times, row)) {
            GS_TRY(gs_context_report(context, GS_FINDING_REJECTED, gs_batch_record(batch, row),
                                     "the record has no time, so it %s",
                                     window ? "belongs to no window" : "cannot be put in order"));
            continue;
        }
        if (watermark_us <= time_us && !has_gaps) {
            rows[kept++] = (uint32_t)row;
            continue;
        }
        if (window && move_pane(window, &pane, time_us))
            first = hops ? gs_hop_ending_after(window, time_us) : pane;
        if (window && time_us < first.start_us)
            continue;
        if (!window || watermark_us >= first.end_us)
            GS_TRY(gs_report_late(cause, batch, row, time_us, watermark_us, context));
        else
            rows[kept++] = (uint32_t)row;
    }
    *count = kept;
    return rows;
}

const gs_census *gs_window_admit_census(const gs_window *window, const gs_census *census,
                                        int time_column, gs_context *context) {
    size_t count, all = census->population->count;
    const uint32_t *rows =
        gs_window_admit(window, census->population, time_column, context, &count);
    if (!rows || count == all)
        return rows ? census : NULL;
    gs_census *admitted = GS_NEW(context->arena, gs_census);
    uint8_t *fates = GS_ARRAY(context->arena, uint8_t, all);
    GS_TRY(admitted && fates);
    memset(fates, GS_EXCLUDED, all);
    for (size_t i = 0; i < count; i++)
        fates[rows[i]] = census->fates[rows[i]];
    *admitted = *census;
    admitted->fates = fates;
    return admitted;
}

static void explain(const gs_node *node, gs_buffer *out) {
    gs_window_write(out, &((const windower *)node)->window);
}

static bool start(gs_node *node, const gs_start *run) {
    const windower *self = (windower *)node;
    const uint8_t *bounds_needed = node->needed + node->input->schema.count;
    bool is_keyed = gs_window_is_keyed(&self->window);
    if ((is_keyed || self->window.kind == GS_WINDOW_HOPPING) &&
        (bounds_needed[0] || bounds_needed[1]))
        return gs_invalid(&run->context->error, self->at,
                          "%s, so window_start and window_end cannot stand in ON, WHERE, an "
                          "aggregate or a key; use them in the select list, HAVING or ORDER BY",
                          is_keyed ? "this window's bounds are not known when a record comes"
                                   : "a record is in several of these windows");
    gs_node_need_passed(node);
    if (!is_keyed) {
        node->input->needed[self->time_column] = 1;
        node->needs_watermarks = true;
    }
    return true;
}

static const gs_column *fill(gs_batch *batch, gs_request request, gs_context *context) {
    const windower *self = batch->owner;
    int start_column = (int)self->node.input->schema.count;
    if (request.column < start_column)
        return gs_batch_ask_parent(batch, request, context);
    bool wants_start = request.column == start_column;
    request.column = self->time_column;
    request.type = GS_NULL;
    const gs_column *times = gs_batch_ask_parent(batch, request, context);
    gs_column *out = gs_column_new(context->arena, GS_TIMESTAMP, request.count);
    GS_TRY(times && out);
    gs_time_span pane = {0, 0};
    for (size_t i = 0; i < request.count; i++) {
        move_pane(&self->window, &pane, times->integers[i]);
        out->integers[i] = wants_start ? GS_MAX(pane.start_us, GS_TIME_MIN_US)
                                       : GS_MIN(pane.end_us, GS_TIME_MAX_US);
    }
    return out;
}

static bool process(gs_node *node, gs_batch *batch, gs_task *task) {
    const windower *self = (windower *)node;
    size_t count;
    const uint32_t *rows =
        gs_window_admit(&self->window, batch, self->time_column, &task->context, &count);
    return rows && gs_emit(node,
                           gs_batch_derive(&task->context, batch,
                                           count < batch->count ? rows : NULL, count, fill, self),
                           task);
}

static bool pass_census(gs_node *node, const gs_census *census, gs_task *task) {
    const windower *self = (windower *)node;
    census =
        gs_window_admit_census(&self->window, census, self->census_time_column, &task->context);
    return census && gs_emit_census(node, census, task);
}

static const gs_operator window_operator = {
    .name = "window",
    .explain = explain,
    .start = start,
    .process = process,
    .census = pass_census,
};

static const gs_operator keyed_operator = {.name = "window", .explain = explain, .start = start};

gs_node *gs_window_new(gs_arena *arena, gs_node *input, gs_window window, int time_column,
                       int census_time_column, const char *at) {
    windower *self =
        gs_node_new(arena, sizeof *self,
                    gs_window_is_keyed(&window) ? &keyed_operator : &window_operator, input, NULL);
    GS_TRY(self);
    self->at = at;
    self->window = window;
    self->time_column = time_column;
    self->census_time_column = census_time_column;
    gs_field start_field = {"window_start", GS_TIMESTAMP, .flags = GS_FIELD_HIDDEN};
    gs_field end_field = {"window_end", GS_TIMESTAMP, .flags = GS_FIELD_HIDDEN};
    GS_TRY(gs_node_add_column(&self->node, arena, start_field) &&
           gs_node_add_column(&self->node, arena, end_field));
    return &self->node;
}
