/* ORDER BY, LIMIT and OFFSET. */
#include "operator/stateless.h"
#include "sql/select_window.h"

bool gs_widening_begin(gs_widening *map, gs_query *query) {
    gs_arena *arena = query->binder.builder.arena;
    const gs_schema *input = &query->relation->node->schema;
    *map = (gs_widening){.query = query};
    for (size_t i = 0; i < input->count; i++) {
        gs_field field = input->fields[i];
        field.flags |= GS_FIELD_HIDDEN;
        const gs_expr *column = gs_bind_column(&query->binder, (int)i);
        GS_TRY(column && gs_expr_list_add(&map->exprs, arena, column) &&
               GS_APPEND(arena, map->schema.fields, map->schema.count, field));
    }
    return true;
}

bool gs_widening_move(gs_widening *map, const gs_expr **expr, const char *name) {
    const gs_builder *builder = &map->query->binder.builder;
    if (!(*expr)->arg_count)
        return true;
    int column = gs_expr_list_find(&map->exprs, *expr);
    if (column == GS_NOT_FOUND) {
        column = (int)map->exprs.count;
        GS_TRY(gs_expr_list_add(&map->exprs, builder->arena, *expr) &&
               GS_APPEND(builder->arena, map->schema.fields, map->schema.count,
                         gs_expr_field(*expr, name)));
    }
    return (*expr = gs_build_column(builder, column, &map->schema.fields[column]));
}

bool gs_widening_end(gs_widening *map) {
    gs_plan *plan = map->query->binder.plan;
    gs_relation *relation = map->query->relation;
    return map->exprs.count == relation->node->schema.count ||
           gs_relation_extend(
               plan, relation,
               gs_map_new(&plan->arena, relation->node, &map->schema, map->exprs.items));
}

static bool compute_before_sort(gs_query *query) {
    gs_binder *binder = &query->binder;
    gs_widening map;
    GS_TRY(gs_widening_begin(&map, query));
    for (size_t i = 0; i < binder->output_count; i++)
        GS_TRY(gs_widening_move(&map, &binder->outputs[i].expr, binder->outputs[i].field.name));
    for (gs_sort_key *key = query->ordering.keys;
         key < query->ordering.keys + query->ordering.key_count; key++)
        GS_TRY(gs_expr_list_find(&map.exprs, key->expr) == GS_NOT_FOUND ||
               gs_widening_move(&map, &key->expr, NULL));
    return gs_widening_end(&map);
}

bool gs_query_order(gs_query *query) {
    gs_plan *plan = query->binder.plan;
    gs_relation *relation = query->relation;
    gs_ordering *by = &query->ordering;
    by->limit = query->select->limit;
    by->offset = query->select->offset;
    by->window = query->select->window.kind != GS_WINDOW_NONE ? query->reduction.window
                                                              : relation->snapshots;
    /* A keyed window has one row, so there is nothing to order within it. */
    if (gs_window_is_keyed(&by->window))
        by->window = (gs_window){0};
    by->time_column =
        relation->roles[by->window.kind == GS_WINDOW_HOPPING ? GS_ROLE_WINDOW_START : GS_ROLE_TIME];
    by->has_results = query->is_grouped;
    by->is_running = relation->is_running;
    if (!by->key_count && by->limit == GS_NO_LIMIT && !by->offset)
        return true;
    if (by->window.kind != GS_WINDOW_NONE && relation->has_own_time)
        return gs_invalid(
            plan->error, query->select->at,
            "snapshots are told apart by their event_time, which was replaced; sort before that");
    GS_TRY(gs_plan_read_sample(plan, relation, (gs_window){0}, query->select->at));
    if (relation->sampling)
        relation->sample_spoiler = "ORDER BY or LIMIT";
    relation->sampling = NULL;
    relation->is_sorted |= by->key_count && by->window.kind == GS_WINDOW_NONE && !by->is_running;
    bool holds_rows = by->key_count || by->window.kind != GS_WINDOW_NONE || by->is_running;
    GS_TRY(!holds_rows || query->is_grouped || compute_before_sort(query));
    return gs_relation_extend(
        plan, relation,
        holds_rows ? gs_sort_new(&plan->arena, relation->node, *by)
                   : gs_limit_new(&plan->arena, relation->node, by->limit, by->offset));
}
