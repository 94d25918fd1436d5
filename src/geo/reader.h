/* What the WKT, WKB and GeoJSON readers share: all nest lists of positions in the same way, and
 * differ only in how they spell a list and a position. Private to this folder. */
#ifndef GS_GEO_READER_H
#define GS_GEO_READER_H

#include "geo/wkb.h"

typedef struct gs_shape_reader gs_shape_reader;

typedef struct {
    /* Enters a list, or passes an empty one. */
    bool (*open)(gs_shape_reader *reader, bool *more);
    /* After an item: passes a comma, or leaves the list. */
    bool (*next)(gs_shape_reader *reader, bool *more);
    bool (*position)(gs_shape_reader *reader, gs_xy *position);
    /* A point's whole coordinates. They are NaN if it is empty. */
    bool (*point)(gs_shape_reader *reader, gs_xy *point);
    bool has_empty_rings; /* which are dropped */
    /* The usual spelling of a position, which is read without those calls: `x y` or `[x,y]`. */
    enum { GS_PAIRS_NONE, GS_PAIRS_SPACED, GS_PAIRS_LISTED } pairs;
} gs_shape_syntax;

struct gs_shape_reader {
    const gs_shape_syntax *syntax;
    const char *at, *end;
    gs_buffer wkb;
    gs_error *error;
};

static inline void gs_shape_skip_spaces(gs_shape_reader *reader) {
    while (reader->at != reader->end && gs_is_space(*reader->at))
        reader->at++;
}

/* Passes white space, and then `c` if it is next. */
static inline bool gs_shape_accept(gs_shape_reader *reader, char c) {
    gs_shape_skip_spaces(reader);
    bool found = reader->at != reader->end && *reader->at == c;
    reader->at += found;
    return found;
}

/* Fails with 'expected <what> but found ...'. */
void gs_shape_expected(gs_shape_reader *reader, const char *what);
/* Whether a number comes next, by its first character. */
bool gs_shape_at_number(gs_shape_reader *reader);
bool gs_shape_read_number(gs_shape_reader *reader, double *number);

/* Appends the WKB of any type but a collection, from its coordinates. */
bool gs_shape_read(gs_shape_reader *reader, gs_wkb_type type);

/* A multi-geometry or a collection that is being written. */
typedef struct {
    size_t count_at, member_at;
    uint32_t count;
} gs_members;

gs_members gs_members_begin(gs_shape_reader *reader, gs_wkb_type type);
bool gs_members_begin_collection(gs_shape_reader *reader, int depth, gs_members *members);
/* Counts the member that was just appended, or takes it back if it is empty. */
bool gs_members_add(gs_shape_reader *reader, gs_members *members);

/* Moves the WKB to the arena if `read` is true, and frees the reader's memory either way. */
bool gs_shape_finish(gs_shape_reader *reader, bool read, gs_arena *arena, gs_geometry *geometry);
/* Allocates only if the point is empty. */
bool gs_shape_keep_point(gs_xy point, gs_arena *arena, gs_geometry *geometry);

#endif
