/* The columns of a source of messages. They are learnt from an example, which is probed as a file
 * would be. Without one, any name is a column, and the position and the time are found later. */
#include "engine/source_assemble.h"
#include "engine/source_link.h"
#include "engine/supply.h"

typedef enum { TOPIC, KEY, PARTITION } metadata;

static bool probe(gs_source *source, const gs_receiver *receiver, gs_text example,
                  gs_context *context) {
    const gs_message_reader *reader = receiver->reader;
    const gs_format *format = reader->format;
    bool is_own = gs_assembler_of(format) || (gs_format_is_csv(format) && example.size);
    source->facts.partitions.items[0].format = is_own ? format->name : "json";
    gs_chunk empty = {0};
    bool is_listed =
        format != &gs_protobuf_format ||
        format->list(&reader->translated, &empty, &source->stored, source->arena, context);
    gs_chunk_free(&empty);
    gs_supply supply = {.example = example.size ? example : gs_text_of("{}\n")};
    GS_TRY(is_listed && (source->parts[0].input = gs_supply_example(&supply, source->arena)) &&
           gs_source_probe(source, context));
    gs_source_close_input(&source->parts[0]);
    if (!source->parts[0].layout.format)
        return gs_invalid(&context->error, NULL,
                          "the example of %s is blank, so it tells no columns",
                          source->parts[0].name);
    source->facts.is_known_whole = gs_assembler_of(format);
    source->is_barren = !example.size;
    source->sampled_records *= example.size > 0;
    return gs_source_apply_options(source, &context->error) &&
           gs_source_locate(source, &context->error);
}

static const gs_reading *reading_by(const gs_source *guide, const gs_receiver *receiver,
                                    gs_text example) {
    gs_reading *reading = GS_NEW(guide->arena, gs_reading);
    GS_TRY(reading);
    *reading = (gs_reading){receiver->reader, guide, example};
    GS_TRY(!example.size ||
           (reading->reader = gs_message_reader_like(receiver->reader, example,
                                                     &guide->parts[0].layout, guide->arena)));
    return reading;
}

static bool add_metadata(gs_source *source) {
    static const gs_field fields[] = {[TOPIC] = {"_topic", .type = GS_TEXT},
                                      [KEY] = {"_key", .type = GS_TEXT},
                                      [PARTITION] = {"_partition", .type = GS_INT}};
    if (source->link->receiver->is_file)
        return gs_source_add_metadata(source, (gs_field){"_file", .type = GS_TEXT});
    for (size_t i = 0; i < GS_COUNT(fields); i++)
        GS_TRY(gs_source_add_metadata(source, fields[i]));
    return true;
}

static const gs_source *new_guide(const gs_source *source, gs_context *context) {
    gs_receiver *receiver = source->link->receiver;
    gs_arena *arena = &receiver->arena;
    gs_source *guide = GS_NEW(arena, gs_source);
    GS_TRY(gs_source_init(guide, arena, source->spec, source->settings) &&
           gs_source_list_link(guide) && gs_source_read_options(guide, &context->error));
    guide->is_guide = true;
    GS_TRY(probe(guide, receiver, gs_buffer_text(&receiver->example), context));
    return guide;
}

bool gs_link_source_learn_late(gs_source *source, gs_error *error) {
    gs_linked *link = source->link;
    gs_receiver *receiver = link->receiver;
    const gs_source *guide = new_guide(source, &receiver->context);
    *error = receiver->context.error;
    return guide &&
           (link->reading = reading_by(guide, receiver, gs_buffer_text(&receiver->example)));
}

bool gs_link_source_learn(gs_source *source, gs_context *context) {
    gs_linked *link = source->link;
    gs_receiver *receiver = link->receiver;
    GS_TRY(gs_receiver_await(receiver, source->settings->is_cancelled, &context->error));
    gs_text example = receiver->is_unseen ? (gs_text){0} : gs_buffer_text(&receiver->example);
    GS_TRY(probe(source, receiver, example, context) && add_metadata(source) &&
           gs_source_begin_assembly(source) &&
           (link->reading = reading_by(source, receiver, example)));
    if (receiver->is_unseen && receiver->example.size)
        GS_TRY(gs_link_source_learn_late(source, &context->error));
    link->committed = link->reading;
    return true;
}

bool gs_value_of_label(gs_text label, gs_arena *arena, gs_value *value) {
    *value = label.data ? gs_value_text(label) : GS_NULL_VALUE;
    if (!label.size || gs_text_is_utf8(label))
        return true;
    char *digits = GS_ARRAY(arena, char, 2 * label.size);
    GS_TRY(digits);
    for (size_t i = 0; i < 2 * label.size; i++)
        digits[i] = "0123456789abcdef"[(uint8_t)label.data[i / 2] >> (i % 2 ? 0 : 4) & 15];
    value->text = (gs_text){digits, 2 * label.size};
    return true;
}

const gs_column *gs_link_source_metadata(const gs_job *job, gs_request request, gs_arena *arena) {
    metadata which = (metadata)(request.column - ((const gs_source *)job->feed)->first_metadata);
    gs_column *out = gs_column_new(arena, which == PARTITION ? GS_INT : GS_TEXT, request.count);
    GS_TRY(out);
    for (size_t i = 0; i < request.count; i++) {
        const gs_envelope *envelope = gs_delivery_of(job)->envelopes[gs_request_row(request, i)];
        gs_value value = envelope->partition < 0 ? GS_NULL_VALUE
                                                 : gs_value_integral(GS_INT, envelope->partition);
        gs_text label = gs_label_text(&job->chunk, which == KEY ? envelope->key : envelope->topic);
        GS_TRY((which == PARTITION || gs_value_of_label(label, arena, &value)) &&
               gs_column_set(arena, out, i, value));
    }
    return out;
}
