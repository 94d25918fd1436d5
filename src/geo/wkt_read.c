/* Reads well-known text, with PostGIS's extensions: an SRID prefix and types like POINTM. */
#include "geo/reader.h"

#include "base/number.h"

#include <math.h>

static bool expect(gs_shape_reader *reader, char c, const char *what) {
    if (gs_shape_accept(reader, c))
        return true;
    gs_shape_expected(reader, what);
    return false;
}

static gs_text peek_word(gs_shape_reader *reader) {
    gs_shape_skip_spaces(reader);
    const char *at = reader->at;
    while (at != reader->end && gs_is_letter(*at))
        at++;
    return gs_text_between(reader->at, at);
}

static inline bool accept_word(gs_shape_reader *reader, const char *wanted) {
    gs_shape_skip_spaces(reader);
    GS_TRY(reader->at != reader->end && gs_to_lower(*reader->at) == gs_to_lower(*wanted));
    gs_text word = peek_word(reader);
    GS_TRY(gs_text_is(word, wanted));
    reader->at += word.size;
    return true;
}

static bool open_list(gs_shape_reader *reader, bool *more) {
    *more = !accept_word(reader, "EMPTY");
    return !*more || expect(reader, '(', "\"(\" or EMPTY");
}

static bool next_item(gs_shape_reader *reader, bool *more) {
    *more = gs_shape_accept(reader, ',');
    return *more || expect(reader, ')', "\",\" or \")\"");
}

static bool read_position(gs_shape_reader *reader, gs_xy *position) {
    GS_TRY(gs_shape_read_number(reader, &position->x) &&
           gs_shape_read_number(reader, &position->y));
    double height_or_measure;
    for (int extra = 0; extra < 2 && gs_shape_at_number(reader); extra++)
        GS_TRY(gs_shape_read_number(reader, &height_or_measure));
    return true;
}

static bool read_point(gs_shape_reader *reader, gs_xy *point) {
    *point = (gs_xy){NAN, NAN};
    bool more;
    GS_TRY(open_list(reader, &more));
    return !more || (read_position(reader, point) && expect(reader, ')', "\")\""));
}

/* The points of a MULTIPOINT may go without their own brackets. */
static bool read_member_point(gs_shape_reader *reader, gs_xy *point) {
    return gs_shape_at_number(reader) ? read_position(reader, point) : read_point(reader, point);
}

static const gs_shape_syntax syntax = {open_list,         next_item, read_position,
                                       read_member_point, true,      GS_PAIRS_SPACED};

static bool accept_type(gs_shape_reader *reader, gs_wkb_type *type) {
    static const char *const dimensions[] = {"ZM", "Z", "M"};
    gs_text word = peek_word(reader), name = word;
    bool known = gs_wkb_type_parse(word, type);
    for (size_t i = 0; !known && i < GS_COUNT(dimensions); i++) {
        if (gs_text_ends_with(word, dimensions[i])) {
            name.size = word.size - strlen(dimensions[i]);
            known = gs_wkb_type_parse(name, type);
        }
    }
    /* GEOS and Shapely write a polygon's ring with this type. */
    if (!known) {
        GS_TRY(gs_text_is(word, "LinearRing"));
        *type = GS_WKB_LINE;
    }
    reader->at += word.size;
    bool stated = name.size < word.size || !peek_word(reader).size;
    for (size_t i = 0; !stated && i < GS_COUNT(dimensions); i++)
        stated = accept_word(reader, dimensions[i]);
    return true;
}

static bool read_type(gs_shape_reader *reader, gs_wkb_type *type) {
    if (accept_type(reader, type))
        return true;
    gs_shape_expected(reader, "a geometry type such as POINT or POLYGON");
    return false;
}

/* The digits of a leading "SRID=4326;". Empty, with nothing passed, if there is no such prefix. */
static gs_text accept_srid(gs_shape_reader *reader) {
    const char *start = reader->at;
    if (accept_word(reader, "SRID") && gs_shape_accept(reader, '=')) {
        gs_shape_skip_spaces(reader);
        gs_text digits = {reader->at, 0};
        for (; reader->at != reader->end && gs_is_digit(*reader->at); reader->at++)
            digits.size++;
        if (digits.size && gs_shape_accept(reader, ';'))
            return digits;
    }
    reader->at = start;
    return (gs_text){0};
}

static bool read_shape(gs_shape_reader *reader, gs_wkb_type type, int depth) {
    if (type == GS_WKB_POINT) {
        gs_xy point;
        GS_TRY(read_point(reader, &point));
        gs_wkb_add_point(&reader->wkb, point);
        return true;
    }
    if (type != GS_WKB_COLLECTION)
        return gs_shape_read(reader, type);
    gs_members members;
    bool more;
    GS_TRY(gs_members_begin_collection(reader, depth, &members) && open_list(reader, &more));
    while (more)
        GS_TRY(read_type(reader, &type) && read_shape(reader, type, depth + 1) &&
               gs_members_add(reader, &members) && next_item(reader, &more));
    return true;
}

static bool read_end(gs_shape_reader *reader) {
    gs_shape_skip_spaces(reader);
    if (reader->at != reader->end)
        gs_shape_expected(reader, "the end of the geometry");
    return reader->at == reader->end;
}

static gs_shape_reader reader_of(gs_text text, gs_error *error) {
    const char *start = text.size ? text.data : "";
    return (gs_shape_reader){&syntax, start, start + text.size, .error = error};
}

static bool read_geometry(gs_shape_reader *reader, gs_arena *arena, gs_geometry *geometry) {
    gs_wkb_type type;
    GS_TRY(read_type(reader, &type));
    if (type != GS_WKB_POINT)
        return gs_shape_finish(reader, read_shape(reader, type, 0) && read_end(reader), arena,
                               geometry);
    gs_xy point;
    return read_point(reader, &point) && read_end(reader) &&
           gs_shape_keep_point(point, arena, geometry);
}

bool gs_geometry_from_wkt(gs_text wkt, gs_arena *arena, gs_geometry *geometry, gs_error *error) {
    gs_shape_reader reader = reader_of(wkt, error);
    gs_text srid = accept_srid(&reader);
    if (srid.size && !gs_text_is(srid, "4326") && !gs_text_is(srid, "0"))
        return gs_fail(error,
                       "SRID %s is not 4326: leave the prefix out and set the option crs, "
                       "or read the text with ST_GeomFromText(text, srid)",
                       gs_quote(srid).string);
    return read_geometry(&reader, arena, geometry);
}

bool gs_geometry_from_ewkt(gs_text wkt, gs_arena *arena, gs_geometry *geometry, int *srid,
                           gs_error *error) {
    gs_shape_reader reader = reader_of(wkt, error);
    gs_text digits = accept_srid(&reader);
    int64_t number = 0;
    if (digits.size && (!gs_parse_int(digits, &number) || number > INT32_MAX))
        return gs_fail(error, "%s is not an SRID", gs_quote(digits).string);
    *srid = (int)number;
    return read_geometry(&reader, arena, geometry);
}

bool gs_text_looks_like_wkt(gs_text text) {
    gs_shape_reader reader = reader_of(text, NULL);
    gs_wkb_type type;
    accept_srid(&reader);
    GS_TRY(accept_type(&reader, &type));
    if (!gs_shape_accept(&reader, '('))
        return accept_word(&reader, "EMPTY");
    /* "Point (north side)" is a name. */
    return gs_shape_at_number(&reader) || gs_shape_accept(&reader, '(') ||
           accept_word(&reader, "EMPTY") ||
           (type == GS_WKB_COLLECTION && accept_type(&reader, &type));
}
