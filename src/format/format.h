/* Formats turn bytes into records and back, and know nothing of transports. Each is one
 * descriptor, listed in format.c. */
#ifndef GS_FORMAT_FORMAT_H
#define GS_FORMAT_FORMAT_H

#include "base/cpu.h"
#include "base/json.h"
#include "base/options.h"
#include "record/batch.h"

enum { GS_CHUNK_PADDING = 128, GS_MAX_RECORD_BYTES = 64 << 20 };

typedef struct gs_format gs_format;

/* A stretch of input, and where its records lie. Zeroed, it is empty and ready. */
typedef struct gs_chunk {
    char *data; /* with GS_CHUNK_PADDING spare bytes on each side */
    size_t size, capacity;
    /* To frame(): take the records that start at `from` or later, but before `stop`. */
    size_t from, stop;
    bool at_end;     /* nothing follows the data */
    uint64_t offset; /* of the data, in its partition */
    /* Records that an earlier header has promised, at `from` and at `next`. */
    uint64_t owed_before, owed;
    /* From frame(): the good records, where the next one starts, and the line ends before that. */
    size_t count, next, lines;
    uint32_t *starts, *ends;
    /* The format's own, kept from use to use. */
    gs_buffer index[5];
    gs_json_checker *checker;
    bool has_quotes, is_narrow;
    /* Hints that only bear on speed: its last use had odd lines, and how many more uses pass before
     * a narrow index is tried again. */
    bool was_ragged;
    uint8_t narrow_wait;
    /* With an assembler: lines of no use, and records that took the time of an earlier one. */
    size_t skipped, untimed;
    bool goes_by_arrival;         /* its source has had records, but no time */
    struct gs_chunk *translation; /* the same records in another format, or NULL */
    gs_buffer envelopes, labels;  /* if it holds messages: see messages.h */
    void *delivery;               /* then also what their source keeps with them */
} gs_chunk;

/* Room for `more` bytes after the data, which may move. */
char *gs_chunk_room(gs_chunk *chunk, size_t more);
void gs_chunk_free(gs_chunk *chunk);
size_t gs_count_bytes(gs_text text, char byte);

static inline gs_text gs_chunk_record(const gs_chunk *chunk, size_t row) {
    return gs_text_between(chunk->data + chunk->starts[row], chunk->data + chunk->ends[row]);
}

/* What a format has learnt from the start of one partition. Threads share it. */
typedef struct {
    const gs_format *format;
    size_t body; /* where the records begin */
    char newline;
    bool is_by_line;  /* a record nearly always starts after a line end, so reading can be split */
    bool is_untyped;  /* all values are text, and a column has one type */
    bool has_shapes;  /* each record has a GS_FIELD_SHAPE */
    const char *noun; /* "feature", if a record is best found by its number */
    const char *crs;  /* if the data names one */
    const char *guesses; /* for the note, or NULL */
    const char *doubt;   /* a guess that may well be wrong, for a warning, or NULL */
    const void *detail;
    uint64_t owed; /* after the latest chunk; only the thread that frames the next may use it */
} gs_layout;

typedef struct {
    gs_chunk *head; /* the first bytes; `from` is past any byte-order mark */
    bool is_live;   /* so decide on as few bytes as will do */
    gs_options options;
    gs_simd simd;
    gs_arena *arena;
    gs_context *context;      /* for scratch memory and the error */
    const gs_layout *earlier; /* of an earlier partition of the source, or NULL */
    gs_layout *layout;        /* out */
    bool wants_more;          /* out: try again with a longer head */
} gs_opening;

/* More flags, for the fields of a source. */
enum {
    GS_FIELD_SHAPE = 8,        /* a record's whole geometry, as in a GeoJSON feature */
    GS_FIELD_DECLARED = 16,    /* its type is from the option `types` */
    GS_FIELD_HAS_TWIN = 32,    /* a record has a second member of this name, in another case */
    GS_FIELD_TYPED = 64,       /* its type is from the file */
    GS_FIELD_HAS_EXTRAS = 128, /* a message, whose rarer members are meant to have no column */
};

/* Which values to decode, and to what. */
typedef struct {
    const gs_field *field;
    gs_type type; /* a geometry comes out unsettled, in the input's coordinates */
    gs_time_style style;
    const char *null_text; /* or NULL */
    const uint32_t *rows;
    size_t count;
    bool is_quantity; /* as in gs_request */
} gs_decoding;

/* A value that is nested in a field. */
typedef struct {
    const char *name; /* for messages */
    const gs_text *steps;
    size_t step_count;
} gs_json_path;

/* Writes batches of one schema. */
typedef struct {
    const gs_schema *schema;
    const int *columns; /* the visible ones */
    size_t column_count;
    int geometry, message;  /* or GS_NO_COLUMN */
    bool has_rows;          /* something has been appended */
    gs_buffer held, widths; /* the format's own */
    const void *detail;     /* from configure() */
    /* If not NULL, encode() notes here where each row ends in its output, or GS_ROW_LEFT_OUT. */
    size_t *row_ends;
} gs_writer;

#define GS_ROW_LEFT_OUT SIZE_MAX

static inline void gs_writer_end_row(const gs_writer *writer, size_t row, const gs_buffer *out) {
    if (writer->row_ends)
        writer->row_ends[row] = out->size;
}

struct gs_format {
    const char *name;
    const char *extensions; /* "csv|txt" */
    const char *help;
    const gs_option_spec *options; /* for reading */
    bool is_binary;                /* it has no lines and no character set */
    const char *driver;            /* GDAL's name for it, if GDAL reads the file */

    /* Reading; `open` is NULL if it cannot. All but open() and list() run on many threads. */
    bool (*recognise)(gs_text head);
    bool (*open)(gs_opening *opening);
    /* Checks each record's structure, and reports those that it rejects. */
    bool (*frame)(const gs_layout *layout, gs_chunk *chunk, gs_context *context);
    /* Optional: the part of that work which needs only whole records. It follows frame() once, and
     * runs in parallel even where chunks are framed one at a time. */
    bool (*check)(const gs_layout *layout, gs_chunk *chunk, gs_context *context);
    const struct gs_assembler *assembler; /* if records depend on earlier ones: see assembler.h */
    /* Adds the fields of a framed chunk that the schema lacks, as variants. Not for a `driver`. */
    bool (*list)(const gs_layout *layout, gs_chunk *chunk, gs_schema *schema, gs_arena *arena,
                 gs_context *context);
    /* Optional: whether the partition has this field at all. */
    bool (*has)(const gs_layout *layout, const char *name);
    gs_column *(*decode)(const gs_layout *layout, gs_chunk *chunk, const gs_decoding *decoding,
                         gs_context *context);
    /* Optional: as decode(), without decoding the field around the value. */
    gs_column *(*decode_path)(const gs_layout *layout, gs_chunk *chunk, const gs_decoding *decoding,
                              gs_json_path path, gs_context *context);

    /* Writing; `encode` is NULL if it cannot. encode() runs on many threads, and may reject rows.
     * The optional rest see its bytes in order. */
    bool (*encode)(const gs_writer *writer, gs_batch *batch, gs_buffer *out, gs_context *context);
    void (*begin)(gs_writer *writer, gs_buffer *out);
    void (*append)(gs_writer *writer, gs_text encoded, gs_buffer *out);
    void (*flush)(gs_writer *writer, gs_buffer *out);
    void (*end)(gs_writer *writer, gs_buffer *out);
    bool writes_geometry; /* also when it is hidden */
    bool keeps_features;  /* a row that was read as a GeoJSON feature is written as one */
    bool (*takes_one_row)(const gs_writer *writer); /* optional */
    const gs_option_spec *writing_options;
    /* Optional: makes gs_writer.detail from checked options. */
    const void *(*configure)(gs_options options, gs_arena *arena, gs_error *error);
};

extern const gs_format gs_csv_format, gs_tsv_format, gs_ndjson_format, gs_json_format,
    gs_geojson_format, gs_geojsonl_format, gs_geojsonseq_format, gs_msgpack_format,
    gs_protobuf_format, gs_nmea_format, gs_shapefile_format, gs_geopackage_format,
    gs_flatgeobuf_format, gs_table_format;
extern const gs_format *const gs_formats[]; /* ends with NULL */

const gs_format *gs_format_named(const char *name, bool to_read, const char *at, gs_error *error);
/* NULL if the extension says nothing. */
const gs_format *gs_format_by_extension(gs_text name);
const gs_format *gs_format_by_content(gs_text head);

/* For input that is turned into lines of JSON: gives the layout of lines like the example. */
bool gs_ndjson_open_like(const gs_opening *opening, gs_text example, gs_layout *lines);

bool gs_writer_init(gs_writer *writer, const gs_schema *schema, gs_arena *arena);
void gs_writer_free(gs_writer *writer);
/* The visible columns, for a format with fixed columns. Warns of fields that have none. */
const gs_column **gs_writer_columns(const gs_writer *writer, gs_batch *batch, gs_context *context);

#endif
