/* What the functions of nested values share. */
#ifndef GS_EXPR_FN_NESTED_H
#define GS_EXPR_FN_NESTED_H

#include "base/json.h"
#include "expr/fn_support.h"
#include "record/batch.h"

static inline gs_value gs_call_value(const gs_call *call, size_t arg, size_t row) {
    const gs_column *column = call->args[arg];
    return column->type == GS_VARIANT && !column->nulls ? column->values[row]
                                                        : gs_column_get(column, row);
}

/* Sets the row to the object or list that was written to the context's scratch text. */
static inline bool gs_call_set_json(gs_call *call, size_t row) {
    gs_value *value = &call->out->values[row];
    value->type = GS_JSON;
    if (call->out->nulls)
        call->out->nulls[row] = false;
    return gs_context_take_text(call->context, &value->text);
}

/* fn_path.c: the kernel of `->`. It takes any number of steps after the value. */
bool gs_nested_follow(gs_call *call);

/* fn_nested_edit.c: the kernels behind EXCLUDE, REPLACE and x.*. A path is a list of names. */
bool gs_nested_without(gs_call *call);
bool gs_nested_with(gs_call *call);
bool gs_nested_merge(gs_call *call);

/* fn_nested_exact.c: arithmetic on variants, in which integers stay integers. A descriptor's
 * `detail` is the operator's first character. */
bool gs_nested_arithmetic(gs_call *call);

#endif
