/* Shared by the fuzz targets. They run in a scratch folder that scripts/fuzz.py has prepared. */
#ifndef FUZZ_FUZZ_H
#define FUZZ_FUZZ_H

#include "sql/session.h"

/* A broken property ends the program as a crash does, so that libFuzzer keeps the input. */
#define REQUIRE(condition) ((condition) ? (void)0 : fuzz_fail(__FILE__, __LINE__, #condition))
_Noreturn void fuzz_fail(const char *file, int line, const char *condition);
void fuzz_require_same(gs_text expected, gs_text actual);
void fuzz_require_json_lines(gs_text text);
/* Only a failed allocation may fail without saying why, and here none fails. */
void fuzz_require_cause(const gs_error *error);

/* Takes the input's first byte, to choose among `count` things. */
size_t fuzz_choose(gs_text *input, size_t count);
#define FUZZ_PICK(input, array) ((array)[fuzz_choose(input, GS_COUNT(array))])
gs_text fuzz_take(gs_text *input, size_t size);
/* All that is left, if there is no separator. */
gs_text fuzz_take_until(gs_text *input, const char *separator);
/* Takes the input's first line, as a string. */
const char *fuzz_take_line(gs_text *input, gs_arena *arena);

bool fuzz_has(gs_text text, const char *part);
/* PROJ's definitions can name files outside the scratch folder. */
bool fuzz_may_name_a_grid(gs_text text);

/* One that arithmetic may trip over. */
uint64_t fuzz_odd_word(uint64_t choice);
gs_text fuzz_with_checksum(gs_text body, gs_arena *arena);

void fuzz_write_file(const char *path, gs_text bytes);
/* Appends nothing if there is no such file. */
void fuzz_read_file(const char *path, gs_buffer *bytes);
/* A folder's files in one piece, and back. Writing removes any others. */
void fuzz_folder_read(const char *path, gs_buffer *files);
void fuzz_folder_write(const char *path, gs_text files);

/* One thread, little memory, and the file FUZZ_OUTPUT for a SELECT. */
#define FUZZ_OUTPUT "output"
void fuzz_session_init(gs_session *session);
bool fuzz_session_run(gs_session *session, gs_request_to_run request);

/* The arena is freed after each input. */
typedef void fuzz_target(gs_text input, gs_arena *arena);
fuzz_target fuzz_sql, fuzz_query, fuzz_geos, fuzz_proj;
fuzz_target fuzz_csv, fuzz_json, fuzz_nmea, fuzz_msgpack, fuzz_protobuf, fuzz_compressed,
    fuzz_layer, fuzz_shapefile, fuzz_sqlite, fuzz_imports, fuzz_arrow;
fuzz_target fuzz_number, fuzz_time, fuzz_json_text, fuzz_geometry;
fuzz_target fuzz_url, fuzz_events, fuzz_chunks, fuzz_peer, fuzz_message, fuzz_listener,
    fuzz_offsets;
fuzz_target fuzz_checkpoint, fuzz_partial, fuzz_resume;
fuzz_target fuzz_request, fuzz_store, fuzz_confined;

/* Only the engine can make states, so these two write their own seeds. */
void fuzz_seed_checkpoint(const char *folder);
void fuzz_seed_partial(const char *folder);

#endif
