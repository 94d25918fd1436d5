#include "geo/reader.h"

#include "base/digits.h"
#include "base/number.h"

#include <math.h>

void gs_shape_expected(gs_shape_reader *reader, const char *what) {
    enum { SHOWN_BYTES = 24 };
    gs_shape_skip_spaces(reader);
    gs_text rest = {reader->at, GS_MIN((size_t)(reader->end - reader->at), (size_t)SHOWN_BYTES)};
    gs_quoted found = rest.size ? gs_quote(rest) : (gs_quoted){"the end"};
    gs_error_set(reader->error, GS_ERROR_FAILED, NULL, "expected %s but found %s", what,
                 found.string);
}

static bool starts_number(char c) {
    return gs_is_digit(c) || c == '-' || c == '.' || c == '+';
}

bool gs_shape_at_number(gs_shape_reader *reader) {
    gs_shape_skip_spaces(reader);
    return reader->at != reader->end && starts_number(*reader->at);
}

GS_INLINE bool continues_number(const char *at, const char *end) {
    return at != end && (starts_number(*at) || *at == 'e' || *at == 'E');
}

GS_INLINE const char *add_digits(const char *at, const char *end, uint64_t *digits) {
    for (; at != end && gs_is_digit(*at); at++)
        *digits = 10 * *digits + (uint64_t)(*at - '0');
    return at;
}

/* The same, with the first eight at once: how many decimals a number has is hard to predict. */
GS_INLINE const char *add_decimals(const char *at, const char *end, uint64_t *digits) {
    static const uint32_t powers[] = {1,      10,      100,      1000,     10000,
                                      100000, 1000000, 10000000, 100000000};
    if (end - at < 8)
        return add_digits(at, end, digits);
    uint32_t number;
    unsigned count = gs_leading_digits(at, &number);
    *digits = powers[count] * *digits + number;
    return count < 8 ? at + count : add_digits(at + count, end, digits);
}

/* All before `seen` is known to belong to the number. */
static const char *scan_any_number(const char *at, const char *seen, const char *end,
                                   double *number) {
    while (continues_number(seen, end))
        seen++;
    return gs_parse_double(gs_text_between(at, seen), number) ? seen : NULL;
}

/* Gives the number's end, or NULL if there is none. Up to 15 digits and their power of ten are
 * exact doubles, so one division rounds correctly. */
GS_INLINE const char *scan_number(const char *at, const char *end, double *number) {
    static const double powers[] = {1e0, 1e1, 1e2,  1e3,  1e4,  1e5,  1e6, 1e7,
                                    1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14};
    static const double signs[] = {1, -1};
    GS_TRY(at != end);
    bool is_negative = *at == '-';
    uint64_t digits = 0;
    const char *first = at + is_negative, *point = add_digits(first, end, &digits);
    const char *decimals = point, *after = point;
    if (point != end && *point == '.')
        after = add_decimals(++decimals, end, &digits);
    if (GS_UNLIKELY(point == first ||
                    (size_t)((point - first) + (after - decimals)) > GS_COUNT(powers) ||
                    continues_number(after, end)))
        return scan_any_number(at, after, end, number);
    *number = (double)(int64_t)digits / powers[after - decimals] * signs[is_negative];
    return after;
}

bool gs_shape_read_number(gs_shape_reader *reader, double *number) {
    gs_shape_skip_spaces(reader);
    const char *after = scan_number(reader->at, reader->end, number);
    if (after)
        reader->at = after;
    else
        gs_shape_expected(reader, "a number");
    return after;
}

/* Accepts NULL, and gives that unless the character is next. */
GS_INLINE const char *pass(const char *at, const char *end, char c) {
    return at && at != end && *at == c ? at + 1 : NULL;
}

GS_INLINE const char *pass_any_space(const char *at, const char *end) {
    const char *after = pass(at, end, ' ');
    return after ? after : at;
}

/* Two numbers and the comma after them, as programs mostly write them; else NULL. */
GS_INLINE const char *scan_pair(const char *at, const char *end, bool is_listed, double pair[2]) {
    at = pass_any_space(at, end);
    GS_TRY((!is_listed || (at = pass(at, end, '['))) && (at = scan_number(at, end, &pair[0])) &&
           (at = is_listed ? pass_any_space(pass(at, end, ','), end) : pass(at, end, ' ')));
    at = scan_number(at, end, &pair[1]);
    return pass(is_listed ? pass(at, end, ']') : at, end, ',');
}

/* Appends positions for as long as they are such pairs, and counts them. */
GS_INLINE size_t read_pairs(gs_shape_reader *reader, bool is_listed) {
    const char *at = reader->at, *end = reader->end;
    size_t count = 0;
    double pair[2];
    for (char *room; (room = gs_buffer_room(&reader->wkb, sizeof pair)); count++) {
        const char *next = scan_pair(at, end, is_listed, pair);
        if (!next)
            break;
        at = next;
        reader->wkb.size += sizeof pair;
        /* One load of both would stall until the stores of each were done. */
        memcpy(mempcpy(room, &pair[0], sizeof *pair), &pair[1], sizeof *pair);
    }
    reader->at = at;
    return count;
}

static size_t reserve_count(gs_shape_reader *reader) {
    size_t at = reader->wkb.size;
    gs_wkb_add_count(&reader->wkb, 0);
    return at;
}

static bool set_count(gs_shape_reader *reader, size_t at, size_t count) {
    GS_TRY(!reader->wkb.failed);
    if (count >= UINT32_MAX)
        return gs_fail(reader->error, "a geometry has too many positions");
    uint32_t narrow = (uint32_t)count;
    memcpy(reader->wkb.data + at, &narrow, sizeof narrow);
    return true;
}

static bool read_path(gs_shape_reader *reader, bool is_ring) {
    size_t count_at = reserve_count(reader), count = 0;
    gs_xy first = {0}, last = {0};
    bool more;
    GS_TRY(reader->syntax->open(reader, &more));
    if (more && reader->syntax->pairs)
        count = reader->syntax->pairs == GS_PAIRS_LISTED ? read_pairs(reader, true)
                                                         : read_pairs(reader, false);
    for (; more; count++) {
        GS_TRY(reader->syntax->position(reader, &last) && reader->syntax->next(reader, &more));
        gs_buffer_add(&reader->wkb, &last.x, sizeof last.x);
        gs_buffer_add(&reader->wkb, &last.y, sizeof last.y);
    }
    GS_TRY(!reader->wkb.failed);
    if (count)
        memcpy(&first, reader->wkb.data + count_at + GS_WKB_COUNT_BYTES, sizeof first);
    if (!is_ring && count == 1)
        return gs_fail(reader->error, "a line needs at least 2 positions, but has 1");
    if (is_ring && !count && reader->syntax->has_empty_rings) {
        reader->wkb.size = count_at;
        return true;
    }
    if (is_ring && count < 4)
        return gs_fail(reader->error, "a ring needs at least 4 positions, but has %zu", count);
    if (is_ring && !gs_xy_equal(first, last))
        return gs_fail(reader->error, "a ring is not closed: it starts at %s and ends at %s",
                       gs_place_of(first).string, gs_place_of(last).string);
    return set_count(reader, count_at, count);
}

static bool read_rings(gs_shape_reader *reader) {
    size_t count_at = reserve_count(reader), count = 0;
    bool more;
    GS_TRY(reader->syntax->open(reader, &more));
    for (bool is_hole = false; more; is_hole = true) {
        size_t start = reader->wkb.size;
        GS_TRY(read_path(reader, true) && reader->syntax->next(reader, &more));
        if (is_hole && !count && reader->wkb.size > start)
            return gs_fail(reader->error, "a polygon has a hole, but its outer ring is empty");
        count += reader->wkb.size > start;
    }
    return set_count(reader, count_at, count);
}

static bool read_single(gs_shape_reader *reader, gs_wkb_type type) {
    if (type != GS_WKB_POINT) {
        gs_wkb_add_type(&reader->wkb, type);
        return type == GS_WKB_LINE ? read_path(reader, false) : read_rings(reader);
    }
    gs_xy point;
    GS_TRY(reader->syntax->point(reader, &point));
    gs_wkb_add_point(&reader->wkb, point);
    return true;
}

bool gs_shape_read(gs_shape_reader *reader, gs_wkb_type type) {
    enum { USUAL_WKB_BYTES = 900 }; /* which spares most shapes every reallocation */
    GS_TRY(reader->wkb.data || gs_buffer_room(&reader->wkb, USUAL_WKB_BYTES));
    if (type <= GS_WKB_POLYGON)
        return read_single(reader, type);
    gs_members members = gs_members_begin(reader, type);
    bool more;
    GS_TRY(reader->syntax->open(reader, &more));
    while (more)
        GS_TRY(read_single(reader, gs_wkb_member_type(type)) && gs_members_add(reader, &members) &&
               reader->syntax->next(reader, &more));
    return true;
}

gs_members gs_members_begin(gs_shape_reader *reader, gs_wkb_type type) {
    gs_wkb_add_type(&reader->wkb, type);
    size_t count_at = reserve_count(reader);
    return (gs_members){count_at, reader->wkb.size, 0};
}

bool gs_members_begin_collection(gs_shape_reader *reader, int depth, gs_members *members) {
    if (depth >= GS_WKB_MAX_NESTING)
        return gs_fail(reader->error, "geometry collections are nested more than %d deep",
                       GS_WKB_MAX_NESTING);
    *members = gs_members_begin(reader, GS_WKB_COLLECTION);
    return true;
}

bool gs_members_add(gs_shape_reader *reader, gs_members *members) {
    gs_buffer *wkb = &reader->wkb;
    GS_TRY(!wkb->failed);
    gs_path_cursor cursor =
        gs_paths_of(gs_text_between(wkb->data + members->member_at, wkb->data + wkb->size));
    gs_path path;
    if (!gs_path_next(&cursor, &path)) {
        wkb->size = members->member_at;
        return true;
    }
    members->member_at = wkb->size;
    return set_count(reader, members->count_at, ++members->count);
}

bool gs_shape_finish(gs_shape_reader *reader, bool read, gs_arena *arena, gs_geometry *geometry) {
    bool kept =
        read && !reader->wkb.failed && gs_wkb_keep(gs_buffer_text(&reader->wkb), arena, geometry);
    gs_buffer_free(&reader->wkb);
    return kept;
}

bool gs_shape_keep_point(gs_xy point, gs_arena *arena, gs_geometry *geometry) {
    if (!isnan(point.x)) {
        *geometry = (gs_geometry){.x = point.x, .y = point.y};
        return true;
    }
    gs_shape_reader reader = {0};
    gs_wkb_add_point(&reader.wkb, point);
    return gs_shape_finish(&reader, true, arena, geometry);
}
