#include "reading.h"

typedef struct {
    const char *columns, *format;
} query;

fuzz_reading fuzz_choose_query(gs_text *input, const char *from, gs_arena *arena) {
    static const query queries[] = {
        {"*", "ndjson"}, {"*", "csv"},     {"geom", "ndjson"},     {"event_time", "ndjson"},
        {"*", "table"},  {"*", "geojson"}, {"count(*)", "ndjson"}, {"*", "msgpack"},
    };
    query asked = FUZZ_PICK(input, queries);
    const char *sql = gs_arena_printf(arena, "SELECT %s FROM %s", asked.columns, from);
    REQUIRE(sql);
    return (fuzz_reading){sql, asked.format, .simd = GS_SIMD_PORTABLE};
}

size_t fuzz_choose_chunk_bytes(gs_text *input) {
    static const size_t sizes[] = {1, 7, 64, 200, 1000};
    return FUZZ_PICK(input, sizes);
}

static void write_outcome(const char *format, gs_counters counters, gs_buffer *outcome) {
    /* A table's columns are as wide as its first rows, however many those are. */
    if (strcmp(format, "table") != 0)
        fuzz_read_file(FUZZ_OUTPUT, outcome);
    REQUIRE(strcmp(format, "msgpack") == 0 || gs_text_is_utf8(gs_buffer_text(outcome)));
    gs_buffer_printf(outcome, "{\"read\":%llu,\"rejected\":%llu,\"bad\":%llu}\n",
                     (unsigned long long)counters.read, (unsigned long long)counters.rejected,
                     (unsigned long long)counters.bad_values);
    if (strcmp(format, "ndjson") == 0)
        fuzz_require_json_lines(gs_buffer_text(outcome));
}

gs_buffer fuzz_outcome_of(fuzz_reading way) {
    gs_session session;
    fuzz_session_init(&session);
    session.format = way.format;
    session.settings.simd = way.simd;
    if (way.chunk_bytes)
        session.settings.chunk_bytes = way.chunk_bytes;
    gs_callback held = {{.name = "held"}, .kind = GS_CALLBACK_SOURCE};
    if (way.holding) {
        REQUIRE(held.supply = gs_supply_holding(&held.arena, *way.holding));
        session.callbacks = &held;
    }
    gs_buffer outcome = {0};
    if (fuzz_session_run(&session, (gs_request_to_run){.sql = way.sql}))
        write_outcome(way.format, session.counters, &outcome);
    gs_session_free(&session);
    gs_arena_free(&held.arena);
    return outcome;
}
