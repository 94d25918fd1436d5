/* The select list, and the columns that a SELECT adds to it. */
#include "operator/stateless.h"
#include "sql/select_star.h"

enum {
    DEEPEST_THROUGH_SUBQUERIES = 2 * GS_DEEPEST_EXPRESSION,
    MOST_OUTPUTS = GS_MAX_COLUMNS + GS_LONGEST_LIST
};

bool gs_query_add_output(gs_query *query, gs_output_column output) {
    gs_binder *binder = &query->binder;
    GS_TRY(output.expr && output.field.name);
    if (binder->output_count == MOST_OUTPUTS)
        return gs_invalid(binder->plan->error, output.at, "a result has at most %d columns",
                          MOST_OUTPUTS);
    output.field.type = output.expr->type;
    output.field.seen = output.expr->seen;
    output.field.crs = output.expr->crs;
    return GS_APPEND(binder->builder.arena, binder->outputs, binder->output_count, output) &&
           gs_lookup_add(&binder->output_names, binder->builder.arena,
                         gs_name_hash(output.field.name));
}

bool gs_query_drop_outputs(gs_query *query) {
    gs_binder *binder = &query->binder;
    gs_lookup old = binder->output_names;
    binder->output_names = (gs_lookup){0};
    binder->output_count = 0;
    for (size_t i = 0; i < old.count; i++) {
        if (!binder->outputs[i].expr)
            continue;
        binder->outputs[binder->output_count++] = binder->outputs[i];
        GS_TRY(gs_lookup_add(&binder->output_names, binder->builder.arena, old.hashes[i]));
    }
    return true;
}

static bool add_item(gs_query *query, const gs_select_item *item) {
    gs_binder *binder = &query->binder;
    const gs_ast *ast = item->expr;
    const gs_expr *expr = gs_bind(binder, ast);
    GS_TRY(expr);
    const char *name = item->alias ? item->alias : item->text;
    if (!item->alias && (ast->kind == GS_AST_NAME || ast->kind == GS_AST_MEMBER))
        name = ast->name;
    unsigned flags = (gs_bind_is_object(binder, expr) ? GS_FIELD_OBJECT : 0) |
                     gs_bind_lacks(binder, expr) | gs_bind_numeral_text(binder, expr);
    GS_TRY(gs_query_add_output(
        query,
        (gs_output_column){{name, .flags = flags}, expr, ast->at, .has_alias = item->alias}));
    if (!gs_bind_measure_of(binder, expr) || !binder->reduction->sampling)
        return true;
    for (int part = GS_SE; part < GS_ESTIMATE_COLUMNS; part++)
        GS_TRY(gs_query_add_output(
            query, (gs_output_column){
                       {.name = gs_arena_printf(binder->builder.arena, "%s%s", name,
                                                gs_estimate_suffixes[part])},
                       gs_bind_result_column(binder, expr->column - GS_RESULT_COLUMNS + part),
                       ast->at,
                       true,
                       .is_bound = true}));
    return true;
}

/* A row has one message, so the members of a spread object join those of any before it. */
static bool merge_messages(gs_query *query, size_t first) {
    gs_binder *binder = &query->binder;
    gs_output_column *earlier = gs_query_find_output(query, 0, GS_FIELD_MESSAGE);
    gs_output_column *later = gs_query_find_output(query, first, GS_FIELD_MESSAGE);
    if (!later || later == earlier ||
        !((earlier->field.flags | later->field.flags) & GS_FIELD_SPREAD))
        return true;
    earlier->field.flags |= GS_FIELD_SPREAD;
    GS_TRY(earlier->expr = GS_BUILD(&binder->builder, "object merge", earlier->expr, later->expr));
    later->expr = NULL;
    return gs_query_drop_outputs(query);
}

bool gs_query_bind_outputs(gs_query *query) {
    const gs_select *select = query->select;
    for (size_t i = 0; i < select->item_count; i++) {
        size_t first = query->binder.output_count;
        bool is_star;
        GS_TRY(gs_query_add_star(query, &select->items[i], &is_star) &&
               (is_star ? merge_messages(query, first) : add_item(query, &select->items[i])));
    }
    return query->binder.output_count || !select->items[0].expr->excluded_count ||
           gs_invalid(query->binder.plan->error, select->items[0].expr->at,
                      "EXCLUDE leaves no column");
}

const char *gs_query_open_source(const gs_query *query, const gs_output_column *message) {
    if (message->field.flags & GS_FIELD_SPREAD)
        return "";
    const gs_expr *edited = message->expr;
    while (edited->arg_count)
        edited = edited->args[0];
    return query->relation->info[edited->column].open_source;
}

const gs_expr *gs_query_bind_item(const gs_query *query, gs_binder *binder, const gs_ast *ast) {
    if (ast->kind != GS_AST_LITERAL || ast->value.type != GS_INT)
        return gs_bind(binder, ast);
    int64_t place = 0;
    for (size_t i = 0; i < query->binder.output_count; i++) {
        const gs_output_column *output = &query->binder.outputs[i];
        if (!output->is_bound && !(output->field.flags & GS_FIELD_HIDDEN) &&
            ++place == ast->value.integer)
            return gs_plan_repeat(binder->plan, output->expr) ? output->expr : NULL;
    }
    gs_error_set(binder->plan->error, GS_ERROR_INVALID, ast->at,
                 "the select list has columns 1 to %lld", (long long)place);
    return NULL;
}

static bool is_column(const gs_expr *expr, int column) {
    return expr->kind == GS_EXPR_COLUMN && expr->column == column;
}

/* Gives the place of the output that passes this column on under its name, adding one if need be.
 */
static bool carry(gs_query *query, int column, unsigned flags, int *place) {
    gs_binder *binder = &query->binder;
    const char *name = query->relation->node->schema.fields[column].name;
    for (*place = 0; *place < (int)binder->output_count; ++*place)
        if (is_column(binder->outputs[*place].expr, column) &&
            gs_name_equal(binder->outputs[*place].field.name, name))
            return true;
    return gs_query_add_output(
        query, (gs_output_column){{name, .flags = flags}, .expr = gs_bind_column(binder, column)});
}

/* A selected column called geom or event_time takes that role, converted if it has to be. */
static bool replace_role(gs_query *query, int selected, gs_type type, int *place) {
    gs_binder *binder = &query->binder;
    gs_output_column output = binder->outputs[selected];
    *place = output.expr->type == type ? selected : GS_NO_COLUMN;
    bool converts = output.expr->type == GS_VARIANT || output.expr->type == GS_TEXT ||
                    (output.expr->type == GS_DATE && type == GS_TIMESTAMP);
    if (!converts || output.expr->kind == GS_EXPR_CONSTANT)
        return true;
    *place = (int)binder->output_count;
    output.field.flags = GS_FIELD_HIDDEN | (output.field.flags & GS_FIELD_OBSERVED);
    output.expr = gs_build_cast(&binder->builder, output.expr, type);
    return gs_query_add_output(query, output);
}

static bool carry_roles(gs_query *query, int roles[GS_ROLES]) {
    gs_relation *relation = query->relation;
    for (gs_role role = 0; role < GS_ROLES; role++) {
        int column = relation->roles[role], selected = GS_NOT_FOUND;
        if (role == GS_ROLE_GEOM || role == GS_ROLE_TIME)
            selected = gs_bind_next_output(
                &query->binder, role == GS_ROLE_GEOM ? "geom" : "event_time", GS_NOT_FOUND);
        roles[role] = GS_NO_COLUMN;
        if (selected != GS_NOT_FOUND && !is_column(query->binder.outputs[selected].expr, column)) {
            GS_TRY(replace_role(query, selected, role == GS_ROLE_GEOM ? GS_GEOMETRY : GS_TIMESTAMP,
                                &roles[role]));
            relation->has_own_time |= role == GS_ROLE_TIME;
        } else if (column != GS_NO_COLUMN) {
            unsigned flags = relation->node->schema.fields[column].flags & GS_FIELD_OBSERVED;
            GS_TRY(carry(query, column, role < GS_ROLE_EMITTED_AT ? GS_FIELD_HIDDEN | flags : 0,
                         &roles[role]));
        }
    }
    const gs_reduction *reduction = &query->reduction;
    int place;
    for (int which = 0; which < gs_steering_columns(reduction); which++)
        GS_TRY(carry(query, gs_steering_column(reduction, which), 0, &place));
    return !reduction->sampling ||
           (carry(query, GS_SAMPLED_ROWS, 0, &place) && carry(query, GS_SEEN_ROWS, 0, &place));
}

/* If a member had to be renamed, writing the message as it came would repeat a name. A computed
 * message has members without a column, so it stays, and the renamed one is written apart. */
static void settle_message(gs_schema *schema, const gs_output_column *outputs) {
    bool is_intact = true, is_spread = false;
    size_t messages = 0;
    for (size_t i = 0; i < schema->count; i++) {
        gs_field *field = &schema->fields[i];
        messages += (field->flags & GS_FIELD_MESSAGE) != 0;
        is_spread |= (field->flags & GS_FIELD_SPREAD) != 0;
        if (field->name == outputs[i].field.name)
            continue;
        is_intact &= !(field->flags & GS_FIELD_IN_MESSAGE);
        field->flags &= ~(unsigned)(GS_FIELD_IN_MESSAGE | GS_FIELD_IN_FEATURE);
    }
    for (size_t i = 0; !is_spread && (!is_intact || messages > 1) && i < schema->count; i++)
        schema->fields[i].flags &= ~(unsigned)GS_FIELD_OF_MESSAGE;
}

/* Columns are computed on demand, so a subquery's expressions lie on the stack under these. */
static bool deepen(gs_query *query) {
    size_t depth = 0;
    for (size_t i = 0; i < query->binder.output_count; i++)
        depth = GS_MAX(depth, query->binder.outputs[i].expr->depth);
    query->relation->expr_depth += depth;
    return query->relation->expr_depth <= DEEPEST_THROUGH_SUBQUERIES ||
           gs_invalid(query->binder.plan->error, NULL,
                      "with those of its subqueries, this query's expressions are over %d deep",
                      DEEPEST_THROUGH_SUBQUERIES);
}

/* `time` is what the output's event_time is, if it has one. */
static bool is_event_time(const gs_relation *input, const gs_expr *expr, const gs_expr *time) {
    GS_TRY(time);
    if (is_column(time, input->roles[GS_ROLE_TIME]) && expr->kind == GS_EXPR_COLUMN &&
        input->info[expr->column].is_event_time)
        return true;
    return gs_expr_equal(expr, time->kind == GS_EXPR_CAST ? time->args[0] : time);
}

bool gs_query_project(gs_query *query) {
    gs_plan *plan = query->binder.plan;
    gs_relation *relation = query->relation;
    int roles[GS_ROLES];
    GS_TRY(carry_roles(query, roles) && deepen(query));
    size_t count = query->binder.output_count;
    const gs_output_column *outputs = query->binder.outputs;
    const gs_expr **exprs = GS_ARRAY(&plan->arena, const gs_expr *, count);
    gs_column_info *info = GS_ZEROED(&plan->arena, gs_column_info, count);
    gs_schema schema = {0};
    GS_TRY(exprs && info);
    for (size_t i = 0, renamed = 0; i < count; i++) {
        gs_field field = outputs[i].field;
        exprs[i] = outputs[i].expr;
        GS_TRY(gs_plan_origin(plan, relation, exprs[i], &info[i].origin));
        info[i].is_event_time = is_event_time(
            relation, exprs[i],
            roles[GS_ROLE_TIME] == GS_NO_COLUMN ? NULL : outputs[roles[GS_ROLE_TIME]].expr);
        if (field.flags & GS_FIELD_MESSAGE)
            info[i].open_source = gs_query_open_source(query, &outputs[i]);
        GS_TRY(field.flags & GS_FIELD_HIDDEN
                   ? GS_APPEND(&plan->arena, schema.fields, schema.count, field)
                   : gs_schema_add(&schema, &plan->arena, field));
        /* Repeats of * would double the columns with every subquery. */
        renamed += schema.fields[i].name != field.name;
        GS_TRY(renamed < GS_LONGEST_LIST ||
               gs_invalid(plan->error, outputs[i].at,
                          "over %d columns repeat a name; list those wanted", GS_LONGEST_LIST - 1));
    }
    settle_message(&schema, outputs);
    relation->info = NULL;
    GS_TRY(gs_relation_extend(plan, relation,
                              gs_map_new(&plan->arena, relation->node, &schema, exprs)));
    relation->info = info;
    memcpy(relation->roles, roles, sizeof roles);
    return true;
}
