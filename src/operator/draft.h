/* Rows that an operator makes one at a time, in order, until it sends them on as a batch.
 *
 * Only columns that consumers need are kept. Setting a value reports nothing: a failed allocation
 * fails the next gs_draft_send(). Zeroed, a draft may be freed. */
#ifndef GS_OPERATOR_DRAFT_H
#define GS_OPERATOR_DRAFT_H

#include "operator/node.h"

typedef struct {
    gs_node *node;
    int *places; /* of each column in a row of `values`, or GS_NO_COLUMN */
    size_t width, count;
    gs_buffer values;
    gs_arena texts;
    bool has_failed;
    uint64_t sent; /* in all runs; it gives the rows their identities */
} gs_draft;

/* Once the node's consumers have started. */
bool gs_draft_init(gs_draft *draft, gs_node *node, gs_arena *arena);
void gs_draft_free(gs_draft *draft);
/* For gs_draft_set(). */
void gs_draft_keep_text(gs_draft *draft, gs_value *value);

/* Begins a row of NULLs, first sending the earlier ones if they are many. */
bool gs_draft_add(gs_draft *draft, gs_task *task);
/* Of the last row. The value is NULL or of the column's type, and its text is copied. */
static inline void gs_draft_set(gs_draft *draft, int column, gs_value value) {
    if (draft->places[column] == GS_NO_COLUMN)
        return;
    gs_value *to = (gs_value *)(draft->values.data + draft->values.size) - draft->width +
                   draft->places[column];
    *to = value;
    if (gs_value_has_text(value))
        gs_draft_keep_text(draft, to);
}
bool gs_draft_send(gs_draft *draft, gs_task *task);

#endif
