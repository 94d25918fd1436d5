/* Shared by the files that plan a SELECT's groups, windows and order. */
#ifndef GS_SQL_SELECT_WINDOW_H
#define GS_SQL_SELECT_WINDOW_H

#include "sql/select.h"

/* Rows that an operator has held have lost their records. So expressions are computed before it,
 * while a value can still be read with its source's options and a bad one traced to its line. This
 * builds the map that adds them to the query's relation. */
typedef struct {
    gs_query *query;
    gs_schema schema;
    gs_expr_list exprs;
} gs_widening;

/* select_order.c */
bool gs_widening_begin(gs_widening *map, gs_query *query);
/* Makes a computed expression a column of the map, and a reference to that column. */
bool gs_widening_move(gs_widening *map, const gs_expr **expr, const char *name);
bool gs_widening_end(gs_widening *map);

/* select_window.c */
/* Checks that the window suits the query, and repeats records for a hopping one without groups. */
bool gs_query_settle_window(gs_plan *plan, gs_query *query, gs_window window, bool aggregates);
/* The aggregates of the condition join the query's, so this comes before the keys are counted. */
const gs_expr *gs_query_bind_until(gs_query *query);
/* The operator for query->reduction; what it needs before it is added to the query's relation. */
gs_node *gs_query_keyed_window(gs_query *query, const gs_expr *until);

#endif
