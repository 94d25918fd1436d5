/* GROUP BY and DISTINCT. */
#include "sql/plan_targets.h"
#include "sql/select_window.h"

typedef struct {
    gs_query *query;
    const gs_relation *input;
    gs_expr_list keys;
    const char *at; /* of the expression being restated */
} grouping;

static bool has_aggregates(const gs_select *select) {
    for (size_t i = 0; i < select->item_count; i++)
        if (gs_ast_has_aggregate(select->items[i].expr))
            return true;
    for (size_t i = 0; i < select->order_count; i++)
        if (gs_ast_has_aggregate(select->order[i].expr))
            return true;
    return select->group_count || select->groups_by_all || select->having;
}

bool gs_query_begin(gs_plan *plan, gs_query *query) {
    const gs_select *select = query->select;
    const gs_relation *relation = query->relation;
    bool aggregates = has_aggregates(select);
    if (aggregates && select->is_distinct)
        return gs_invalid(plan->error, select->at,
                          "DISTINCT cannot go with aggregates; apply it in an outer query");
    query->is_grouped = aggregates || select->is_distinct;
    gs_window window = select->window;
    window.zone = relation->zone;
    GS_TRY(gs_query_settle_window(plan, query, window, aggregates));
    query->reduction = (gs_reduction){.window = window,
                                      .time_column = relation->roles[GS_ROLE_TIME],
                                      .is_running = query->is_grouped && relation->is_live &&
                                                    select->window.kind == GS_WINDOW_NONE,
                                      .sampling = aggregates ? relation->sampling : NULL};
    query->binder = gs_binder_for(plan, relation, "this query");
    query->binder.reduction = aggregates ? &query->reduction : NULL;
    return true;
}

static int window_column(const grouping *work, const gs_expr *expr) {
    if (expr->kind != GS_EXPR_COLUMN || work->query->reduction.window.kind == GS_WINDOW_NONE)
        return GS_NO_COLUMN;
    if (expr->column == work->input->roles[GS_ROLE_WINDOW_START])
        return GS_WINDOW_START;
    return expr->column == work->input->roles[GS_ROLE_WINDOW_END] ? GS_WINDOW_END : GS_NO_COLUMN;
}

static int key_column(const grouping *work, const gs_expr *expr) {
    int key = gs_expr_list_find(&work->keys, expr);
    return key == GS_NOT_FOUND ? window_column(work, expr) : GS_FIXED_COLUMNS + key;
}

static bool is_window_column(void *work, int column) {
    return window_column(work, &(gs_expr){GS_EXPR_COLUMN, .column = column}) != GS_NO_COLUMN;
}

static bool add_key(grouping *work, const gs_expr *key, const char *at) {
    gs_plan *plan = work->query->binder.plan;
    GS_TRY(key);
    if (gs_expr_has_aggregate(key))
        return gs_invalid(plan->error, at, "an aggregate cannot stand in GROUP BY");
    /* Results are by window anyway. */
    bool is_of_window =
        key->kind != GS_EXPR_CONSTANT && gs_expr_columns(key, is_window_column, work);
    return is_of_window || key_column(work, key) != GS_NO_COLUMN ||
           gs_expr_list_add(&work->keys, &plan->arena, key);
}

static bool find_keys(grouping *work) {
    const gs_select *select = work->query->select;
    gs_binder binder = work->query->binder;
    binder.reduction = NULL;
    binder.prefers_outputs = false;
    binder.clause = "GROUP BY";
    for (size_t i = 0; i < select->group_count; i++)
        GS_TRY(add_key(work, gs_query_bind_item(work->query, &binder, select->groups[i]),
                       select->groups[i]->at));
    for (size_t i = 0; (select->groups_by_all || select->is_distinct) && i < binder.output_count;
         i++)
        if (!gs_expr_has_aggregate(binder.outputs[i].expr) &&
            !(work->query->reduction.measure_count &&
              binder.outputs[i].expr->kind == GS_EXPR_CONSTANT))
            GS_TRY(add_key(work, binder.outputs[i].expr, binder.outputs[i].at));
    return true;
}

/* A field that the first records lack is read from the whole message, but has its own name. */
static const char *field_of_message(const grouping *work, const gs_expr *expr) {
    GS_TRY(expr->kind == GS_EXPR_CALL && expr->arg_count == 2 &&
           strcmp(expr->function->name, "->") == 0);
    const gs_expr *message = expr->args[0], *name = expr->args[1];
    GS_TRY(message->kind == GS_EXPR_COLUMN && strcmp(message->name, "_message") == 0 &&
           name->kind == GS_EXPR_CONSTANT && name->type == GS_TEXT &&
           key_column(work, message) == GS_NO_COLUMN);
    return gs_arena_string(&work->query->binder.plan->arena, name->constant.text);
}

static const gs_expr *over_result(void *user, const gs_expr *expr) {
    const grouping *work = user;
    const gs_binder *binder = &work->query->binder;
    int column = expr->kind == GS_EXPR_CONSTANT ? GS_NO_COLUMN : key_column(work, expr);
    if (expr->kind == GS_EXPR_COLUMN && expr->column >= GS_RESULT_COLUMNS) {
        column = expr->column - GS_RESULT_COLUMNS;
        column += column < GS_FIXED_COLUMNS ? 0 : (int)work->keys.count;
    }
    if (column != GS_NO_COLUMN)
        return gs_bind_column(binder, column);
    const char *name = expr->kind == GS_EXPR_COLUMN ? expr->name : field_of_message(work, expr);
    GS_TRY(!name || gs_invalid(binder->plan->error, work->at,
                               work->query->select->is_distinct
                                   ? "with DISTINCT, %s must be selected"
                                   : "%s must be in GROUP BY, or inside an aggregate",
                               name));
    return expr;
}

static bool restate(grouping *work, const gs_expr **expr, const char *at) {
    work->at = at;
    return (*expr = gs_build_rewrite(&work->query->binder.builder, *expr, over_result, work));
}

static bool restate_all(grouping *work) {
    gs_query *query = work->query;
    gs_ordering *ordering = &query->ordering;
    for (size_t i = 0; i < query->binder.output_count; i++)
        GS_TRY(restate(work, &query->binder.outputs[i].expr, query->binder.outputs[i].at));
    GS_TRY(!query->having || restate(work, &query->having, query->select->having->at));
    for (size_t i = 0; i < ordering->key_count; i++)
        GS_TRY(restate(work, &ordering->keys[i].expr, query->select->order[i].expr->at));
    /* Ties go by the keys, so that the order never depends on which thread met a group first. */
    for (size_t k = 0; query->reduction.is_sorted_later && k < work->keys.count; k++) {
        gs_sort_key key = {.expr = gs_bind_column(&query->binder, GS_FIXED_COLUMNS + (int)k)};
        GS_TRY(key.expr &&
               GS_APPEND(query->binder.builder.arena, ordering->keys, ordering->key_count, key));
    }
    return true;
}

static bool is_no_mean(void *binder, int column) {
    const gs_measure *measure =
        gs_bind_measure_of(binder, &(gs_expr){GS_EXPR_COLUMN, .column = column});
    return !measure || gs_measure_estimator(measure) < GS_ESTIMATE_MEAN;
}

static bool is_not_sampled_rows(void *unused, int column) {
    (void)unused;
    return column != GS_RESULT_COLUMNS + GS_SAMPLED_ROWS;
}

/* A query that follows the warning's advice does not get it. */
static void warn_of_ranking_by_mean(gs_query *query) {
    const gs_sampling *design = query->reduction.sampling;
    if ((design->fraction == 1 && !design->fractions && !design->targets) ||
        !query->ordering.key_count ||
        gs_expr_columns(query->ordering.keys[0].expr, is_no_mean, &query->binder) ||
        (query->having && !gs_expr_columns(query->having, is_not_sampled_rows, NULL)))
        return;
    gs_log_write(query->binder.builder.log, GS_LOG_WARNING,
                 "ranking by an estimated mean favours small groups with a lucky sample; rank by "
                 "ci_low() or ci_high() of it, or add HAVING sampled_rows >= 30");
}

static bool check_input(const gs_query *query) {
    const gs_relation *input = query->relation;
    gs_error *error = query->binder.plan->error;
    if (input->is_running || input->snapshots.kind != GS_WINDOW_NONE)
        return gs_invalid(error, query->select->at,
                          "this input is a series of snapshots, each replacing the last, so "
                          "aggregating it would count records many times; aggregate its source");
    return !input->sample_spoiler || query->select->is_distinct ||
           gs_invalid(
               error, query->select->at,
               "after %s a sample's weights would give a wrong answer; sample the result instead",
               input->sample_spoiler);
}

bool gs_query_reduce(gs_query *query) {
    gs_plan *plan = query->binder.plan;
    gs_reduction *reduction = &query->reduction;
    const gs_relation input = *query->relation;
    grouping work = {query, .input = &input};
    const gs_expr *until = NULL;
    GS_TRY(check_input(query) && find_keys(&work) &&
           (!query->select->until || (until = gs_query_bind_until(query))));
    if (reduction->sampling && work.keys.count)
        warn_of_ranking_by_mean(query);
    reduction->keys = work.keys.items;
    reduction->key_count = work.keys.count;
    reduction->is_sorted_later = query->ordering.key_count;
    GS_TRY(gs_plan_read_sample(plan, &input, reduction->window, query->select->at));
    GS_TRY(!reduction->sampling || gs_plan_sample_groups(plan, &input, reduction));

    gs_returned_rows *returned = GS_NEW(&plan->arena, gs_returned_rows);
    gs_node *gauged = returned ? gs_query_gauge(query, returned) : NULL;
    GS_TRY(gauged);
    gs_node *node = gs_window_is_keyed(&reduction->window)
                        ? gs_query_keyed_window(query, until)
                        : gs_reduce_new(&plan->arena, gauged, reduction);
    GS_TRY(node);

    bool has_window = reduction->window.kind != GS_WINDOW_NONE;
    bool has_time = has_window && reduction->time_column != GS_NO_COLUMN;
    gs_relation *result = query->relation;
    *result = (gs_relation){
        .roles = {[GS_ROLE_GEOM] = GS_NO_COLUMN,
                  [GS_ROLE_TIME] = has_time ? GS_RESULT_TIME : GS_NO_COLUMN,
                  [GS_ROLE_WINDOW_START] = has_window ? GS_WINDOW_START : GS_NO_COLUMN,
                  [GS_ROLE_WINDOW_END] = has_window ? GS_WINDOW_END : GS_NO_COLUMN,
                  [GS_ROLE_EMITTED_AT] = reduction->is_running ? GS_EMITTED_AT : GS_NO_COLUMN,
                  [GS_ROLE_WEIGHT] = GS_NO_COLUMN},
        .depth = result->depth,
        .zone = input.zone,
        .lateness_us = input.lateness_us,
        .is_live = input.is_live,
        .is_running = reduction->is_running};
    gs_relation_scatter(result, gs_window_longest_us(&reduction->window));
    if (reduction->window.kind == GS_WINDOW_CUMULATIVE)
        result->snapshots = reduction->window;
    if (query->select->is_distinct && (input.sampling || input.sample_spoiler))
        result->sample_spoiler = "DISTINCT";
    GS_TRY(gs_relation_extend(plan, result, node) && restate_all(&work));
    gs_query_tell_gauge(query, returned);
    return true;
}
