/* Warns of what a source reads in one way, though its author may have meant another. Each warning
 * names the option that settles it, and that option silences it. */
#include "engine/source_assemble.h"
#include "engine/source_leaves.h"
#include "format/csv.h"
#include "format/time_likeness.h"

gs_advice gs_source_advise(const gs_layout *layout, gs_text text) {
    bool is_time = gs_resembles_time(text);
    if (!gs_format_is_csv(layout->format))
        return is_time
                   ? (gs_advice){"give their spelling with time_format and their type with types"}
                   : (gs_advice){""};
    if (is_time)
        return (gs_advice){"give their spelling with time_format"};
    return gs_numeral_advise(text, ((const gs_csv_dialect *)layout->detail)->numerals);
}

bool gs_source_note_unread(gs_evidence *evidence, const gs_layout *layout, gs_text text,
                           gs_arena *arena) {
    gs_advice advice = gs_source_advise(layout, text);
    if (!advice.string[0] || evidence->unread++)
        return true;
    evidence->advises_time = gs_resembles_time(text);
    return (evidence->advice = gs_arena_printf(arena, "%s, which are read as text; %s",
                                               gs_quote(text).string, advice.string));
}

/* A sign like "-" or "None" that stands among numbers shows how this source writes NULL. */
static const char *find_absent_sign(const gs_source *source) {
    for (size_t i = 0; i < source->stored.count; i++) {
        const char *word = source->leaves[i].evidence.absent_word;
        if (word[0] && gs_type_is_number(gs_field_looks(&source->stored.fields[i])) &&
            !gs_is_absent_word(gs_text_of(word)))
            return word;
    }
    return "";
}

/* Among numbers it is a bad value instead, and JSON has a null of its own. */
static bool has_absent_text(const gs_source *source, const gs_field *field,
                            const gs_evidence *evidence, const char *absent_sign) {
    gs_text word = gs_text_of(evidence->absent_word);
    return word.size && source->reads_text && !gs_type_is_number(field->seen) &&
           field->seen != GS_BOOL &&
           (!gs_evidence_count(evidence) || gs_is_absent_word(word) ||
            !strcmp(word.data, absent_sign));
}

/* Such text would sort and compare as text, and nothing else would say so. */
static void warn_of_text(const gs_source *source, int column, const char *absent_sign) {
    const gs_field *field = &source->stored.fields[column];
    const gs_evidence *evidence = &source->leaves[column].evidence;
    const char *name = source->feed.reporter.name;
    if (field->flags & GS_FIELD_DECLARED || (field->type != GS_TEXT && field->type != GS_VARIANT))
        return;
    if (gs_evidence_is_unread(evidence))
        gs_log_write(&source->settings->log, GS_LOG_WARNING,
                     "%s: column %s has values like %s. If they are text, set types = '%s text'",
                     name, field->name, evidence->advice, field->name);
    else if (has_absent_text(source, field, evidence, absent_sign))
        gs_log_write(&source->settings->log, GS_LOG_WARNING,
                     "%s: column %s has %s, which is read as text; if it means missing, give it "
                     "as the option null, and else set types = '%s text'",
                     name, field->name, gs_quote(gs_text_of(evidence->absent_word)).string,
                     field->name);
    else if (field->seen == GS_DATE && evidence->has_odd_dates)
        gs_log_write(&source->settings->log, GS_LOG_WARNING,
                     "%s: column %s has dates that are read as text, and so sort out of order; "
                     "set types = '%s date'",
                     name, field->name, field->name);
}

static void warn_of_points(const gs_source *source, int column) {
    const gs_leaf *leaf = &source->leaves[column];
    if (leaf->evidence.has_points && gs_option_is(source->spec.options, "date_order", "mdy"))
        gs_log_write(&source->settings->log, GS_LOG_WARNING,
                     "%s: the dates in column %s have points, and so are day first whatever "
                     "date_order says; time_format = '%%m.%%d.%%Y' reads the month first",
                     source->feed.reporter.name, leaf->name);
}

static bool folds_alike(const char *a, const char *b) {
    for (;; a++, b++) {
        a += strspn(a, " _-.");
        b += strspn(b, " _-.");
        if (!*a || gs_to_lower(*a) != gs_to_lower(*b))
            return !*a && !*b;
    }
}

/* The column of this file that is spelt like `name`, but for spaces and their like. */
static const char *find_respelt(const gs_source *source, const gs_layout *layout,
                                const char *name) {
    for (size_t i = 0; i < source->stored.count; i++) {
        const char *other = source->stored.fields[i].name;
        if (folds_alike(name, other) && layout->format->has(layout, other))
            return other;
    }
    return NULL;
}

static void warn_if_missing(const gs_source *source, int column) {
    const char *name = source->stored.fields[column].name;
    const gs_part_state *first = NULL;
    size_t missing = 0;
    for (size_t i = source->facts.partitions.count; i--;) {
        const gs_layout *layout = &source->parts[i].layout;
        if (layout->format && layout->format->has && !layout->format->has(layout, name)) {
            first = &source->parts[i];
            missing++;
        }
    }
    if (!first)
        return;
    const char *other = find_respelt(source, &first->layout, name);
    gs_error warning;
    gs_error_set(&warning, GS_ERROR_FAILED, NULL,
                 "%zu of %zu files, such as %s, have no column %s; it is NULL there", missing,
                 source->facts.partitions.count, first->name, name);
    if (other)
        gs_error_append(&warning, ", and coalesce(\"%s\", \"%s\") takes either spelling", name,
                        other);
    gs_log_write(&source->settings->log, GS_LOG_WARNING, "%s", warning.message);
}

static void warn_of_layouts(const gs_source *source) {
    const char *last = NULL;
    for (size_t i = 0; i < source->facts.partitions.count; i++) {
        const gs_part_state *part = &source->parts[i];
        const char *doubt = part->layout.doubt;
        if (doubt && (!last || strcmp(doubt, last) != 0))
            gs_log_write(&source->settings->log, GS_LOG_WARNING, "%s: %s", part->name, doubt);
        last = doubt;
    }
}

static void warn_of_lone_date(const gs_source *source) {
    if (gs_evidence_looks(&source->time->evidence) != GS_DATE ||
        gs_option_find(source->spec.options, "time"))
        return;
    const gs_leaf *clock = source->leaves, *end = clock + source->leaf_count;
    while (clock < end && !clock->evidence.has_clocks)
        clock++;
    if (clock < end)
        gs_log_write(&source->settings->log, GS_LOG_WARNING,
                     "%s: the time is the date in %s, without the clock time in %s. Select "
                     "CAST(\"%s\" || ' ' || \"%s\" AS timestamp) AS event_time in a subquery, or "
                     "keep the date with time = '%s'",
                     source->feed.reporter.name, source->time->name, clock->name,
                     source->time->name, clock->name, source->time->name);
}

/* Like 20160131 or 20160131123005. */
static bool is_bare_date(double number) {
    int64_t date = number > 0 && number < 1e14 ? (int64_t)number : 0;
    while (date > 99999999)
        date /= 100;
    return gs_resembles_date(date);
}

/* Why a leaf that was not taken for the time may hold it all the same, or NULL. */
static const char *hint_of_time(const gs_leaf *leaf) {
    static const char *const names[] = {" time ", "timestamp", " ts ", " date ", "datetime", NULL};
    GS_TRY(gs_words_stem(leaf->name, names, &(gs_words){0}));
    if (is_bare_date(leaf->evidence.first_number))
        return "has numbers like dates";
    return gs_evidence_count(&leaf->evidence)
               ? NULL
               : "may have it after its first value, which is missing";
}

/* A file without a time is an error, but a live source would go on in silence. */
static void warn_of_arrival(const gs_source *source) {
    const gs_log *log = &source->settings->log;
    const char *name = source->feed.reporter.name;
    for (const gs_leaf *leaf = source->leaves; leaf < source->leaves + source->leaf_count; leaf++) {
        const char *hint = source->sampled_records && !gs_source_assembled_layout(source)
                               ? hint_of_time(leaf)
                               : NULL;
        if (leaf->evidence.advises_time)
            gs_log_write(log, GS_LOG_WARNING,
                         "%s: the time is that of arrival, though column %s has values like %s",
                         name, leaf->name, leaf->evidence.advice);
        else if (hint)
            gs_log_write(log, GS_LOG_WARNING,
                         "%s: the time is that of arrival, though column %s %s; set time = '%s', "
                         "and for numbers time_format",
                         name, leaf->name, hint, leaf->name);
        if (leaf->evidence.advises_time || hint)
            return;
    }
}

static void warn_of_time(const gs_source *source) {
    const gs_log *log = &source->settings->log;
    const char *name = source->feed.reporter.name;
    if (source->rival_time)
        gs_log_write(log, GS_LOG_WARNING,
                     "%s has several times; %s is used and %s is not. Choose with "
                     "WITH (time = '...')",
                     name, source->time->name, source->rival_time->name);
    warn_of_lone_date(source);
    double first = source->time->evidence.first_number;
    const char *format = source->time_style.format;
    if (format && !source->style.format && gs_time_may_be_serial(first))
        gs_log_write(log, GS_LOG_WARNING,
                     "%s: %s holds numbers like %.10g, which are read as %s; say what they are "
                     "with time_format = 'spreadsheet' or 'epoch_s'",
                     name, source->time->name, first,
                     strcmp(format, "epoch_s") ? "a spreadsheet's days since 1900" : "seconds");
}

void gs_source_warn_of_doubts(const gs_source *source, bool uses_position, bool uses_time) {
    warn_of_layouts(source);
    if (uses_position && source->lon && source->rival)
        gs_log_write(&source->settings->log, GS_LOG_WARNING,
                     "%s has several positions; %s is used and %s is not. Choose with "
                     "WITH (lon = '...', lat = '...')",
                     source->feed.reporter.name, source->lon->name, source->rival->name);
    if (uses_time && source->time && !gs_source_assembled_layout(source))
        warn_of_time(source);
    if (uses_time && !source->time)
        warn_of_arrival(source);
    const char *absent_sign = find_absent_sign(source);
    for (size_t i = 0; i < source->stored.count; i++) {
        if (source->feed.node.needed[i] && (int)i != source->time_column)
            warn_of_text(source, (int)i, absent_sign);
        if (!gs_source_uses(source, (int)i))
            continue;
        warn_of_points(source, (int)i);
        if (source->facts.partitions.count > 1)
            warn_if_missing(source, (int)i);
    }
}
