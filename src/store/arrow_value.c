#include "store/arrow_value.h"

#include "base/number.h"

#include <math.h>
#include <stdio.h>

/* Buffers need not be aligned. */
static int64_t load_integer(const void *buffer, int width, bool is_unsigned, int64_t index) {
    const char *at = (const char *)buffer + index * width;
    int64_t whole;
    int32_t half;
    int16_t quarter;
    switch (width) {
    case 1:
        return is_unsigned ? (int64_t)(uint8_t)*at : (int64_t)(int8_t)*at;
    case 2:
        memcpy(&quarter, at, sizeof quarter);
        return is_unsigned ? (int64_t)(uint16_t)quarter : (int64_t)quarter;
    case 4:
        memcpy(&half, at, sizeof half);
        return is_unsigned ? (int64_t)(uint32_t)half : (int64_t)half;
    default:
        memcpy(&whole, at, sizeof whole);
        return whole;
    }
}

static double load_real(const void *buffer, int width, int64_t index) {
    int64_t bits = load_integer(buffer, width, true, index);
    double real;
    float single;
    if (width == 8)
        return *(double *)memcpy(&real, &bits, sizeof real);
    if (width == 4)
        return *(float *)memcpy(&single, &bits, sizeof single);
    int exponent = (int)(bits >> 10 & 31), fraction = (int)(bits & 1023);
    real = exponent == 31 ? (fraction ? NAN : INFINITY)
           : exponent     ? ldexp(1024 + fraction, exponent - 25)
                          : ldexp(fraction, -24);
    return bits >> 15 ? -real : real;
}

/* Where a value's bytes or elements start, and how many they are. */
static int64_t load_span(const gs_arrow_type *type, const gs_arrow_array *array, int64_t index,
                         int64_t *count) {
    *count = type->size;
    if (!type->width)
        return index * type->size;
    int64_t start = load_integer(array->buffers[1], type->width, false, index);
    *count = type->has_sizes
                 ? load_integer(array->buffers[2], type->width, false, index)
                 : load_integer(array->buffers[1], type->width, false, index + 1) - start;
    return start;
}

static gs_text load_bytes(const gs_arrow_type *type, const gs_arrow_array *array, int64_t index) {
    enum { LONGEST_INLINE = 12 };
    if (type->width != GS_ARROW_VIEW_BYTES) {
        int64_t size, start = load_span(type, array, index, &size);
        const char *data = array->buffers[type->width ? 2 : 1];
        return (gs_text){size ? data + start : "", (size_t)size};
    }
    const char *at = (const char *)array->buffers[1] + index * GS_ARROW_VIEW_BYTES;
    struct {
        int32_t size, prefix, buffer, start;
    } view;
    memcpy(&view, at, sizeof view);
    return (gs_text){view.size <= LONGEST_INLINE
                         ? at + sizeof view.size
                         : (const char *)array->buffers[2 + view.buffer] + view.start,
                     (size_t)view.size};
}

/* Through its digits, so that it is rounded once. */
static bool read_decimal(gs_arrow_reading *reading, const gs_arrow_type *type, const char *at,
                         gs_value *value) {
    char sign = (char)((int8_t)at[type->width - 1] < 0 ? -1 : 0);
    __int128 whole;
    memcpy(memset(&whole, sign, sizeof whole), at, GS_MIN((size_t)type->width, sizeof whole));
    for (int i = sizeof whole; i < type->width; i++)
        if (at[i] != sign || (whole < 0) != (sign != 0))
            return gs_fail(&reading->fault, "the decimal has over 38 digits");
    *value = gs_value_integral(type->type, (int64_t)whole);
    if (type->type == GS_INT)
        return whole == (int64_t)whole ||
               gs_fail(&reading->fault, "the decimal has more digits than its type");
    char digits[64], *exponent = digits + 44, *start = exponent;
    unsigned __int128 rest = sign ? -(unsigned __int128)whole : (unsigned __int128)whole;
    do
        *--start = (char)('0' + (int)(rest % 10));
    while (rest /= 10);
    if (sign)
        *--start = '-';
    (void)snprintf(exponent, 20, "e%lld", -(long long)type->scale);
    return gs_parse_double(gs_text_of(start), &value->real) ||
           gs_fail(&reading->fault, "the decimal is too large");
}

static bool read_time(gs_arrow_reading *reading, const gs_arrow_type *type, int64_t count,
                      gs_value *value) {
    if (type->divisor > 1)
        count = count / type->divisor - (count % type->divisor < 0);
    int64_t unit_us = type->kind == GS_ARROW_DATE ? GS_DAY_US : 1, as_us;
    int64_t most_us = GS_TIME_MAX_US - (type->kind == GS_ARROW_DURATION ? GS_TIME_MIN_US : 0);
    int64_t least_us = type->kind == GS_ARROW_DURATION ? -most_us : GS_TIME_MIN_US;
    bool fits = !__builtin_mul_overflow(count, type->multiplier * unit_us, &as_us) &&
                as_us >= least_us && as_us <= most_us;
    if (fits && type->is_local && reading->zone) {
        as_us = gs_zone_from_local(reading->zone, as_us);
        fits = as_us >= least_us && as_us <= most_us;
    }
    *value = gs_value_integral(type->type, type->kind == GS_ARROW_DATE ? count : as_us);
    return fits || gs_fail(&reading->fault, "the time is out of range");
}

static bool read_hex(gs_text bytes, const char *digits, gs_arena *arena, gs_value *value) {
    char *hex = GS_ARRAY(arena, char, 2 * bytes.size);
    GS_TRY(hex);
    for (size_t i = 0; i < bytes.size; i++) {
        hex[2 * i] = digits[(uint8_t)bytes.data[i] >> 4];
        hex[2 * i + 1] = digits[bytes.data[i] & 15];
    }
    *value = gs_value_text((gs_text){hex, 2 * bytes.size});
    return true;
}

static bool read_wkb(gs_arrow_reading *reading, gs_text wkb, gs_value *value) {
    static const char point_header[5] = {1, 1};
    gs_geometry geometry = {0};
    int srid;
    bool is_point = wkb.size == sizeof point_header + 2 * sizeof(double) &&
                    memcmp(wkb.data, point_header, sizeof point_header) == 0;
    if (is_point) {
        geometry.x = load_real(wkb.data + sizeof point_header, 8, 0);
        geometry.y = load_real(wkb.data + sizeof point_header, 8, 1);
    }
    if (!is_point || !isfinite(geometry.x) || !isfinite(geometry.y))
        GS_TRY(
            read_hex(wkb, "0123456789ABCDEF", reading->arena, value) &&
            gs_geometry_from_hex(value->text, reading->arena, &geometry, &srid, &reading->fault));
    *value = gs_value_of_geometry(geometry);
    return true;
}

static bool read_point(gs_arrow_reading *reading, const gs_arrow_type *type,
                       const gs_arrow_array *array, int64_t index, gs_value *value) {
    double xy[2];
    for (int i = 0; i < 2; i++) {
        const gs_arrow_array *part = array->children[type->size ? 0 : i];
        xy[i] = load_real(part->buffers[1], 8,
                          part->offset + (type->size ? index * type->size + i : index));
    }
    if (isnan(xy[0]) && isnan(xy[1]))
        return true;
    *value = (gs_value){GS_POINT, .point = {xy[0], xy[1]}};
    return (isfinite(xy[0]) && isfinite(xy[1])) ||
           gs_fail(&reading->fault, "a coordinate is not a finite number");
}

static bool read_json(gs_arrow_reading *reading, gs_text json, gs_value *value) {
    GS_TRY(*reading->checker || (*reading->checker = gs_json_checker_new()));
    const char *fault = gs_json_check(*reading->checker, json = gs_text_trim(json));
    GS_TRY(!gs_json_checker_has_failed(*reading->checker));
    return fault ? gs_fail(&reading->fault, "it is not JSON: %s", fault)
                 : gs_value_from_json(json, reading->arena, value);
}

static bool write_member(gs_arrow_reading *reading, const gs_arrow_type *type,
                         const gs_arrow_array *array, int64_t index, gs_buffer *out) {
    gs_value value;
    GS_TRY(gs_arrow_value(reading, type, array, index, &value));
    gs_value_write_json(out, value);
    gs_buffer_add_char(out, ',');
    return true;
}

static bool write_entry(gs_arrow_reading *reading, const gs_arrow_type *entry,
                        const gs_arrow_array *entries, int64_t index, gs_buffer *out) {
    gs_value key;
    index += entries->offset;
    GS_TRY(gs_arrow_value(reading, &entry->children[0], entries->children[0], index, &key));
    gs_buffer text = {0};
    gs_value_write_text(&text, key);
    gs_json_write_string(out, gs_buffer_text(&text));
    out->failed |= text.failed;
    gs_buffer_free(&text);
    gs_buffer_add_char(out, ':');
    return write_member(reading, &entry->children[1], entries->children[1], index, out);
}

static bool write_nested(gs_arrow_reading *reading, const gs_arrow_type *type,
                         const gs_arrow_array *array, int64_t index, gs_buffer *out) {
    bool is_list = type->kind == GS_ARROW_LIST;
    gs_buffer_add_char(out, is_list ? '[' : '{');
    for (size_t i = 0; type->kind == GS_ARROW_STRUCT && i < type->child_count; i++) {
        gs_json_write_string(out, gs_text_of(type->children[i].name));
        gs_buffer_add_char(out, ':');
        GS_TRY(write_member(reading, &type->children[i], array->children[i], index, out));
    }
    int64_t count, start = load_span(type, array, index, &count);
    for (int64_t i = start; i < start + count; i++)
        GS_TRY((is_list ? write_member : write_entry)(reading, type->children, array->children[0],
                                                      i, out));
    gs_json_close(out, is_list ? ']' : '}');
    return !out->failed;
}

static bool read_nested(gs_arrow_reading *reading, const gs_arrow_type *type,
                        const gs_arrow_array *array, int64_t index, gs_value *value) {
    gs_buffer json = {0};
    bool is_read = write_nested(reading, type, array, index, &json);
    *value = (gs_value){GS_JSON, .text = gs_buffer_text(&json)};
    is_read = is_read && gs_value_keep(value, reading->arena);
    gs_buffer_free(&json);
    return is_read;
}

static bool read_number(gs_arrow_reading *reading, const gs_arrow_type *type, const void *buffer,
                        int64_t index, gs_value *value) {
    if (type->kind == GS_ARROW_FLOAT) {
        double real = load_real(buffer, type->width, index);
        *value = isnan(real) ? GS_NULL_VALUE : gs_value_double(real);
        return !isinf(real) || gs_fail(&reading->fault, "the number is infinite");
    }
    bool is_unsigned = type->kind == GS_ARROW_UNSIGNED;
    *value = gs_value_integral(GS_INT, load_integer(buffer, type->width, is_unsigned, index));
    if (type->type != GS_INT)
        return read_time(reading, type, value->integer, value);
    return !is_unsigned || value->integer >= 0 ||
           gs_fail(&reading->fault, "%llu is beyond the largest whole number, 2^63 - 1",
                   (unsigned long long)value->integer);
}

static int64_t buffers_of(const gs_arrow_type *type) {
    switch (type->kind) {
    case GS_ARROW_TEXT:
    case GS_ARROW_JSON:
    case GS_ARROW_BYTES:
    case GS_ARROW_WKB:
        return type->width ? 3 : 2;
    case GS_ARROW_POINT:
    case GS_ARROW_LIST:
    case GS_ARROW_MAP:
    case GS_ARROW_STRUCT:
        return type->has_sizes ? 3 : type->width ? 2 : 1;
    default:
        return 2;
    }
}

bool gs_arrow_fits(const gs_arrow_type *type, const gs_arrow_array *array) {
    if (!array->length)
        return true;
    /* Some writers give nulls one buffer, though they should have none. */
    if (type->kind == GS_ARROW_NULL)
        return array->null_count == array->length || (array->n_buffers <= 1 && !array->n_children);
    bool is_view = type->width == GS_ARROW_VIEW_BYTES && type->kind != GS_ARROW_DECIMAL;
    GS_TRY(is_view ? array->n_buffers >= 3 : array->n_buffers == buffers_of(type));
    if (type->kind == GS_ARROW_DICTIONARY)
        return array->dictionary && gs_arrow_fits(type->children, array->dictionary);
    GS_TRY(!array->dictionary && (size_t)array->n_children == type->child_count);
    for (size_t i = 0; i < type->child_count; i++)
        GS_TRY(gs_arrow_fits(&type->children[i], array->children[i]));
    return true;
}

bool gs_arrow_value(gs_arrow_reading *reading, const gs_arrow_type *type,
                    const gs_arrow_array *array, int64_t index, gs_value *value) {
    *value = GS_NULL_VALUE;
    index += array->offset;
    if (type->kind == GS_ARROW_NULL ||
        (gs_arrow_validity(array) && !gs_arrow_bit(array->buffers[0], index)))
        return true;
    switch (type->kind) {
    case GS_ARROW_BOOL:
        *value = gs_value_integral(GS_BOOL, gs_arrow_bit(array->buffers[1], index));
        return true;
    case GS_ARROW_DECIMAL:
        return read_decimal(reading, type, (const char *)array->buffers[1] + index * type->width,
                            value);
    case GS_ARROW_TEXT:
        *value = gs_value_text(load_bytes(type, array, index));
        return gs_text_is_utf8(value->text) || gs_fail(&reading->fault, "the text is not UTF-8");
    case GS_ARROW_JSON:
        return read_json(reading, load_bytes(type, array, index), value);
    case GS_ARROW_BYTES:
        return read_hex(load_bytes(type, array, index), "0123456789abcdef", reading->arena, value);
    case GS_ARROW_WKB:
        return read_wkb(reading, load_bytes(type, array, index), value);
    case GS_ARROW_POINT:
        return read_point(reading, type, array, index, value);
    case GS_ARROW_LIST:
    case GS_ARROW_MAP:
    case GS_ARROW_STRUCT:
        return read_nested(reading, type, array, index, value);
    case GS_ARROW_DICTIONARY:
        index = load_integer(array->buffers[1], type->width, type->is_unsigned, index);
        if (index < 0 || index >= array->dictionary->length)
            return gs_fail(&reading->fault, "its dictionary has no entry %lld", (long long)index);
        return gs_arrow_value(reading, type->children, array->dictionary, index, value);
    default:
        return read_number(reading, type, array->buffers[1], index, value);
    }
}
