/* Decodes one member of the requested records. A GeoJSON feature's members are its properties, and
 * then its own: its id, and any that are foreign to GeoJSON. */
#include "base/decimals.h"
#include "base/number.h"
#include "format/cell.h"
#include "format/json_index.h"

gs_text gs_json_key(const char *record, const gs_json_place *member) {
    gs_text key = {record + member->key, (size_t)member->key_size + 2};
    if (member->key_size == GS_JSON_ESCAPED)
        gs_json_next_element(&(gs_json_cursor){key.data, record + member->value}, &key);
    return key;
}

const gs_json_place *gs_json_respelt(gs_json_node object, gs_text name, bool is_exact) {
    const gs_json_place *found = NULL;
    for (const gs_json_place *member = object.members; member != object.end;
         member = gs_json_sibling(member)) {
        gs_json_match match = gs_json_key_matches(gs_json_key(object.record, member), name);
        if (match == GS_JSON_SAME)
            return member;
        if (match == GS_JSON_ALIKE && !is_exact && !found)
            found = member;
    }
    return found;
}

GS_INLINE gs_json_node shape_of(gs_json_node feature) {
    return gs_json_kind(feature) == GS_FEATURE ? GS_JSON_FIND(feature, "geometry") : feature;
}

gs_json_target gs_json_target_of(const gs_layout *layout, const gs_field *field) {
    gs_json_target wanted = {GS_WANT_MEMBER, gs_text_of(field->name),
                             field->flags & GS_FIELD_HAS_TWIN};
    bool is_feature = gs_json_has_features(layout);
    if (field->flags & GS_FIELD_FEATURE)
        wanted.part = is_feature ? GS_WANT_RECORD : GS_WANT_NOTHING;
    else if (field->flags & GS_FIELD_MESSAGE)
        wanted.part = is_feature ? GS_WANT_PROPERTIES : GS_WANT_RECORD;
    else if (field->flags & GS_FIELD_SHAPE)
        wanted.part = is_feature ? GS_WANT_SHAPE : GS_WANT_NOTHING;
    else if (is_feature)
        wanted.part =
            gs_geojson_defines(wanted.name) ? GS_WANT_PROPERTY : GS_WANT_PROPERTY_OR_MEMBER;
    return wanted;
}

GS_INLINE gs_json_node find_target(gs_json_node record, const gs_json_target *wanted) {
    switch (wanted->part) {
    case GS_WANT_RECORD:
        return record;
    case GS_WANT_PROPERTIES:
        return gs_json_properties(record);
    case GS_WANT_SHAPE:
        return shape_of(record);
    case GS_WANT_MEMBER:
        return gs_json_find(record, wanted->name, wanted->is_exact);
    case GS_WANT_NOTHING:
        return (gs_json_node){0};
    default:
        break;
    }
    gs_json_node found = gs_json_find(gs_json_properties(record), wanted->name, wanted->is_exact);
    return found.json.size || wanted->part == GS_WANT_PROPERTY
               ? found
               : gs_json_find(record, wanted->name, wanted->is_exact);
}

/* The index has nothing from within arrays. */
GS_INLINE gs_json_node follow_path(gs_json_node node, gs_json_path path) {
    for (size_t s = 0; s < path.step_count; s++) {
        if (gs_json_is(node.json, '['))
            return (gs_json_node){
                .json = gs_json_follow(node.json, path.steps + s, path.step_count - s)};
        node = gs_json_find(node, path.steps[s], false);
    }
    return node;
}

/* The list of a point's coordinates; empty for any other shape. */
GS_INLINE gs_text find_position(gs_json_node shape) {
    const gs_json_place *type = gs_json_spelt(shape, gs_text_of("type"));
    const gs_json_place *list = gs_json_spelt(shape, gs_text_of("coordinates"));
    bool is_point = type && list && shape.record[list->value] == '[' &&
                    gs_text_equal(gs_json_child(shape.record, type).json, gs_text_of("\"Point\""));
    return is_point ? gs_json_child(shape.record, list).json : (gs_text){0};
}

typedef struct {
    gs_chunk *chunk;
    gs_decoding decoding;
    gs_json_target wanted;
    gs_json_path path;
    gs_simd simd;
    gs_column *out;
    gs_context *context;
} decoder;

GS_INLINE gs_json_node find_value(const decoder *work, size_t i) {
    gs_json_node record = gs_json_record(work->chunk, gs_decoding_row(&work->decoding, i));
    return follow_path(find_target(record, &work->wanted), work->path);
}

/* Takes any value, and reports one that does not fit. */
static bool store(const decoder *work, size_t i) {
    gs_text json = find_value(work, i).json;
    if (work->out->type == GS_VARIANT && gs_json_is(json, '{') && !work->decoding.null_text) {
        work->out->values[i] = (gs_value){.type = GS_JSON, .text = json};
        return true;
    }
    return gs_cell_store_json(&work->decoding, json,
                              gs_chunk_record(work->chunk, gs_decoding_row(&work->decoding, i)),
                              work->out, i, work->context);
}

/* Plain decimals are gathered, and then parsed a vector at a time. */
enum { AT_ONCE = 512 };
typedef struct {
    uint32_t starts[AT_ONCE], ends[AT_ONCE];
} decimals;

_Static_assert((int)GS_CHUNK_PADDING >= (int)GS_DECIMALS_PADDING, "they are parsed where they lie");

GS_INLINE void gather(decimals *all, size_t i, const gs_chunk *chunk, gs_text number) {
    all->starts[i] = number.size ? (uint32_t)(number.data - chunk->data) : 0;
    all->ends[i] = all->starts[i] + (uint32_t)number.size;
}

/* Marks the rows that are left to store(). */
static void parse_gathered(const decoder *work, const decimals *all, size_t count, double *values,
                           bool *is_left) {
    const char *text = work->chunk->data;
    uint32_t left[AT_ONCE];
    count = gs_parse_decimals(work->simd, (gs_decimals){text, all->starts, all->ends, count, '.'},
                              values, left);
    for (const uint32_t *i = left; i < left + count; i++)
        is_left[*i] |= !gs_parse_double(
            gs_text_trim(gs_text_between(text + all->starts[*i], text + all->ends[*i])),
            &values[*i]);
}

static void read_numbers(const decoder *work, size_t from, size_t count, bool *is_left) {
    decimals all;
    for (size_t i = 0; i < count; i++)
        gather(&all, i, work->chunk, find_value(work, from + i).json);
    parse_gathered(work, &all, count, work->out->reals + from, is_left);
}

static void read_points(const decoder *work, size_t from, size_t count, bool *is_left) {
    decimals xs, ys;
    for (size_t i = 0; i < count; i++) {
        gs_text list = find_position(find_value(work, from + i)), x = {0}, y = {0};
        const char *comma = list.size ? memchr(list.data, ',', list.size) : NULL;
        if (comma) {
            x = gs_text_between(list.data + 1, comma);
            y = gs_text_between(comma + 1 + (comma[1] == ' '), list.data + list.size - 1);
        }
        gather(&xs, i, work->chunk, x);
        gather(&ys, i, work->chunk, y);
    }
    parse_gathered(work, &xs, count, work->out->x + from, is_left);
    parse_gathered(work, &ys, count, work->out->y + from, is_left);
}

/* Text with an escape, and a period, are no time as they stand, and so are left. */
static void read_times(const decoder *work, size_t from, size_t count, bool *is_left) {
    for (size_t i = 0; i < count; i++) {
        gs_text json = find_value(work, from + i).json;
        is_left[i] = !gs_json_is(json, '"') ||
                     !gs_time_parse((gs_text){json.data + 1, json.size - 2}, &work->decoding.style,
                                    &work->out->integers[from + i]);
    }
}

static bool decode_run(const decoder *work, size_t from, size_t count) {
    gs_type type = work->out->type;
    bool is_left[AT_ONCE];
    bool is_plain = type == GS_GEOMETRY || (type == GS_DOUBLE && !work->decoding.null_text);
    memset(is_left, !is_plain, count);
    if (is_plain)
        (type == GS_GEOMETRY ? read_points : read_numbers)(work, from, count, is_left);
    else if (type == GS_TIMESTAMP && !work->decoding.null_text && !work->decoding.style.format)
        read_times(work, from, count, is_left);
    for (size_t i = 0; i < count; i++)
        GS_TRY(!is_left[i] || store(work, from + i));
    return true;
}

gs_column *gs_json_decode_path(const gs_layout *layout, gs_chunk *chunk,
                               const gs_decoding *decoding, gs_json_path path,
                               gs_context *context) {
    decoder work = {chunk,
                    *decoding,
                    gs_json_target_of(layout, decoding->field),
                    path,
                    ((const gs_json_dialect *)layout->detail)->simd,
                    .context = context};
    GS_TRY(work.out = gs_column_new(context->arena, decoding->type, decoding->count));
    gs_field nested = {path.name, .type = GS_VARIANT};
    work.decoding.field = path.step_count ? &nested : decoding->field;
    for (size_t from = 0; from < decoding->count; from += AT_ONCE)
        GS_TRY(decode_run(&work, from, GS_MIN(decoding->count - from, (size_t)AT_ONCE)));
    return work.out;
}

gs_column *gs_json_decode(const gs_layout *layout, gs_chunk *chunk, const gs_decoding *decoding,
                          gs_context *context) {
    return gs_json_decode_path(layout, chunk, decoding, (gs_json_path){0}, context);
}
