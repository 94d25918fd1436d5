#include "format/cell.h"

#include "base/number.h"
#include "format/json.h"
#include "record/convert.h"
#include "record/observation.h"

#include <math.h>

bool gs_cell_is_absent(gs_text text) {
    static const char *const spellings[] = {
        "na",  "n/a",  "n.a.",    "<na>",    "null",     "(null)",   "none",    "nan",
        "nat", "nil",  "\\n",     "-",       "--",       "–",        "—",       ".",
        "?",   "#n/a", "#div/0!", "#value!", "#ref!",    "#num!",    "#name?",  "#null!",
        "#nv", "#n/b", "#n/d",    "#wert!",  "#valeur!", "#waarde!", "#valore!"};
    if (text.size > 8) /* MySQL's date for none */
        return text.data[0] == '0' && gs_choices_have("0000-00-00|0000-00-00 00:00:00", text);
    text = gs_text_trim(text);
    if (!text.size)
        return true;
    char first = gs_to_lower(text.data[0]);
    GS_TRY(strchr("n<(\\-\xe2.?#", first));
    for (size_t i = 0; i < GS_COUNT(spellings); i++)
        if (spellings[i][0] == first && gs_text_is(text, spellings[i]))
            return true;
    return false;
}

static bool is_all_digits(gs_text text) {
    for (size_t i = text.size && (text.data[0] == '-' || text.data[0] == '+'); i < text.size; i++)
        GS_TRY(gs_is_digit(text.data[i]));
    return true;
}

bool gs_cell_is_padded(gs_text text) {
    text = gs_text_trim(text);
    return text.size > 1 && text.data[0] == '0' && is_all_digits(text);
}

bool gs_cell_is_shape(gs_text text) {
    gs_text type, parts;
    if (!gs_json_is(text, '{'))
        return gs_text_looks_like_wkt(text) || gs_text_looks_like_wkb(text);
    return gs_json_member(text, gs_text_of("type"), &type) &&
           gs_geojson_kind_of(type) == GS_BARE_GEOMETRY &&
           (gs_json_member(text, gs_text_of("coordinates"), &parts) ||
            gs_json_member(text, gs_text_of("geometries"), &parts));
}

gs_value gs_cell_guess(gs_text text) {
    gs_text bare = gs_text_trim(text);
    gs_value value;
    if (!bare.size)
        return gs_value_text(text);
    if (gs_is_letter(bare.data[0])) {
        bool truth = gs_text_is(bare, "true");
        return truth || gs_text_is(bare, "false") ? gs_value_integral(GS_BOOL, truth)
                                                  : gs_value_text(text);
    }
    if (is_all_digits(bare)) {
        value.type = GS_INT;
        return !gs_cell_is_padded(bare) && gs_parse_int(bare, &value.integer) ? value
                                                                              : gs_value_text(text);
    }
    value.type = GS_DOUBLE;
    return gs_parse_double(bare, &value.real) ? value : gs_value_text(text);
}

static bool loses_digits(const gs_decoding *decoding, gs_value before, gs_value after) {
    if (before.type == GS_DOUBLE)
        return after.type == GS_INT && before.real != (double)after.integer;
    GS_TRY(before.type == GS_TEXT);
    gs_text text = gs_text_trim(before.text);
    int64_t integer;
    double real;
    if (after.type == GS_INT)
        return !is_all_digits(text) && gs_parse_double(text, &real) &&
               real != (double)after.integer;
    return after.type == GS_DOUBLE && decoding->field->seen == GS_INT &&
           fabs(after.real) >= 0x1p53 && is_all_digits(text) &&
           (!gs_parse_int(text, &integer) ||
            gs_value_compare(gs_value_integral(GS_INT, integer), after) != 0);
}

static bool loses_clock(const gs_decoding *decoding, gs_value before, gs_value after) {
    int64_t instant_us;
    gs_time_style as_written = {.order = decoding->style.order};
    return after.type == GS_DATE && before.type == GS_TEXT &&
           !(decoding->field->flags & GS_FIELD_DECLARED) &&
           before.text.size > sizeof "2016-01-31" &&
           gs_time_parse(gs_text_trim(before.text), &as_written, &instant_us) &&
           instant_us != after.integer * GS_DAY_US;
}

/* A cast may round or cut a value. Being read into its own column must not. */
static bool is_changed(const gs_decoding *decoding, gs_value before, gs_value after) {
    return decoding->type == decoding->field->type &&
           (loses_digits(decoding, before, after) || loses_clock(decoding, before, after));
}

static bool report_changed(const gs_decoding *decoding, gs_value value, gs_text record,
                           gs_context *context) {
    const char *name = decoding->field->name;
    if (decoding->field->flags & GS_FIELD_DECLARED)
        return gs_context_report(context, GS_FINDING_BAD_VALUE, record, "%s in column %s is not %s",
                                 gs_value_quote(value).string, name, gs_type_noun(decoding->type));
    return gs_context_report(
        context, GS_FINDING_BAD_VALUE, record,
        "%s in column %s does not fit the type of its first values; set types = '%s %s'",
        gs_value_quote(value).string, name, name,
        decoding->type == GS_DATE ? "timestamp" : "variant");
}

/* The option that would read the value, if there is one. */
static const char *remedy_for(const gs_decoding *decoding, gs_value value, gs_arena *arena) {
    const gs_field *field = decoding->field;
    gs_text text = value.type == GS_TEXT ? gs_text_trim(value.text) : (gs_text){0};
    gs_time_shape shape;
    if (!text.size)
        return "";
    if (gs_cell_is_absent(text))
        return decoding->null_text
                   ? "; if it means missing, the option null takes a list, like ['NA', '-']"
                   : "; if it means missing, give it as the option null";
    if (decoding->type == GS_TIMESTAMP || decoding->type == GS_DATE)
        return gs_time_sniff(text, &shape) ? "" : "; time_format reads other spellings";
    if (decoding->type != field->type || field->type == GS_GEOMETRY ||
        field->flags & GS_FIELD_DECLARED)
        return "";
    return gs_arena_printf(arena, "; to keep it, set types = '%s text'", field->name);
}

static bool report_unfit(const gs_decoding *decoding, gs_value value, const char *why,
                         gs_text record, gs_context *context) {
    const char *name = decoding->field->name;
    gs_quoted quoted = gs_value_quote(value);
    gs_time_shape shape;
    if ((decoding->type == GS_TIMESTAMP || decoding->type == GS_DATE) && value.type == GS_TEXT &&
        !decoding->style.format && decoding->style.order == GS_ORDER_UNKNOWN &&
        gs_time_sniff(value.text, &shape) && shape.needs_order)
        return gs_context_report(context, GS_FINDING_FATAL, record,
                                 "%s in column %s could be day first or month first; say which "
                                 "with date_order = 'dmy' or 'mdy'",
                                 quoted.string, name);
    if (decoding->type == GS_TIMESTAMP && decoding->style.format)
        return gs_context_report(context, GS_FINDING_BAD_VALUE, record,
                                 "%s in column %s is not a time in the format '%s'", quoted.string,
                                 name, decoding->style.format);
    const char *remedy = remedy_for(decoding, value, context->arena);
    return remedy &&
           gs_context_report(context, GS_FINDING_BAD_VALUE, record,
                             "%s in column %s is not %s%s%s%s", quoted.string, name,
                             gs_type_noun(decoding->type), why[0] ? ": " : "", why, remedy);
}

bool gs_cell_is_declared_null(const gs_decoding *decoding, gs_text text) {
    for (const char *at = decoding->null_text, *end; at; at = *end ? end + 1 : NULL) {
        end = strchrnul(at, '\n');
        if (gs_text_equal(gs_text_trim(text), gs_text_trim(gs_text_between(at, end))))
            return true;
    }
    return false;
}

static bool is_null_text(const gs_decoding *decoding, gs_text text) {
    text = gs_text_trim(text);
    if (gs_cell_is_declared_null(decoding, text))
        return true;
    return !text.size && decoding->type != GS_TEXT && decoding->type != GS_VARIANT;
}

static bool write_without_nulls(const gs_decoding *decoding, gs_text json, gs_context *context);

static bool write_members(const gs_decoding *decoding, gs_text container, gs_context *context) {
    gs_buffer *out = &context->text;
    gs_json_cursor inside = gs_json_enter(container);
    bool is_object = gs_json_is(container, '{');
    gs_buffer_add_char(out, container.data[0]);
    for (gs_text key = {0}, value; is_object ? gs_json_next_member(&inside, &key, &value)
                                             : gs_json_next_element(&inside, &value);) {
        gs_buffer_add_text(out, key);
        gs_buffer_repeat(out, ':', is_object);
        GS_TRY(write_without_nulls(decoding, value, context));
        gs_buffer_add_char(out, ',');
    }
    gs_json_close(out, is_object ? '}' : ']');
    return true;
}

/* The option null holds at any depth, but a geometry has no place for a missing number. */
static bool write_without_nulls(const gs_decoding *decoding, gs_text json, gs_context *context) {
    if (gs_json_is(json, '[') || (gs_json_is(json, '{') && !gs_cell_is_shape(json)))
        return write_members(decoding, json, context);
    gs_text content = json;
    GS_TRY(!gs_json_is(json, '"') || gs_json_string(json, context->arena, &content));
    gs_buffer_add_text(&context->text,
                       gs_cell_is_declared_null(decoding, content) ? gs_text_of("null") : json);
    return true;
}

bool gs_cell_store(const gs_decoding *decoding, gs_value value, gs_text record, gs_column *out,
                   size_t i, gs_context *context) {
    if (value.type == GS_TEXT && is_null_text(decoding, value.text))
        value = GS_NULL_VALUE;
    if (GS_UNLIKELY(decoding->null_text) && value.type == GS_JSON && decoding->type == GS_VARIANT)
        GS_TRY(write_without_nulls(decoding, value.text, context) &&
               gs_context_take_text(context, &value.text));
    gs_value converted = value;
    gs_error why;
    gs_error_clear(&why);
    gs_outcome outcome =
        gs_value_convert(&converted, decoding->type, &decoding->style, context, &why);
    GS_TRY(outcome != GS_BROKEN);
    if (outcome == GS_UNFIT) {
        GS_TRY(report_unfit(decoding, value, why.message, record, context));
        converted = GS_NULL_VALUE;
    } else if (is_changed(decoding, value, converted)) {
        GS_TRY(report_changed(decoding, value, record, context));
        converted = GS_NULL_VALUE;
    }
    return gs_column_set(context->arena, out, i, converted);
}

bool gs_cell_store_json(const gs_decoding *decoding, gs_text json, gs_text record, gs_column *out,
                        size_t i, gs_context *context) {
    gs_value value = gs_value_text(json);
    bool is_number = json.size && (gs_is_digit(json.data[0]) || json.data[0] == '-');
    if (is_number && decoding->type == GS_DOUBLE && !decoding->null_text &&
        gs_parse_double(json, &out->reals[i]))
        return true;
    /* An observation over an interval has the time of its start. */
    gs_text end;
    if (decoding->type == GS_TIMESTAMP && !is_number &&
        gs_text_is(gs_text_of(decoding->field->name), "phenomenonTime") &&
        gs_observation_period(json, &value.text, &end))
        return gs_cell_store(decoding, value, record, out, i, context);
    /* An epoch is read from its digits, of which a double may hold too few. */
    if (!is_number || !decoding->style.format)
        GS_TRY(gs_value_from_json(json, context->arena, &value));
    if (is_number && gs_cell_is_declared_null(decoding, json))
        value = GS_NULL_VALUE;
    return gs_cell_store(decoding, value, record, out, i, context);
}
