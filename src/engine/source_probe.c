/* Reads the start of each partition, to learn its fields and their types.
 *
 * Types come from the records in the start of the source, or from a live source's first record,
 * so they never depend on how the bytes happen to arrive. */
#include "engine/source_probe.h"

#include "engine/source_arrow.h"
#include "engine/source_assemble.h"

enum {
    SAMPLE_BYTES = 1 << 20,
    HEADED_SAMPLE_BYTES = 256 * 1024, /* a header names the fields, so only types are sought */
    TABLE_SAMPLE_BYTES = 32 << 20,
    NESTED_RECORDS = 100,
    SLICE_RECORDS = 512,
    NESTED_DEPTH = 4,
    MOST_NESTED = 256,
};

static gs_leaf *nested_leaf(gs_prober *work, const gs_leaf *outer, gs_text key) {
    gs_arena *arena = work->source->arena;
    size_t size = strlen(outer->name);
    for (gs_leaf *leaf = work->nested; leaf < work->nested + work->nested_count; leaf++)
        if (strncmp(leaf->name, outer->name, size) == 0 && leaf->name[size] == '.' &&
            gs_text_equal(gs_text_of(leaf->name + size + 1), key))
            return leaf;
    gs_leaf *leaf = &work->nested[work->nested_count];
    *leaf = (gs_leaf){gs_arena_printf(arena, "%s.%.*s", outer->name, (int)key.size, key.data),
                      outer->column, GS_ARRAY(arena, gs_text, outer->step_count + 1),
                      .step_count = outer->step_count + 1};
    GS_TRY(leaf->name && leaf->steps);
    for (size_t i = 0; i < outer->step_count; i++)
        leaf->steps[i] = outer->steps[i];
    leaf->steps[outer->step_count] = gs_text_of(leaf->name + size + 1);
    work->nested_count++;
    return leaf;
}

static bool observe_nested(gs_prober *work, const gs_leaf *outer, gs_value value) {
    if (value.type != GS_JSON || !gs_json_is(value.text, '{') || outer->step_count == NESTED_DEPTH)
        return true;
    gs_json_cursor members = gs_json_enter(value.text);
    for (gs_text key, json;
         work->nested_count < MOST_NESTED && gs_json_next_member(&members, &key, &json);) {
        GS_TRY(gs_json_string(key, work->context->arena, &key) &&
               gs_value_from_json(json, work->context->arena, &value));
        gs_leaf *leaf = nested_leaf(work, outer, key);
        GS_TRY(leaf);
        gs_evidence_add(&leaf->evidence, value, &work->source->style);
        GS_TRY(observe_nested(work, leaf, value));
    }
    return true;
}

/* Some records of the head. */
typedef struct {
    const uint32_t *rows; /* NULL for the first */
    size_t first, count;
} slice;

static bool observe_field(gs_prober *work, const gs_layout *layout, size_t column, slice part) {
    gs_source *source = work->source;
    const gs_field *field = &source->stored.fields[column];
    if (field->flags & (GS_FIELD_MESSAGE | GS_FIELD_SHAPE))
        return true;
    gs_decoding decoding = {field, GS_VARIANT, .rows = part.rows, .count = part.count,
                            .null_text = gs_option_text(source->spec.options, "null", NULL)};
    const gs_column *values = layout->format->decode(layout, &work->head, &decoding, work->context);
    GS_TRY(values);
    for (size_t row = 0; row < values->count; row++) {
        gs_value value = gs_column_get(values, row);
        gs_evidence *evidence = &work->evidence[column];
        size_t texts = evidence->counts[GS_TEXT];
        gs_evidence_add(evidence, value, &source->style);
        if (evidence->counts[GS_TEXT] > texts && !(field->flags & GS_FIELD_TYPED))
            GS_TRY(gs_source_note_unread(evidence, layout, value.text, source->arena));
        if (value.type == GS_JSON && part.first + row < NESTED_RECORDS)
            GS_TRY(observe_nested(work, &(gs_leaf){field->name, .column = (int)column}, value));
    }
    return true;
}

/* A few records at a time, which stay in the cache while each of their fields is read. */
static bool observe_head(gs_prober *work, const gs_layout *layout) {
    uint32_t rows[SLICE_RECORDS];
    for (size_t first = 0; first < work->head.count; first += SLICE_RECORDS) {
        slice part = {rows, first, GS_MIN(work->head.count - first, (size_t)SLICE_RECORDS)};
        for (size_t i = 0; i < part.count; i++)
            rows[i] = (uint32_t)(first + i);
        for (size_t column = 0; column < work->source->stored.count; column++) {
            gs_arena_mark mark = gs_arena_here(work->context->arena);
            GS_TRY(observe_field(work, layout, column, part));
            gs_arena_rewind(work->context->arena, mark);
        }
    }
    return true;
}

/* Frames the records that start in the first `bytes` of the body, and at least one if there is. */
static bool frame_head(gs_source *source, gs_part_state *part, gs_chunk *head, size_t bytes,
                       gs_context *context) {
    const gs_layout *layout = &part->layout;
    head->from = layout->body;
    head->stop = head->from + bytes;
    head->owed_before = 0;
    bool is_live =
        source->feed.is_live && source->facts.partitions.items[part - source->parts].is_live;
    GS_TRY(is_live ||
           gs_source_extend_head(source, part, head, head->stop + GS_HEAD_BYTES, &context->error));
    for (;;) {
        context->findings.size = context->causes.size = 0;
        GS_TRY(layout->format->frame(layout, head, context));
        bool is_whole = head->next >= head->stop || head->at_end;
        if (is_whole || is_live)
            GS_TRY(gs_source_preview(layout, head, context));
        if (is_whole || (is_live && head->count))
            return true;
        GS_TRY(gs_source_extend_head(source, part, head, 2 * head->size + 1, &context->error));
    }
}

/* Its columns are fixed, so no record is needed. */
static bool list_fixed(gs_prober *work, const gs_layout *layout) {
    gs_source *source = work->source;
    source->sampled_records++;
    source->is_barren = false;
    work->budget = 0;
    GS_TRY(
        layout->format->list(layout, &work->head, &source->stored, source->arena, work->context));
    while (work->evidence_count < source->stored.count)
        GS_TRY(GS_APPEND(source->arena, work->evidence, work->evidence_count, (gs_evidence){0}));
    return true;
}

static bool sample_partition(gs_prober *work, gs_part_state *part) {
    gs_source *source = work->source;
    const gs_layout *layout = &part->layout;
    gs_chunk *head = &work->head;
    bool is_live = source->feed.is_live;
    head->count = 0;
    if (layout->format->assembler)
        return list_fixed(work, layout);
    if (layout->is_untyped && !source->spec.is_table)
        work->budget = GS_MIN(work->budget, (size_t)HEADED_SAMPLE_BYTES);
    GS_TRY(!work->budget || frame_head(source, part, head, work->budget, work->context));
    source->facts.is_known_whole &=
        work->budget && !is_live && head->at_end && head->next == head->size;
    work->budget -= GS_MIN(work->budget, head->next - head->from);
    head->count = is_live ? GS_MIN(head->count, (size_t)1) : head->count;
    source->sampled_records += head->count;
    source->is_barren &= !head->count && head->at_end && head->next == head->size &&
                         !atomic_load(&source->settings->is_stopping);
    for (size_t row = 0; row < head->count; row++)
        source->longest_record = GS_MAX(source->longest_record, gs_chunk_record(head, row).size);

    GS_TRY(layout->format->driver ||
           layout->format->list(layout, head, &source->stored, source->arena, work->context));
    while (work->evidence_count < source->stored.count)
        GS_TRY(GS_APPEND(source->arena, work->evidence, work->evidence_count, (gs_evidence){0}));
    return observe_head(work, layout);
}

static bool probe_partition(gs_prober *work, size_t partition) {
    gs_source *source = work->source;
    gs_part_state *part = &source->parts[partition];
    work->head.size = work->head.next = work->head.from = 0;
    work->head.at_end = false;
    gs_context_reset(work->context);
    gs_acquaintance *known = &part->known;
    /* One that was empty may have been filled since. */
    known->is_latecomer |= known->is_recalled && !known->sampled_size;
    part->is_capped = known->is_recalled && !known->is_latecomer;
    size_t budget = work->budget, fields = source->stored.count;
    GS_TRY(gs_source_open_layout(work, partition));
    work->earlier = part->layout.format ? &part->layout : work->earlier;
    if (!part->layout.format)
        gs_log_write(&source->settings->log, GS_LOG_WARNING, "%s is empty", part->name);
    else if (!known->is_latecomer)
        GS_TRY(sample_partition(work, part));
    part->is_capped = false;
    part->has_say = part->layout.format &&
                    (budget || source->stored.count > fields || part->layout.format->driver);
    GS_TRY(gs_source_recognise(part, &work->head, &work->context->error));
    if (source->facts.partitions.items[partition].is_live)
        gs_buffer_add(&part->unread, work->head.data, work->head.size);
    else
        gs_source_close_input(part);
    return !part->unread.failed;
}

/* Its types are stated. Its first rows show what text and nested values hold. */
static bool probe_arrow(gs_prober *work) {
    gs_source *source = work->source;
    gs_context *context = work->context;
    gs_context_reset(context);
    GS_TRY(gs_source_open_arrow(source, &context->error) &&
           gs_arrow_reader_peek(source->arrow, NESTED_RECORDS, &work->head, context->arena));
    source->sampled_records = work->head.count;
    source->is_barren = !work->head.count;
    for (size_t column = 0; column < source->stored.count; column++) {
        gs_field *field = &source->stored.fields[column];
        GS_TRY(GS_APPEND(source->arena, work->evidence, work->evidence_count, (gs_evidence){0}) &&
               (!gs_arrow_reader_can_read(source->arrow, column) ||
                observe_field(work, &source->parts[0].layout, column,
                              (slice){.count = work->head.count})));
        if (field->type == GS_TEXT && gs_evidence_looks(&work->evidence[column]) == GS_GEOMETRY)
            field->flags &= ~(unsigned)GS_FIELD_TYPED;
    }
    source->facts.is_known_whole = false;
    gs_context_reset(context);
    return true;
}

/* The files of a pattern share one set of columns, and one rule for their types. */
static bool check_alike(const gs_source *source, gs_error *error) {
    const gs_part_state *first = NULL;
    for (size_t i = 0; i < source->facts.partitions.count; i++) {
        const gs_part_state *part = &source->parts[i];
        if (!part->layout.format)
            continue;
        first = first ? first : part;
        if (part->layout.is_untyped != first->layout.is_untyped ||
            part->layout.format->assembler != first->layout.format->assembler ||
            !part->layout.format->driver != !first->layout.format->driver)
            return gs_fail(error, "%s is %s but %s is %s; narrow the pattern to files of one kind",
                           first->name, first->layout.format->name, part->name,
                           part->layout.format->name);
        if (part->layout.has_shapes != first->layout.has_shapes)
            gs_log_write(&source->settings->log, GS_LOG_WARNING,
                         "%s holds GeoJSON features but %s does not, so its positions are NULL",
                         (part->layout.has_shapes ? part : first)->name,
                         (part->layout.has_shapes ? first : part)->name);
    }
    return true;
}

static gs_typing typing_of(const gs_source *source) {
    for (size_t i = 0; i < source->facts.partitions.count; i++)
        if (source->parts[i].layout.format && !source->parts[i].layout.is_untyped)
            return source->spec.is_table && source->facts.is_known_whole ? GS_TYPE_IF_AGREED
                                                                         : GS_TYPE_NEVER;
    return source->feed.is_live ? GS_TYPE_LOOSELY : GS_TYPE_FIRMLY;
}

gs_date_order gs_source_date_order(const gs_source *source, const gs_leaf *leaf) {
    gs_date_order own = gs_evidence_order(&leaf->evidence);
    return own && !gs_option_find(source->spec.options, "date_order") ? own : source->style.order;
}

static bool settle_fields(gs_prober *work) {
    gs_source *source = work->source;
    /* With no header to go by, any name may be a column. */
    gs_field any = {"_message", GS_VARIANT, .flags = GS_FIELD_MESSAGE | GS_FIELD_HIDDEN};
    if (!source->stored.count)
        GS_TRY(GS_APPEND(source->arena, source->stored.fields, source->stored.count, any) &&
               GS_APPEND(source->arena, work->evidence, work->evidence_count, (gs_evidence){0}));
    size_t count = source->stored.count;
    source->leaf_count = count + work->nested_count;
    GS_TRY(work->evidence &&
           (source->leaves = GS_ARRAY(source->arena, gs_leaf, source->leaf_count)) &&
           (source->styles = GS_ARRAY(source->arena, gs_time_style, count)));
    gs_typing typing = typing_of(source);
    source->reads_text = typing == GS_TYPE_FIRMLY || typing == GS_TYPE_LOOSELY;
    /* A file mostly spells its dates one way, so a column without proof follows the others. */
    gs_evidence dates = {0};
    for (size_t i = 0; i < source->leaf_count; i++) {
        gs_leaf *leaf = &source->leaves[i];
        *leaf = i < count ? (gs_leaf){source->stored.fields[i].name, (int)i,
                                      .evidence = work->evidence[i]}
                          : work->nested[i - count];
        dates.day_first += leaf->evidence.day_first;
        dates.month_first += leaf->evidence.month_first;
    }
    if (source->style.order == GS_ORDER_UNKNOWN)
        source->style.order = gs_evidence_order(&dates);
    for (size_t i = 0; i < count; i++) {
        gs_field *field = &source->stored.fields[i];
        /* A shapefile has no type for times, and keeps them as text. */
        if (field->type == GS_TEXT && gs_evidence_looks(&work->evidence[i]) == GS_TIMESTAMP)
            field->flags &= ~(unsigned)GS_FIELD_TYPED;
        work->evidence[i].is_glimpse = source->feed.is_live;
        if (!(field->flags & (GS_FIELD_MESSAGE | GS_FIELD_SHAPE | GS_FIELD_TYPED)))
            gs_evidence_settle(&work->evidence[i], typing, field);
        source->styles[i] = source->style;
        source->styles[i].order = gs_source_date_order(source, &source->leaves[i]);
        if (!work->evidence[i].in_format)
            source->styles[i].format = NULL;
    }
    return true;
}

bool gs_source_probe(gs_source *source, gs_context *context) {
    gs_prober work = {source, .context = context,
                      .budget = source->spec.is_table ? TABLE_SAMPLE_BYTES : SAMPLE_BYTES};
    gs_arena scratch = {0};
    const gs_holding *holding = gs_source_holding(source);
    source->facts.is_known_whole = source->is_barren = true;
    bool is_probed = (work.nested = GS_ARRAY(&scratch, gs_leaf, MOST_NESTED + 1));
    for (size_t i = 0; is_probed && i < source->facts.partitions.count; i++)
        is_probed = holding && holding->open ? probe_arrow(&work) : probe_partition(&work, i);
    is_probed = is_probed && check_alike(source, &context->error) && settle_fields(&work);
    gs_chunk_free(&work.head);
    gs_arena_free(&scratch);
    return is_probed;
}

gs_batch *gs_source_peek(gs_source *source, size_t partition, gs_job *job) {
    gs_part_state *part = &source->parts[partition];
    job->feed = &source->feed;
    job->stretch.partition = partition;
    job->chunk.size = 0;
    job->chunk.at_end = false;
    gs_context_reset(&job->task.context);
    bool is_framed = gs_source_open_input(source, partition, &job->task.context.error) &&
                     frame_head(source, part, &job->chunk, GS_HEAD_BYTES, &job->task.context);
    gs_source_close_input(part);
    return is_framed ? gs_source_batch(job) : NULL;
}
