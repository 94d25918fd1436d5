/* Infers a column's type from its first values. */
#ifndef GS_FORMAT_INFER_H
#define GS_FORMAT_INFER_H

#include "record/schema.h"

/* One more flag of a source's field: it has text like "9" and "010", which sorts unlike numbers. */
enum { GS_FIELD_NUMERAL_TEXT = 1 << 30 };

/* Zeroed, it has seen nothing. */
typedef struct {
    size_t counts[GS_JSON + 1]; /* by what each value looks like */
    size_t absent;              /* NA and its like */
    char absent_word[20];       /* the first of those, or a later one that is more than a sign */
    uint64_t text_hash;         /* of the first text */
    size_t codes;               /* digits that are no number: 007 */
    size_t quoted_numbers;      /* those, and text that spells one, as JSON may have it */
    uint32_t widths;            /* gs_numeral_width() of all those, and of numbers */
    size_t in_format;           /* times that only the source's time_format reads */
    size_t day_first, month_first;
    size_t unread;      /* text that an option or a cast would make a number or a time */
    const char *advice; /* about the first of those */
    bool advises_time;  /* and that is like a time */
    bool has_long_integer;
    bool has_varied_text;
    bool is_glimpse;     /* of a live source, so it shows no variety */
    bool has_odd_dates;  /* unlike 2016-01-31, which sorts as text */
    bool has_points;     /* in its dates */
    bool has_clocks;     /* like 12:30, without a date */
    double first_number; /* but 0, which often stands for "unknown" */
} gs_evidence;

/* Whether this spelling of "missing" could hardly be ordinary text, as a dash could. */
bool gs_is_absent_word(gs_text text);

/* A bit for the number of digits before the point, if the text spells a number; else 0. */
uint32_t gs_numeral_width(gs_text text);
/* Whether numbers of these widths are out of order when they are sorted as text. */
bool gs_widths_are_uneven(uint32_t widths);
/* Like 2016-01-31, and unlike 2016-1-31. */
bool gs_sorts_as_date(gs_text date);

/* `style` is the source's. */
void gs_evidence_add(gs_evidence *evidence, gs_value value, const gs_time_style *style);

/* The values that are not missing. */
size_t gs_evidence_count(const gs_evidence *evidence);
/* What most of the values are, or GS_VARIANT if they are mixed or there are none. */
gs_type gs_evidence_looks(const gs_evidence *evidence);
/* Whether nearly all of its text is `unread`. */
bool gs_evidence_is_unread(const gs_evidence *evidence);
gs_date_order gs_evidence_order(const gs_evidence *evidence);

typedef enum {
    GS_TYPE_FIRMLY,    /* untyped text, and plenty of it */
    GS_TYPE_LOOSELY,   /* untyped text, but only one record */
    GS_TYPE_IF_AGREED, /* typed values, and all of them */
    GS_TYPE_NEVER,     /* typed values, which may change */
} gs_typing;

/* Sets the field's type and what it was seen to hold. */
void gs_evidence_settle(const gs_evidence *evidence, gs_typing typing, gs_field *field);

#endif
