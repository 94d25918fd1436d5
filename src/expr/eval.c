/* Evaluates expressions a column at a time. */
#include "base/sort.h"
#include "expr/cast.h"
#include "expr/fn_nested.h"

/* Each node of an expression makes a column. So that a large one needs no more memory than so many
 * values, it takes a batch in parts. */
enum { LARGE_EXPRESSION = 128, VALUES_AT_ONCE = 1 << 18, FEWEST_ROWS_AT_ONCE = 16 };

static const gs_column *eval(const gs_expr *expr, gs_batch *batch, gs_context *context);

static size_t count_evaluated_args(const gs_expr *expr) {
    return expr->kind == GS_EXPR_CALL && expr->function->flags & GS_FUNCTION_SETTINGS
               ? 1
               : expr->arg_count;
}

static bool add_nulls(gs_column *out, const gs_column *argument, gs_arena *arena) {
    if (!argument->nulls)
        return true;
    if (!out->nulls)
        GS_TRY(out->nulls = GS_ZEROED(arena, uint8_t, out->count));
    uint8_t *restrict nulls = out->nulls;
    const uint8_t *more = argument->nulls;
    for (size_t row = 0, count = out->count; row < count; row++)
        nulls[row] |= more[row];
    return true;
}

static bool is_step(const gs_expr *expr) {
    return expr->kind == GS_EXPR_CALL && expr->function->kernel == gs_nested_follow;
}

/* Makes one call of all the steps of a path, which then need not find the values in between. */
static const gs_expr *join_steps(const gs_expr *last, gs_arena *arena) {
    size_t count = 1;
    for (const gs_expr *step = last; is_step(step); step = step->args[0])
        count++;
    gs_expr *path = GS_NEW(arena, gs_expr);
    const gs_expr **args = GS_ARRAY(arena, const gs_expr *, count);
    GS_TRY(path && args);
    *path = *last;
    path->args = args;
    path->arg_count = count;
    for (args[0] = last; --count; args[0] = args[0]->args[0])
        args[count] = args[0]->args[1];
    return path;
}

static const gs_column *eval_call(const gs_expr *expr, gs_batch *batch, gs_context *context) {
    if (is_step(expr) && is_step(expr->args[0]))
        GS_TRY(expr = join_steps(expr, context->arena));
    unsigned flags = expr->function->flags;
    size_t count = count_evaluated_args(expr);
    const gs_column **args = GS_ARRAY(context->arena, const gs_column *, count);
    gs_column *out = gs_column_new(context->arena, expr->type, batch->count);
    GS_TRY(args && out);
    int crs = 0;
    for (size_t i = 0; i < count; i++) {
        crs = crs ? crs : expr->args[i]->crs;
        GS_TRY(args[i] = eval(expr->args[i], batch, context));
        GS_TRY(flags & GS_FUNCTION_SEES_NULLS || add_nulls(out, args[i], context->arena));
    }
    gs_call call = {expr->function, args,       count,   batch->count, out,
                    expr->state,    expr->zone, context, batch,        crs};
    return expr->function->kernel(&call) ? out : NULL;
}

/* The rows that still wait for their value. */
typedef struct {
    gs_batch *batch;
    gs_context *context;
    const uint32_t *rows;
    size_t count;
} undecided;

static const gs_column *eval_on(const gs_expr *expr, const undecided *open) {
    gs_batch *batch =
        gs_batch_pick(open->context, open->batch,
                      open->count < open->batch->count ? open->rows : NULL, open->count);
    return batch ? eval(expr, batch, open->context) : NULL;
}

typedef enum { IF_FALSE, IF_TRUE, IF_NOT_NULL } decision;

/* Moves the rows that `test` decides from `open` to `decided`. */
static bool split(undecided *open, const gs_column *test, decision when, undecided *decided) {
    uint32_t *yes = GS_ARRAY(open->context->arena, uint32_t, open->count);
    uint32_t *no = GS_ARRAY(open->context->arena, uint32_t, open->count);
    GS_TRY(yes && no);
    size_t yes_count = 0, count = open->count;
    for (size_t i = 0; i < count; i++) {
        yes[yes_count] = no[i - yes_count] = open->rows[i];
        yes_count += !gs_column_is_null(test, i) &
                     (when == IF_NOT_NULL || (test->integers[i] != 0) == (when == IF_TRUE));
    }
    *decided = (undecided){open->batch, open->context, yes, yes_count};
    open->rows = no;
    open->count -= yes_count;
    return true;
}

static bool eval_connective(const gs_expr *expr, undecided open, gs_column *out) {
    gs_arena *arena = open.context->arena;
    bool decisive = expr->kind == GS_EXPR_OR;
    for (size_t row = 0; row < open.count; row++)
        out->integers[row] = !decisive;
    for (size_t a = 0; a < expr->arg_count && open.count; a++) {
        const gs_column *test = eval_on(expr->args[a], &open);
        GS_TRY(test);
        for (size_t i = 0; test->nulls && i < open.count; i++)
            GS_TRY(!test->nulls[i] || gs_column_set(arena, out, open.rows[i], GS_NULL_VALUE));
        undecided decided;
        GS_TRY(split(&open, test, decisive ? IF_TRUE : IF_FALSE, &decided));
        for (size_t i = 0; i < decided.count; i++) {
            out->integers[decided.rows[i]] = decisive;
            if (out->nulls)
                out->nulls[decided.rows[i]] = 0;
        }
    }
    return true;
}

static const gs_column *eval_into(const gs_expr *expr, const undecided *open, gs_column *out) {
    if (!open->count)
        return out;
    const gs_column *values = eval_on(expr, open);
    GS_TRY(values && gs_column_scatter(open->context->arena, values, open->rows, out));
    return values;
}

static bool eval_coalesce(const gs_expr *expr, undecided open, gs_column *out) {
    for (size_t a = 0; a < expr->arg_count && open.count; a++) {
        const gs_column *values = eval_into(expr->args[a], &open, out);
        undecided decided;
        GS_TRY(values && split(&open, values, IF_NOT_NULL, &decided));
    }
    return true;
}

static bool eval_case(const gs_expr *expr, undecided open, gs_column *out) {
    for (size_t a = 0; a + 1 < expr->arg_count && open.count; a += 2) {
        const gs_column *test = eval_on(expr->args[a], &open);
        undecided chosen;
        GS_TRY(test && split(&open, test, IF_TRUE, &chosen));
        GS_TRY(eval_into(expr->args[a + 1], &chosen, out));
    }
    return eval_into(expr->args[expr->arg_count - 1], &open, out);
}

static const gs_column *eval_by_turns(const gs_expr *expr, gs_batch *batch, gs_context *context) {
    gs_column *out = gs_column_new(context->arena, expr->type, batch->count);
    undecided open = {batch, context, gs_row_numbers(context->arena, batch->count), batch->count};
    GS_TRY(out && open.rows);
    if (expr->kind == GS_EXPR_CASE)
        return eval_case(expr, open, out) ? out : NULL;
    if (expr->kind == GS_EXPR_COALESCE)
        return eval_coalesce(expr, open, out) ? out : NULL;
    return eval_connective(expr, open, out) ? out : NULL;
}

static const gs_column *eval_cast(const gs_expr *expr, gs_batch *batch, gs_context *context) {
    const gs_expr *from = expr->args[0];
    /* A source knows how its values are spelt: with a decimal comma, say. */
    bool is_for_source =
        from->type == GS_VARIANT || (from->type == GS_TEXT && gs_type_is_number(expr->type));
    gs_request request = {.type = is_for_source ? expr->type : GS_NULL, .count = batch->count};
    const gs_column *column = gs_expr_answer(from, batch, request, context);
    return column ? gs_cast_column(expr, column, batch, context) : NULL;
}

static const gs_column *eval(const gs_expr *expr, gs_batch *batch, gs_context *context) {
    switch (expr->kind) {
    case GS_EXPR_CONSTANT:
        return gs_column_repeat(context->arena, expr->type, expr->constant, batch->count);
    case GS_EXPR_COLUMN:
        return gs_batch_column(batch, expr->column, context);
    case GS_EXPR_CAST:
        return eval_cast(expr, batch, context);
    case GS_EXPR_CALL:
        return eval_call(expr, batch, context);
    default:
        return eval_by_turns(expr, batch, context);
    }
}

static size_t count_evaluated(const gs_expr *expr) {
    size_t count = 1;
    for (size_t i = 0; i < count_evaluated_args(expr); i++)
        count += count_evaluated(expr->args[i]);
    return count;
}

static size_t rows_at_once(const gs_expr *expr, const gs_batch *batch) {
    if (expr->size < LARGE_EXPRESSION || expr->size * batch->count <= VALUES_AT_ONCE)
        return batch->count;
    size_t size = count_evaluated(expr), rows = VALUES_AT_ONCE / size;
    return size < LARGE_EXPRESSION ? batch->count : GS_MAX(rows, (size_t)FEWEST_ROWS_AT_ONCE);
}

/* Takes some rows in memory that is given back afterwards, so what it keeps goes in `lasting`. */
typedef bool (*part_taker)(const gs_expr *expr, undecided part, void *out, gs_arena *lasting);

static bool take_in_parts(const gs_expr *expr, undecided all, size_t step, part_taker take,
                          void *out) {
    gs_arena *lasting = all.context->arena, scratch = {0};
    bool is_done = true;
    all.context->arena = &scratch;
    for (size_t from = 0; is_done && from < all.count; from += step) {
        undecided part = {all.batch, all.context, all.rows + from, GS_MIN(step, all.count - from)};
        is_done = take(expr, part, out, lasting);
        gs_arena_reset(&scratch);
    }
    all.context->arena = lasting;
    gs_arena_free(&scratch);
    return is_done;
}

static bool eval_part(const gs_expr *expr, undecided part, void *out, gs_arena *lasting) {
    const gs_column *values = eval_on(expr, &part);
    GS_TRY(values);
    for (size_t i = 0; i < part.count; i++) {
        gs_value value = gs_column_get(values, i);
        GS_TRY(gs_value_keep(&value, lasting) && gs_column_set(lasting, out, part.rows[i], value));
    }
    return true;
}

const gs_column *gs_expr_eval(const gs_expr *expr, gs_batch *batch, gs_context *context) {
    size_t step = rows_at_once(expr, batch);
    if (step >= batch->count)
        return eval(expr, batch, context);
    gs_column *out = gs_column_new(context->arena, expr->type, batch->count);
    undecided all = {batch, context, gs_row_numbers(context->arena, batch->count), batch->count};
    return out && all.rows && take_in_parts(expr, all, step, eval_part, out) ? out : NULL;
}

const gs_column *gs_expr_answer(const gs_expr *expr, gs_batch *batch, gs_request request,
                                gs_context *context) {
    if (expr->kind == GS_EXPR_COLUMN) {
        request.column = expr->column;
        return gs_batch_take(batch, request, context);
    }
    GS_TRY(batch = gs_batch_pick(context, batch, request.rows, request.count));
    return gs_expr_eval(expr, batch, context);
}

static bool keep_true(const gs_expr *condition, undecided *open) {
    bool is_chain = condition->kind == GS_EXPR_AND;
    for (size_t a = 0; a < (is_chain ? condition->arg_count : 1) && open->count; a++) {
        const gs_column *test = eval_on(is_chain ? condition->args[a] : condition, open);
        undecided passed;
        GS_TRY(test && split(open, test, IF_TRUE, &passed));
        *open = passed;
    }
    return true;
}

typedef struct {
    uint32_t *rows;
    size_t count;
} selection;

static bool select_part(const gs_expr *condition, undecided part, void *out, gs_arena *lasting) {
    (void)lasting;
    selection *passed = out;
    GS_TRY(keep_true(condition, &part));
    memmove(passed->rows + passed->count, part.rows, part.count * sizeof *part.rows);
    passed->count += part.count;
    return true;
}

const uint32_t *gs_expr_select(const gs_expr *condition, gs_batch *batch, gs_context *context,
                               size_t *count) {
    selection passed = {gs_row_numbers(context->arena, batch->count), 0};
    undecided open = {batch, context, passed.rows, batch->count};
    size_t step = rows_at_once(condition, batch);
    bool is_whole = step >= batch->count;
    GS_TRY(open.rows && (is_whole ? keep_true(condition, &open)
                                  : take_in_parts(condition, open, step, select_part, &passed)));
    *count = is_whole ? open.count : passed.count;
    return open.rows;
}
