/* Calls of aggregates, and of their bounds. */
#include "expr/accumulators.h"
#include "expr/path_watch.h"
#include "format/infer.h"
#include "sql/bind.h"

const gs_aggregate *gs_ast_aggregate(const gs_ast *call) {
    GS_TRY(call->kind == GS_AST_CALL);
    for (const gs_aggregate *aggregate = gs_aggregates; aggregate->name; aggregate++)
        if (gs_name_equal(aggregate->name, call->name))
            return aggregate->flags & GS_AGGREGATE_IF_ALONE && call->arg_count > 1 ? NULL
                                                                                   : aggregate;
    return NULL;
}

bool gs_ast_has_aggregate(const gs_ast *ast) {
    for (size_t i = 0; i < ast->arg_count; i++)
        if (gs_ast_has_aggregate(ast->args[i]))
            return true;
    return !ast->over && gs_ast_aggregate(ast);
}

static bool is_input_column(void *unused, int column) {
    (void)unused;
    return column < GS_RESULT_COLUMNS;
}

bool gs_expr_has_aggregate(const gs_expr *expr) {
    return !gs_expr_columns(expr, is_input_column, NULL);
}

const gs_measure *gs_bind_measure_of(const gs_binder *binder, const gs_expr *expr) {
    const gs_reduction *reduction = binder->reduction;
    for (size_t m = 0; reduction && expr->kind == GS_EXPR_COLUMN && m < reduction->measure_count;
         m++)
        if (expr->column == GS_RESULT_COLUMNS + gs_reduction_column(reduction, m, GS_VALUE))
            return &reduction->measures[m];
    return NULL;
}

unsigned gs_bind_numeral_text(const gs_binder *binder, const gs_expr *expr) {
    const gs_schema *schema = &binder->relation->node->schema;
    GS_TRY(expr->kind == GS_EXPR_COLUMN && (size_t)expr->column < schema->count);
    return schema->fields[expr->column].flags & GS_FIELD_NUMERAL_TEXT;
}

void gs_bind_doubt_order(const gs_binder *binder, const gs_expr *expr) {
    gs_path_watch_order(expr);
    if (expr && gs_bind_numeral_text(binder, expr))
        gs_log_write(binder->builder.log, GS_LOG_WARNING,
                     "column %s has numbers in quotes or with leading zeros, which are ordered as "
                     "text, \"10\" before \"9\"; set types = '%s double', or '%s text' if that is "
                     "meant",
                     expr->name, expr->name, expr->name);
}

/* Times in JSON are text, but are ranked as times. */
static const gs_expr *to_rank(const gs_binder *binder, const gs_expr *expr) {
    return expr && expr->type == GS_VARIANT && expr->seen == GS_TIMESTAMP
               ? gs_build_cast(&binder->builder, expr, GS_TIMESTAMP)
               : expr;
}

static bool choose_overload(const gs_binder *binder, gs_measure *measure) {
    const gs_aggregate *first = measure->aggregate;
    const gs_expr *argument = measure->argument;
    if (gs_choices_have("min|max", gs_text_of(first->name)))
        gs_bind_doubt_order(binder, argument);
    if (first->input == GS_ANY)
        return first->result != GS_ANY || (measure->argument = to_rank(binder, argument));
    int least = GS_NO_FIT;
    for (const gs_aggregate *other = first; other->name && !strcmp(other->name, first->name);
         other++) {
        int distance = gs_build_distance(&binder->builder, argument, other->input);
        if (distance < least) {
            least = distance;
            measure->aggregate = other;
        }
    }
    if (least == GS_NO_FIT)
        return gs_invalid(binder->plan->error, NULL, "%s does not take %s; use CAST", first->name,
                          gs_type_name(gs_expr_looks(argument)));
    return (measure->argument =
                gs_build_cast(&binder->builder, argument, measure->aggregate->input));
}

static bool bind_fraction(gs_binder *binder, const gs_ast *ast, gs_measure *measure) {
    const gs_expr *fraction = gs_build_cast(&binder->builder, gs_bind(binder, ast), GS_DOUBLE);
    GS_TRY(fraction);
    measure->fraction = fraction->constant.real;
    return (fraction->kind == GS_EXPR_CONSTANT && fraction->constant.type == GS_DOUBLE &&
            measure->fraction >= 0 && measure->fraction <= 1) ||
           gs_invalid(binder->plan->error, ast->at, "%s takes a constant from 0 to 1 here",
                      measure->aggregate->name);
}

static bool bind_arguments(gs_binder *binder, const gs_ast *call, gs_measure *measure) {
    const gs_aggregate *aggregate = measure->aggregate;
    bool takes_fraction = aggregate->flags & GS_AGGREGATE_TAKES_FRACTION;
    if (aggregate->accumulator == &gs_counter && !call->arg_count)
        return true;
    if (call->arg_count != 1U + takes_fraction || call->last_name)
        return gs_invalid(binder->plan->error, NULL, "%s takes %s", aggregate->name,
                          takes_fraction ? "a value and a fraction, like 0.95" : "one argument");
    return (measure->argument = gs_bind(binder, call->args[0])) &&
           choose_overload(binder, measure) &&
           (!takes_fraction || bind_fraction(binder, call->args[1], measure));
}

static bool bind_order(gs_binder *binder, const gs_ast *call, gs_measure *measure) {
    int time_column = binder->relation->roles[GS_ROLE_TIME];
    if (!(measure->aggregate->flags & GS_AGGREGATE_ORDERED))
        return !call->order.expr || gs_bind(binder, call->order.expr);
    measure->is_descending = call->order.is_descending;
    /* A record without a time is neither the earliest nor the latest. */
    measure->nulls_first = call->order.expr ? call->order.nulls_first
                                            : measure->aggregate->accumulator == &gs_last_keeper;
    if (!call->order.expr)
        return time_column == GS_NO_COLUMN || binder->relation->is_sorted || call->is_distinct ||
               (measure->order = gs_bind_column(binder, time_column));
    GS_TRY(measure->order = to_rank(binder, gs_bind(binder, call->order.expr)));
    gs_bind_doubt_order(binder, measure->order);
    if (!call->is_distinct)
        return true;
    bool is_by_value = gs_expr_equal(measure->order, to_rank(binder, measure->argument));
    measure->order = NULL;
    return is_by_value || gs_invalid(binder->plan->error, call->order.expr->at,
                                     "with DISTINCT, ORDER BY can only name the argument");
}

/* A row that fails FILTER gives NULL, which is all that most aggregates need. */
static bool bind_filter(gs_binder *binder, const gs_ast *call, gs_measure *measure) {
    const gs_builder *builder = &binder->builder;
    const gs_expr *argument = measure->argument;
    const gs_expr *cases[] = {gs_bind_condition(binder, call->filter),
                              argument ? argument
                                       : gs_build_constant(builder, gs_value_integral(GS_INT, 1)),
                              gs_build_constant(builder, GS_NULL_VALUE)};
    measure->filter = measure->keeps_nulls ? cases[0] : NULL;
    return (measure->argument = gs_build_choice(builder, GS_EXPR_CASE, cases, GS_COUNT(cases)));
}

bool gs_bind_measure(gs_binder *binder, const gs_ast *call, gs_measure *measure) {
    const gs_aggregate *first = gs_ast_aggregate(call);
    *measure = (gs_measure){first, .fraction = 0.5, .is_distinct = call->is_distinct,
                            .keeps_nulls =
                                first->flags & GS_AGGREGATE_KEEPS_NULLS && !call->ignores_nulls};
    GS_TRY(bind_arguments(binder, call, measure) && bind_order(binder, call, measure));
    if (call->filter)
        return bind_filter(binder, call, measure);
    const gs_expr *argument = measure->argument;
    if (first->accumulator == &gs_counter && !call->is_distinct && argument &&
        argument->kind == GS_EXPR_CONSTANT && argument->constant.type != GS_NULL)
        measure->argument = NULL;
    return true;
}

const gs_expr *gs_bind_aggregate(gs_binder *binder, const gs_ast *call) {
    gs_reduction *reduction = binder->reduction;
    GS_TRY(reduction || gs_invalid(binder->plan->error, NULL, "an aggregate cannot stand in %s",
                                   binder->clause));
    gs_binder inner = *binder;
    inner.reduction = NULL;
    inner.prefers_outputs = false;
    inner.clause = "another aggregate";
    gs_measure measure;
    GS_TRY(gs_bind_measure(&inner, call, &measure));
    measure.hash = measure.argument ? gs_expr_hash(measure.argument) : 0;
    size_t m = 0;
    while (m < reduction->measure_count && (reduction->measures[m].hash != measure.hash ||
                                            !gs_measure_equal(&reduction->measures[m], &measure)))
        m++;
    GS_TRY(m < GS_LONGEST_LIST ||
           gs_invalid(binder->plan->error, NULL, "a query takes at most %d aggregates",
                      GS_LONGEST_LIST));
    GS_TRY(m < reduction->measure_count || GS_APPEND(binder->builder.arena, reduction->measures,
                                                     reduction->measure_count, measure));
    return gs_bind_result_column(binder, gs_reduction_column(reduction, m, GS_VALUE));
}

/* An exact aggregate is its own bounds, so a query can lose its TABLESAMPLE and still run. */
const gs_expr *gs_bind_bound(gs_binder *binder, const gs_ast *ast, int part) {
    gs_binder inner = *binder;
    inner.prefers_outputs = true;
    inner.key_count = 0;
    const gs_expr *value = NULL;
    GS_TRY(ast->arg_count != 1 || (value = gs_bind(&inner, ast->args[0])));
    GS_TRY((value && gs_bind_measure_of(binder, value)) ||
           gs_invalid(binder->plan->error, NULL, "%s takes one aggregate, as in %s(avg(fare))",
                      ast->name, ast->name));
    if (binder->reduction->sampling)
        return gs_bind_result_column(binder, value->column - GS_RESULT_COLUMNS + part);
    const gs_builder *builder = &binder->builder;
    const gs_expr *cases[] = {
        GS_BUILD(builder, "is null", value), gs_build_constant(builder, GS_NULL_VALUE),
        gs_build_constant(builder,
                          gs_value_integral(value->type == GS_INTERVAL ? GS_INTERVAL : GS_INT, 0))};
    return part == GS_SE ? gs_build_choice(builder, GS_EXPR_CASE, cases, GS_COUNT(cases)) : value;
}
