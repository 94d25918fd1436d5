/* Arrow streams, read by the whole engine. After three bytes of choices, an input has a schema and
 * then record batches, each of which begins with a byte for its length. */
#include "arrays.h"
#include "reading.h"

#include <errno.h>
#include <stdlib.h>

enum { MOST_BATCHES = 4, BROKEN = 23 /* in place of a length */ };

typedef struct {
    gs_text input;
    bool is_awkward, was_too_large;
} table;

typedef struct {
    table *of;
    gs_arena arena;
    const gs_arrow_schema *schema;
    gs_text rest;
    int batches;
} producer;

/* Each struct has an arena of its own, so that ASan sees a release that is early or missing. */
static gs_arena *arena_new(void) {
    gs_arena *arena = calloc(1, sizeof *arena);
    REQUIRE(arena);
    return arena;
}

static void arena_free(gs_arena *arena) {
    gs_arena_free(arena);
    free(arena);
}

static void release_schema(gs_arrow_schema *schema) {
    arena_free(schema->private_data);
    schema->release = NULL;
}

static void release_array(gs_arrow_array *array) {
    arena_free(array->private_data);
    array->release = NULL;
}

static int get_schema(gs_arrow_stream *stream, gs_arrow_schema *schema) {
    gs_text input = ((producer *)stream->private_data)->of->input;
    gs_arena *arena = arena_new();
    *schema = *fuzz_schema_take(&input, arena);
    schema->release = release_schema;
    schema->private_data = arena;
    return 0;
}

static int get_next(gs_arrow_stream *stream, gs_arrow_array *array) {
    producer *self = stream->private_data;
    array->release = NULL;
    if (!self->rest.size || self->batches++ == MOST_BATCHES)
        return 0;
    int64_t length = (int64_t)fuzz_choose(&self->rest, BROKEN + 1);
    if (length == BROKEN)
        return EIO;
    fuzz_builder builder = {&self->rest, arena_new(), .is_awkward = self->of->is_awkward};
    const gs_arrow_array *made = fuzz_array_take(&builder, self->schema, length);
    if (!made) {
        self->of->was_too_large = true;
        arena_free(builder.arena);
        return E2BIG;
    }
    *array = *made;
    array->release = release_array;
    array->private_data = builder.arena;
    return 0;
}

static const char *get_last_error(gs_arrow_stream *stream) {
    return ((producer *)stream->private_data)->of->is_awkward ? NULL : "it broke";
}

static void release_stream(gs_arrow_stream *stream) {
    gs_arena_free(&((producer *)stream->private_data)->arena);
    free(stream->private_data);
    stream->release = NULL;
}

static bool open_stream(void *user, gs_arrow_stream *stream, gs_error *error) {
    (void)error;
    producer *self = malloc(sizeof *self);
    REQUIRE(self);
    *self = (producer){user, .rest = ((table *)user)->input};
    self->schema = fuzz_schema_take(&self->rest, &self->arena);
    *stream = (gs_arrow_stream){get_schema, get_next, get_last_error, release_stream, self};
    return true;
}

/* It is all one how the values lie in memory, and how many rows a chunk has. */
void fuzz_arrow(gs_text input, gs_arena *arena) {
    static const char *const sources[] = {
        "'app://held'",
        "'app://held' TABLESAMPLE BERNOULLI (50 PERCENT)",
        "'app://held' WITH (timezone = 'America/New_York', antimeridian = 'cross')",
        "'app://held' WITH (null = '0', time_format = 'epoch_s')",
        "'app://held' WITH (dead_letter = 'letters.ndjson')",
    };
    const char *from = FUZZ_PICK(&input, sources);
    fuzz_reading way = fuzz_choose_query(&input, from, arena);
    size_t chunk_bytes = fuzz_choose_chunk_bytes(&input);
    if (fuzz_may_name_a_grid(input))
        return;
    table held = {.input = input};
    way.holding = &(gs_holding){.open = open_stream, .user = &held};
    gs_buffer expected = fuzz_outcome_of(way);
    held.is_awkward = true;
    way.chunk_bytes = chunk_bytes;
    gs_buffer actual = fuzz_outcome_of(way);
    if (!held.was_too_large)
        fuzz_require_same(gs_buffer_text(&expected), gs_buffer_text(&actual));
    gs_buffer_free(&expected);
    gs_buffer_free(&actual);
}
