/* Written from Arrow's specification, and not from the engine's table of formats. */
#include "arrays.h"

#include <regex.h>
#include <stdlib.h>

enum { DICTIONARY = 5, MOST_FIELDS = 200, MOST_VALUES = 20000, WIDEST = 100, LONGEST_LIST = 3 };
enum { AWKWARD_OFFSET = 3, DICTIONARY_LENGTH = 3, VIEW_BYTES = 16, LONGEST_INLINE = 12 };

static void add_counted(gs_buffer *out, gs_text text) {
    gs_buffer_add(out, &(int32_t){(int32_t)text.size}, sizeof(int32_t));
    gs_buffer_add_text(out, text);
}

/* Apart from the arena's blocks, so that ASan knows where it ends. */
static char *exact_copy(gs_text bytes, size_t shift, gs_arena *arena) {
    char *block = malloc(GS_MAX(shift + bytes.size, (size_t)1));
    REQUIRE(block && gs_arena_own(arena, block, free));
    return bytes.data ? memcpy(block + shift, bytes.data, bytes.size) : block + shift;
}

static const char *take_string(gs_text *line, gs_arena *arena) {
    const char *string = gs_arena_string(arena, fuzz_take_until(line, "\t"));
    REQUIRE(string);
    return exact_copy((gs_text){string, strlen(string) + 1}, 0, arena);
}

static const char *metadata_of(gs_text line, gs_arena *arena) {
    GS_TRY(line.size);
    gs_buffer pairs = {0};
    int32_t count = 0;
    gs_buffer_add(&pairs, &count, sizeof count);
    for (; line.size; count++) {
        add_counted(&pairs, fuzz_take_until(&line, "\t"));
        add_counted(&pairs, fuzz_take_until(&line, "\t"));
    }
    char *metadata = exact_copy(gs_buffer_text(&pairs), 0, arena);
    gs_buffer_free(&pairs);
    return memcpy(metadata, &count, sizeof count);
}

static gs_arrow_schema *take_field(gs_text *input, int *fields, gs_arena *arena) {
    gs_arrow_schema *schema = GS_NEW(arena, gs_arrow_schema);
    gs_text line = fuzz_take_until(input, "\n");
    size_t count = fuzz_choose(&line, DICTIONARY + 1) * (++*fields < MOST_FIELDS);
    REQUIRE(schema);
    schema->format = take_string(&line, arena);
    schema->name = line.size ? take_string(&line, arena) : NULL;
    schema->metadata = metadata_of(line, arena);
    schema->flags = GS_ARROW_NULLABLE;
    if (count == DICTIONARY)
        schema->dictionary = take_field(input, fields, arena);
    else if (count)
        REQUIRE(schema->children = GS_ARRAY(arena, gs_arrow_schema *, count));
    while (schema->children && (size_t)schema->n_children < count)
        schema->children[schema->n_children++] = take_field(input, fields, arena);
    return schema;
}

gs_arrow_schema *fuzz_schema_take(gs_text *input, gs_arena *arena) {
    return take_field(input, &(int){0}, arena);
}

/* Those from LIST on have children. */
typedef enum { NOTHING, BITS, FIXED, BYTES, VIEWS, LIST, LIST_VIEW, FIXED_LIST, STRUCT } layout;

typedef struct {
    const char *formats;
    layout kind;
    int64_t width; /* of a value or an offset; 0 if it follows the colon */
} shape;

#define DECIMAL "d:[0-9]+,-?[0-9]+"
static const shape shapes[] = {
    {"^b$", BITS, 1},
    {"^[cC]$", FIXED, 1},
    {"^[sSe]$", FIXED, 2},
    {"^([iIf]|tdD|tt[sm]|tiM|" DECIMAL ",32)$", FIXED, 4},
    {"^([lLg]|tdm|tt[un]|ts[smun]:.*|tD[smun]|tiD|" DECIMAL ",64)$", FIXED, 8},
    {"^(tin|" DECIMAL "(,128)?)$", FIXED, 16},
    {"^" DECIMAL ",256$", FIXED, 32},
    {"^w:[0-9]+$", FIXED, 0},
    {"^[uz]$", BYTES, 4},
    {"^[UZ]$", BYTES, 8},
    {"^v[uz]$", VIEWS, VIEW_BYTES},
    {"^[+][lm]$", LIST, 4},
    {"^[+]L$", LIST, 8},
    {"^[+]vl$", LIST_VIEW, 4},
    {"^[+]vL$", LIST_VIEW, 8},
    {"^[+]w:[0-9]+$", FIXED_LIST, 0},
    {"^[+]s$", STRUCT, 1},
};

static bool has_right_parts(const gs_arrow_schema *schema, layout kind) {
    if (schema->dictionary)
        return strchr("cCsSiIlL", schema->format[0]);
    GS_TRY(kind == STRUCT || schema->n_children == (kind >= LIST));
    return strcmp(schema->format, "+m") != 0 ||
           (strcmp(schema->children[0]->format, "+s") == 0 && schema->children[0]->n_children == 2);
}

static shape shape_of(const gs_arrow_schema *schema) {
    static regex_t patterns[GS_COUNT(shapes)];
    static size_t compiled;
    for (; compiled < GS_COUNT(shapes); compiled++)
        REQUIRE(!regcomp(&patterns[compiled], shapes[compiled].formats, REG_EXTENDED | REG_NOSUB));
    for (size_t i = 0; i < GS_COUNT(shapes); i++) {
        shape found = shapes[i];
        if (regexec(&patterns[i], schema->format, 0, NULL, 0) ||
            !has_right_parts(schema, found.kind))
            continue;
        if (!found.width)
            found.width = strtoll(strchr(schema->format, ':') + 1, NULL, 10);
        return found;
    }
    return (shape){.kind = NOTHING};
}

/* An array that is being made. Its first `idle` values are nulls that nobody may read. */
typedef struct {
    fuzz_builder *builder;
    gs_arrow_array *array;
    int64_t idle, count;
    size_t width;
    gs_buffer parts[3]; /* the buffers after the first */
} draft;

static void add_buffer(draft *self, gs_buffer *bytes) {
    fuzz_builder *builder = self->builder;
    self->array->buffers[self->array->n_buffers++] =
        bytes->size ? exact_copy(gs_buffer_text(bytes), builder->is_awkward, builder->arena) : NULL;
    gs_buffer_free(bytes);
}

static void add_zeros(gs_buffer *out, size_t count) {
    while (count--)
        gs_buffer_add_char(out, 0);
}

/* A bit is set for each even byte. Gives how many were odd. */
static int64_t take_bits(draft *self, gs_buffer *bits) {
    int64_t odd = 0;
    add_zeros(bits, (size_t)(self->idle + self->count + 7) / 8);
    REQUIRE(bits->data || !self->count);
    for (int64_t i = self->idle; i < self->idle + self->count; i++)
        if (fuzz_choose(self->builder->input, 2))
            odd++;
        else
            ((uint8_t *)bits->data)[i / 8] |= 1 << i % 8;
    return odd;
}

static void take_validity(draft *self) {
    gs_buffer bits = {0};
    int64_t nulls = take_bits(self, &bits);
    self->array->null_count = self->builder->is_awkward ? -1 : nulls;
    bits.size = self->array->null_count ? bits.size : 0;
    add_buffer(self, &bits);
}

static void take_fixed(draft *self) {
    size_t size = (size_t)self->count * self->width;
    gs_text values = fuzz_take(self->builder->input, size);
    add_zeros(self->parts, (size_t)self->idle * self->width);
    gs_buffer_add_text(self->parts, values);
    add_zeros(self->parts, size - values.size);
}

static gs_text take_bytes(draft *self) {
    return fuzz_take(self->builder->input, fuzz_choose(self->builder->input, UINT8_MAX + 1));
}

static void take_offsets_and_bytes(draft *self) {
    add_zeros(&self->parts[0], (size_t)(self->idle + 1) * self->width);
    for (int64_t i = 0; i < self->count; i++) {
        gs_buffer_add_text(&self->parts[1], take_bytes(self));
        gs_buffer_add(&self->parts[0], &self->parts[1].size, self->width);
    }
}

static void take_views(draft *self) {
    add_zeros(&self->parts[0], (size_t)self->idle * VIEW_BYTES);
    for (int64_t i = 0; i < self->count; i++) {
        gs_text bytes = take_bytes(self);
        int32_t view[4] = {(int32_t)bytes.size};
        memcpy(view + 1, bytes.data, bytes.size <= LONGEST_INLINE ? bytes.size : sizeof *view);
        if (bytes.size > LONGEST_INLINE) {
            view[3] = (int32_t)self->parts[1].size;
            gs_buffer_add_text(&self->parts[1], bytes);
        }
        gs_buffer_add(&self->parts[0], view, sizeof view);
    }
    gs_buffer_add(&self->parts[2], &self->parts[1].size, sizeof(int64_t));
}

/* Gives how many elements they have. Those come after one idle element for each idle list. */
static int64_t take_lists(draft *self, bool has_sizes) {
    int64_t end = 0;
    for (int64_t i = 0; i < self->idle + self->count; i++) {
        int64_t size =
            i < self->idle ? 1 : (int64_t)fuzz_choose(self->builder->input, LONGEST_LIST + 1);
        gs_buffer_add(&self->parts[0], &end, self->width);
        if (has_sizes)
            gs_buffer_add(&self->parts[1], &size, self->width);
        end += size;
    }
    if (!has_sizes)
        gs_buffer_add(&self->parts[0], &end, self->width);
    return end - self->idle;
}

/* Leaves in `idle` and `count` what each child must have. */
static void take_values(draft *self, layout kind) {
    static const int part_counts[] = {[BITS] = 1, [FIXED] = 1,     [BYTES] = 2, [VIEWS] = 3,
                                      [LIST] = 1, [LIST_VIEW] = 2, [STRUCT] = 0};
    take_validity(self);
    if (kind == BITS) {
        take_bits(self, self->parts);
    } else if (kind == FIXED) {
        take_fixed(self);
    } else if (kind == BYTES) {
        take_offsets_and_bytes(self);
    } else if (kind == VIEWS) {
        take_views(self);
    } else if (kind == LIST || kind == LIST_VIEW) {
        self->count = take_lists(self, kind == LIST_VIEW);
    } else {
        self->idle *= (int64_t)self->width;
        self->count *= (int64_t)self->width;
    }
    for (int i = 0; i < part_counts[kind]; i++)
        add_buffer(self, &self->parts[i]);
}

static gs_arrow_array *take_array(fuzz_builder *builder, const gs_arrow_schema *schema,
                                  int64_t idle, int64_t count) {
    shape form = shape_of(schema);
    GS_TRY((builder->spent += idle + count) <= MOST_VALUES && form.width <= WIDEST);
    gs_arrow_array *array = GS_NEW(builder->arena, gs_arrow_array);
    REQUIRE(array);
    array->length = array->null_count = idle + count;
    if (form.kind == NOTHING)
        return array;
    array->offset = builder->is_awkward ? AWKWARD_OFFSET : 0;
    array->n_children = schema->n_children;
    array->buffers = GS_ZEROED(builder->arena, const void *, 4);
    array->children = GS_ZEROED(builder->arena, gs_arrow_array *, (size_t)array->n_children);
    REQUIRE(array->buffers && array->children);
    draft self = {builder, array, array->offset + idle, count, .width = (size_t)form.width};
    take_values(&self, form.kind);
    for (int64_t i = 0; i < array->n_children; i++)
        GS_TRY(array->children[i] =
                   take_array(builder, schema->children[i], self.idle, self.count));
    if (schema->dictionary)
        GS_TRY(array->dictionary = take_array(builder, schema->dictionary, 0, DICTIONARY_LENGTH));
    return array;
}

gs_arrow_array *fuzz_array_take(fuzz_builder *builder, const gs_arrow_schema *schema,
                                int64_t length) {
    return take_array(builder, schema, 0, length);
}
