/* Lists and objects: making them, and steps into them like value.name and value[1]. */
#include "base/json_path.h"
#include "expr/fn_nested.h"
#include "expr/path_watch.h"
#include "record/convert.h"

static bool seek(const gs_call *call, size_t row, gs_text *rest) {
    for (size_t arg = 1; arg < call->arg_count; arg++) {
        const gs_column *steps = call->args[arg];
        GS_TRY(!gs_column_is_null(steps, row) &&
               (steps->type == GS_TEXT ? gs_json_seek_member(rest, steps->texts[row])
                                       : gs_json_seek_element(rest, steps->integers[row])));
    }
    return true;
}

bool gs_nested_follow(gs_call *call) {
    gs_arena *arena = call->context->arena;
    for (size_t row = 0; row < call->count; row++) {
        gs_value outer = gs_column_get(call->args[0], row), inner = GS_NULL_VALUE;
        if (outer.type == GS_JSON && seek(call, row, &outer.text))
            GS_TRY(gs_value_from_json(gs_json_first(outer.text), arena, &inner));
        GS_TRY(gs_column_set(arena, call->out, row, inner));
    }
    return !call->state || gs_path_watch_see((gs_path_watch *)call->state, call->out, call->batch,
                                             NULL, call->context);
}

static bool make_list_row(gs_call *call, size_t row) {
    gs_buffer *out = &call->context->text;
    gs_buffer_add_char(out, '[');
    for (size_t arg = 0; arg < call->arg_count; arg++) {
        gs_value_write_json(out, gs_call_value(call, arg, row));
        gs_buffer_add_char(out, ',');
    }
    gs_json_close(out, ']');
    return gs_call_set_json(call, row);
}
static GS_ROW_KERNEL(make_list)

    static bool check_keys(gs_preparation *preparation) {
    const gs_value *const *keys = preparation->constants;
    GS_TRY(preparation->arg_count % 2 == 0 ||
           gs_invalid(preparation->error, NULL, "json_object takes a value after each key"));
    for (size_t i = 0; i < preparation->arg_count; i += 2)
        for (size_t k = 0; keys[i] && k < i; k += 2)
            GS_TRY(!keys[k] || gs_value_compare(*keys[i], *keys[k]) ||
                   gs_invalid(preparation->error, NULL, "the key %s is given twice",
                              gs_value_quote(*keys[i]).string));
    return true;
}

static bool make_object_row(gs_call *call, size_t row) {
    gs_buffer *out = &call->context->text;
    for (size_t arg = 0; arg < call->arg_count; arg += 2)
        if (gs_call_value(call, arg, row).type != GS_TEXT)
            return gs_call_bad(call, row, "a key of an object must be text");
    gs_buffer_add_char(out, '{');
    for (size_t arg = 0; arg < call->arg_count; arg++) {
        gs_value_write_json(out, gs_call_value(call, arg, row));
        gs_buffer_add_char(out, arg % 2 ? ',' : ':');
    }
    gs_json_close(out, '}');
    return gs_call_set_json(call, row);
}
static GS_ROW_KERNEL(make_object)

    static bool refuse(gs_call *call, size_t row, const char *wanted) {
    return gs_call_bad(call, row, "%s takes %s, not %s", call->function->name, wanted,
                       gs_value_quote(gs_call_value(call, 0, row)).string);
}

/* A descriptor's `detail` is true if it takes lists alone. */
static bool count_row(gs_call *call, size_t row) {
    gs_value value = gs_call_value(call, 0, row);
    if (call->function->detail && !gs_value_is_list(value))
        return refuse(call, row, "a list");
    if (gs_value_is_list(value) || gs_value_is_object(value))
        return gs_call_set_int(call, row, (int64_t)gs_json_length(value.text));
    GS_TRY(gs_value_convert(&value, GS_TEXT, NULL, call->context, NULL) == GS_CONVERTED);
    for (size_t i = 0; i < value.text.size; i++)
        call->out->integers[row] += !gs_utf8_is_continuation(value.text.data[i]);
    return true;
}
static GS_ROW_KERNEL(count)

    /* Lists hold times and geometries as JSON does, so an element is read as what is sought. */
    static bool contains_row(gs_call *call, size_t row) {
    gs_context *context = call->context;
    gs_value list = gs_call_value(call, 0, row), sought = gs_call_value(call, 1, row), element;
    if (!gs_value_is_list(list))
        return refuse(call, row, "a list");
    gs_type type = gs_value_column_type(sought);
    bool is_spelt = type == GS_GEOMETRY || (type >= GS_TIMESTAMP && type <= GS_INTERVAL);
    gs_json_cursor elements = gs_json_enter(list.text);
    if (sought.type == GS_JSON)
        GS_TRY(gs_value_convert(&sought, GS_TEXT, NULL, context, NULL) == GS_CONVERTED);
    for (gs_text json; gs_json_next_element(&elements, &json);) {
        GS_TRY(gs_value_from_json(json, context->arena, &element));
        if (type == GS_VARIANT && element.type != GS_JSON)
            continue;
        GS_TRY((!is_spelt && type != GS_VARIANT) ||
               gs_value_convert(&element, is_spelt ? type : GS_TEXT,
                                &(gs_time_style){.zone = call->zone}, context, NULL) != GS_BROKEN);
        if (gs_value_compare(element, sought) == 0)
            return gs_call_set_int(call, row, true);
    }
    return true;
}
static GS_ROW_KERNEL(contains)

    static bool list_keys_row(gs_call *call, size_t row) {
    gs_buffer *out = &call->context->text;
    gs_value object = gs_call_value(call, 0, row);
    if (!gs_value_is_object(object))
        return refuse(call, row, "an object");
    gs_buffer_add_char(out, '[');
    gs_json_cursor members = gs_json_enter(object.text);
    for (gs_text key, value; gs_json_next_member(&members, &key, &value);) {
        gs_buffer_add_text(out, key);
        gs_buffer_add_char(out, ',');
    }
    gs_json_close(out, ']');
    return gs_call_set_json(call, row);
}
static GS_ROW_KERNEL(list_keys)

    static bool encode_row(gs_call *call, size_t row) {
    gs_value_write_json(&call->context->text, gs_call_value(call, 0, row));
    return gs_context_take_text(call->context, &call->out->texts[row]);
}
static GS_ROW_KERNEL(encode)

    static bool parse_row(gs_call *call, size_t row, gs_json_checker *checker) {
    gs_value value = gs_call_value(call, 0, row);
    if (value.type == GS_TEXT) {
        gs_text text = gs_text_trim(value.text);
        const char *fault = gs_json_check(checker, text);
        if (fault)
            return !gs_json_checker_has_failed(checker) &&
                   gs_call_bad(call, row, "%s is not JSON: %s", gs_quote(text).string, fault);
        GS_TRY(gs_value_from_json(text, call->context->arena, &value));
    }
    return gs_column_set(call->context->arena, call->out, row, value);
}

static bool parse(gs_call *call) {
    gs_json_checker *checker = gs_json_checker_new();
    bool is_parsed = checker;
    for (size_t row = 0; is_parsed && row < call->count; row++)
        is_parsed = parse_row(call, row, checker);
    gs_json_checker_free(checker);
    return is_parsed;
}

// clang-format off
#define VALUE(name) {name, GS_VARIANT}
#define EXACT(name, sign) \
    {"exact " name, {VALUE("x"), VALUE("y")}, GS_VARIANT, gs_nested_arithmetic, .detail = (sign)}
// clang-format on
enum { ANY_VALUES = GS_FUNCTION_VARIADIC | GS_FUNCTION_SEES_NULLS };

/* A name with a space is one that only the planner calls. */
const gs_function gs_path_functions[] = {
    {"->",
     {VALUE("object"), {"name", GS_TEXT}},
     GS_VARIANT,
     gs_nested_follow,
     .help = "Written `object.name`, `object['name']` or `array[1]`: a member, or an element "
             "counted from 1, or from the end if negative. NULL if there is none."},
    {"->", {VALUE("array"), {"index", GS_INT}}, GS_VARIANT, .kernel = gs_nested_follow},
    {"list_value",
     {VALUE("element")},
     GS_VARIANT,
     make_list,
     "Also written `[a, b]`: a list.",
     .flags = ANY_VALUES},
    {"list_value", .result = GS_VARIANT, .kernel = make_list},
    {"json_object",
     {VALUE("key"), VALUE("value")},
     GS_VARIANT,
     make_object,
     "Also written `{'key': value}`: an object.",
     ANY_VALUES,
     .prepare = check_keys},
    {"json_object", .result = GS_VARIANT, .kernel = make_object},
    {"len",
     {VALUE("value")},
     GS_INT,
     count,
     .help = "The number of a list's elements, an object's members or a text's characters. "
             "`length` does the same."},
    {"array_length", {VALUE("list")}, GS_INT, count, "The number of elements.", .detail = true},
    {"list_contains",
     {VALUE("list"), VALUE("element")},
     GS_BOOL,
     contains,
     .help = "Whether the list has this element."},
    {"json_keys",
     {VALUE("object")},
     GS_VARIANT,
     list_keys,
     .help = "A list of the members' names, in their order."},
    {"to_json", {VALUE("value")}, GS_TEXT, encode, .help = "The value as JSON text."},
    {"json",
     {VALUE("text")},
     GS_VARIANT,
     parse,
     .help = "Also written `text::JSON`: the value that JSON text spells. Any other value stays "
             "as it is."},
    {"object without",
     {VALUE("object"), VALUE("path")},
     GS_VARIANT,
     gs_nested_without,
     .flags = GS_FUNCTION_SEES_NULLS},
    {"object with",
     {VALUE("object"), VALUE("path"), VALUE("value")},
     GS_VARIANT,
     gs_nested_with,
     .flags = GS_FUNCTION_SEES_NULLS},
    {"object merge",
     {VALUE("first"), VALUE("second")},
     GS_VARIANT,
     gs_nested_merge,
     .flags = GS_FUNCTION_SEES_NULLS},
    EXACT("+", '+'),
    EXACT("-", '-'),
    EXACT("*", '*'),
    EXACT("//", '/'),
    EXACT("%", '%'),
    {0},
};
