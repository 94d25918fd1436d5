#include "base/json.h"

#include "base/json_path.h"
#include "base/json_scan.h"
#include "base/number.h"

#include <utf8proc.h>

/* The top bit of the first byte of `word` that equals `byte`, and maybe of later ones. */
GS_INLINE uint64_t find_byte(uint64_t word, uint8_t byte) {
    const uint64_t ones = 0x0101010101010101;
    word ^= ones * byte;
    return (word - ones) & ~word & ones << 7;
}

/* From an opening quote to just past its closing one. */
GS_INLINE const char *skip_string(const char *at, const char *end) {
    uint64_t word;
    for (at++; end - at >= (ptrdiff_t)sizeof word; at += sizeof word) {
        memcpy(&word, at, sizeof word);
        uint64_t found = find_byte(word, '"') | find_byte(word, '\\');
        if (found) {
            at += __builtin_ctzll(found) / 8;
            break;
        }
    }
    for (; at < end; at++) {
        if (*at == '"')
            return at + 1;
        if (*at == '\\' && at + 1 < end)
            at++;
    }
    return end;
}

static const char *skip_container(const char *at, const char *end) {
    at = gs_json_scanner_for(gs_simd_best())->skip_container(at, end);
    return at ? at : end;
}

static bool is_separator(char c) {
    return c == ',' || c == ':' || gs_is_space(c);
}

gs_json_cursor gs_json_enter(gs_text container) {
    if (container.size < 2)
        return (gs_json_cursor){container.data, container.data};
    return (gs_json_cursor){container.data + 1, container.data + container.size - 1};
}

static bool is_closing(char c) {
    return c == '}' || c == ']';
}

/* A cursor that `runs_on` goes beyond its container, whose bracket must therefore stop it. */
GS_INLINE bool reach_item(gs_json_cursor *cursor, bool runs_on) {
    const char *at = cursor->at;
    while (at != cursor->end && is_separator(*at))
        at++;
    cursor->at = at;
    return at != cursor->end && !(runs_on && is_closing(*at));
}

GS_INLINE gs_text take_item(gs_json_cursor *cursor, bool runs_on) {
    const char *start = cursor->at, *at = start, *end = cursor->end;
    if (*at == '"')
        at = skip_string(at, end);
    else if (*at == '{' || *at == '[')
        at = skip_container(at, end);
    else
        while (at < end && *at != ',' && !gs_is_space(*at) && !(runs_on && is_closing(*at)))
            at++;
    cursor->at = at;
    return gs_text_between(start, at);
}

GS_INLINE bool next_item(gs_json_cursor *cursor, gs_text *value) {
    GS_TRY(reach_item(cursor, false));
    *value = take_item(cursor, false);
    return true;
}

bool gs_json_next_element(gs_json_cursor *cursor, gs_text *value) {
    return next_item(cursor, value);
}

bool gs_json_next_member(gs_json_cursor *cursor, gs_text *key, gs_text *value) {
    return next_item(cursor, key) && next_item(cursor, value);
}

/* A byte that is itself, whatever escapes, spaces or other alphabets may lie beyond it. */
GS_INLINE bool is_plain(char c) {
    return c > ' ' && (uint8_t)c < 0x80 && c != '\\';
}

static gs_json_match match_decoded(gs_text key, gs_text name) {
    gs_arena arena = {0};
    gs_json_match match = GS_JSON_OTHER;
    if (gs_json_string(key, &arena, &key))
        match = gs_text_equal(key, name)     ? GS_JSON_SAME
                : gs_name_matches(key, name) ? GS_JSON_ALIKE
                                             : GS_JSON_OTHER;
    if (arena.bytes)
        gs_arena_free(&arena);
    return match;
}

GS_INLINE gs_json_match match_key(gs_text key, gs_text name) {
    if (key.size < 2)
        return GS_JSON_OTHER;
    size_t shared = GS_MIN(key.size - 2, name.size), i = 0;
    while (i < shared && key.data[i + 1] == name.data[i] && name.data[i] != '\\')
        i++;
    if (i == name.size && key.size - 2 == name.size)
        return GS_JSON_SAME;
    /* Past its end, a key has its quote. */
    char own = key.data[i + 1], wanted = (char)(i < name.size ? name.data[i] : '"');
    return is_plain(own) && is_plain(wanted) && gs_to_lower(own) != gs_to_lower(wanted)
               ? GS_JSON_OTHER
               : match_decoded(key, name);
}

gs_json_match gs_json_key_matches(gs_text key, gs_text name) {
    return match_key(key, name);
}

static gs_json_cursor enter_rest(gs_text rest) {
    return (gs_json_cursor){rest.data + 1, rest.data + rest.size};
}

bool gs_json_seek_member(gs_text *rest, gs_text name) {
    GS_TRY(gs_json_is(*rest, '{'));
    gs_json_cursor cursor = enter_rest(*rest);
    gs_json_match best = GS_JSON_OTHER;
    while (reach_item(&cursor, true)) {
        gs_json_match match = match_key(take_item(&cursor, true), name);
        if (!reach_item(&cursor, true))
            break;
        if (match > best) {
            *rest = gs_text_between(cursor.at, cursor.end);
            best = match;
        }
        if (best == GS_JSON_SAME)
            break;
        take_item(&cursor, true);
    }
    return best != GS_JSON_OTHER;
}

bool gs_json_seek_element(gs_text *rest, int64_t index) {
    GS_TRY(gs_json_is(*rest, '['));
    gs_json_cursor cursor = enter_rest(*rest);
    if (index < 0) {
        for (index++; reach_item(&cursor, true); take_item(&cursor, true))
            index++;
        cursor = enter_rest(*rest);
    }
    for (; index > 0 && reach_item(&cursor, true); take_item(&cursor, true)) {
        if (--index == 0) {
            *rest = gs_text_between(cursor.at, cursor.end);
            return true;
        }
    }
    return false;
}

gs_text gs_json_first(gs_text rest) {
    return take_item(&(gs_json_cursor){rest.data, rest.data + rest.size}, true);
}

bool gs_json_member(gs_text object, gs_text name, gs_text *value) {
    GS_TRY(gs_json_seek_member(&object, name));
    *value = gs_json_first(object);
    return true;
}

gs_text gs_json_get(gs_text object, const char *name) {
    gs_text value;
    return gs_json_member(object, gs_text_of(name), &value) && !gs_json_is(value, 'n')
               ? value
               : (gs_text){0};
}

size_t gs_json_length(gs_text container) {
    size_t count = 0;
    gs_json_cursor cursor = gs_json_enter(container);
    for (gs_text item; gs_json_next_element(&cursor, &item);)
        count++;
    return gs_json_is(container, '{') ? count / 2 : count;
}

bool gs_json_element(gs_text array, int64_t index, gs_text *value) {
    GS_TRY(gs_json_seek_element(&array, index));
    *value = gs_json_first(array);
    return true;
}

gs_text gs_json_follow(gs_text json, const gs_text *steps, size_t count) {
    int64_t index;
    for (size_t i = 0; i < count; i++)
        if (!(gs_json_is(json, '[')
                  ? gs_parse_int(steps[i], &index) && gs_json_seek_element(&json, index)
                  : gs_json_seek_member(&json, steps[i])))
            return (gs_text){0};
    return count ? gs_json_first(json) : json;
}

static int32_t read_hex(const char **at, const char *end) {
    int32_t code = 0;
    for (int i = 0; i < 4 && *at < end; i++) {
        char c = gs_to_lower(*(*at)++);
        code = code * 16 + ((gs_is_digit(c) ? c - '0' : c - 'a' + 10) & 15);
    }
    return code;
}

/* Reads what follows a backslash. */
static int32_t read_escape(const char **at, const char *end) {
    static const char letters[] = "bfnrt", controls[] = "\b\f\n\r\t";
    char c = *(*at)++;
    if (c != 'u') {
        const char *letter = memchr(letters, c, sizeof letters - 1);
        return (uint8_t)(letter ? controls[letter - letters] : c);
    }
    int32_t code = read_hex(at, end);
    if (code >= 0xd800 && code < 0xdc00 && end - *at >= 6) {
        *at += 2;
        code = 0x10000 + ((code & 0x3ff) << 10) + (read_hex(at, end) & 0x3ff);
    }
    return code;
}

bool gs_json_string(gs_text quoted, gs_arena *arena, gs_text *content) {
    gs_json_cursor inside = gs_json_enter(quoted);
    *content = gs_text_between(inside.at, inside.end);
    if (!content->size || !memchr(content->data, '\\', content->size))
        return true;
    char *copy = gs_arena_alloc(arena, content->size, 1), *out = copy;
    GS_TRY(copy);
    while (inside.at < inside.end) {
        char c = *inside.at++;
        if (c == '\\' && inside.at < inside.end)
            out += utf8proc_encode_char(read_escape(&inside.at, inside.end), (uint8_t *)out);
        else
            *out++ = c;
    }
    *content = gs_text_between(copy, out);
    return true;
}

void gs_json_write_string(gs_buffer *out, gs_text content) {
    static const char escaped[] = "\"\\\n\r\t", letters[] = "\"\\nrt";
    gs_buffer_add_char(out, '"');
    size_t written = 0;
    for (size_t i = 0; i < content.size; i++) {
        uint8_t c = (uint8_t)content.data[i];
        if (c >= 0x20 && c != '"' && c != '\\')
            continue;
        gs_buffer_add(out, content.data + written, i - written);
        written = i + 1;
        const char *known = memchr(escaped, c, sizeof escaped - 1);
        if (known)
            gs_buffer_add(out, (char[]){'\\', letters[known - escaped]}, 2);
        else
            gs_buffer_printf(out, "\\u%04x", c);
    }
    if (written < content.size)
        gs_buffer_add(out, content.data + written, content.size - written);
    gs_buffer_add_char(out, '"');
}

void gs_json_close(gs_buffer *out, char bracket) {
    out->size -= out->size && out->data[out->size - 1] == ',';
    gs_buffer_add_char(out, bracket);
}

void gs_json_write_compact(gs_buffer *out, gs_text json) {
    char *room = json.size ? gs_buffer_room(out, json.size + GS_JSON_SLACK) : NULL;
    if (room)
        out->size += (size_t)(gs_json_scanner_for(gs_simd_best())->compact(json, room) - room);
}
