/* Reads enough of a partition to tell its format and its layout. */
#include "engine/source_database.h"
#include "engine/source_probe.h"
#include "format/json.h"
#include "format/messages.h"
#include "store/layer.h"
#include "transport/codec.h"

enum { NOTED_SILENCE_MS = 2000 };

bool gs_source_extend_head(gs_source *source, gs_part_state *part, gs_chunk *head, size_t wanted,
                           gs_error *error) {
    size_t before = head->size;
    GS_TRY(before >= wanted || gs_source_check_record_size(part, head, 0, error));
    wanted = gs_source_most_to_read(head, wanted);
    /* Room that is made at once is not copied, and can all be on huge pages. */
    uint64_t size = source->facts.partitions.items[part - source->parts].size;
    if (part->input->read_at && GS_MIN(size, wanted) > before)
        GS_TRY(gs_chunk_room(head, GS_MIN(size, wanted) - before));
    for (int silences = 0; !head->at_end && head->size < wanted;) {
        size_t capacity =
            GS_MAX(GS_MIN(wanted - head->size, head->size + GS_HEAD_BYTES), (size_t)64);
        gs_read more = {gs_chunk_room(head, capacity), capacity, 0};
        GS_TRY(more.data);
        bool may_stop = head->size > before && source->feed.is_live;
        gs_read_status status =
            part->input->read(part->input, &more, may_stop ? 0 : GS_WAIT_MS, error);
        GS_TRY(status != GS_READ_FAILED);
        head->size += more.size;
        head->at_end = status == GS_READ_END;
        if (part->is_capped && head->size >= part->known.sampled_size) {
            head->size = part->known.sampled_size;
            head->at_end = true;
        }
        if (status == GS_READ_IDLE && may_stop)
            break;
        if (status == GS_READ_IDLE && !head->size && ++silences == NOTED_SILENCE_MS / GS_WAIT_MS)
            gs_log_write(&source->settings->log, GS_LOG_NOTE, "%s: waiting for the first record",
                         part->name);
        if (status == GS_READ_IDLE && atomic_load(&source->settings->is_stopping))
            head->at_end = true;
    }
    return true;
}

static bool extend_twofold(gs_prober *work, gs_part_state *part) {
    return gs_source_extend_head(work->source, part, &work->head,
                                 2 * work->head.size + GS_HEAD_BYTES, &work->context->error);
}

/* In UTF-16, every second byte of Latin text is zero. */
static const char *unmarked_encoding(gs_text head) {
    const char *c = head.data;
    GS_TRY(head.size >= 4 && !c[0] == !c[2] && !c[1] == !c[3] && !c[0] != !c[1]);
    return c[0] ? "utf-16le" : "utf-16be";
}

static bool refuse_binary(const gs_part_state *part, gs_text head, gs_error *error) {
    static const struct {
        gs_text magic;
        const char *what, *other_way;
    } known[] = {{{"PAR1", 4}, "Parquet", ", or query it in Python through PyArrow"},
                 {{"PK\3\4", 4}, "a zip archive or a spreadsheet", ""},
                 {{"\320\317\21\340", 4}, "a spreadsheet", ""},
                 {{"SQLite format 3", 15}, "an SQLite database", ""},
                 {{"BZh", 3}, "compressed with bzip2", ""},
                 {{"\3757zXZ", 5}, "compressed with xz", ""}};
    for (size_t i = 0; i < GS_COUNT(known); i++) {
        size_t size = known[i].magic.size;
        if (head.size > size && memcmp(head.data, known[i].magic.data, size) == 0 &&
            !gs_text_is_utf8((gs_text){head.data, GS_MIN(head.size, (size_t)4096)}))
            return gs_fail(error, "%s is %s, which cannot be read; convert it to CSV or GeoJSON%s",
                           part->name, known[i].what, known[i].other_way);
    }
    const char *encoding = unmarked_encoding(head);
    return !encoding ||
           gs_fail(error, "%s looks like UTF-16 without a byte-order mark; set encoding = '%s'",
                   part->name, encoding);
}

/* As CSV, it would have a header of odd names and no record. */
static bool refuse_misnamed(const gs_source *source, const gs_part_state *part,
                            const gs_format *format, gs_text head, gs_error *error) {
    const char *end = head.data + head.size, *at = gs_json_skip_space(head.data, end);
    if (at < end && *at == '[')
        at = gs_json_skip_space(at + 1, end);
    const char *key = at < end && *at == '{' ? gs_json_skip_space(at + 1, end) : end;
    return !gs_format_is_csv(format) || key == end || *key != '"' || source->spec.receiver ||
           gs_option_find(source->spec.options, "format") ||
           gs_option_find(source->spec.options, "delimiter") ||
           gs_fail(
               error,
               "%s is named as %s but begins as JSON does; say which with format = 'json' or '%s'",
               part->name, format->name, format->name);
}

/* A long MsgPack array or map shows what it is only after its headers. */
static bool may_yet_be_binary(gs_text head) {
    return head.size < 11 && (uint8_t)head.data[0] >> 2 == 0xdc >> 2;
}

/* Sets `wants_more` if the head is too short to tell. */
static bool try_format(gs_prober *work, gs_part_state *part, const gs_format *format,
                       bool *wants_more) {
    gs_source *source = work->source;
    const gs_option *of_text = gs_option_of_text(source->spec.options);
    gs_error *error = &work->context->error;
    const gs_option_spec *tables[] = {
        gs_source_options, source->transport ? source->transport->options : NULL, format->options};
    GS_TRY(source->spec.receiver ||
           gs_options_check(source->spec.options, tables, GS_COUNT(tables), error));
    if ((source->copy || source->spec.supply) && format->driver)
        return gs_invalid(error, NULL, "%s can be read only from a local file", format->name);
    if (of_text && format->is_binary)
        return gs_invalid(error, of_text->at, "%s takes no %s", format->name, of_text->name);
    part->layout = (gs_layout){.format = format};
    gs_opening opening = {
        &work->head,   source->feed.is_live, source->spec.options, source->settings->simd,
        source->arena, work->context,        work->earlier,        .layout = &part->layout};
    bool is_open = format->open(&opening);
    *wants_more = opening.wants_more;
    /* A fault in the options of a binary format is none of the file's. */
    if (!is_open && error->code && !format->is_binary)
        gs_error_prefix(error, "%s", part->name);
    return is_open;
}

/* Files that disagree on a column's type leave it to its values. */
static bool add_stated_field(gs_source *source, gs_field field) {
    gs_schema *stored = &source->stored;
    int column = gs_schema_find(stored, field.name);
    if (column == GS_NO_COLUMN || (stored->fields[column].flags ^ field.flags) & GS_FIELD_SHAPE)
        column = field.flags & GS_FIELD_SHAPE ? gs_schema_find_flag(stored, GS_FIELD_SHAPE)
                                              : GS_NO_COLUMN;
    if (column == GS_NO_COLUMN)
        return GS_APPEND(source->arena, stored->fields, stored->count, field);
    if (stored->fields[column].type != field.type)
        stored->fields[column].flags &= ~(unsigned)GS_FIELD_TYPED;
    return true;
}

/* GDAL opens the file by its name, and knows its columns. */
static bool open_layer(gs_prober *work, size_t partition, const gs_format *format) {
    gs_source *source = work->source;
    gs_part_state *part = &source->parts[partition];
    gs_layer_facts facts;
    gs_source_close_input(part);
    work->head.size = work->head.from = 0;
    work->head.at_end = false;
    GS_TRY(try_format(work, part, format, &(bool){false}) &&
           (part->input =
                gs_layer_open(&source->facts.partitions.items[partition], format,
                              source->spec.options, source->arena, &facts, &work->context->error)));
    part->layout.crs = facts.crs;
    part->layout.guesses = facts.note;
    if (part->known.is_latecomer)
        return true;
    for (size_t i = 0; i < facts.attributes.count; i++) {
        facts.attributes.fields[i].flags = GS_FIELD_TYPED;
        GS_TRY(add_stated_field(source, facts.attributes.fields[i]));
    }
    return !facts.has_shapes ||
           add_stated_field(source, (gs_field){"geom", GS_GEOMETRY, .flags = GS_FIELD_SHAPE});
}

/* Latin letters and punctuation in UTF-8 come out of a Western code page as Ã© and â€™. */
static void doubt_encoding(const gs_source *source, gs_text head, gs_layout *layout) {
    static const char *const signs[] = {"\xc3\x83\xc2", "\xc3\xa2\xe2\x82\xac"};
    for (size_t i = 0; gs_option_find(source->spec.options, "encoding") && i < GS_COUNT(signs); i++)
        if (!layout->doubt && memmem(head.data, head.size, signs[i], strlen(signs[i])))
            layout->doubt = "it looks like UTF-8, whose letters the option encoding garbles; read "
                            "it without that, or save it with a byte-order mark";
}

bool gs_source_open_layout(gs_prober *work, size_t partition) {
    gs_source *source = work->source;
    gs_part_state *part = &source->parts[partition];
    gs_chunk *head = &work->head;
    gs_error *error = &work->context->error;
    const gs_format *stated = gs_source_stated_format(source, partition);
    if (source->database)
        return gs_source_probe_database(source, work->context);
    if (stated && stated->driver)
        return open_layer(work, partition, stated);
    GS_TRY(gs_source_open_input(source, partition, error));
    for (bool wants_more = true; wants_more;) {
        GS_TRY(extend_twofold(work, part));
        gs_text text = {head->data, head->size};
        bool is_binary = (stated ? stated : gs_format_by_content(text))->is_binary;
        head->from = !is_binary && text.size >= 3 && !memcmp(text.data, "\xef\xbb\xbf", 3) ? 3 : 0;
        text = gs_text_between(head->data + head->from, head->data + head->size);
        size_t filled = is_binary ? text.size : gs_text_trim(text).size;
        if (!filled && head->at_end)
            return true;
        if (!is_binary && !head->at_end && (filled < 3 || (!stated && may_yet_be_binary(text))))
            continue;
        const gs_format *format = stated ? stated : gs_format_by_content(text);
        if (format->driver)
            return open_layer(work, partition, format);
        GS_TRY((is_binary || refuse_binary(part, text, error)) &&
               refuse_misnamed(source, part, format, text, error) &&
               try_format(work, part, format, &wants_more));
    }
    doubt_encoding(source, (gs_text){head->data, head->size}, &part->layout);
    part->lines_before =
        gs_count_bytes((gs_text){head->data, part->layout.body}, part->layout.newline);
    return true;
}
