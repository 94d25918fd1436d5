/* Watches the decoded values of columns whose type their first values left open. A variant keeps
 * whatever comes, so nothing is lost; but it would then sort and count as nobody meant it to. */
#include "engine/source_state.h"
#include "format/cell.h"
#include "format/messages.h"
#include "record/convert.h"

#define BIT(type) (1U << (type))
#define NUMBERS (BIT(GS_INT) | BIT(GS_DOUBLE))

typedef struct {
    const char *name;
    gs_leaf *leaf;
    const gs_layout *layout;
    const gs_chunk *chunk;
    gs_request request;
    const gs_column *values;
    gs_context *context;
} watch;

/* `what` is the same for each doubt of its sort, so that one is shown for each column. */
static bool doubt(const watch *work, size_t i, const char *what, const char *remedy) {
    return remedy &&
           gs_context_report(work->context, GS_FINDING_DOUBT,
                             gs_chunk_record(work->chunk, gs_request_row(work->request, i)),
                             "column %s %s, such as %s; %s", work->name, what,
                             gs_value_quote(gs_column_get(work->values, i)).string, remedy);
}

static const char *remedy_for_missing(const watch *work) {
    return gs_arena_printf(work->context->arena,
                           "if the text means missing, give it as the option null, and else set "
                           "types = '%s text' or '%s double'",
                           work->name, work->name);
}

static gs_advice advise(const watch *work, gs_value value) {
    return value.type == GS_TEXT ? gs_source_advise(work->layout, value.text) : (gs_advice){""};
}

/* The first row of one of these types, which there is. */
static size_t first_of(const gs_column *values, unsigned types) {
    size_t i = 0;
    while (!(BIT(values->values[i].type) & types))
        i++;
    return i;
}

static bool doubt_mixture(const watch *work, unsigned here) {
    size_t i = first_of(work->values, here & BIT(GS_TEXT) ? BIT(GS_TEXT) : NUMBERS);
    gs_advice advice = advise(work, work->values->values[i]);
    return doubt(work, i, "mixes numbers with text that sorts after them all",
                 advice.string[0] ? advice.string : remedy_for_missing(work));
}

/* In a file they would be one type, or bad values. */
static bool doubt_mixed_truths(const watch *work, unsigned here) {
    return doubt(work, first_of(work->values, here & ~BIT(GS_BOOL) ? here & ~BIT(GS_BOOL) : here),
                 "mixes true and false with other values",
                 gs_arena_printf(work->context->arena, "set types = '%s boolean' or '%s text'",
                                 work->name, work->name));
}

/* In a column that began empty, the first text of a batch stands for all. */
static bool doubt_late_text(const watch *work) {
    size_t i = first_of(work->values, BIT(GS_TEXT));
    gs_value value = work->values->values[i];
    gs_time_shape shape;
    if (gs_time_sniff(value.text, &shape))
        return doubt(work, i, "begins empty, and so has times as text",
                     gs_arena_printf(work->context->arena, "set types = '%s %s'", work->name,
                                     shape.has_clock ? "timestamp" : "date"));
    gs_advice advice = advise(work, value);
    return !advice.string[0] ||
           doubt(work, i, "begins empty, and has text that may be meant otherwise",
                 gs_arena_printf(work->context->arena, "%s, and give its type with types",
                                 advice.string));
}

static bool doubt_absent_word(const watch *work, size_t i) {
    return doubt(work, i, "has text that may mean missing",
                 gs_arena_printf(work->context->arena,
                                 "if it does, give it as the option null, and else set types = "
                                 "'%s text'",
                                 work->name));
}

static bool doubt_absent_text(const watch *work) {
    for (size_t i = 0; i < work->values->count; i++) {
        gs_value value = work->values->values[i];
        if (value.type == GS_TEXT && gs_is_absent_word(value.text))
            return doubt_absent_word(work, i);
    }
    return true;
}

/* Then it has had its warning at the start. A dash among other text has had none. */
static bool has_had_absent_word(const gs_evidence *evidence) {
    return evidence->absent_word[0] &&
           (!gs_evidence_count(evidence) || gs_is_absent_word(gs_text_of(evidence->absent_word)));
}

static bool watch_variant(const watch *work) {
    const gs_evidence *evidence = &work->leaf->evidence;
    unsigned here = 0;
    for (size_t i = 0; i < work->values->count; i++)
        here |= BIT(work->values->values[i].type);
    here &= NUMBERS | BIT(GS_TEXT) | (work->layout->is_untyped ? BIT(GS_BOOL) : 0);
    if (!here)
        return true;
    unsigned all = atomic_load(&work->leaf->types_met);
    if (here & ~all)
        all = atomic_fetch_or(&work->leaf->types_met, here) | here;
    for (unsigned type = GS_NULL; type <= GS_JSON; type++)
        all |= evidence->counts[type] ? BIT(type) : 0;
    if (all & NUMBERS && all & BIT(GS_TEXT) && here != BIT(GS_BOOL))
        return doubt_mixture(work, here);
    if (work->layout->is_untyped && all & BIT(GS_BOOL) && all & (NUMBERS | BIT(GS_TEXT)))
        return doubt_mixed_truths(work, here);
    if (!work->layout->is_untyped || !(here & BIT(GS_TEXT)))
        return true;
    return (gs_evidence_count(evidence) || doubt_late_text(work)) &&
           (has_had_absent_word(evidence) || doubt_absent_text(work));
}

/* One word like "unknown" may have made text of a column of numbers, and so may a few. */
static bool may_be_numbers(const gs_evidence *evidence) {
    size_t numbers = evidence->counts[GS_INT] + evidence->counts[GS_DOUBLE];
    return !evidence->codes &&
           (!evidence->has_varied_text || 4 * numbers >= gs_evidence_count(evidence));
}

static bool watch_text(const watch *work) {
    for (size_t i = 0; i < work->values->count; i++) {
        gs_text text = work->values->texts[i];
        if (text.size && GS_UNLIKELY(text.data[0] <= '9') && gs_is_numeral(text))
            return doubt(work, i, "is text, and so are the numbers in it",
                         remedy_for_missing(work));
    }
    return true;
}

/* Every value of text passes here, so only short words like NA, null, \N, #N/A and <NA> are sought,
 * and with no branch that ordinary values could take both ways. Two bytes that may begin one have a
 * bit in common. */
GS_INLINE bool begins_as_absent_word(gs_text text) {
    static const uint8_t firsts[UINT8_MAX + 1] = {
        ['N'] = 1, ['n'] = 1, ['\\'] = 2, ['#'] = 2, ['<'] = 2};
    static const uint8_t seconds[UINT8_MAX + 1] = {
        ['A'] = 1, ['a'] = 1, ['U'] = 1, ['u'] = 1, ['/'] = 1, ['.'] = 1, ['N'] = 2};
    const char *starts[] = {"  ", text.data}, *start = starts[text.size >= 2 && text.size <= 4];
    return firsts[(uint8_t)start[0]] & seconds[(uint8_t)start[1]];
}

static bool watch_for_absent_words(const watch *work) {
    const gs_text *texts = work->values->texts;
    for (size_t i = 0, count = work->values->count; i < count; i++)
        if (GS_UNLIKELY(begins_as_absent_word(texts[i])) && gs_is_absent_word(texts[i]))
            return doubt_absent_word(work, i);
    return true;
}

bool gs_source_watch(gs_source *source, const gs_layout *layout, const gs_chunk *chunk,
                     gs_request request, const gs_column *values, gs_context *context) {
    const gs_field *field = &source->stored.fields[request.column];
    if (values->type != field->type || (field->type != GS_VARIANT && field->type != GS_TEXT) ||
        field->flags & (GS_FIELD_DECLARED | GS_FIELD_MESSAGE | GS_FIELD_TYPED) ||
        source->database || source->arrow)
        return true;
    watch work = {field->name, &source->leaves[request.column], layout, chunk, request, values,
                  context};
    /* That has had its warning at the start. */
    if (gs_evidence_is_unread(&work.leaf->evidence))
        return true;
    if (field->type == GS_VARIANT)
        return watch_variant(&work);
    const gs_evidence *evidence = &work.leaf->evidence;
    return !layout->is_untyped ||
           ((!may_be_numbers(evidence) || watch_text(&work)) &&
            (has_had_absent_word(evidence) || watch_for_absent_words(&work)));
}
