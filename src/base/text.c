#include "base/text.h"

#include "base/hash.h"
#include "base/json_scan.h"

#include <stdio.h>
#include <utf8proc.h>

int gs_text_compare(gs_text a, gs_text b) {
    size_t shared = GS_MIN(a.size, b.size);
    int order = shared ? memcmp(a.data, b.data, shared) : 0;
    return order ? order : (a.size > b.size) - (a.size < b.size);
}

gs_text gs_text_trim(gs_text text) {
    while (text.size && gs_is_space(text.data[0]))
        text.data++, text.size--;
    while (text.size && gs_is_space(text.data[text.size - 1]))
        text.size--;
    return text;
}

bool gs_text_is(gs_text text, const char *word) {
    for (size_t i = 0; i < text.size; i++)
        if (!word[i] || gs_to_lower(text.data[i]) != gs_to_lower(word[i]))
            return false;
    return word[text.size] == '\0';
}

bool gs_text_ends_with(gs_text text, const char *suffix) {
    size_t size = strlen(suffix);
    return text.size >= size && gs_text_is((gs_text){text.data + text.size - size, size}, suffix);
}

/* The size of the character at `at`, or 0 if the bytes there are not UTF-8. */
static size_t read_character(gs_text text, size_t at, int32_t *character) {
    utf8proc_ssize_t size = utf8proc_iterate((const uint8_t *)text.data + at,
                                             (utf8proc_ssize_t)(text.size - at), character);
    return size > 0 ? (size_t)size : 0;
}

bool gs_text_is_utf8(gs_text text) {
    enum { WORTH_VECTORS = 64 };
    if (text.size >= WORTH_VECTORS)
        return gs_json_is_utf8(text);
    size_t at = 0;
    for (uint64_t word; text.size - at >= sizeof word; at += sizeof word) {
        memcpy(&word, text.data + at, sizeof word);
        if (word & UINT64_C(0x8080808080808080))
            break;
    }
    while (at < text.size) {
        int32_t character;
        size_t size = (uint8_t)text.data[at] < 0x80 ? 1 : read_character(text, at, &character);
        GS_TRY(size);
        at += size;
    }
    return true;
}

static int32_t next_folded(gs_text text, size_t *at) {
    int32_t character;
    size_t size = (uint8_t)text.data[*at] < 0x80 ? 0 : read_character(text, *at, &character);
    if (!size)
        return (uint8_t)gs_to_lower(text.data[(*at)++]);
    *at += size;
    return utf8proc_tolower(character);
}

bool gs_name_matches(gs_text a, gs_text b) {
    a = gs_text_trim(a);
    b = gs_text_trim(b);
    size_t i = 0, j = 0;
    while (i < a.size && j < b.size)
        GS_TRY(next_folded(a, &i) == next_folded(b, &j));
    return i == a.size && j == b.size;
}

static bool is_plain(char c) {
    return !c || (c > ' ' && c <= '~');
}

/* Long lists of names are searched with this, and most pairs differ before any space or accent. */
bool gs_name_equal(const char *a, const char *b) {
    for (size_t i = 0; is_plain(a[i]) && is_plain(b[i]); i++)
        if (!a[i] || gs_to_lower(a[i]) != gs_to_lower(b[i]))
            return a[i] == b[i];
    return gs_name_matches(gs_text_of(a), gs_text_of(b));
}

uint64_t gs_name_hash(const char *name) {
    gs_text text = gs_text_trim(gs_text_of(name));
    uint64_t hash = 0;
    for (size_t at = 0; at < text.size;)
        hash = gs_hash_mix(hash + (uint64_t)next_folded(text, &at));
    return hash;
}

gs_quoted gs_quote(gs_text text) {
    gs_quoted quoted = {"\""};
    size_t used = 1, at = 0;
    while (at < text.size && used < sizeof quoted.string - 16) {
        int32_t character;
        size_t size = read_character(text, at, &character);
        if (size && utf8proc_category(character) != UTF8PROC_CATEGORY_CC) {
            memcpy(quoted.string + used, text.data + at, size);
            used += size;
            at += size;
        } else {
            used += (size_t)snprintf(quoted.string + used, 5, "\\x%02x", (uint8_t)text.data[at++]);
        }
    }
    snprintf(quoted.string + used, 5, "%s", at < text.size ? "...\"" : "\"");
    return quoted;
}

enum { COMPARED_BYTES = 63 };

/* Edits from one name to the other, a swap of neighbours counting as one. */
static size_t edit_distance(const char *a, const char *b) {
    size_t rows = strnlen(a, COMPARED_BYTES), columns = strnlen(b, COMPARED_BYTES);
    uint8_t cost[COMPARED_BYTES + 1][COMPARED_BYTES + 1] = {{0}};
    for (size_t i = 0; i <= rows; i++) {
        for (size_t j = 0; j <= columns; j++) {
            int best = (int)(i + j);
            if (i && j) {
                best = cost[i - 1][j - 1] + (gs_to_lower(a[i - 1]) != gs_to_lower(b[j - 1]));
                best = GS_MIN(best, GS_MIN(cost[i - 1][j], cost[i][j - 1]) + 1);
            }
            if (i > 1 && j > 1 && gs_to_lower(a[i - 1]) == gs_to_lower(b[j - 2]) &&
                gs_to_lower(a[i - 2]) == gs_to_lower(b[j - 1]))
                best = GS_MIN(best, cost[i - 2][j - 2] + 1);
            cost[i][j] = (uint8_t)best;
        }
    }
    return cost[rows][columns];
}

void gs_suggestion_offer(gs_suggestion *suggestion, const char *candidate) {
    if (strcmp(candidate, suggestion->wanted) == 0)
        return;
    size_t length = strlen(suggestion->wanted), reach = GS_MAX(length / 2, (size_t)1);
    size_t distance = edit_distance(suggestion->wanted, candidate);
    if (distance > reach && length > 2 && strcasestr(candidate, suggestion->wanted))
        distance = reach;
    if (distance <= reach && (!suggestion->best || distance < suggestion->distance)) {
        suggestion->best = candidate;
        suggestion->distance = distance;
    }
}

void gs_suggestion_append(const gs_suggestion *suggestion, gs_error *error) {
    if (suggestion->best)
        gs_error_append(error, "; did you mean %s?", gs_quote(gs_text_of(suggestion->best)).string);
}
