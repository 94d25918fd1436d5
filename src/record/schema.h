/* The columns of a stream or table. */
#ifndef GS_RECORD_SCHEMA_H
#define GS_RECORD_SCHEMA_H

#include "record/value.h"

enum {
    GS_FIELD_HIDDEN = 1,     /* left out of `*` and of output */
    GS_FIELD_MESSAGE = 2,    /* hidden: the whole JSON object, with members that have no column */
    GS_FIELD_IN_MESSAGE = 4, /* is a member of that object, unchanged */
    /* 8 to 128 are a source's: see format.h. */
    GS_FIELD_FEATURE = 1 << 8,    /* hidden: the GeoJSON feature whose properties the message is */
    GS_FIELD_IN_FEATURE = 1 << 9, /* is that feature's geometry or another member, unchanged */
    GS_FIELD_OBSERVED = 1 << 10,  /* the geom or event_time of a message that is an observation */
    GS_FIELD_SPREAD = 1 << 11,    /* a message that was computed, and so may have any members */
    GS_FIELD_OBJECT = 1 << 12,    /* holds objects, as far as is known */
    /* The `fence`, `other` or `neighbor` of a function, without what only its own query reaches. */
    GS_FIELD_LACKS_GEOM = 1 << 13,
    GS_FIELD_LACKS_TIME = 1 << 14,
    GS_FIELD_LACKS = GS_FIELD_LACKS_GEOM | GS_FIELD_LACKS_TIME,
};

typedef struct {
    const char *name;
    gs_type type;
    /* What its first values were, if that says more than `type`: GS_INT for doubles that were all
     * whole, or the type of a variant's values. */
    gs_type seen;
    unsigned flags;
    int crs; /* of a geometry: 0 for WGS84, else what ST_Transform gave it */
} gs_field;

typedef struct gs_name_index gs_name_index;

typedef struct {
    gs_field *fields; /* grown by GS_APPEND, or by the functions below */
    size_t count;
    gs_name_index *index; /* of a wide one's first fields; set it to NULL on renaming any */
} gs_schema;

enum { GS_NO_COLUMN = -1, GS_MAX_COLUMNS = 16384 };

/* The column with exactly this name, or else the first that matches it as a name. */
int gs_schema_find(const gs_schema *schema, const char *name);
/* The first column after that one, which may be GS_NO_COLUMN, that matches the name. */
int gs_schema_find_next(const gs_schema *schema, const char *name, int after);
int gs_schema_find_flag(const gs_schema *schema, unsigned flag);
/* The column of that name if it has that type. */
int gs_schema_find_typed(const gs_schema *schema, const char *name, gs_type type);
void gs_schema_suggest(const gs_schema *schema, gs_suggestion *suggestion);

/* Keeps finding a name quick, however many there are. */
bool gs_schema_append(gs_schema *schema, gs_arena *arena, gs_field field);
/* A name that another program gave, with escapes if it is not UTF-8, as results must be. */
const char *gs_field_name_copy(const char *given, gs_arena *arena);
/* Appends a field, adding _1, _2, ... to a name that is taken. */
bool gs_schema_add(gs_schema *schema, gs_arena *arena, gs_field field);

static inline gs_type gs_field_looks(const gs_field *field) {
    return field->seen != GS_NULL ? field->seen : field->type;
}

#endif
