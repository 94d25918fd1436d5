/* What comes from a network, without one: URLs, HTTP's chunks, server-sent events and messages. */
#include "base/secret.h"
#include "base/serial.h"
#include "links.h"
#include "mock.h"
#include "store/database.h"
#include "transport/connection_state.h"
#include "transport/web_module/chunks.h"
#include "transport/web_module/events.h"

/* All that is done with a link's URL before it connects. Each line of `more` is `option=value`. */
static void check_link(const char *url, bool is_sink, gs_text more, gs_arena *arena) {
    gs_link_setup setup = {url, .is_sink = is_sink};
    while (more.size) {
        gs_option option = {.name = gs_arena_string(arena, fuzz_take_until(&more, "="))};
        option.value = fuzz_take_line(&more, arena);
        REQUIRE(option.name && GS_APPEND(arena, setup.options.items, setup.options.count, option));
    }
    const gs_link_ops *ops;
    gs_link *link = fuzz_link_new(&setup, &ops, arena);
    if (link)
        ops->free(link);
}

static bool check_database(const char *url, gs_arena *arena, gs_error *error) {
    gs_db_address address;
    REQUIRE(url = gs_database_url_within(url, "a%?b", arena));
    return gs_db_address_parse(url, (gs_options){0}, arena, &address, error) &&
           gs_options_check(address.options, (const gs_option_spec *[]){gs_database_source_options},
                            1, error);
}

void fuzz_url(gs_text input, gs_arena *arena) {
    bool is_sink = fuzz_choose(&input, 2);
    const char *url = gs_arena_string(arena, fuzz_take_until(&input, "\n--\n")),
               *shown = gs_url_shown(url, arena);
    REQUIRE(shown);
    gs_error error = {0};
    if (gs_link_kind_for(url))
        check_link(url, is_sink, input, arena);
    else if (gs_url_is_database(url) && !check_database(url, arena, &error))
        fuzz_require_cause(&error);
    /* Whatever would be sent as the password is not shown. */
    gs_url parts;
    if (gs_url_parse(url, 0, arena, &parts, &error) && parts.password && *parts.password &&
        gs_url_parse(shown, 0, arena, &parts, &error))
        REQUIRE(!parts.password || strcmp(parts.password, GS_HIDDEN) == 0);
}

static gs_buffer unchunked(gs_text input, size_t piece_size) {
    gs_buffer content = {0};
    gs_chunks chunks = {0};
    while (input.size)
        for (gs_text coded = fuzz_take(&input, piece_size), run;
             (run = gs_chunks_next(&chunks, &coded)).size;)
            gs_buffer_add_text(&content, run);
    gs_buffer_add_char(&content, (char)chunks.state);
    return content;
}

/* It is all one how the bytes arrive, and what is coded comes back. */
void fuzz_chunks(gs_text input, gs_arena *arena) {
    (void)arena;
    size_t piece_size = 1 + fuzz_choose(&input, 40);
    gs_buffer whole = unchunked(input, SIZE_MAX), pieces = unchunked(input, piece_size);
    fuzz_require_same(gs_buffer_text(&whole), gs_buffer_text(&pieces));
    gs_buffer coded = {0};
    for (gs_text rest = input, piece = input; piece.size;) {
        piece = fuzz_take(&rest, piece_size);
        gs_buffer_printf(&coded, "%zx\r\n", piece.size);
        gs_buffer_add_text(&coded, piece);
        gs_buffer_add_string(&coded, "\r\n");
    }
    gs_buffer again = unchunked(gs_buffer_text(&coded), SIZE_MAX);
    REQUIRE(!input.size || again.data[input.size] == GS_CHUNKS_ENDED);
    fuzz_require_same(input, (gs_text){again.data, again.size - 1});
    gs_buffer *buffers[] = {&whole, &pieces, &coded, &again};
    for (size_t i = 0; i < GS_COUNT(buffers); i++)
        gs_buffer_free(buffers[i]);
}

enum { MOST_EVENT_BYTES = 100 };

typedef struct {
    gs_inbox inbox;
    gs_buffer taken;
} diary;

static bool note_event(gs_inbox *inbox, const gs_message *message) {
    REQUIRE(message->payload.size && message->payload.size <= MOST_EVENT_BYTES);
    gs_text parts[] = {message->payload, message->topic, message->key};
    for (size_t i = 0; i < GS_COUNT(parts); i++)
        gs_save_text(&((diary *)inbox)->taken, parts[i]);
    return true;
}

static bool note_rejection(gs_inbox *inbox, gs_text start, const char *cause) {
    gs_save_text(&((diary *)inbox)->taken, start);
    gs_buffer_add_string(&((diary *)inbox)->taken, cause);
    return true;
}

static gs_buffer events_of(gs_text input, size_t piece_size) {
    diary seen = {.inbox = {note_event, .reject = note_rejection}};
    gs_events events = {.max_bytes = MOST_EVENT_BYTES};
    while (input.size)
        REQUIRE(gs_events_add(&events, fuzz_take(&input, piece_size), &seen.inbox));
    gs_events_restart(&events);
    gs_save_text(&seen.taken, gs_buffer_text(&events.last_id));
    gs_save_word(&seen.taken, (uint64_t)events.retry_ms);
    gs_events_free(&events);
    return seen.taken;
}

void fuzz_events(gs_text input, gs_arena *arena) {
    (void)arena;
    size_t piece_size = 1 + fuzz_choose(&input, 40);
    gs_buffer whole = events_of(input, SIZE_MAX), pieces = events_of(input, piece_size);
    fuzz_require_same(gs_buffer_text(&whole), gs_buffer_text(&pieces));
    gs_buffer_free(&whole);
    gs_buffer_free(&pieces);
}

void fuzz_message(gs_text input, gs_arena *arena) {
    static const char *const options[] = {
        "lateness = 0", "format = 'csv'", "format = 'nmea'", "format = 'msgpack'",
        "format = 'protobuf', proto = 'report.desc', message = 'Report'"};
    const char *sql =
        gs_arena_printf(arena, "SELECT * FROM 'mock://' WITH (%s)", FUZZ_PICK(&input, options));
    REQUIRE(sql);
    bool is_stream = fuzz_choose(&input, 2);
    fuzz_mock_give(input, is_stream);
    gs_session session;
    fuzz_session_init(&session);
    fuzz_session_run(&session, (gs_request_to_run){.sql = sql});
    gs_session_free(&session);
}
