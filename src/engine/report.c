#include "engine/report.h"

#include "base/hash.h"
#include "base/sort.h"
#include "format/messages.h"
#include "record/fault.h"
#include "store/arrow_reader.h"

#include <utf8proc.h>

enum { SHOWN_IN_FULL = 5, WARNINGS_SHOWN = 20 };

static const struct {
    const char *name, *outcome, *total;
} kinds[] = {
    [GS_FINDING_REJECTED] = {"rejected", "; rejected", "records were rejected"},
    [GS_FINDING_BAD_VALUE] = {"bad_value", "; taken as NULL", "values were bad, and taken as NULL"},
    [GS_FINDING_LATE] = {"late", "; left out", "records were late, and left out"},
    [GS_FINDING_WARNING] = {"warning", "", "warnings were raised"},
};

enum {
    FILE_COLUMN,
    LINE,
    KIND,
    CAUSE,
    RECORD,
    RECORD_HEX,
    MESSAGE,
    OFFSET,
    TOPIC,
    PARTITION,
    LETTER_COLUMNS
};

static void explain_letters(const gs_node *node, gs_buffer *out) {
    (void)node;
    gs_buffer_add_string(out, "rejected and late records");
}

static const gs_operator letters_operator = {.name = "dead letters", .explain = explain_letters};

gs_node *gs_dead_letters_new(gs_arena *arena, const char *url,
                             const struct gs_confinement *confinement, gs_letter_kind kind,
                             gs_error *error) {
    static const size_t widths[] = {MESSAGE, TOPIC, LETTER_COLUMNS};
    gs_field fields[LETTER_COLUMNS] = {{"file", .type = GS_TEXT},   {"line", .type = GS_INT},
                                       {"kind", .type = GS_TEXT},   {"cause", .type = GS_TEXT},
                                       {"record", .type = GS_TEXT}, {"record_hex", .type = GS_TEXT},
                                       {"message", .type = GS_INT}, {"offset", .type = GS_INT},
                                       {"topic", .type = GS_TEXT},  {"partition", .type = GS_INT}};
    gs_node *letters = gs_node_new(arena, sizeof *letters, &letters_operator, NULL,
                                   &(gs_schema){fields, .count = widths[kind]});
    gs_destination to;
    GS_TRY(letters && gs_destination_init(&to, url, NULL, &gs_ndjson_format, error));
    to.confinement = confinement;
    return gs_sink_new(arena, letters, to);
}

/* Text columns hold UTF-8 only. Where that changes a record, its bytes are kept in hexadecimal. */
static bool hex_value(gs_text bytes, gs_context *context, gs_value *value) {
    static const char digits[] = "0123456789abcdef";
    for (size_t at = 0; at < bytes.size; at++)
        gs_buffer_add(&context->text,
                      (char[]){digits[(uint8_t)bytes.data[at] >> 4], digits[bytes.data[at] & 15]},
                      2);
    value->type = GS_TEXT;
    return gs_context_take_text(context, &value->text);
}

static bool text_value(gs_text bytes, gs_context *context, gs_value *value) {
    *value = gs_value_text(bytes);
    if (gs_text_is_utf8(bytes))
        return true;
    for (size_t at = 0; at < bytes.size;) {
        int32_t character;
        utf8proc_ssize_t size = utf8proc_iterate((const uint8_t *)bytes.data + at,
                                                 (utf8proc_ssize_t)(bytes.size - at), &character);
        if (size > 0)
            gs_buffer_add(&context->text, bytes.data + at, (size_t)size);
        else
            gs_buffer_printf(&context->text, "\\x%02x", (uint8_t)bytes.data[at]);
        at += size > 0 ? (size_t)size : 1;
    }
    value->type = GS_TEXT;
    return gs_context_take_text(context, &value->text);
}

/* Whether the record is one of the chunk's, and so has a line. */
static bool is_placed(const gs_place *place, gs_text record) {
    return place->layout && record.data &&
           (uintptr_t)record.data - (uintptr_t)place->chunk->data <= place->chunk->size;
}

/* What is known of where a record is. Lines and numbers count from 1. */
typedef struct {
    gs_text file, topic, key;
    int32_t partition;
    uint64_t line, number, offset;
    const char *noun; /* for the number */
    bool is_binary, has_offset;
} spot;

static spot spot_in_message(const gs_place *place, gs_text record, spot found) {
    const gs_envelope *envelope = gs_envelope_at(place->chunk, record.data);
    gs_text topic = gs_label_text(place->chunk, envelope->topic);
    found.is_binary = envelope->is_binary;
    found.noun = "message";
    if (envelope->counts_lines)
        found.line = place->line;
    else if (place->key_noun && envelope->kind != GS_ENVELOPE_FAULT)
        found.key = gs_label_text(place->chunk, envelope->key);
    if (!found.line && !found.key.size)
        found.number = envelope->number;
    if (place->topics_are_files) {
        found.file = topic.data ? topic : found.file;
    } else {
        found.topic = topic;
        found.partition = envelope->partition;
    }
    return found;
}

static spot spot_of(const gs_place *place, gs_text record) {
    const gs_format *format = place->layout ? place->layout->format : NULL;
    spot found = {gs_text_of(place->file), .partition = -1,
                  .is_binary = format && format->is_binary};
    if (!is_placed(place, record))
        return found;
    if (place->has_envelopes)
        return spot_in_message(place, record, found);
    found.has_offset = found.is_binary || place->lacks_lines;
    found.line = found.has_offset ? 0 : place->line;
    found.noun = place->layout->noun;
    found.number = found.noun && !place->lacks_lines ? place->number : 0;
    found.offset = place->chunk->offset + (uint64_t)(record.data - place->chunk->data);
    return found;
}

static gs_value count_value(uint64_t count, bool is_known) {
    return is_known ? gs_value_integral(GS_INT, (int64_t)count) : GS_NULL_VALUE;
}

static bool cause_value(const gs_place *place, spot at, const char *cause, gs_context *context,
                        gs_value *value) {
    if (at.key.size)
        GS_TRY(cause = gs_arena_printf(context->arena, "%s %.*s: %s", place->key_noun,
                                       (int)at.key.size, at.key.data, cause));
    return text_value(gs_text_of(cause), context, value);
}

static bool send_letter(const gs_reporter *reporter, const gs_place *place, gs_finding finding,
                        gs_task *task) {
    gs_context *context = &task->context;
    gs_node *letters = reporter->dead_letters->input;
    gs_slice slice = gs_slice_begin(task);
    gs_text record = finding.record.data ? finding.record : (gs_text){0};
    spot at = spot_of(place, record);
    bool is_binary = at.is_binary;
    if (is_placed(place, record) && place->layout->format == &gs_arrow_format) {
        gs_arrow_write_row(place->layout, place->chunk, (size_t)(record.data - place->chunk->data),
                           context, &context->text);
        GS_TRY(gs_context_take_text(context, &record));
    }
    record.size -= !is_binary && record.size && record.data[record.size - 1] == '\r';
    gs_value values[LETTER_COLUMNS] = {[KIND] = gs_value_text(gs_text_of(kinds[finding.kind].name)),
                                       [LINE] = count_value(at.line, at.line),
                                       [MESSAGE] = count_value(at.number, at.number && !at.line),
                                       [OFFSET] = count_value(at.offset, at.has_offset),
                                       [PARTITION] =
                                           count_value((uint64_t)at.partition, at.partition >= 0)};
    GS_TRY(!at.topic.data || text_value(at.topic, context, &values[TOPIC]));
    GS_TRY(text_value(at.file, context, &values[FILE_COLUMN]) &&
           cause_value(place, at, context->causes.data + finding.cause, context, &values[CAUSE]) &&
           text_value(record, context, &values[RECORD]));
    GS_TRY((!is_binary && gs_text_is_utf8(record)) ||
           hex_value(record, context, &values[RECORD_HEX]));
    const gs_column *columns[LETTER_COLUMNS];
    for (size_t i = 0; i < letters->schema.count; i++)
        GS_TRY(columns[i] =
                   gs_column_repeat(context->arena, letters->schema.fields[i].type, values[i], 1));
    uint64_t written = context->counters.written;
    GS_TRY(gs_emit(letters, gs_batch_of_columns(context, columns, NULL, 1, 0), task));
    context->counters.written = written;
    return gs_slice_end(task, slice);
}

/* A feature's name, or else its first text. */
static gs_text label_of(gs_text record) {
    gs_text properties, label = {0};
    if (!gs_json_member(record, gs_text_of("properties"), &properties))
        return label;
    if (gs_json_member(properties, gs_text_of("name"), &label) && gs_json_is(label, '"'))
        return label;
    gs_json_cursor members = gs_json_enter(properties);
    for (gs_text key; gs_json_next_member(&members, &key, &label);)
        if (gs_json_is(label, '"'))
            return label;
    return (gs_text){0};
}

static void word_finding(const gs_place *place, gs_finding finding, const char *cause,
                         gs_error *out) {
    spot at = spot_of(place, finding.record);
    gs_error_set(out, GS_ERROR_FAILED, NULL, "%.*s", (int)at.file.size, at.file.data);
    if (at.topic.size)
        gs_error_append(out, ": topic %s", gs_quote(at.topic).string);
    if (at.partition >= 0)
        gs_error_append(out, ": partition %d", at.partition);
    if (at.line && !(place->layout->format && place->layout->format->driver))
        gs_error_append(out,
                        place->has_envelopes && !place->topics_are_files ? ": line %llu" : ":%llu",
                        (unsigned long long)at.line);
    if (at.key.size)
        gs_error_append(out, ": %s %.*s", place->key_noun, (int)at.key.size, at.key.data);
    if (at.number)
        gs_error_append(out, ": %s %llu", at.noun, (unsigned long long)at.number);
    if (at.has_offset)
        gs_error_append(out, " at byte %llu", (unsigned long long)at.offset);
    gs_json_cursor label =
        gs_json_enter(at.number && !at.is_binary ? label_of(finding.record) : (gs_text){0});
    if (label.at != label.end)
        gs_error_append(out, " (%s)", gs_quote(gs_text_between(label.at, label.end)).string);
    gs_error_append(out, ": %s", cause);
}

/* Whether it is the first of its sort, whatever values and numbers it quotes. Many findings with
 * one cause must not hide another. */
static bool is_news(gs_reporter *reporter, const char *cause) {
    uint64_t hash = 0;
    const char *opening = strchr(cause, '"'), *closing = strrchr(cause, '"');
    for (const char *c = cause; *c; c++) {
        c = c == opening ? closing : c;
        hash = gs_is_letter(*c) ? 31 * hash + (uint8_t)*c : hash;
    }
    uint64_t bit = UINT64_C(1) << gs_hash_pair(hash, 0) % 64, before = reporter->gists;
    reporter->gists |= bit;
    return !(before & bit);
}

/* Once the list is full, further doubts are as any other warnings. */
static bool is_known_doubt(gs_reporter *reporter, const char *cause) {
    uint64_t hash = gs_hash_text((gs_text){cause, strcspn(cause, "\"")}) | 1;
    for (size_t i = 0; i < GS_COUNT(reporter->doubts); i++) {
        if (reporter->doubts[i] == hash)
            return true;
        if (!reporter->doubts[i]) {
            reporter->doubts[i] = hash;
            break;
        }
    }
    return false;
}

bool gs_finding_stops(const gs_reporter *reporter, gs_finding_kind kind) {
    return kind == GS_FINDING_FATAL || (reporter->settings->is_strict && kind < GS_FINDING_WARNING);
}

static bool report_one(gs_reporter *reporter, const gs_place *place, gs_finding finding,
                       gs_task *task) {
    gs_context *context = &task->context;
    gs_finding_kind kind = finding.kind;
    context->counters.rejected += kind == GS_FINDING_REJECTED;
    context->counters.bad_values += kind == GS_FINDING_BAD_VALUE;
    context->counters.late += kind == GS_FINDING_LATE;
    reporter->most_overdue_us = GS_MAX(reporter->most_overdue_us, finding.overdue_us);
    if (reporter->dead_letters && (kind == GS_FINDING_REJECTED || kind == GS_FINDING_LATE))
        GS_TRY(send_letter(reporter, place, finding, task));
    const char *cause = context->causes.data + finding.cause;
    if (gs_finding_stops(reporter, kind)) {
        word_finding(place, finding, cause, &context->error);
        return gs_fault_absorb(finding.fault, false, context);
    }
    if (kind == GS_FINDING_DOUBT && is_known_doubt(reporter, cause))
        return true;
    bool is_new_doubt =
        kind == GS_FINDING_DOUBT && !reporter->doubts[GS_COUNT(reporter->doubts) - 1];
    kind = kind == GS_FINDING_DOUBT ? GS_FINDING_WARNING : kind;
    bool is_early =
        is_new_doubt ||
        ++reporter->found[kind] <= (kind == GS_FINDING_WARNING ? WARNINGS_SHOWN : SHOWN_IN_FULL);
    if (is_news(reporter, cause) || is_early) {
        gs_error message;
        word_finding(place, finding, cause, &message);
        gs_log_write(&reporter->settings->log, GS_LOG_WARNING, "%s%s", message.message,
                     kinds[kind].outcome);
    }
    return true;
}

/* Findings about computed rows come last, as they were made. */
static int by_record(const void *user, uint32_t a, uint32_t b) {
    const gs_context *context = user;
    const gs_finding *findings = (const gs_finding *)context->findings.data;
    const char *record_a = findings[a].record.data, *record_b = findings[b].record.data;
    if (!record_a || !record_b)
        return record_a || record_b ? !record_a - !record_b : GS_ORDER(a, b);
    if (record_a != record_b)
        return GS_ORDER(record_a, record_b);
    return strcmp(context->causes.data + findings[a].cause,
                  context->causes.data + findings[b].cause);
}

/* Where in the chunk the findings have come to. */
typedef struct {
    gs_place place;
    const char *at;
    size_t good_records;
} walk;

static void walk_to(walk *here, const char *record, bool was_rejected) {
    const gs_chunk *chunk = here->place.chunk;
    if (here->place.has_envelopes) {
        const gs_envelope *envelope = gs_envelope_at(chunk, record);
        if (here->at <= chunk->data + envelope->start) {
            here->at = chunk->data + envelope->start;
            here->place.line = envelope->number;
        }
    }
    here->place.line +=
        gs_count_bytes(gs_text_between(here->at, record), here->place.layout->newline);
    bool was_good = false;
    for (; here->good_records < chunk->count &&
           chunk->data + chunk->starts[here->good_records] < record;
         here->good_records++) {
        was_good |= chunk->data + chunk->starts[here->good_records] == here->at;
        here->place.number++;
    }
    here->place.number += was_rejected && !was_good && record != here->at;
    here->at = record;
}

bool gs_report_findings(gs_reporter *reporter, const gs_place *place, gs_task *task) {
    gs_context *context = &task->context;
    size_t count = context->findings.size / sizeof(gs_finding);
    if (!count)
        return true;
    const uint32_t *order = gs_sort_rows(context->arena, count, count, by_record, context);
    GS_TRY(order);
    walk here = {*place, place->layout ? place->chunk->data + place->chunk->from : NULL, 0};
    bool was_rejected = false;
    for (size_t i = 0; i < count; i++) {
        gs_finding finding = ((const gs_finding *)context->findings.data)[order[i]];
        /* Two branches, or a join's repeats, may find the same thing. Each fails of it, though. */
        bool is_repeat = i && by_record(context, order[i - 1], order[i]) == 0;
        if (gs_finding_stops(reporter, finding.kind) ? gs_fault_is_raised(finding.fault)
                                                     : is_repeat)
            continue;
        if (is_placed(place, finding.record))
            walk_to(&here, finding.record.data, was_rejected);
        was_rejected = finding.kind == GS_FINDING_REJECTED;
        GS_TRY(report_one(reporter, &here.place, finding, task));
    }
    context->findings.size = context->causes.size = 0;
    return true;
}

void gs_report_totals(const gs_reporter *reporter) {
    if (reporter->dropped)
        gs_log_write(&reporter->settings->log, GS_LOG_WARNING,
                     "%s: in all, %llu message%s dropped, since the sender cannot be slowed",
                     reporter->name, (unsigned long long)reporter->dropped,
                     reporter->dropped == 1 ? " was" : "s were");
    for (size_t kind = 0; kind < GS_COUNT(kinds); kind++) {
        if (reporter->found[kind] <= (kind == GS_FINDING_WARNING ? WARNINGS_SHOWN : SHOWN_IN_FULL))
            continue;
        bool is_lost = kind == GS_FINDING_REJECTED || kind == GS_FINDING_LATE;
        const char *url = reporter->dead_letter_url;
        gs_log_write(&reporter->settings->log, GS_LOG_WARNING, "%s: in all, %llu %s%s%s",
                     reporter->name, (unsigned long long)reporter->found[kind], kinds[kind].total,
                     !is_lost ? ""
                     : url    ? "; they are in "
                              : "; WITH (dead_letter = 'FILE') keeps them",
                     is_lost && url ? url : "");
    }
}
