#include "expr/build.h"

#include "expr/path_watch.h"
#include "format/cell.h"
#include "geo/crs.h"
#include "record/convert.h"

enum { LARGEST_REWRITE = 2000000 };

static gs_expr *copy_node(const gs_builder *builder, gs_expr node) {
    gs_expr *expr = GS_NEW(builder->arena, gs_expr);
    GS_TRY(expr);
    *expr = node;
    expr->size = expr->depth = 1;
    return expr;
}

static const gs_expr *typed_constant(const gs_builder *builder, gs_value value, gs_type type,
                                     int crs) {
    GS_TRY(gs_value_keep(&value, builder->arena));
    return copy_node(builder, (gs_expr){GS_EXPR_CONSTANT, type, .constant = value, .crs = crs,
                                        .seen = type == GS_VARIANT ? value.type : GS_NULL});
}

const gs_expr *gs_build_constant(const gs_builder *builder, gs_value value) {
    return typed_constant(builder, value, gs_value_column_type(value), 0);
}

const gs_expr *gs_build_parameter(const gs_builder *builder, const char *text) {
    gs_value value = gs_cell_guess(gs_text_of(text));
    return copy_node(builder,
                     (gs_expr){GS_EXPR_CONSTANT, value.type, .constant = value, .name = text});
}

const gs_expr *gs_build_column(const gs_builder *builder, int column, const gs_field *field) {
    return copy_node(builder, (gs_expr){GS_EXPR_COLUMN, field->type, field->seen, .crs = field->crs,
                                        .column = column, .name = field->name});
}

/* A bad value that no record is to blame for is a mistake in the query. */
static const gs_expr *fold(const gs_builder *builder, const gs_expr *expr) {
    gs_context *context = builder->context;
    gs_context_reset(context);
    gs_batch *one_row = gs_batch_of_columns(context, NULL, NULL, 1, 0);
    const gs_column *column = one_row ? gs_expr_eval(expr, one_row, context) : NULL;
    if (!column) {
        *builder->error = context->error;
        return NULL;
    }
    const gs_finding *findings = (const gs_finding *)context->findings.data;
    for (size_t i = 0; i < context->findings.size / sizeof *findings; i++) {
        const char *cause = context->causes.data + findings[i].cause;
        GS_TRY(findings[i].kind == GS_FINDING_WARNING ||
               gs_invalid(builder->error, NULL, "%s", cause));
        gs_log_write(builder->log, GS_LOG_WARNING, "%s", cause);
    }
    return typed_constant(builder, gs_column_get(column, 0), expr->type, expr->crs);
}

const gs_expr *gs_build_node(const gs_builder *builder, gs_expr node) {
    gs_expr *expr = copy_node(builder, node);
    GS_TRY(expr);
    expr->zone = builder->zone;
    bool is_constant = true;
    for (size_t i = 0; i < node.arg_count; i++) {
        GS_TRY(node.args[i]);
        expr->size += node.args[i]->size;
        expr->depth = GS_MAX(expr->depth, node.args[i]->depth + 1);
        is_constant &= node.args[i]->kind == GS_EXPR_CONSTANT;
    }
    GS_TRY(
        expr->depth <= GS_DEEPEST_EXPRESSION ||
        gs_invalid(builder->error, NULL, "this expression is over %d deep", GS_DEEPEST_EXPRESSION));
    return is_constant ? fold(builder, expr) : expr;
}

/* A constant such as 'SRID=3857;POINT (1 2)' hands its prefix over to the expression. */
static const gs_expr *without_srid(const gs_builder *builder, const gs_expr *expr) {
    gs_geometry shape;
    gs_error why = {0};
    int srid, crs;
    if (expr->kind != GS_EXPR_CONSTANT || expr->constant.type != GS_TEXT)
        return expr;
    gs_text text = expr->constant.text;
    const char *end = text.size ? memchr(text.data, ';', text.size) : NULL;
    if (!end)
        return expr;
    if (!gs_geometry_from_ewkt(text, builder->arena, &shape, &srid, &why))
        return why.code ? expr : NULL;
    GS_TRY(gs_crs_of_srid(srid, &crs, builder->error));
    return typed_constant(builder, gs_value_text(gs_text_between(end + 1, text.data + text.size)),
                          expr->type, crs);
}

const gs_expr *gs_build_cast(const gs_builder *builder, const gs_expr *expr, gs_type type) {
    if (!expr || expr->type == type)
        return expr;
    if (expr->kind == GS_EXPR_CONSTANT && expr->name && type == GS_TEXT)
        return gs_build_constant(builder, gs_value_text(gs_text_of(expr->name)));
    GS_TRY(gs_type_converts(expr->type, type) ||
           gs_invalid(builder->error, NULL, "%s cannot be converted to %s",
                      gs_type_name(gs_expr_looks(expr) == GS_INT ? GS_INT : expr->type),
                      gs_type_name(type)));
    const gs_expr **args = GS_NEW(builder->arena, const gs_expr *);
    GS_TRY(args);
    GS_TRY(args[0] = expr = type == GS_GEOMETRY ? without_srid(builder, expr)
                                                : gs_path_unwatched(expr, builder->arena));
    int crs = type == GS_GEOMETRY || type == GS_VARIANT ? expr->crs : 0;
    return gs_build_node(builder,
                         (gs_expr){GS_EXPR_CAST, type, .args = args, .arg_count = 1, .crs = crs,
                                   .seen = type == GS_VARIANT ? expr->type : GS_NULL});
}

const gs_expr *gs_build_condition(const gs_builder *builder, const gs_expr *expr) {
    GS_TRY(expr);
    GS_TRY(gs_build_distance(builder, expr, GS_BOOL) < GS_NO_FIT ||
           gs_invalid(builder->error, NULL, "a condition must be true or false, and this is %s",
                      gs_type_name(gs_expr_looks(expr))));
    return gs_build_cast(builder, expr, GS_BOOL);
}

static bool is_result(gs_expr_kind kind, size_t i, size_t count) {
    return kind == GS_EXPR_COALESCE || (kind == GS_EXPR_CASE && (i % 2 || i + 1 == count));
}

const gs_expr *gs_build_choice(const gs_builder *builder, gs_expr_kind kind,
                               const gs_expr *const *args, size_t count) {
    const gs_expr **typed = GS_ARRAY(builder->arena, const gs_expr *, count);
    GS_TRY(typed);
    size_t results = 0;
    for (size_t i = 0; i < count; i++) {
        GS_TRY(args[i]);
        if (is_result(kind, i, count))
            typed[results++] = args[i];
    }
    gs_type type = GS_BOOL;
    GS_TRY(!results || gs_build_common_type(builder, typed, results, false, &type));
    int crs;
    GS_TRY(gs_build_common_crs(builder, typed, results, &crs));
    gs_type seen = type == GS_VARIANT ? gs_build_common_look(builder, typed, results) : GS_NULL;
    for (size_t i = 0; i < count; i++)
        GS_TRY(typed[i] = is_result(kind, i, count) ? gs_build_cast(builder, args[i], type)
                                                    : gs_build_condition(builder, args[i]));
    if (count == 1)
        return typed[0];
    return gs_build_node(
        builder, (gs_expr){kind, type, seen, .args = typed, .arg_count = count, .crs = crs});
}

const gs_expr *gs_build_rewrite(const gs_builder *builder, const gs_expr *expr, gs_rewriter rewrite,
                                void *user) {
    GS_TRY(expr);
    const gs_expr *replacement = rewrite(user, expr);
    if (replacement != expr || !expr->arg_count)
        return replacement;
    const gs_expr **args = GS_ARRAY(builder->arena, const gs_expr *, expr->arg_count);
    gs_expr *copy = copy_node(builder, *expr);
    GS_TRY(args && copy);
    copy->args = args;
    for (size_t i = 0; i < expr->arg_count; i++) {
        GS_TRY(args[i] = gs_build_rewrite(builder, expr->args[i], rewrite, user));
        copy->size += args[i]->size;
        copy->depth = GS_MAX(copy->depth, args[i]->depth + 1);
    }
    GS_TRY(copy->size <= LARGEST_REWRITE ||
           gs_invalid(builder->error, NULL, "this expression has over %d parts", LARGEST_REWRITE));
    return copy;
}
