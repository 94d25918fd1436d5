/* Shared by the files of a source. */
#ifndef GS_ENGINE_SOURCE_STATE_H
#define GS_ENGINE_SOURCE_STATE_H

#include "base/relay.h"
#include "engine/intake.h"
#include "engine/replay.h"
#include "engine/source.h"
#include "format/infer.h"
#include "format/numeral.h"
#include "geo/crs.h"

enum { GS_WAIT_MS = 100 };

typedef struct gs_linked gs_linked;

/* What a later run must know of a file. */
typedef struct {
    uint64_t size;                 /* as listed, once it has been read to its end; else 0 */
    uint64_t head_size, head_hash; /* of its first bytes */
    uint64_t sampled_size;         /* if the first run's probe came to its end; else UINT64_MAX */
    bool is_latecomer;             /* it came after that probe */
    bool is_recalled;              /* all this is from a checkpoint */
} gs_acquaintance;

/* The last bytes that were read of a plain file. */
typedef struct {
    uint64_t offset, size, hash;
} gs_tail;

typedef struct {
    const char *name; /* for messages */
    gs_layout layout; /* without a format if the partition is empty */
    uint64_t lines_before;
    gs_input *input;  /* while it is being read */
    gs_buffer unread; /* bytes taken from a sequential input, which begin at `unread_offset` */
    uint64_t unread_offset;
    int64_t floor_us; /* no watermark of this or a later partition will be lower */
    gs_acquaintance known;
    bool is_capped; /* for now it ends at `known.sampled_size` */
    bool has_say;   /* without it, the source might have other columns or types */
} gs_part_state;

/* A column, or a value nested in one. */
typedef struct {
    const char *name; /* dotted */
    int column;
    gs_text *steps;
    size_t step_count;
    gs_evidence evidence;
    atomic_uint types_met; /* of a variant: a bit for each that has been decoded so far */
} gs_leaf;

/* How far a source has come. */
typedef struct {
    uint64_t partition, offset; /* an offset of 0 is the partition's first record */
    uint64_t lines, records;    /* before it, in the partition's body */
    int64_t highest_us;         /* of times in the partition */
} gs_bookmark;

typedef struct {
    gs_feed feed;
    gs_source_spec spec;
    gs_source_facts facts;
    const gs_settings *settings;
    const gs_transport *transport;
    const char *copy; /* the path of a download's one partition */
    gs_arena *arena;
    gs_part_state *parts;
    struct gs_db_source *database;    /* if it reads one: see source_database.h */
    struct gs_arrow_reader *arrow;    /* if it reads an Arrow table: see source_arrow.h */
    gs_linked *link;                  /* if it reads messages: see source_link.h */
    struct gs_assembling *assembling; /* see source_assemble.h */
    bool is_guide; /* it only shows such a source where positions and times are */

    gs_schema stored;      /* the fields as the input names them; they begin the node's schema */
    gs_time_style style;   /* from the options */
    gs_time_style *styles; /* of each stored field */
    gs_leaf *leaves;       /* the stored fields first */
    size_t leaf_count;
    size_t sampled_records, longest_record;
    bool reads_text; /* its values have no types of their own, as in CSV */
    bool is_barren;  /* it has been read to its end, and has no good record */
    bool is_part;    /* of a larger input, so it may well have only bad ones */

    int geom_column, time_column; /* or GS_NO_COLUMN */
    int first_metadata;           /* the column; any after it are metadata too */
    const gs_leaf *lon, *lat, *shape, *time;
    gs_time_style time_style;
    const gs_leaf *rival;               /* another longitude, with as good a claim */
    const gs_leaf *rival_time;          /* another time, likewise */
    bool has_guessed_unit;              /* of a time since 1970 */
    const char *crs_name;               /* NULL for WGS84 */
    gs_crs *converters[GS_MAX_WORKERS]; /* each made when first needed */
    gs_antimeridian antimeridian;
    bool drops_null_island;
    bool keeps_watermarks;

    gs_replay replay;
    gs_bookmark claimed, committed;
    gs_tail tail;
    bool is_resuming; /* the next chunk is the first of its partition in this run */
    gs_relay record_starts, highest_times;
    int64_t watermark_us, arrival_us;
    int64_t idle_timeout_us, heard_us; /* the latter by the steady clock */
    int64_t clock_skew_us;             /* max_skew on a network, where it goes by the clock */
    uint64_t done_before, unframed;
    gs_position_counts positions, first_positions;
} gs_source;

/* source.c: what sources of bytes and of messages have in common. */
bool gs_source_init(gs_source *source, gs_arena *arena, gs_source_spec spec,
                    const gs_settings *settings);
void gs_source_release(void *node);
uint64_t gs_count_rejections(const gs_context *context);
/* Adds what was found in a committed chunk. */
void gs_source_count(gs_source *source, const gs_stretch *stretch);
bool gs_source_before_end(gs_feed *feed, gs_error *error);
bool gs_source_after_end(gs_feed *feed, gs_error *error);

/* source_resume.c */
/* Before the probe: puts the files as they were at the checkpoint, if there is one. */
bool gs_source_recall(gs_source *source, gs_error *error);
/* Notes how the file starts, and fails if it started otherwise then. */
bool gs_source_recognise(gs_part_state *part, const gs_chunk *head, gs_error *error);
void gs_source_note_tail(gs_source *source, const gs_job *job);
bool gs_source_save(gs_node *node, gs_buffer *out, gs_context *context);
bool gs_source_load(gs_node *node, gs_cursor *in, gs_context *context);
void gs_source_save_counts(const gs_source *source, gs_buffer *out);
void gs_source_load_counts(gs_source *source, gs_cursor *in);

/* source_link.c: gives it the one partition that the probe of an example needs. */
bool gs_source_list_link(gs_source *source);

/* source_options.c: before and after the probe. */
bool gs_source_read_options(gs_source *source, gs_error *error);
bool gs_source_apply_options(gs_source *source, gs_error *error);

/* source_describe.c: says what a run will assume. */
void gs_source_explain(const gs_node *node, gs_buffer *out);
bool gs_source_announce(const gs_source *source);
/* Whether a run decodes this stored field. */
bool gs_source_uses(const gs_source *source, int column);

/* source_watch.c: warns of values that a column's first ones gave no hint of. */
bool gs_source_watch(gs_source *source, const gs_layout *layout, const gs_chunk *chunk,
                     gs_request request, const gs_column *values, gs_context *context);

/* source_doubts.c */
/* How text that has the look of a time, or in CSV of a number, could be read as one; else empty. */
gs_advice gs_source_advise(const gs_layout *layout, gs_text text);
/* For a value that has been taken for text. */
bool gs_source_note_unread(gs_evidence *evidence, const gs_layout *layout, gs_text text,
                           gs_arena *arena);
void gs_source_warn_of_doubts(const gs_source *source, bool uses_position, bool uses_time);

/* source_probe.c: learns the layouts and the stored fields. */
bool gs_source_probe(gs_source *source, gs_context *context);
/* As the option says, or else as the leaf's own dates prove, or else the other leaves'. */
gs_date_order gs_source_date_order(const gs_source *source, const gs_leaf *leaf);
/* Makes a batch of the first records of a partition, on a job that the caller frees. */
gs_batch *gs_source_peek(gs_source *source, size_t partition, gs_job *job);

/* source_locate.c: finds the position and the time, and completes the node's schema. */
bool gs_source_locate(gs_source *source, gs_error *error);
/* Adds a hidden column, under another name if a field has this one. */
bool gs_source_add_metadata(gs_source *source, gs_field field);
void gs_source_write_position(const gs_source *source, gs_buffer *out);
void gs_source_write_time(const gs_source *source, gs_buffer *out);

/* source_read.c: from bytes to framed chunks. */
bool gs_source_open_input(gs_source *source, size_t partition, gs_error *error);
void gs_source_close_input(gs_part_state *part);
bool gs_source_claim(gs_feed *feed, gs_job *job);
bool gs_source_frame(gs_source *source, gs_job *job);

/* source_columns.c: from a framed chunk to columns. */
gs_batch *gs_source_batch(gs_job *job);

#endif
