#include "expr/path_watch.h"

#include "base/hash.h"
#include "expr/fn_support.h"
#include "format/cell.h"
#include "format/infer.h"
#include "record/convert.h"

#include <stdatomic.h>

#define BIT(type) (1U << (type))
#define NUMBERS (BIT(GS_INT) | BIT(GS_DOUBLE))

enum { LONGEST_NAME = 120 };

/* Threads share it, and each batch adds what it has met. */
struct gs_path_watch {
    const char *name;
    bool is_ranked;
    atomic_uint types;
    atomic_uint widths;    /* of the numbers in quotes */
    atomic_bool has_words; /* so its text is meant as text */
    _Atomic uint64_t zone; /* a hash of the first time's offset, or 0 */
};

typedef struct {
    gs_path_watch *watch;
    const gs_column *values;
    const gs_batch *batch;
    const uint32_t *rows;
    gs_context *context;
} sighting;

static gs_path_watch *watch_of(const gs_expr *expr) {
    return expr && gs_expr_calls(expr, "->") ? (gs_path_watch *)expr->state : NULL;
}

static bool is_plain_name(gs_text name) {
    for (size_t i = 0; i < name.size; i++)
        GS_TRY(gs_is_letter(name.data[i]) || name.data[i] == '_' ||
               (i && gs_is_digit(name.data[i])));
    return name.size;
}

static const char *name_of(const gs_expr *expr) {
    return watch_of(expr)                 ? watch_of(expr)->name
           : expr->kind == GS_EXPR_COLUMN ? expr->name
                                          : "(...)";
}

/* As a query would spell it. A field that the first records lack has no message before it. */
static void write_path(gs_buffer *out, const gs_expr *path) {
    const gs_expr *step = path->args[1];
    const char *outer = name_of(path->args[0]);
    bool is_name = step->kind == GS_EXPR_CONSTANT && step->constant.type == GS_TEXT &&
                   is_plain_name(step->constant.text);
    if (!is_name || strcmp(outer, "_message") != 0)
        gs_buffer_add_string(out, outer);
    if (is_name) {
        gs_buffer_repeat(out, '.', out->size > 0);
        gs_buffer_add_text(out, step->constant.text);
        return;
    }
    gs_buffer_add_char(out, '[');
    if (step->arg_count)
        gs_buffer_add_string(out, "...");
    else
        gs_expr_write(out, step);
    gs_buffer_add_char(out, ']');
}

static const gs_expr *with_watch(const gs_expr *path, const gs_path_watch *state, gs_arena *arena) {
    gs_expr *copy = GS_NEW(arena, gs_expr);
    GS_TRY(copy);
    *copy = *path;
    copy->state = state;
    return copy;
}

/* Of a long name it keeps the end. */
static gs_path_watch *new_watch(const char *name, gs_arena *arena) {
    name += strlen(name) - GS_MIN(strlen(name), (size_t)LONGEST_NAME);
    while (gs_utf8_is_continuation(*name))
        name++;
    gs_path_watch *state = GS_ZEROED(arena, gs_path_watch, 1);
    return state && (state->name = gs_arena_string(arena, gs_text_of(name))) ? state : NULL;
}

const gs_expr *gs_path_watched(const gs_expr *expr, gs_arena *arena) {
    if (!expr || !gs_expr_calls(expr, "->"))
        return expr;
    gs_buffer name = {0};
    write_path(&name, expr);
    gs_path_watch *state = new_watch(gs_buffer_string(&name), arena);
    bool is_named = state && !name.failed;
    gs_buffer_free(&name);
    return is_named ? with_watch(expr, state, arena) : NULL;
}

gs_path_watch *gs_path_watch_elements(const gs_expr *list, gs_arena *arena) {
    const char *name = gs_arena_printf(arena, "unnest(%s)", name_of(list));
    return name ? new_watch(name, arena) : NULL;
}

const gs_expr *gs_path_unwatched(const gs_expr *expr, gs_arena *arena) {
    return watch_of(expr) ? with_watch(expr, NULL, arena) : expr;
}

void gs_path_watch_order(const gs_expr *expr) {
    if (watch_of(expr))
        watch_of(expr)->is_ranked = true;
}

/* `what` is the same for each doubt of its sort, so that one is shown for each path. */
static bool doubt(const sighting *seen, size_t row, const char *what, const char *first_try,
                  const char *type) {
    const char *name = seen->watch->name;
    gs_text record = gs_batch_record(seen->batch, seen->rows ? seen->rows[row] : row);
    return gs_context_report(seen->context, GS_FINDING_DOUBT, record,
                             "%s %s, such as %s; %suse CAST(%s AS %s) or CAST(%s AS text)", name,
                             what, gs_value_quote(seen->values->values[row]).string, first_try,
                             name, type, name);
}

static unsigned add_bits(atomic_uint *set, unsigned bits) {
    unsigned all = atomic_load(set);
    return bits & ~all ? atomic_fetch_or(set, bits) | bits : all;
}

static bool is_in_first_zone(gs_path_watch *state, gs_text time) {
    enum { OFFSET_SIZE = sizeof "+01:00" - 1 };
    gs_text offset = {time.data + time.size - OFFSET_SIZE, OFFSET_SIZE};
    bool has_offset = time.size > sizeof "2016-01-31 12:30" && strchr("+-", offset.data[0]) &&
                      !gs_text_equal(offset, gs_text_of("+00:00"));
    uint64_t zone = has_offset ? gs_hash_text(offset) | 2 : 1, first = atomic_load(&state->zone);
    return (!first && atomic_compare_exchange_strong(&state->zone, &first, zone)) || first == zone;
}

/* What the text would have to be read as to sort in its order; NULL if it does, so far. */
static const char *type_for_order(gs_path_watch *state, gs_text text) {
    if (gs_sorts_as_date(text))
        return is_in_first_zone(state, text) ? NULL : "timestamp";
    uint32_t width = gs_numeral_width(text);
    if (width)
        return gs_widths_are_uneven(add_bits(&state->widths, width)) ? "double" : NULL;
    gs_time_shape shape;
    if (gs_time_sniff(text, &shape))
        return shape.has_clock ? "timestamp" : "date";
    if (!gs_cell_is_absent(text))
        atomic_store(&state->has_words, true);
    return NULL;
}

static bool watch_order(const sighting *seen) {
    gs_path_watch *state = seen->watch;
    const char *type = NULL;
    size_t first = 0;
    for (size_t row = 0; row < seen->values->count && !atomic_load(&state->has_words); row++) {
        gs_value value = seen->values->values[row];
        const char *better = value.type == GS_TEXT ? type_for_order(state, value.text) : NULL;
        if (better && !type) {
            type = better;
            first = row;
        }
    }
    return !type || atomic_load(&state->has_words) ||
           doubt(seen, first, "has numbers or times in quotes, which are ordered as text", "",
                 type);
}

bool gs_path_watch_see(gs_path_watch *state, const gs_column *column, const gs_batch *batch,
                       const uint32_t *rows, gs_context *context) {
    const sighting *seen = &(sighting){state, column, batch, rows, context};
    const gs_value *values = column->values;
    unsigned here = 0;
    for (size_t row = 0; row < seen->values->count; row++)
        here |= BIT(values[row].type);
    unsigned all = add_bits(&state->types, here);
    if (!(all & BIT(GS_TEXT) && here & (NUMBERS | BIT(GS_TEXT))))
        return true;
    if (!(all & NUMBERS))
        return !state->is_ranked || watch_order(seen);
    size_t row = 0;
    while (!(BIT(values[row].type) & (here & BIT(GS_TEXT) ? BIT(GS_TEXT) : NUMBERS)))
        row++;
    return doubt(seen, row, "mixes numbers with text that sorts after them all",
                 "if the text means missing, give it as the option null, and else ", "double");
}
