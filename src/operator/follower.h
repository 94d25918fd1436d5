/* What the operators that follow moving objects share: geofence, gaps, proximity and their like.
 *
 * Rows come in time order, each with a key and a position (see sql/follow.h). The follower finds
 * each row's object, and rings an object's alarm once a row or the watermark has passed its time.
 * So what comes out depends on the rows alone, however they are cut into batches. The end of input
 * rings no alarm. */
#ifndef GS_OPERATOR_FOLLOWER_H
#define GS_OPERATOR_FOLLOWER_H

#include "operator/draft.h"
#include "operator/objects.h"

/* Columns of the input. */
typedef struct {
    const gs_expr *key_expr; /* for explain() */
    int key, time;
    int geometry; /* points in range, never NULL; may be GS_NO_COLUMN */
    int side;     /* whole numbers that keep equal keys apart; may be GS_NO_COLUMN */
} gs_following;

typedef struct gs_follower gs_follower;
typedef bool (*gs_object_visitor)(gs_follower *follower, void *object, gs_task *task);

/* A row of the input, as an object meets it. */
typedef struct {
    gs_batch *batch;
    size_t row;
    const gs_fix *before; /* NULL for the object's first */
} gs_step;

/* Only the first three are required. An `object` is the operator's own state of one. Rows are made
 * in the follower's draft. */
typedef struct {
    size_t object_size;
    /* The object already has the row's fix and record. A new one is otherwise zeroed. */
    bool (*meet)(gs_follower *follower, void *object, const gs_step *step, gs_task *task);
    bool (*ring)(gs_follower *follower, void *object, int64_t due_us, gs_task *task);
    /* Before the rows of a batch are met. What it puts in the context's arena lasts until after. */
    bool (*prepare)(gs_follower *follower, gs_batch *batch, gs_task *task);
    gs_object_visitor finish; /* at the end of input */
    /* What follows the gs_followed. When load() is called, all objects have their gs_followed. */
    void (*save)(const gs_follower *follower, const void *object, gs_buffer *out);
    bool (*load)(gs_follower *follower, void *object, gs_cursor *in);
    void (*release)(gs_follower *follower, void *object);
} gs_follower_kind;

/* The first member of the operator's own struct. */
struct gs_follower {
    gs_node node;
    const gs_follower_kind *kind;
    gs_following input;
    gs_objects objects;
    gs_draft draft;
    int *held; /* the input's columns that make an object's record */
    size_t held_count;
    bool holds_only_key;  /* so that a record never changes */
    const uint32_t *keys; /* of the batch at hand (see gs_objects_keys()) */
    gs_buffer scratch;
    int64_t now_us;   /* the latest row's time, or the watermark if that is later */
    int64_t delay_us; /* how far its rows' times may be behind that; watermarks wait as long */
    uint64_t serial;
    size_t own_bytes; /* which the operator keeps up to date, for the memory cap */
};

/* As gs_node_new(). */
void *gs_follower_new(gs_arena *arena, size_t size, const gs_operator *op,
                      const gs_follower_kind *kind, gs_node *input, const gs_schema *schema,
                      gs_following following);

/* The steps of its gs_operator, whose process is gs_defer_batch(). One may be wrapped in the
 * operator's own. An object's record is made of the input's columns that `held` marks, if that is
 * not NULL; the operator's state then has the shape GS_STATE_HOLDS_ROWS. */
bool gs_follower_start(gs_node *node, const gs_start *run, const uint8_t *held);
bool gs_follower_commit(gs_node *node, void *deferred, gs_task *task);
bool gs_follower_control(gs_node *node, gs_event event, gs_task *task);
size_t gs_follower_bytes(gs_node *node);
bool gs_follower_save(gs_node *node, gs_buffer *out, gs_context *context);
bool gs_follower_load(gs_node *node, gs_cursor *in, gs_context *context);
void gs_follower_release(void *node);

/* "by mmsi" */
void gs_follower_write(gs_buffer *out, const gs_follower *follower);
/* "; dwell 10 minutes", unless the duration is GS_NEVER. */
void gs_follower_write_duration(gs_buffer *out, const char *name, int64_t duration_us);

/* Has the object's alarm ring so long after its latest fix; or never, for GS_NEVER. */
static inline bool gs_follower_wait(gs_follower *follower, void *object, int64_t duration_us) {
    int64_t due_us;
    bool is_never =
        duration_us == GS_NEVER ||
        __builtin_add_overflow(((gs_followed *)object)->fix.time_us, duration_us, &due_us);
    return gs_objects_set_alarm(&follower->objects, object, is_never ? GS_NEVER : due_us);
}

void gs_follower_forget(gs_follower *follower, void *object);
/* Every object, in the order of their latest rows. The visitor may forget it. */
bool gs_follower_visit(gs_follower *follower, gs_object_visitor visit, gs_task *task);

/* Copies the input's columns from `first` up to `end`, out of the object's record, to the draft's
 * last row from column `to` on. */
void gs_follower_copy(gs_follower *follower, const void *object, int first, int end, int to);
/* For an operator whose columns begin with its input's and `event`: begins a row with the object's
 * record, this event and this event_time. */
bool gs_follower_report(gs_follower *follower, const void *object, const char *event,
                        int64_t time_us, gs_task *task);

static inline gs_value gs_seconds_value(int64_t duration_us) {
    return gs_value_double((double)duration_us / 1e6);
}

/* Passes on the rows that a follower can use, with their key in a further, hidden column. A NULL
 * position is skipped, one that is no point in range is a bad value, and a row without a key or a
 * time is rejected. */
gs_node *gs_fixes_new(gs_arena *arena, gs_node *input, gs_following following);

#endif
