/* min_per_cell: for each pane and cell that has too few drawn records, holds the passed-over ones
 * with the smallest draws. Candidates pile up and are thinned now and then, which also lowers the
 * draw that a later one must beat. */
#include "base/keymap.h"
#include "base/sort.h"
#include "operator/mergeable.h"
#include "operator/panes.h"
#include "operator/sample.h"
#include "stats/draw.h"

/* Held rows have the sampler's columns, and then these. */
enum { CELL, DRAW, FRACTION, OWN_COLUMNS };
enum { FEWEST_TO_THIN = 1024 };

typedef struct {
    uint64_t drawn;
    int64_t to_beat;
} cell_state;

typedef struct {
    gs_pane pane;
    gs_keymap cells;
    gs_buffer states;
    gs_rows held;
    size_t thinned_count;
} reserve;

typedef struct {
    gs_node node;
    const gs_sampling *design;
    gs_type *types;
    gs_panes panes;
    gs_panes so_far; /* of a cumulative window: one pane, that the closed ones are merged into */
    gs_window whole;
    gs_slider slider; /* of a hopping window */
    uint64_t emitted;
} reservoir;

static bool init_reserve(void *pane, const void *owner) {
    const reservoir *self = owner;
    reserve *made = pane;
    made->cells.width = 1;
    return gs_rows_init(&made->held, self->types, self->node.schema.count + OWN_COLUMNS);
}

static void release_reserve(void *pane) {
    reserve *old = pane;
    gs_keymap_free(&old->cells);
    gs_buffer_free(&old->states);
    gs_rows_free(&old->held);
}

static size_t reserve_bytes(const void *pane) {
    const reserve *kept = pane;
    return gs_keymap_bytes(&kept->cells) + kept->states.capacity + gs_rows_bytes(&kept->held);
}

static cell_state *state_of(reserve *pane, uint64_t cell) {
    uint32_t id;
    GS_TRY(gs_keymap_add(&pane->cells, &cell, &id));
    if (id * sizeof(cell_state) == pane->states.size)
        gs_buffer_add(&pane->states, &(cell_state){0, INT64_MAX}, sizeof(cell_state));
    return pane->states.failed ? NULL : (cell_state *)pane->states.data + id;
}

static void save_reserve(const void *pane, gs_buffer *out) {
    const reserve *kept = pane;
    gs_save_word(out, kept->cells.count);
    for (size_t id = 0; id < kept->cells.count; id++) {
        gs_save_word(out, *gs_keymap_key(&kept->cells, id));
        gs_save_word(out, ((const cell_state *)kept->states.data)[id].drawn);
    }
    gs_rows_save(&kept->held, out);
}

static bool load_reserve(void *pane, gs_cursor *in) {
    for (uint64_t left = gs_load_word(in); left && !in->failed; left--) {
        cell_state *state = state_of(pane, gs_load_word(in));
        GS_TRY(state);
        state->drawn += gs_load_word(in);
    }
    return gs_rows_load(&((reserve *)pane)->held, in);
}

static const gs_column *own_column(const gs_rows *held, size_t which) {
    return &held->columns[held->width - OWN_COLUMNS + which];
}

static int by_cell_and_draw(const void *user, uint32_t a, uint32_t b) {
    const int64_t *cells = own_column(user, CELL)->integers,
                  *draws = own_column(user, DRAW)->integers;
    return cells[a] != cells[b] ? GS_ORDER(cells[a], cells[b]) : GS_ORDER(draws[a], draws[b]);
}

static bool thin(const reservoir *self, reserve *pane, gs_arena *arena) {
    gs_rows *held = &pane->held;
    uint32_t *order = gs_sort_rows(arena, held->count, held->count, by_cell_and_draw, held);
    GS_TRY(order);
    const int64_t *cells = own_column(held, CELL)->integers;
    size_t kept = 0, rank = 0;
    for (size_t i = 0, previous = 0; i < held->count; i++) {
        uint32_t row = order[i];
        rank = i && cells[row] == cells[previous] ? rank + 1 : 1;
        previous = row;
        cell_state *state = state_of(pane, (uint64_t)cells[row]);
        GS_TRY(state);
        if (state->drawn + rank <= self->design->min_per_cell)
            order[kept++] = row;
        if (state->drawn + rank == self->design->min_per_cell)
            state->to_beat = own_column(held, DRAW)->integers[row];
    }
    pane->thinned_count = kept;
    return gs_rows_retain(held, order, kept);
}

static bool is_due_for_thinning(const reserve *pane) {
    return pane->held.count >= 2 * pane->thinned_count + FEWEST_TO_THIN;
}

static void explain(const gs_node *node, gs_buffer *out) {
    const gs_sampling *design = ((const reservoir *)node)->design;
    gs_buffer_printf(out, "%zu", design->min_per_cell);
    if (design->window.kind != GS_WINDOW_NONE) {
        gs_buffer_add_string(out, " in each window: ");
        gs_window_write(out, &design->window);
    }
}

static bool start(gs_node *node, const gs_start *run) {
    reservoir *self = (reservoir *)node;
    size_t width = node->schema.count;
    gs_node_need_passed(node);
    GS_TRY(self->types = GS_ARRAY(run->arena, gs_type, width + OWN_COLUMNS));
    gs_node_held_types(node, self->types);
    self->types[width + CELL] = self->types[width + DRAW] = GS_INT;
    self->types[width + FRACTION] = GS_DOUBLE;
    return true;
}

static bool pass_census(gs_node *node, const gs_census *census, gs_task *task) {
    const gs_sampling *design = ((reservoir *)node)->design;
    if (design->window.kind != GS_WINDOW_NONE)
        GS_TRY(census = gs_window_admit_census(&design->window, census, design->time_column,
                                               &task->context));
    return gs_defer(node, (void *)census, task) && gs_emit_census(node, census, task);
}

typedef struct {
    uint32_t *rows;
    reserve **panes;
    gs_column *own[OWN_COLUMNS];
    size_t count;
} candidates;

static bool count_and_pick(reservoir *self, const gs_census *census, candidates *picked,
                           gs_context *context) {
    const gs_sampling *design = self->design;
    gs_batch *population = census->population;
    const gs_column *identities = gs_batch_column(population, GS_ROW_IDENTITY, context);
    const gs_column *times = design->window.kind == GS_WINDOW_NONE
                                 ? identities
                                 : gs_batch_column(population, design->time_column, context);
    GS_TRY(identities && times);
    for (size_t row = 0; row < population->count; row++) {
        if (census->fates[row] == GS_EXCLUDED)
            continue;
        reserve *pane = gs_panes_at(&self->panes, times == identities ? 0 : times->integers[row]);
        cell_state *state = pane ? state_of(pane, census->cells[row]) : NULL;
        GS_TRY(state);
        state->drawn += census->fates[row] == GS_DRAWN;
        if (census->fates[row] == GS_DRAWN || state->drawn >= design->min_per_cell)
            continue;
        int64_t draw = gs_draw(design->seed, (uint64_t)identities->integers[row]);
        size_t at = picked->count;
        picked->rows[at] = (uint32_t)row;
        picked->panes[at] = pane;
        picked->own[CELL]->integers[at] = (int64_t)census->cells[row];
        picked->own[DRAW]->integers[at] = draw;
        picked->own[FRACTION]->reals[at] = gs_census_fraction(census, row);
        picked->count += draw < state->to_beat;
    }
    return true;
}

static const gs_column **columns_of(const reservoir *self, gs_batch *population,
                                    const candidates *picked, gs_context *context) {
    size_t weight_column = self->node.schema.count - 1;
    const gs_column **columns =
        GS_ZEROED(context->arena, const gs_column *, weight_column + 1 + OWN_COLUMNS);
    GS_TRY(columns);
    for (size_t i = 0; i < weight_column; i++)
        if (self->node.needed[i])
            GS_TRY(columns[i] = gs_batch_take(
                       population,
                       (gs_request){(int)i, .rows = picked->rows, .count = picked->count},
                       context));
    GS_TRY(columns[weight_column] =
               gs_column_repeat(context->arena, GS_DOUBLE, gs_value_double(0), picked->count));
    for (size_t i = 0; i < OWN_COLUMNS; i++)
        columns[weight_column + 1 + i] = picked->own[i];
    return columns;
}

static bool commit(gs_node *node, void *deferred, gs_task *task) {
    reservoir *self = (reservoir *)node;
    const gs_census *census = deferred;
    gs_arena *arena = task->context.arena;
    size_t most = census->population->count;
    candidates picked = {GS_ARRAY(arena, uint32_t, most),
                         GS_ARRAY(arena, reserve *, most),
                         {gs_column_new(arena, GS_INT, most), gs_column_new(arena, GS_INT, most),
                          gs_column_new(arena, GS_DOUBLE, most)},
                         0};
    GS_TRY(picked.rows && picked.panes && picked.own[CELL] && picked.own[DRAW] &&
           picked.own[FRACTION]);
    GS_TRY(count_and_pick(self, census, &picked, &task->context));
    const gs_column **columns = columns_of(self, census->population, &picked, &task->context);
    GS_TRY(columns);
    for (uint32_t i = 0; i < picked.count; i++) {
        reserve *pane = picked.panes[i];
        GS_TRY(gs_rows_append(&pane->held, columns, &i, 1));
        if (is_due_for_thinning(pane))
            GS_TRY(thin(self, pane, arena));
        gs_panes_measure(&self->panes, pane);
    }
    return true;
}

static bool absorb(reserve *into, const reserve *from, gs_arena *arena) {
    for (size_t id = 0; id < from->cells.count; id++) {
        cell_state *state = state_of(into, *gs_keymap_key(&from->cells, id));
        GS_TRY(state);
        state->drawn += ((const cell_state *)from->states.data)[id].drawn;
    }
    const gs_column **columns = gs_rows_columns(&from->held, arena);
    return columns && gs_rows_append(&into->held, columns, NULL, from->held.count);
}

static bool merge_reserves(void *into, const void *from, const void *owner) {
    gs_arena arena = {0};
    bool is_merged =
        absorb(into, from, &arena) && (!is_due_for_thinning(into) || thin(owner, into, &arena));
    gs_arena_free(&arena);
    return is_merged;
}

static const gs_pane_kind reserves = {sizeof(reserve),        init_reserve, release_reserve,
                                      reserve_bytes,          save_reserve, load_reserve,
                                      .merge = merge_reserves};

static bool emit_held(reservoir *self, const gs_rows *held, int64_t time_us, gs_task *task) {
    gs_context *context = &task->context;
    gs_batch *population = gs_rows_batch(held, NULL, held->count, self->emitted, context);
    gs_census *census = GS_NEW(context->arena, gs_census);
    uint8_t *fates = GS_ARRAY(context->arena, uint8_t, held->count);
    GS_TRY(population && census && fates);
    memset(fates, GS_EXTRA, held->count);
    *census = (gs_census){population,
                          (const uint64_t *)own_column(held, CELL)->integers,
                          fates,
                          own_column(held, FRACTION)->reals,
                          .has_extras = true,
                          .extras_time_us = time_us};
    population->census = census;
    self->emitted += held->count;
    return !held->count ||
           (gs_emit_census(&self->node, census, task) && gs_emit(&self->node, population, task));
}

static bool hops(const reservoir *self) {
    return self->design->window.kind == GS_WINDOW_HOPPING;
}

/* Counts the pane's extras once, however many windows they may serve. */
static bool seal(reservoir *self, reserve *pane, gs_task *task) {
    gs_slice slice = gs_slice_begin(task);
    GS_TRY(thin(self, pane, task->context.arena));
    task->context.counters.sampled += pane->held.count;
    gs_panes_measure(&self->panes, pane);
    return gs_slice_end(task, slice);
}

static bool close_window(reservoir *self, reserve *pane, gs_task *task) {
    gs_time_span span = pane->pane.span;
    gs_slice slice = gs_slice_begin(task);
    gs_arena *arena = task->context.arena;
    GS_TRY(!hops(self) || thin(self, pane, arena));
    if (self->design->window.kind == GS_WINDOW_CUMULATIVE) {
        reserve *so_far = gs_panes_at(&self->so_far, 0);
        GS_TRY(so_far && absorb(so_far, pane, arena) && thin(self, so_far, arena));
        gs_panes_measure(&self->so_far, so_far);
        pane = so_far;
    }
    return emit_held(self, &pane->held, hops(self) ? span.start_us : span.end_us - 1, task) &&
           gs_slice_end(task, slice) &&
           gs_window_announce(&self->node, &self->design->window, span, task);
}

static bool close_panes(reservoir *self, int64_t closed_us, gs_task *task) {
    for (reserve *pane; (pane = gs_panes_take(&self->panes, closed_us));) {
        bool is_closed = seal(self, pane, task) && close_window(self, pane, task);
        gs_panes_discard(&self->panes, pane);
        GS_TRY(is_closed);
    }
    return true;
}

static bool close_hops(reservoir *self, int64_t closed_us, gs_task *task) {
    for (reserve *pane; (pane = gs_panes_take(&self->panes, closed_us));)
        GS_TRY(gs_slider_add(&self->slider, pane) && seal(self, pane, task));
    for (void *hop;;) {
        GS_TRY(gs_slider_next(&self->slider, closed_us, &hop));
        if (!hop)
            return true;
        bool is_closed = close_window(self, hop, task);
        gs_panes_discard(&self->panes, hop);
        GS_TRY(is_closed);
    }
}

static bool control(gs_node *node, gs_event event, gs_task *task) {
    reservoir *self = (reservoir *)node;
    const gs_window *window = &self->design->window;
    return (hops(self) ? close_hops : close_panes)(self, gs_window_closing(window, event), task) &&
           gs_window_forward(node, window, event, task);
}

static size_t bytes(gs_node *node) {
    return ((reservoir *)node)->panes.bytes + ((reservoir *)node)->so_far.bytes;
}

static bool save(gs_node *node, gs_buffer *out, gs_context *context) {
    (void)context;
    reservoir *self = (reservoir *)node;
    gs_save_word(out, self->emitted);
    gs_panes_save(&self->panes, out);
    gs_panes_save(&self->so_far, out);
    if (hops(self))
        gs_slider_save(&self->slider, out);
    return true;
}

static bool load(gs_node *node, gs_cursor *in, gs_context *context) {
    (void)context;
    reservoir *self = (reservoir *)node;
    self->emitted = gs_load_word(in);
    return gs_panes_load(&self->panes, in) && gs_panes_load(&self->so_far, in) &&
           (!hops(self) || gs_slider_load(&self->slider, in));
}

static void release(void *node) {
    gs_slider_free(&((reservoir *)node)->slider);
    gs_panes_free(&((reservoir *)node)->panes);
    gs_panes_free(&((reservoir *)node)->so_far);
}

static const gs_operator reservoir_operator = {
    .name = "min_per_cell",
    .remedy =
        "use fewer bits or a smaller min_per_cell, or set lateness so that windows close sooner",
    .explain = explain,
    .start = start,
    .census = pass_census,
    .commit = commit,
    .control = control,
    .bytes = bytes,
    .state = {"reservoir", 1, GS_STATE_HOLDS_ROWS},
    .save = save,
    .load = load,
    .release = release,
};

gs_node *gs_reservoir_new(gs_arena *arena, gs_node *sampler, const gs_sampling *design) {
    reservoir *self = gs_node_new(arena, sizeof *self, &reservoir_operator, sampler, NULL);
    GS_TRY(self);
    self->design = design;
    self->panes = (gs_panes){&reserves, &design->window, .owner = self};
    self->so_far = (gs_panes){&reserves, &self->whole, .owner = self};
    self->slider.panes = &self->panes;
    return &self->node;
}

bool gs_node_is_reservoir(const gs_node *node) {
    return node->op == &reservoir_operator;
}

void gs_reservoir_drop_late(gs_node *node, int64_t watermark_us) {
    reservoir *self = (reservoir *)node;
    int64_t closed_us = gs_window_closing(&self->design->window,
                                          (gs_event){GS_EVENT_WATERMARK, .time_us = watermark_us});
    for (void *pane; (pane = gs_panes_take(&self->panes, closed_us));)
        gs_panes_discard(&self->panes, pane);
}
