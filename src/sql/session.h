/* A session: settings, named objects, and the running of scripts.
 *
 * A script's statements take effect in order, and each SELECT or sink sees the definitions as they
 * stand at its statement. Tables are filled at once. All else runs together at the script's end, so
 * a source is read once however many read it. In the background, a script instead changes the run
 * that there is: see branch.h. */
#ifndef GS_SQL_SESSION_H
#define GS_SQL_SESSION_H

#include "engine/topology.h"
#include "sql/ast.h"
#include "sql/lexer.h"
#include "sql/secrets.h"

/* A script's text and parse, which its definitions and its errors point into. */
typedef struct gs_kept_script gs_kept_script;
struct gs_kept_script {
    const char *name, *sql;
    gs_arena arena;
    gs_options parameters;
    gs_script parsed;
    const gs_token *tokens; /* made when first needed */
    gs_kept_script *next;   /* an earlier one */
};

typedef struct {
    gs_object_kind kind;
    const char *name;
    const gs_select *select;
    gs_table *table;
    const char *at; /* its name, in its CREATE statement */
    bool is_dropped;
    const gs_kept_script *script;
    gs_arena table_arena;
    gs_arena names; /* of the table's columns, which plans go on using when it is replaced */
    gs_meter meter;
    /* Why it has failed, without secrets; or NULL. Only where failures are isolated (see
     * engine/settings.h). gs_session_tidy() sets it, and it stays until the object is dropped. */
    const char *failure;
    uint64_t *left_keys; /* of the state that it has left in the checkpoints by failing */
    size_t left_key_count;
    uint64_t name_hash;
    atomic_size_t pins; /* of those on other threads that need it, with its table and its script */
} gs_object;

/* It must not move once initialised. */
typedef struct {
    gs_settings settings;
    const char *output; /* for a bare SELECT */
    const char
        *format; /* of standard output and `output`; NULL to go by the name or the terminal */
    const char *stats_file;   /* which the caller will write afterwards, or NULL */
    const char *state_folder; /* or NULL */
    uint64_t selects;         /* bare ones in this run, whose state is known by their number */
    gs_options parameters;
    gs_counters counters;           /* of the last script */
    bool has_run;                   /* it had a SELECT or a sink */
    _Atomic double sample_fraction; /* the latest that a target has chosen, or 0 */
    gs_meter totals;                /* the same, while they grow */

    gs_arena arena, parameter_arena;
    struct gs_callback *callbacks;
    gs_object **objects;
    size_t object_count;
    gs_kept_script *scripts; /* the latest first */
    struct gs_run *run;      /* in the background, or NULL */
    struct gs_branch *branches;
    const struct gs_plan *statements; /* the plan of the script that is under way */
    struct gs_arrivals *arrivals;     /* its links that are connected ahead of planning */
    struct gs_stage *stage;           /* that the script under way is run as, or NULL */
    atomic_int ending; /* a gs_status: whether the last run has failed or was stopped */
    gs_error error;
    gs_buffer message;
    gs_secrets secrets;
} gs_session;

/* What gs_session_set() takes, and which of those belong to the run rather than to its output. */
extern const gs_option_spec gs_session_options[];
#define GS_RUN_SETTINGS "threads|strict|memory|state|checkpoint"

void gs_session_init(gs_session *session);
void gs_session_free(gs_session *session);

/* All of these leave the cause of a failure for gs_session_message(). */
bool gs_session_set(gs_session *session, const char *name, const char *value);
bool gs_session_bind(gs_session *session, const char *name, const char *value);

typedef struct {
    const char *sql;
    const char *file;     /* that it came from, or NULL; relative paths start at its folder */
    gs_buffer *explained; /* if not NULL, the topology is written here instead of being run */
    bool describes;       /* each source is first described on standard output */
    bool in_background;
    struct gs_outlet *outlet; /* if not NULL, it takes the script's one bare SELECT */
    /* If not NULL, the script reaches only what this allows (see base/confinement.h), and what the
     * session has named. Relative paths start at its root, and it has no parameters. */
    const struct gs_confinement *confinement;
} gs_request_to_run;
bool gs_session_run(gs_session *session, gs_request_to_run request);

/* Stops the background run, if there is one, and gives its outcome. */
bool gs_session_close_run(gs_session *session);
/* Afterwards nothing goes to the outlet. A failure shows when the run is closed. */
void gs_session_drop_outlet(gs_session *session, const struct gs_outlet *outlet);
/* Frees the branches that have ended or failed. It costs little if there are none. */
bool gs_session_tidy(gs_session *session);

/* catalog.c */
gs_object *gs_session_find(const gs_session *session, const char *name);
/* A new object counts as dropped, until it has been planned. */
gs_object *gs_session_add_object(gs_session *session, const gs_statement *statement);
/* Names the object's new table, and moves its columns' names to `names`. */
bool gs_object_keep_names(gs_object *object);
gs_kept_script *gs_session_keep_script(gs_session *session, const char *name, const char *sql);
/* The one whose text has this place; NULL for a definition that another session has lent. */
gs_kept_script *gs_session_script_at(const gs_session *session, const char *at);
/* A sink is done with its run. */
void gs_session_drop_sinks(gs_session *session);
/* Frees dropped tables; or all that is dropped, with its counters, and the scripts. */
void gs_session_free_tables(gs_session *session);
void gs_session_forget(gs_session *session);

/* For an SQL error, with the line, the column and a caret. */
const char *gs_session_message(gs_session *session);

/* Counts by the names that --stats uses. The name is NULL past the last. */
const char *gs_session_counter(const gs_session *session, size_t index, uint64_t *count);
/* -1 for an unknown name. */
int64_t gs_meter_read(const gs_meter *meter, const char *name);

#endif
