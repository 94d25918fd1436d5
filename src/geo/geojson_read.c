/* Reads a GeoJSON geometry object (RFC 7946). Coordinates are scanned once, whatever their depth.
 * Members that do not affect the shape, such as bbox, are not looked at. */
#include "geo/reader.h"

#include "base/json.h"

#include <math.h>

static bool open_list(gs_shape_reader *reader, bool *more) {
    if (!gs_shape_accept(reader, '[')) {
        gs_shape_expected(reader, "an array in \"coordinates\"");
        return false;
    }
    *more = !gs_shape_accept(reader, ']');
    return true;
}

static bool next_item(gs_shape_reader *reader, bool *more) {
    *more = gs_shape_accept(reader, ',');
    if (*more || gs_shape_accept(reader, ']'))
        return true;
    gs_shape_expected(reader, "\",\" or \"]\"");
    return false;
}

static bool read_numbers(gs_shape_reader *reader, bool may_be_empty, gs_xy *position) {
    double numbers[3] = {NAN, NAN, NAN}; /* the last takes every number after the latitude */
    size_t count = 0;
    bool more;
    GS_TRY(open_list(reader, &more));
    for (; more; count++)
        GS_TRY(gs_shape_read_number(reader, &numbers[GS_MIN(count, 2)]) &&
               next_item(reader, &more));
    if (count == 1 || (count == 0 && !may_be_empty))
        return gs_fail(reader->error, "a position needs at least 2 numbers, but has %zu", count);
    *position = (gs_xy){numbers[0], numbers[1]};
    return true;
}

static bool read_position(gs_shape_reader *reader, gs_xy *position) {
    return read_numbers(reader, false, position);
}

static bool read_point(gs_shape_reader *reader, gs_xy *point) {
    return read_numbers(reader, true, point);
}

static const gs_shape_syntax syntax = {open_list, next_item, read_position, read_point,
                                       .pairs = GS_PAIRS_LISTED};

/* Finds the type, and points the reader at the array of coordinates or of geometries. */
static bool open_object(gs_shape_reader *reader, gs_text json, gs_arena *arena, gs_wkb_type *type) {
    gs_text name, content;
    if (!gs_json_is(json, '{'))
        return gs_fail(reader->error, "a geometry must be a JSON object, not %s",
                       gs_quote(json).string);
    if (!gs_json_member(json, gs_text_of("type"), &name) || !gs_json_is(name, '"'))
        return gs_fail(reader->error, "a geometry needs a string named \"type\"");
    GS_TRY(gs_json_string(name, arena, &name));
    if (!gs_wkb_type_parse(name, type))
        return gs_fail(reader->error, "%s is not a geometry type such as Point or Polygon",
                       gs_quote(name).string);
    const char *key = *type == GS_WKB_COLLECTION ? "geometries" : "coordinates";
    if (!gs_json_member(json, gs_text_of(key), &content) || !gs_json_is(content, '['))
        return gs_fail(reader->error, "a %s needs an array named \"%s\"", gs_wkb_type_name(*type),
                       key);
    reader->at = content.data;
    reader->end = content.data + content.size;
    return true;
}

static bool read_shape(gs_shape_reader *reader, gs_arena *arena, gs_wkb_type type, int depth) {
    if (type != GS_WKB_COLLECTION)
        return gs_shape_read(reader, type);
    gs_members members;
    GS_TRY(gs_members_begin_collection(reader, depth, &members));
    gs_json_cursor cursor = gs_json_enter(gs_text_between(reader->at, reader->end));
    for (gs_text member; gs_json_next_element(&cursor, &member);)
        GS_TRY(open_object(reader, member, arena, &type) &&
               read_shape(reader, arena, type, depth + 1) && gs_members_add(reader, &members));
    return true;
}

bool gs_geometry_from_geojson(gs_text json, gs_arena *arena, gs_geometry *geometry,
                              gs_error *error) {
    gs_shape_reader reader = {.syntax = &syntax, .error = error};
    gs_wkb_type type;
    GS_TRY(open_object(&reader, json, arena, &type));
    if (type != GS_WKB_POINT)
        return gs_shape_finish(&reader, read_shape(&reader, arena, type, 0), arena, geometry);
    gs_xy point;
    return read_point(&reader, &point) && gs_shape_keep_point(point, arena, geometry);
}
