/* Decodes one member of the requested MsgPack messages, to what json_decode.c would make of its
 * spelling in JSON. Numbers, text, times and points are taken as they lie; the rest is spelt. */
#include "format/cell.h"
#include "format/msgpack_index.h"

#include <math.h>

typedef struct {
    gs_chunk *chunk;
    gs_buffer *scratch;
    gs_decoding decoding;
    gs_json_target wanted;
    gs_json_path path;
    bool needs_digits;  /* a number is matched or parsed as it is spelt */
    bool may_be_period; /* text is split before it is read as a time */
    gs_column *out;
    gs_context *context;
} decoder;

GS_INLINE gs_msgpack_node member_of(const decoder *work, gs_msgpack_node map, const char *name) {
    return gs_msgpack_find(map, gs_text_of(name), false, work->scratch);
}

GS_INLINE gs_msgpack_node properties_of(const decoder *work, gs_msgpack_node feature) {
    gs_msgpack_node properties = member_of(work, feature, "properties");
    return properties.at && gs_msgpack_is_map(*properties.at) ? properties : (gs_msgpack_node){0};
}

GS_INLINE gs_msgpack_node find_target(const decoder *work, gs_msgpack_node record) {
    const gs_json_target *wanted = &work->wanted;
    if (wanted->part == GS_WANT_RECORD)
        return record;
    if (wanted->part == GS_WANT_NOTHING)
        return (gs_msgpack_node){0};
    if (wanted->part == GS_WANT_PROPERTIES)
        return properties_of(work, record);
    if (wanted->part == GS_WANT_SHAPE)
        return gs_msgpack_kind(record, work->scratch) == GS_FEATURE
                   ? member_of(work, record, "geometry")
                   : record;
    gs_msgpack_node found =
        gs_msgpack_find(wanted->part == GS_WANT_MEMBER ? record : properties_of(work, record),
                        wanted->name, wanted->is_exact, work->scratch);
    return found.at || wanted->part != GS_WANT_PROPERTY_OR_MEMBER
               ? found
               : gs_msgpack_find(record, wanted->name, wanted->is_exact, work->scratch);
}

GS_INLINE bool read_number(gs_item item, double *value) {
    bool is_real = item.kind == GS_ITEM_FLOAT64 || item.kind == GS_ITEM_FLOAT32;
    *value = is_real ? item.real : (double)item.integer;
    return is_real ? isfinite(item.real) : item.kind == GS_ITEM_INT;
}

static bool read_point(const decoder *work, gs_msgpack_node shape, size_t i) {
    const char *type = gs_msgpack_find(shape, gs_text_of("type"), true, work->scratch).at;
    const char *at = gs_msgpack_find(shape, gs_text_of("coordinates"), true, work->scratch).at;
    GS_TRY(at && gs_msgpack_is_word(type, "Point"));
    gs_item list = gs_item_at(at);
    GS_TRY(list.kind == GS_ITEM_ARRAY && list.size == 2);
    gs_item x = gs_item_at(list.next);
    return read_number(x, &work->out->x[i]) && read_number(gs_item_at(x.next), &work->out->y[i]);
}

/* False if it has to be spelt. */
GS_INLINE bool read_value(const decoder *work, gs_item item, gs_value *value) {
    gs_instant instant;
    switch (item.kind) {
    case GS_ITEM_NIL:
        *value = GS_NULL_VALUE;
        return true;
    case GS_ITEM_BOOL:
        *value = gs_value_integral(GS_BOOL, item.integer);
        return true;
    case GS_ITEM_INT:
        *value = gs_value_integral(GS_INT, item.integer);
        return !work->needs_digits;
    case GS_ITEM_FLOAT32:
    case GS_ITEM_FLOAT64:
        *value = (gs_value){.type = GS_DOUBLE, .real = item.real};
        return !work->needs_digits && isfinite(item.real);
    case GS_ITEM_TEXT:
        *value = gs_value_text(gs_item_bytes(item));
        return !work->may_be_period || !memchr(value->text.data, '/', item.size);
    case GS_ITEM_EXTENSION:
        GS_TRY(work->out->type == GS_TIMESTAMP && !work->needs_digits &&
               gs_item_instant(gs_item_bytes(item), &instant));
        *value =
            gs_value_integral(GS_TIMESTAMP, instant.seconds * GS_SECOND_US + instant.nanos / 1000);
        return true;
    default:
        return false;
    }
}

static gs_text record_of(const decoder *work, size_t i) {
    return gs_chunk_record(work->chunk, gs_decoding_row(&work->decoding, i));
}

/* Takes the steps of the path from number `taken` on in the value's JSON. */
static bool store_spelt(const decoder *work, const char *at, size_t taken, size_t i) {
    work->scratch->size = 0;
    gs_msgpack_spell(work->scratch, at);
    GS_TRY(!work->scratch->failed);
    gs_text json = gs_text_trim(gs_buffer_text(work->scratch));
    if (taken < work->path.step_count)
        json = gs_json_follow(json, work->path.steps + taken, work->path.step_count - taken);
    GS_TRY(!json.size || (json.data = gs_arena_string(work->context->arena, json)));
    if (work->out->type == GS_VARIANT && gs_json_is(json, '{') && !work->decoding.null_text) {
        work->out->values[i] = (gs_value){.type = GS_JSON, .text = json};
        return true;
    }
    return gs_cell_store_json(&work->decoding, json, record_of(work, i), work->out, i,
                              work->context);
}

GS_INLINE bool store(const decoder *work, size_t i) {
    gs_msgpack_node node =
        find_target(work, gs_msgpack_record(work->chunk, gs_decoding_row(&work->decoding, i)));
    for (size_t s = 0; s < work->path.step_count && node.at; s++) {
        if (!gs_msgpack_is_map(*node.at))
            return store_spelt(work, node.at, s, i);
        node = gs_msgpack_find(node, work->path.steps[s], false, work->scratch);
    }
    gs_item item = node.at ? gs_item_at(node.at) : (gs_item){.kind = GS_ITEM_NIL};
    gs_type type = work->out->type;
    if (type == GS_DOUBLE && !work->decoding.null_text && read_number(item, &work->out->reals[i]))
        return true;
    if (type == GS_GEOMETRY && item.kind == GS_ITEM_MAP && read_point(work, node, i))
        return true;
    gs_value value;
    if (!read_value(work, item, &value))
        return store_spelt(work, node.at, work->path.step_count, i);
    return gs_cell_store(&work->decoding, value, record_of(work, i), work->out, i, work->context);
}

gs_column *gs_msgpack_decode_path(const gs_layout *layout, gs_chunk *chunk,
                                  const gs_decoding *decoding, gs_json_path path,
                                  gs_context *context) {
    decoder work = {chunk,
                    &chunk->index[GS_MSGPACK_SCRATCH],
                    *decoding,
                    gs_json_target_of(gs_translation_of(layout), decoding->field),
                    path,
                    .needs_digits = decoding->null_text || decoding->style.format,
                    .context = context};
    GS_TRY(work.out = gs_column_new(context->arena, decoding->type, decoding->count));
    gs_field nested = {path.name, .type = GS_VARIANT};
    work.decoding.field = path.step_count ? &nested : decoding->field;
    work.may_be_period = decoding->type == GS_TIMESTAMP;
    for (size_t i = 0; i < decoding->count; i++)
        GS_TRY(store(&work, i));
    return work.scratch->failed ? NULL : work.out;
}

gs_column *gs_msgpack_decode(const gs_layout *layout, gs_chunk *chunk, const gs_decoding *decoding,
                             gs_context *context) {
    return gs_msgpack_decode_path(layout, chunk, decoding, (gs_json_path){0}, context);
}
