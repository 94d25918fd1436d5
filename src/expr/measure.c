#include "expr/measure.h"

#include "base/number.h"
#include "expr/accumulators.h"

const gs_accumulator *gs_measure_accumulator(const gs_measure *measure) {
    return measure->is_distinct ? &gs_set_keeper : measure->aggregate->accumulator;
}

gs_estimator gs_measure_estimator(const gs_measure *measure) {
    return measure->is_distinct ? GS_ESTIMATE_NONE : measure->aggregate->estimator;
}

bool gs_measure_is_ordered(const gs_measure *measure) {
    return !measure->is_distinct && measure->aggregate->flags & GS_AGGREGATE_ORDERED;
}

gs_field gs_measure_field(const gs_measure *measure) {
    gs_type type = measure->aggregate->result;
    if (type == GS_ANY || type == GS_GEOMETRY)
        return gs_expr_field(measure->argument, NULL);
    return (gs_field){.type = type, .seen = type == GS_VARIANT ? GS_JSON : GS_NULL};
}

static bool is_same(const gs_expr *a, const gs_expr *b) {
    return a && b ? gs_expr_equal(a, b) : a == b;
}

bool gs_measure_equal(const gs_measure *a, const gs_measure *b) {
    return a->aggregate == b->aggregate && is_same(a->argument, b->argument) &&
           is_same(a->order, b->order) && is_same(a->filter, b->filter) &&
           a->fraction == b->fraction && a->is_distinct == b->is_distinct &&
           a->keeps_nulls == b->keeps_nulls && a->is_descending == b->is_descending &&
           a->nulls_first == b->nulls_first;
}

void gs_measure_write(gs_buffer *out, const gs_measure *measure) {
    unsigned flags = measure->aggregate->flags;
    gs_buffer_printf(out, "%s(%s%s", measure->aggregate->name,
                     measure->is_distinct ? "DISTINCT " : "", measure->argument ? "" : "*");
    if (measure->argument)
        gs_expr_write(out, measure->argument);
    if (flags & GS_AGGREGATE_TAKES_FRACTION) {
        gs_buffer_add_string(out, ", ");
        gs_write_double(out, measure->fraction);
    }
    if (measure->order) {
        gs_buffer_add_string(out, " ORDER BY ");
        gs_expr_write(out, measure->order);
    }
    gs_buffer_printf(out, "%s%s%s)", measure->is_descending ? " DESC" : "",
                     measure->nulls_first ? " NULLS FIRST" : "",
                     flags & GS_AGGREGATE_KEEPS_NULLS && !measure->keeps_nulls ? " IGNORE NULLS"
                                                                               : "");
    if (measure->filter) {
        gs_buffer_add_string(out, " FILTER (");
        gs_expr_write(out, measure->filter);
        gs_buffer_add_char(out, ')');
    }
}

bool gs_measure_eval(const gs_measure *measure, gs_batch *batch, gs_context *context,
                     gs_operands *operands) {
    *operands = (gs_operands){0};
    gs_request all = {.count = batch->count,
                      .is_quantity =
                          measure->aggregate && gs_type_is_number(measure->aggregate->input)};
    GS_TRY(!measure->argument ||
           (operands->values = gs_expr_answer(measure->argument, batch, all, context)));
    GS_TRY(!measure->order || (operands->order = gs_expr_eval(measure->order, batch, context)));
    if (operands->values && !measure->keeps_nulls)
        operands->skipped = operands->values->nulls;
    if (!measure->filter)
        return true;
    size_t count;
    const uint32_t *rows = gs_expr_select(measure->filter, batch, context, &count);
    uint8_t *skipped = GS_ARRAY(context->arena, uint8_t, batch->count);
    GS_TRY(rows && skipped);
    operands->skipped = memset(skipped, 1, batch->count);
    for (size_t i = 0; i < count; i++)
        skipped[rows[i]] = 0;
    return true;
}

bool gs_measure_update(const gs_measure *measure, gs_states states, const gs_operands *operands) {
    states.order = operands->order;
    states.skipped = operands->skipped;
    states.is_descending = measure->is_descending;
    states.nulls_first = measure->nulls_first;
    return gs_measure_accumulator(measure)->update(&states, operands->values);
}

/* The aggregate proper meets each value of the set once. */
static bool finish_distinct(const gs_measure *measure, const void *set, gs_value *value,
                            gs_context *context) {
    gs_measure plain = *measure;
    plain.is_distinct = false;
    const gs_accumulator *accumulator = plain.aggregate->accumulator;
    if (accumulator == &gs_counter) {
        *value = gs_value_integral(GS_INT, (int64_t)gs_set_size(set));
        return true;
    }
    gs_arena *arena = context->arena;
    const gs_column *values = gs_set_column(set, measure->argument->type, arena);
    gs_states states = {gs_arena_zeroed(arena, 1, accumulator->size), 0,
                        GS_ZEROED(arena, uint32_t, gs_set_size(set)), gs_set_size(set),
                        .arena = arena};
    return values && states.base && states.ids &&
           gs_measure_update(&plain, states, &(gs_operands){values, .order = values}) &&
           gs_measure_finish(&plain, states.base, value, context);
}

bool gs_measure_finish(const gs_measure *measure, const void *state, gs_value *value,
                       gs_context *context) {
    if (measure->is_distinct)
        return finish_distinct(measure, state, value, context);
    const gs_aggregate *aggregate = measure->aggregate;
    gs_type type = aggregate->result == GS_ANY ? measure->argument->type : aggregate->result;
    *value = GS_NULL_VALUE;
    if (aggregate->build ? aggregate->build(state, measure->fraction, context, value)
                         : aggregate->finish(state, type, value))
        return true;
    *value = GS_NULL_VALUE;
    GS_TRY(!aggregate->build || context->error.code);
    gs_text name;
    gs_measure_write(&context->text, measure);
    GS_TRY(gs_context_take_text(context, &name) &&
           gs_context_report(context, GS_FINDING_BAD_VALUE, (gs_text){0}, "%s %s %s", name.data,
                             aggregate->build ? "failed:" : "is too large for",
                             aggregate->build ? context->error.message : gs_type_name(type)));
    gs_error_clear(&context->error);
    return true;
}
