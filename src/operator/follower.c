#include "operator/follower.h"

#include "base/cpu.h"
#include "base/sort.h"

/* So many rows ahead, an object is fetched into the cache; and half as many, its record. */
enum { AHEAD = 16 };

void *gs_follower_new(gs_arena *arena, size_t size, const gs_operator *op,
                      const gs_follower_kind *kind, gs_node *input, const gs_schema *schema,
                      gs_following following) {
    gs_follower *self = gs_node_new(arena, size, op, input, schema);
    GS_TRY(self);
    self->kind = kind;
    self->input = following;
    self->objects = (gs_objects){kind->object_size, input->schema.fields[following.key].type,
                                 .keys = {.width = following.side == GS_NO_COLUMN ? 1 : 2}};
    self->now_us = INT64_MIN;
    return self;
}

bool gs_follower_start(gs_node *node, const gs_start *run, const uint8_t *held) {
    gs_follower *self = (gs_follower *)node;
    uint8_t *needed = node->input->needed;
    const int own[] = {self->input.key, self->input.time, self->input.geometry, self->input.side};
    for (size_t i = 0; i < GS_COUNT(own); i++)
        if (own[i] != GS_NO_COLUMN)
            needed[own[i]] = 1;
    for (size_t i = 0; held && i < node->input->schema.count; i++) {
        needed[i] |= held[i];
        /* The object has the others in its fix. */
        if (held[i] && (int)i != self->input.time && (int)i != self->input.geometry)
            GS_TRY(GS_APPEND(run->arena, self->held, self->held_count, (int)i));
    }
    const gs_expr *key = self->input.key_expr;
    self->holds_only_key = self->held_count == 1 && self->input.side == GS_NO_COLUMN &&
                           key->kind == GS_EXPR_COLUMN && key->column == self->held[0] &&
                           key->type <= GS_TEXT;
    node->needs_watermarks = true;
    return gs_draft_init(&self->draft, node, run->arena);
}

static bool pass_time(gs_follower *self, int64_t time_us, gs_task *task) {
    if (time_us <= self->now_us)
        return true;
    int64_t due_us;
    for (gs_followed *due; (due = gs_objects_take_due(&self->objects, time_us, &due_us));)
        GS_TRY(self->kind->ring(self, due, due_us, task));
    self->now_us = time_us;
    return true;
}

typedef struct {
    gs_batch *batch;
    const gs_column *times, *points, **held;
} arrivals;

static bool read_arrivals(gs_follower *self, arrivals *rows, gs_context *context) {
    gs_following input = self->input;
    gs_batch *batch = rows->batch;
    const gs_column *keys = gs_batch_column(batch, input.key, context), *sides = NULL;
    GS_TRY(keys && (rows->times = gs_batch_column(batch, input.time, context)) &&
           (input.side == GS_NO_COLUMN || (sides = gs_batch_column(batch, input.side, context))) &&
           (input.geometry == GS_NO_COLUMN ||
            (rows->points = gs_batch_column(batch, input.geometry, context))) &&
           (rows->held = GS_ARRAY(context->arena, const gs_column *, self->held_count)));
    for (size_t i = 0; i < self->held_count; i++)
        GS_TRY(rows->held[i] = gs_batch_column(batch, self->held[i], context));
    return (self->keys = gs_objects_keys(&self->objects, keys, sides, context));
}

/* An object's records mostly have the same types and sizes, so that only the values have to change.
 * If this one has not, the record is left spoilt. */
static bool overwrite(const gs_follower *self, gs_followed *object, const arrivals *rows,
                      size_t row) {
    size_t at = 0;
    for (size_t i = 0; i < self->held_count; i++) {
        const gs_column *column = rows->held[i];
        GS_TRY(at < object->record_size && !gs_column_is_null(column, row) &&
               column->type != GS_NULL && column->type <= GS_TEXT &&
               object->record[at] == (char)column->type);
        char *word = object->record + at + 1;
        at += 1 + sizeof(uint64_t);
        if (column->type != GS_TEXT) {
            memcpy(word, &column->integers[row], sizeof(uint64_t));
            continue;
        }
        const gs_text *text = &column->texts[row];
        GS_TRY(memcmp(word, &(uint64_t){text->size}, sizeof(uint64_t)) == 0);
        if (text->size)
            memcpy(object->record + at, text->data, text->size);
        at += text->size;
    }
    return true;
}

static bool hold(gs_follower *self, gs_followed *object, const arrivals *rows, size_t row) {
    if (self->holds_only_key ? object->record_size > 0 : overwrite(self, object, rows, row))
        return true;
    self->scratch.size = 0;
    for (size_t i = 0; i < self->held_count; i++)
        gs_value_save(&self->scratch, gs_column_get(rows->held[i], row));
    return !self->scratch.failed &&
           gs_objects_hold(&self->objects, object, gs_buffer_text(&self->scratch));
}

/* Inlined, since GCC takes a function that only prefetches for one without effect. */
GS_INLINE void fetch_ahead(const gs_follower *self, const arrivals *rows, size_t row) {
    if (row + AHEAD >= rows->batch->count)
        return;
    const char *later = (const char *)gs_objects_find(&self->objects, self->keys[row + AHEAD]);
    if (later) {
        __builtin_prefetch(later, 1);
        __builtin_prefetch(later + self->objects.stride - 1, 1);
    }
    if (!self->held_count || self->holds_only_key)
        return;
    const gs_followed *soon = gs_objects_find(&self->objects, self->keys[row + AHEAD / 2]);
    if (soon)
        __builtin_prefetch(soon->record, 1);
}

static bool meet(gs_follower *self, const arrivals *rows, size_t row, gs_task *task) {
    GS_TRY(pass_time(self, rows->times->integers[row], task));
    gs_followed *known = gs_objects_find(&self->objects, self->keys[row]);
    gs_followed *object = known ? known : gs_objects_add(&self->objects, self->keys[row]);
    GS_TRY(object);
    gs_fix before = object->fix;
    object->fix.time_us = rows->times->integers[row];
    if (rows->points) {
        object->fix.x = rows->points->x[row];
        object->fix.y = rows->points->y[row];
    }
    object->serial = self->serial++;
    return (!self->held_count || hold(self, object, rows, row)) &&
           self->kind->meet(self, object, &(gs_step){rows->batch, row, known ? &before : NULL},
                            task);
}

bool gs_follower_commit(gs_node *node, void *deferred, gs_task *task) {
    gs_follower *self = (gs_follower *)node;
    arrivals rows = {.batch = deferred};
    GS_TRY(read_arrivals(self, &rows, &task->context) &&
           (!self->kind->prepare || self->kind->prepare(self, rows.batch, task)));
    for (size_t row = 0; row < rows.batch->count; row++) {
        fetch_ahead(self, &rows, row);
        GS_TRY(meet(self, &rows, row, task));
    }
    return gs_draft_send(&self->draft, task);
}

static int by_serial(const void *objects, uint32_t a, uint32_t b) {
    return GS_ORDER(((const gs_followed *)gs_objects_at(objects, a))->serial,
                    ((const gs_followed *)gs_objects_at(objects, b))->serial);
}

bool gs_follower_visit(gs_follower *follower, gs_object_visitor visit, gs_task *task) {
    gs_objects *objects = &follower->objects;
    size_t count = objects->count;
    const uint32_t *order = gs_sort_rows(task->context.arena, count, count, by_serial, objects);
    for (size_t i = 0; order && i < count; i++) {
        gs_followed *object = gs_objects_at(objects, order[i]);
        GS_TRY(object->key == GS_NO_KEY || visit(follower, object, task));
    }
    return order;
}

bool gs_follower_control(gs_node *node, gs_event event, gs_task *task) {
    gs_follower *self = (gs_follower *)node;
    if (event.kind == GS_EVENT_WATERMARK)
        GS_TRY(pass_time(self, event.time_us, task));
    else if (event.kind == GS_EVENT_END && self->kind->finish)
        GS_TRY(gs_follower_visit(self, self->kind->finish, task));
    if (event.kind == GS_EVENT_WATERMARK && event.time_us != INT64_MAX &&
        __builtin_sub_overflow(event.time_us, self->delay_us, &event.time_us))
        event.time_us = INT64_MIN;
    return (event.kind == GS_EVENT_ABORT || gs_draft_send(&self->draft, task)) &&
           gs_emit_event(node, event, task);
}

size_t gs_follower_bytes(gs_node *node) {
    const gs_follower *self = (gs_follower *)node;
    return gs_objects_bytes(&self->objects) + self->own_bytes;
}

bool gs_follower_save(gs_node *node, gs_buffer *out, gs_context *context) {
    (void)context;
    const gs_follower *self = (gs_follower *)node;
    gs_save_word(out, (uint64_t)self->now_us);
    gs_save_word(out, self->serial);
    gs_save_word(out, self->draft.sent);
    gs_objects_save(&self->objects, out);
    for (size_t number = 0; self->kind->save && number < self->objects.count; number++) {
        const gs_followed *object = gs_objects_at(&self->objects, number);
        if (object->key != GS_NO_KEY)
            self->kind->save(self, object, out);
    }
    return true;
}

static bool is_sound(const gs_follower *self, const gs_followed *object) {
    gs_cursor in = {.rest = {object->record, object->record_size}};
    for (size_t i = 0; object->record_size && i < self->held_count; i++)
        gs_value_restore(&in, self->node.input->schema.fields[self->held[i]].type);
    return !in.failed && !in.rest.size;
}

bool gs_follower_load(gs_node *node, gs_cursor *in, gs_context *context) {
    (void)context;
    gs_follower *self = (gs_follower *)node;
    self->now_us = (int64_t)gs_load_word(in);
    self->serial = gs_load_word(in);
    self->draft.sent = gs_load_word(in);
    GS_TRY(gs_objects_load(&self->objects, in));
    for (size_t number = 0; !in->failed && number < self->objects.count; number++) {
        gs_followed *object = gs_objects_at(&self->objects, number);
        in->failed |= !is_sound(self, object);
        GS_TRY(object->key == GS_NO_KEY || !self->kind->load || self->kind->load(self, object, in));
    }
    return true;
}

void gs_follower_release(void *node) {
    gs_follower *self = node;
    for (size_t number = 0; number < self->objects.count && self->kind->release; number++) {
        gs_followed *object = gs_objects_at(&self->objects, number);
        if (object->key != GS_NO_KEY)
            self->kind->release(self, object);
    }
    gs_objects_free(&self->objects);
    gs_draft_free(&self->draft);
    gs_buffer_free(&self->scratch);
}

void gs_follower_write(gs_buffer *out, const gs_follower *follower) {
    gs_buffer_add_string(out, "by ");
    gs_expr_write(out, follower->input.key_expr);
}

void gs_follower_write_duration(gs_buffer *out, const char *name, int64_t duration_us) {
    if (duration_us == GS_NEVER)
        return;
    gs_buffer_printf(out, "; %s ", name);
    gs_duration_write_words(out, duration_us);
}

void gs_follower_forget(gs_follower *follower, void *object) {
    if (follower->kind->release)
        follower->kind->release(follower, object);
    gs_objects_remove(&follower->objects, object);
}

GS_INLINE void copy_value(gs_follower *self, int column, gs_value value, const int span[3]) {
    if (column >= span[0] && column < span[1])
        gs_draft_set(&self->draft, column - span[0] + span[2], value);
}

void gs_follower_copy(gs_follower *follower, const void *object, int first, int end, int to) {
    const gs_followed *held = object;
    const int span[] = {first, end, to};
    gs_cursor in = {.rest = {held->record, held->record_size}};
    for (size_t i = 0; i < follower->held_count; i++)
        copy_value(follower, follower->held[i], gs_value_load(&in), span);
    copy_value(follower, follower->input.time, gs_value_integral(GS_TIMESTAMP, held->fix.time_us),
               span);
    copy_value(follower, follower->input.geometry,
               gs_value_of_geometry((gs_geometry){.x = held->fix.x, .y = held->fix.y}), span);
}

bool gs_follower_report(gs_follower *follower, const void *object, const char *event,
                        int64_t time_us, gs_task *task) {
    int width = (int)follower->node.input->schema.count;
    GS_TRY(gs_draft_add(&follower->draft, task));
    gs_follower_copy(follower, object, 0, width, 0);
    gs_draft_set(&follower->draft, follower->input.time, gs_value_integral(GS_TIMESTAMP, time_us));
    gs_draft_set(&follower->draft, width, gs_value_text(gs_text_of(event)));
    return true;
}
