#include "record/schema.h"

#include "base/printable.h"

enum { FEWEST_INDEXED = 64 };

/* A hash table with linear probing. It is filled in order, so like names are met in order. */
struct gs_name_index {
    size_t count, mask;
    int slots[]; /* a column plus 1, or 0 */
};

static bool update_index(gs_schema *schema, gs_arena *arena) {
    gs_name_index *index = schema->index;
    if (!index || index->count > schema->count || 2 * schema->count > index->mask) {
        size_t size = FEWEST_INDEXED;
        while (size < 4 * schema->count)
            size *= 2;
        GS_TRY(index = gs_arena_zeroed(arena, 1, sizeof *index + size * sizeof *index->slots));
        index->mask = size - 1;
        schema->index = index;
    }
    while (index->count < schema->count) {
        size_t slot = gs_name_hash(schema->fields[index->count].name);
        while (index->slots[slot & index->mask])
            slot++;
        index->slots[slot & index->mask] = (int)++index->count;
    }
    return true;
}

int gs_schema_find_next(const gs_schema *schema, const char *name, int after) {
    const gs_name_index *index = schema->index;
    int count = (int)schema->count;
    for (size_t slot = index ? gs_name_hash(name) : 0; index && index->slots[slot & index->mask];
         slot++) {
        int i = index->slots[slot & index->mask] - 1;
        if (i > after && i < count && gs_name_equal(schema->fields[i].name, name))
            return i;
    }
    for (int i = GS_MAX(after + 1, index ? (int)index->count : 0); i < count; i++)
        if (gs_name_equal(schema->fields[i].name, name))
            return i;
    return GS_NO_COLUMN;
}

static int find_exactly(const gs_schema *schema, const char *name) {
    int found = GS_NO_COLUMN;
    if (!schema->index) {
        for (size_t i = 0; i < schema->count; i++)
            if (strcmp(schema->fields[i].name, name) == 0)
                return (int)i;
        return GS_NO_COLUMN;
    }
    do
        found = gs_schema_find_next(schema, name, found);
    while (found != GS_NO_COLUMN && strcmp(schema->fields[found].name, name) != 0);
    return found;
}

int gs_schema_find(const gs_schema *schema, const char *name) {
    int found = find_exactly(schema, name);
    return found != GS_NO_COLUMN ? found : gs_schema_find_next(schema, name, GS_NO_COLUMN);
}

int gs_schema_find_flag(const gs_schema *schema, unsigned flag) {
    for (size_t i = 0; i < schema->count; i++)
        if (schema->fields[i].flags & flag)
            return (int)i;
    return GS_NO_COLUMN;
}

int gs_schema_find_typed(const gs_schema *schema, const char *name, gs_type type) {
    int found = gs_schema_find(schema, name);
    return found != GS_NO_COLUMN && schema->fields[found].type == type ? found : GS_NO_COLUMN;
}

void gs_schema_suggest(const gs_schema *schema, gs_suggestion *suggestion) {
    for (size_t i = 0; i < schema->count; i++)
        if (!(schema->fields[i].flags & GS_FIELD_MESSAGE))
            gs_suggestion_offer(suggestion, schema->fields[i].name);
}

/* The index follows one field behind, so that it notices a schema that was cut short. */
bool gs_schema_append(gs_schema *schema, gs_arena *arena, gs_field field) {
    GS_TRY((schema->count < FEWEST_INDEXED && !schema->index) || update_index(schema, arena));
    return GS_APPEND(arena, schema->fields, schema->count, field);
}

const char *gs_field_name_copy(const char *given, gs_arena *arena) {
    gs_text name = gs_text_of(given ? given : "");
    if (gs_text_is_utf8(name))
        return gs_arena_string(arena, name);
    gs_buffer escaped = {0};
    gs_write_printable(&escaped, name, "");
    const char *copy = escaped.failed ? NULL : gs_arena_string(arena, gs_buffer_text(&escaped));
    gs_buffer_free(&escaped);
    return copy;
}

bool gs_schema_add(gs_schema *schema, gs_arena *arena, gs_field field) {
    const char *name = field.name;
    /* Starting from the number of like names keeps many repeats of one name cheap. */
    size_t turn = 0, size = strlen(name);
    if (find_exactly(schema, name) != GS_NO_COLUMN)
        for (size_t i = 0; i < schema->count; i++)
            turn += strncmp(schema->fields[i].name, name, size) == 0 &&
                    schema->fields[i].name[size] == '_' &&
                    gs_is_digit(schema->fields[i].name[size + 1]);
    while (find_exactly(schema, field.name) != GS_NO_COLUMN)
        GS_TRY(field.name = gs_arena_printf(arena, "%s_%zu", name, ++turn));
    return gs_schema_append(schema, arena, field);
}
