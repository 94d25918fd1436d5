/* Turns parsed expressions into typed ones, by looking names up in a relation. */
#ifndef GS_SQL_BIND_H
#define GS_SQL_BIND_H

#include "sql/lookup.h"
#include "sql/plan.h"

/* Until the groups are known, a column of the aggregation's result has this added to the number
 * that it would have with no keys. That lets one expression mix input and result. */
enum { GS_RESULT_COLUMNS = 1 << 24 };

typedef struct {
    gs_field field;
    const gs_expr *expr;
    const char *at;
    bool has_alias;
    bool is_bound; /* added after an estimate */
} gs_output_column;

typedef struct gs_bound_fold gs_bound_fold;
typedef struct gs_bound_unnest gs_bound_unnest;

/* Calls with OVER, or else of unnest. Each is bound to a column that the relation will gain after
 * WHERE, in the order of its list. */
typedef struct {
    gs_bound_fold *folds;
    gs_bound_unnest *unnests;
    size_t fold_count, unnest_count;
} gs_late_columns;

typedef struct {
    gs_plan *plan;
    const gs_relation *relation;
    gs_builder builder;
    gs_output_column *outputs; /* so far; their names may be used */
    size_t output_count;
    gs_lookup output_names;
    bool prefers_outputs;      /* over input columns of the same name, */
    const gs_ast *const *keys; /* unless it is one of these, from GROUP BY */
    size_t key_count;
    bool knows_all_names;    /* so none is taken for a field of a message that is yet to come */
    gs_reduction *reduction; /* collects aggregates; NULL where none may stand */
    gs_late_columns *late;   /* the same for OVER and unnest */
    const char *clause;      /* for saying so */
} gs_binder;

gs_binder gs_binder_for(gs_plan *plan, const gs_relation *relation, const char *clause);

/* The first output after that one, which may be GS_NOT_FOUND, that matches the name. */
int gs_bind_next_output(const gs_binder *binder, const char *name, int after);

const gs_expr *gs_bind(gs_binder *binder, const gs_ast *ast);
const gs_expr *gs_bind_condition(gs_binder *binder, const gs_ast *ast);
const gs_expr *gs_bind_column(const gs_binder *binder, int column);
const gs_expr *gs_bind_result_column(const gs_binder *binder, int column);

/* bind_call.c */
const gs_expr *gs_bind_call(gs_binder *binder, const gs_ast *ast);
const gs_expr **gs_bind_all(gs_binder *binder, const gs_ast *const *asts, size_t count);
const gs_expr *gs_bind_fold(gs_binder *binder, const gs_ast *ast);
const gs_expr *gs_bind_unnest(gs_binder *binder, const gs_ast *ast);

/* bind_aggregate.c */
/* The first overload of the aggregate that is called, or NULL. */
const gs_aggregate *gs_ast_aggregate(const gs_ast *call);
/* Binds the arguments with this binder, and chooses the overload. */
bool gs_bind_measure(gs_binder *binder, const gs_ast *call, gs_measure *measure);
const gs_expr *gs_bind_aggregate(gs_binder *binder, const gs_ast *call);
/* se(), ci_low() or ci_high(). */
const gs_expr *gs_bind_bound(gs_binder *binder, const gs_ast *ast, int part);
bool gs_ast_has_aggregate(const gs_ast *ast);
bool gs_expr_has_aggregate(const gs_expr *expr);
/* GS_FIELD_NUMERAL_TEXT, if it is a column with that flag. */
unsigned gs_bind_numeral_text(const gs_binder *binder, const gs_expr *expr);
/* For an expression that rows are sorted or ranked by. */
void gs_bind_doubt_order(const gs_binder *binder, const gs_expr *expr);
/* The measure whose value this expression is, or NULL. */
const gs_measure *gs_bind_measure_of(const gs_binder *binder, const gs_expr *expr);

#endif
