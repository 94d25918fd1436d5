/* Shared by the files that plan one SELECT, once its input is known. */
#ifndef GS_SQL_SELECT_H
#define GS_SQL_SELECT_H

#include "sql/bind.h"

typedef struct {
    const gs_select *select;
    gs_relation *relation;
    gs_binder binder; /* holds the output columns */
    gs_late_columns late;
    const gs_expr *having; /* or QUALIFY */
    gs_ordering ordering;
    gs_reduction reduction;
    bool is_grouped;
    struct {
        size_t stream_columns, table_columns;
    } turned; /* if FROM names a table and the first JOIN a stream; else zero */
} gs_query;

/* plan_select.c: plans a query that is zeroed but for `select` and `relation`. */
bool gs_query_plan(gs_plan *plan, gs_query *query);
/* plan_input.c */
bool gs_query_plan_input(gs_plan *plan, gs_query *query);
/* select_fold.c and select_unnest.c: each adds the late columns that it has bound, if any. */
bool gs_query_fold(gs_query *query);
bool gs_query_unnest(gs_query *query);
/* select_output.c: binds the select list, and in the end makes the map that computes it. */
bool gs_query_bind_outputs(gs_query *query);
bool gs_query_add_output(gs_query *query, gs_output_column output);
/* Takes out those whose expression has been set to NULL. */
bool gs_query_drop_outputs(gs_query *query);
bool gs_query_project(gs_query *query);
/* An expression, or a number that counts in the select list. */
const gs_expr *gs_query_bind_item(const gs_query *query, gs_binder *binder, const gs_ast *ast);

/* select_order.c */
bool gs_query_order(gs_query *query);

/* select_group.c: makes the Reduce, and restates the outputs, HAVING and ORDER BY over its result.
 */
bool gs_query_reduce(gs_query *query);
/* Settles whether the query has groups, and makes its binder. */
bool gs_query_begin(gs_plan *plan, gs_query *query);

#endif
