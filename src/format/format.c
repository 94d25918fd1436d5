#include "format/format.h"

#include "base/pages.h"
#include <stdlib.h>

const gs_format *const gs_formats[] = {
    &gs_csv_format,        &gs_tsv_format,       &gs_json_format,
    &gs_ndjson_format,     &gs_geojson_format,   &gs_geojsonl_format,
    &gs_geojsonseq_format, &gs_msgpack_format,   &gs_protobuf_format,
    &gs_nmea_format,       &gs_shapefile_format, &gs_geopackage_format,
    &gs_flatgeobuf_format, &gs_table_format,     NULL,
};

const gs_format *gs_format_named(const char *name, bool to_read, const char *at, gs_error *error) {
    gs_error refusal;
    gs_error_set(&refusal, GS_ERROR_INVALID, at, "%s is not a format that can be %s; choose from",
                 gs_quote(gs_text_of(name)).string, to_read ? "read" : "written");
    for (const gs_format *const *format = gs_formats; *format; format++) {
        if (to_read ? !(*format)->open : !(*format)->encode)
            continue;
        if (gs_name_equal((*format)->name, name))
            return *format;
        gs_error_append(&refusal, "%s %s", format == gs_formats ? "" : ",", (*format)->name);
    }
    *error = refusal;
    return NULL;
}

const gs_format *gs_format_by_extension(gs_text name) {
    const char *dot = name.size ? memrchr(name.data, '.', name.size) : NULL;
    for (const gs_format *const *format = gs_formats; dot && *format; format++)
        if ((*format)->extensions &&
            gs_choices_have((*format)->extensions, gs_text_between(dot + 1, name.data + name.size)))
            return *format;
    return NULL;
}

const gs_format *gs_format_by_content(gs_text head) {
    for (const gs_format *const *format = gs_formats; *format; format++)
        if ((*format)->recognise && (*format)->recognise(head))
            return *format;
    return &gs_csv_format;
}

char *gs_chunk_room(gs_chunk *chunk, size_t more) {
    enum { LARGE_CHUNK_BYTES = 8 << 20 }; /* beside which the rest of a huge page is no waste */
    if (!chunk->data || chunk->size + more > chunk->capacity) {
        /* With some to spare, since a chunk is as much longer as the record that it carries on. */
        size_t wanted = chunk->size + more;
        size_t capacity = GS_MAX(wanted + wanted / 16, chunk->capacity + chunk->capacity / 2);
        char *block = realloc(chunk->data ? chunk->data - GS_CHUNK_PADDING : NULL,
                              capacity + 2 * (size_t)GS_CHUNK_PADDING);
        GS_TRY(block);
        if (capacity >= LARGE_CHUNK_BYTES)
            gs_pages_prefer_huge(block, capacity);
        memset(block, 0, GS_CHUNK_PADDING);
        chunk->data = block + GS_CHUNK_PADDING;
        chunk->capacity = capacity;
    }
    return chunk->data + chunk->size;
}

void gs_chunk_free(gs_chunk *chunk) {
    if (chunk->data)
        free(chunk->data - GS_CHUNK_PADDING);
    for (size_t i = 0; i < GS_COUNT(chunk->index); i++)
        gs_buffer_free(&chunk->index[i]);
    gs_buffer_free(&chunk->envelopes);
    gs_buffer_free(&chunk->labels);
    gs_json_checker_free(chunk->checker);
    if (chunk->translation)
        gs_chunk_free(chunk->translation);
    free(chunk->translation);
    *chunk = (gs_chunk){0};
}

GS_VECTORISED static size_t count_bytes(gs_text text, char byte) {
    enum { RUN = 192 }; /* whole vectors of any width, whose count fits a byte */
    size_t count = 0;
    for (size_t at = 0; at < text.size;) {
        uint8_t in_run = 0;
        for (size_t end = GS_MIN(at + RUN, text.size); at < end; at++)
            in_run += text.data[at] == byte;
        count += in_run;
    }
    return count;
}

size_t gs_count_bytes(gs_text text, char byte) {
    return count_bytes(text, byte);
}
