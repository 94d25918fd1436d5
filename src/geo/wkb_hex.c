/* WKB from and for other systems, as hex text. It may be in either byte order, with heights and
 * measures in ISO's or PostGIS's spelling, and with PostGIS's SRID. */
#include "geo/reader.h"

#include <math.h>

#define EWKB_Z UINT32_C(0x80000000)
#define EWKB_M UINT32_C(0x40000000)
#define EWKB_SRID UINT32_C(0x20000000)

typedef struct {
    gs_shape_reader shape; /* first, so that the syntax's functions can find the rest */
    bool is_big_endian;
    int extra_numbers;      /* after x and y */
    uint32_t items_left[2]; /* of the lists that are open: at most rings and their positions */
    int open_lists;
    int srid;
} hex_reader;

static int hex_digit(char c) {
    c = gs_to_lower(c);
    return gs_is_digit(c) ? c - '0' : c >= 'a' && c <= 'f' ? c - 'a' + 10 : -1;
}

static bool take(hex_reader *reader, size_t bytes, uint64_t *value) {
    gs_shape_reader *shape = &reader->shape;
    if ((size_t)(shape->end - shape->at) < 2 * bytes)
        return gs_fail(shape->error, "the WKB ends too soon");
    *value = 0;
    for (size_t i = 0; i < bytes; i++, shape->at += 2) {
        int high = hex_digit(shape->at[0]), low = hex_digit(shape->at[1]);
        if (high < 0 || low < 0) {
            gs_shape_expected(shape, "hex digits");
            return false;
        }
        *value |= (uint64_t)(high << 4 | low) << 8 * (reader->is_big_endian ? bytes - 1 - i : i);
    }
    return true;
}

static bool next_item(gs_shape_reader *shape, bool *more) {
    hex_reader *reader = (hex_reader *)shape;
    *more = reader->items_left[reader->open_lists - 1]-- > 0;
    reader->open_lists -= !*more;
    return true;
}

/* Nothing is allocated on a count's word: a false one runs into the end of the text. */
static bool open_list(gs_shape_reader *shape, bool *more) {
    hex_reader *reader = (hex_reader *)shape;
    uint64_t count;
    GS_TRY(take(reader, GS_WKB_COUNT_BYTES, &count));
    reader->items_left[reader->open_lists++] = (uint32_t)count;
    return next_item(shape, more);
}

static bool take_position(hex_reader *reader, gs_xy *position) {
    uint64_t numbers[4];
    for (int i = 0; i < 2 + reader->extra_numbers; i++)
        GS_TRY(take(reader, sizeof *numbers, &numbers[i]));
    memcpy(position, numbers, sizeof *position);
    return true;
}

static bool check_finite(gs_shape_reader *shape, gs_xy position) {
    return (isfinite(position.x) && isfinite(position.y)) ||
           gs_fail(shape->error, "a coordinate is not a finite number");
}

static bool read_position(gs_shape_reader *shape, gs_xy *position) {
    return take_position((hex_reader *)shape, position) && check_finite(shape, *position);
}

static bool read_point(gs_shape_reader *shape, gs_xy *point) {
    GS_TRY(take_position((hex_reader *)shape, point));
    if (!isnan(point->x) || !isnan(point->y))
        return check_finite(shape, *point);
    *point = (gs_xy){NAN, NAN};
    return true;
}

static const gs_shape_syntax syntax = {open_list,  next_item, read_position,
                                       read_point, true,      GS_PAIRS_NONE};

static bool read_header(hex_reader *reader, gs_wkb_type *type) {
    gs_error *error = reader->shape.error;
    uint64_t order, word, srid = 0;
    GS_TRY(take(reader, 1, &order));
    if (order > 1)
        return gs_fail(error, "WKB starts with the byte 00 or 01, not %02X", (unsigned)order);
    reader->is_big_endian = !order;
    GS_TRY(take(reader, 4, &word) && (!(word & EWKB_SRID) || take(reader, 4, &srid)));
    uint32_t code = (uint32_t)word & ~(EWKB_Z | EWKB_M | EWKB_SRID), iso = code / 1000;
    if (iso > 3 || code % 1000 < GS_WKB_POINT || code % 1000 > GS_WKB_COLLECTION)
        return gs_fail(error, "WKB type %u is not a point, line or polygon, or a set of those",
                       code);
    *type = (gs_wkb_type)(code % 1000);
    reader->extra_numbers = (word & EWKB_Z || iso & 1) + (word & EWKB_M || iso & 2);
    reader->srid = reader->srid || srid > INT32_MAX ? reader->srid : (int)srid;
    return true;
}

static bool read_shape(hex_reader *reader, gs_wkb_type type, int depth) {
    gs_shape_reader *shape = &reader->shape;
    if (type <= GS_WKB_POLYGON)
        return gs_shape_read(shape, type);
    gs_members members;
    uint64_t count;
    if (type == GS_WKB_COLLECTION)
        GS_TRY(gs_members_begin_collection(shape, depth, &members));
    else
        members = gs_members_begin(shape, type);
    GS_TRY(take(reader, GS_WKB_COUNT_BYTES, &count));
    for (gs_wkb_type member; count; count--) {
        GS_TRY(read_header(reader, &member));
        if (type != GS_WKB_COLLECTION && member != gs_wkb_member_type(type))
            return gs_fail(shape->error, "a %s cannot hold a %s", gs_wkb_type_name(type),
                           gs_wkb_type_name(member));
        GS_TRY(read_shape(reader, member, depth + 1) && gs_members_add(shape, &members));
    }
    return true;
}

static bool read_end(const gs_shape_reader *shape) {
    return shape->at == shape->end ||
           gs_fail(shape->error, "there is more after the end of the WKB");
}

/* PostgreSQL writes bytes with this before them. */
static gs_text without_prefix(gs_text hex) {
    bool has_prefix = hex.size >= 2 && hex.data[0] == '\\' && hex.data[1] == 'x';
    return has_prefix ? (gs_text){hex.data + 2, hex.size - 2} : hex;
}

/* Codes and hashes can start as WKB does, so the header must be good and the length must suit it.
 */
bool gs_text_looks_like_wkb(gs_text text) {
    text = without_prefix(text);
    GS_TRY(text.size >= 2 * (GS_WKB_HEADER_BYTES + GS_WKB_COUNT_BYTES) && text.size % 2 == 0 &&
           text.data[0] == '0');
    hex_reader reader = {.shape = {&syntax, text.data, text.data + text.size}};
    gs_error ignored;
    reader.shape.error = &ignored;
    gs_wkb_type type;
    uint64_t count;
    GS_TRY(read_header(&reader, &type));
    size_t position = 2 * sizeof(double) * (size_t)(2 + reader.extra_numbers);
    if (type == GS_WKB_POINT)
        return (size_t)(reader.shape.end - reader.shape.at) == position;
    GS_TRY(take(&reader, GS_WKB_COUNT_BYTES, &count));
    size_t left = (size_t)(reader.shape.end - reader.shape.at);
    return count ? left >= count * position : !left;
}

bool gs_geometry_from_hex(gs_text hex, gs_arena *arena, gs_geometry *geometry, int *srid,
                          gs_error *error) {
    hex = hex.size ? without_prefix(hex) : gs_text_of("");
    hex_reader reader = {.shape = {&syntax, hex.data, hex.data + hex.size, .error = error}};
    gs_shape_reader *shape = &reader.shape;
    gs_wkb_type type;
    GS_TRY(read_header(&reader, &type));
    *srid = reader.srid;
    if (type != GS_WKB_POINT)
        return gs_shape_finish(shape, read_shape(&reader, type, 0) && read_end(shape), arena,
                               geometry);
    gs_xy point;
    return read_point(shape, &point) && read_end(shape) &&
           gs_shape_keep_point(point, arena, geometry);
}

static void write_bytes(gs_buffer *out, const void *bytes, size_t size) {
    char *room = gs_buffer_room(out, 2 * size);
    if (!room)
        return;
    for (const uint8_t *byte = bytes; byte < (const uint8_t *)bytes + size; byte++) {
        *room++ = "0123456789ABCDEF"[*byte >> 4];
        *room++ = "0123456789ABCDEF"[*byte & 15];
    }
    out->size += 2 * size;
}

void gs_geometry_write_hex(gs_buffer *out, gs_geometry geometry, int srid) {
    uint8_t head[GS_WKB_HEADER_BYTES + sizeof srid] = {1, (uint8_t)gs_geometry_type(geometry), 0, 0,
                                                       srid ? EWKB_SRID >> 24 : 0};
    memcpy(head + GS_WKB_HEADER_BYTES, &srid, sizeof srid);
    write_bytes(out, head, srid ? sizeof head : GS_WKB_HEADER_BYTES);
    if (gs_geometry_is_point(geometry))
        write_bytes(out, gs_path_of_point(&geometry).vertices, sizeof(gs_xy));
    else
        write_bytes(out, geometry.wkb.data + GS_WKB_HEADER_BYTES,
                    geometry.wkb.size - GS_WKB_HEADER_BYTES);
}
