#include "operator/draft.h"

enum { MOST_ROWS = 1024, MOST_TEXT_BYTES = 1 << 20 };

bool gs_draft_init(gs_draft *draft, gs_node *node, gs_arena *arena) {
    *draft = (gs_draft){node, .places = GS_ARRAY(arena, int, node->schema.count)};
    for (size_t i = 0; draft->places && i < node->schema.count; i++)
        draft->places[i] = node->needed[i] ? (int)draft->width++ : GS_NO_COLUMN;
    return draft->places;
}

void gs_draft_free(gs_draft *draft) {
    gs_buffer_free(&draft->values);
    gs_arena_free(&draft->texts);
}

bool gs_draft_add(gs_draft *draft, gs_task *task) {
    GS_TRY((draft->count < MOST_ROWS && draft->texts.bytes < MOST_TEXT_BYTES) ||
           gs_draft_send(draft, task));
    gs_buffer_repeat(&draft->values, 0, draft->width * sizeof(gs_value));
    draft->count += !draft->values.failed;
    return !draft->values.failed;
}

static gs_value *value_at(const gs_draft *draft, size_t row, size_t column) {
    return (gs_value *)draft->values.data + row * draft->width + draft->places[column];
}

void gs_draft_keep_text(gs_draft *draft, gs_value *value) {
    draft->has_failed |= !gs_value_keep(value, &draft->texts);
}

static gs_batch *batch_of(const gs_draft *draft, gs_context *context) {
    const gs_schema *schema = &draft->node->schema;
    const gs_column **columns = GS_ZEROED(context->arena, const gs_column *, schema->count);
    GS_TRY(columns);
    for (size_t i = 0; i < schema->count; i++) {
        if (draft->places[i] == GS_NO_COLUMN)
            continue;
        gs_column *column = gs_column_new(context->arena, schema->fields[i].type, draft->count);
        GS_TRY(columns[i] = column);
        for (size_t row = 0; row < draft->count; row++)
            GS_TRY(gs_column_set(context->arena, column, row, *value_at(draft, row, i)));
    }
    return gs_batch_of_columns(context, columns, NULL, draft->count, draft->sent);
}

bool gs_draft_send(gs_draft *draft, gs_task *task) {
    if (!draft->count)
        return true;
    gs_slice slice = gs_slice_begin(task);
    GS_TRY(!draft->has_failed && gs_emit(draft->node, batch_of(draft, &task->context), task));
    draft->sent += draft->count;
    draft->count = draft->values.size = 0;
    if (draft->texts.bytes < MOST_TEXT_BYTES)
        gs_arena_reset(&draft->texts);
    else
        gs_arena_free(&draft->texts);
    return gs_slice_end(task, slice);
}
