/* The server: its requests, and what it has stored. Each input has a server of its own, whose loop
 * also plays the clients. They meet at a Unix socket in the scratch folder. */
#include "server/client.h"

#include "base/module.h"
#include "callers.h"
#include "sockets.h"
#include "transport/socket.h"

#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#define TOKEN "t0ken"

/* A request takes so many rounds to be accepted, read and answered. */
enum { CALM_ROUNDS = 4 };

static const struct sockaddr_un DOOR = {AF_UNIX, "door"};

static struct {
    const gs_http_module *module;
    gs_server *server;
    gs_text requests;
    bool has_token;
    int calm_rounds;
    fuzz_callers callers;
} play;

static int dial(void) {
    int made = fuzz_socket_new();
    REQUIRE(connect(made, (const struct sockaddr *)&DOOR, sizeof DOOR) == 0);
    return made;
}

static bool is_busy(const gs_server *server) {
    for (const gs_client *client = server->clients; client; client = client->next)
        if (client->is_woken)
            return true;
    return server->errands;
}

static void run_round(gs_http *http, int wait_ms) {
    gs_server *server = play.server;
    fuzz_callers_hear(&play.callers);
    REQUIRE(play.has_token || !play.callers.count ||
            !(server->errands || server->subscriber_count));
    play.calm_rounds = is_busy(server) ? 0 : play.calm_rounds + 1;
    if (play.calm_rounds > CALM_ROUNDS && server->phase == GS_SERVING) {
        play.calm_rounds = 0;
        if (play.requests.size)
            fuzz_callers_send(&play.callers, &play.requests);
        else
            server->model->settings.is_stopping = true;
    }
    /* A server that is closing waits for the rest of a body. */
    if (play.calm_rounds > CALM_ROUNDS && server->phase == GS_CLOSING)
        for (size_t i = 0; i < play.callers.count; i++)
            shutdown(play.callers.items[i].socket, SHUT_WR);
    if (!server->errands)
        play.module->wake(http);
    play.module->run(http, wait_ms);
}

static gs_http *start(int listener, size_t most_peers, const gs_http_handler *handler, void *user) {
    play.server = user;
    return play.module->start(listener, most_peers, handler, user);
}

/* The linker sends the server's calls here. */
// NOLINTBEGIN(bugprone-reserved-identifier)
__typeof__(gs_module_load) __real_gs_module_load, __wrap_gs_module_load;
__typeof__(nanosleep) __real_nanosleep, __wrap_nanosleep;
__typeof__(gs_socket_open) __real_gs_socket_open, __wrap_gs_socket_open;

const void *__wrap_gs_module_load(const char *name, const char *getter, const char *what,
                                  const char *package, gs_error *error) {
    static gs_http_module played;
    const void *module = __real_gs_module_load(name, getter, what, package, error);
    if (!module || strcmp(name, "serve") != 0)
        return module;
    played = *(play.module = module);
    played.start = start;
    played.run = run_round;
    return &played;
}

int __wrap_gs_socket_open(const gs_link_setup *setup, int type, gs_error *error) {
    if (setup->url)
        return __real_gs_socket_open(setup, type, error);
    int listener = fuzz_socket_new();
    unlink(DOOR.sun_path);
    REQUIRE(bind(listener, (const struct sockaddr *)&DOOR, sizeof DOOR) == 0 &&
            listen(listener, FUZZ_MOST_CALLERS) == 0);
    return listener;
}

/* The keeper's rest, which would hold up every server's end. */
int __wrap_nanosleep(const struct timespec *wanted, struct timespec *left) {
    (void)wanted;
    return __real_nanosleep(&(struct timespec){.tv_nsec = 3000L * 1000}, left);
}
// NOLINTEND(bugprone-reserved-identifier)

/* Of a connection's first answer. libwebsockets gives some of its own, in HTTP/1.0. */
static void check_answer(gs_text head, gs_text heard) {
    if (!fuzz_has(head, "Content-Type: application/json\r") || fuzz_has(head, "1.1 200 OK"))
        return;
    gs_text body = fuzz_take_until(&heard, "\n");
    REQUIRE(!gs_text_ends_with(body, "out of memory\"}}"));
    /* The answer to a HEAD has no body, and another may follow it. */
    if (!fuzz_has(body, "HTTP/1."))
        fuzz_require_json_lines(body);
}

static void announce(void *user, const char *address, const char *token) {
    (void)user, (void)address, (void)token;
}

/* Clients' SQL is confined to a folder with a few files. */
static bool serve(const char *sql, const char *state_folder, gs_text requests) {
    static const char *limits[] = {"query_s=1", "connections=6", "subscribers=3", "nodes=12",
                                   "body_bytes=3000"};
    static gs_buffer files;
    if (!files.size)
        fuzz_folder_read("served", &files);
    fuzz_folder_write("root", gs_buffer_text(&files));
    play = (__typeof__(play)){
        .requests = requests, .has_token = fuzz_has(requests, TOKEN), .callers.dial = dial};
    gs_serving setup = {"localhost:0", TOKEN,
                        "root",        .limits = {limits, GS_COUNT(limits)},
                        .sql = sql,    .announce = announce};
    gs_session model;
    fuzz_session_init(&model);
    model.state_folder = state_folder;
    bool is_done = gs_serve(&setup, &model);
    if (!is_done)
        fuzz_require_cause(&model.error);
    gs_session_free(&model);
    fuzz_callers_end(&play.callers, check_answer);
    return is_done;
}

/* No request may end the server. */
void fuzz_request(gs_text input, gs_arena *arena) {
    (void)arena;
    REQUIRE(serve("CREATE SOURCE pings FROM 'app://pings' WITH (lateness = '0 seconds', example = "
                  "'{\"id\": 1, \"lon\": 0, \"lat\": 0, \"time\": \"2024-01-01T00:00:00Z\"}');"
                  "CREATE TABLE kinds AS SELECT 1 AS id",
                  NULL, input));
}

/* The input takes the place of one file in a copy of tests/serve_state_v1. */
void fuzz_store(gs_text input, gs_arena *arena) {
    static const char *const paths[] = {"state/server.json", "state/table-0000000001",
                                        "state/table-0000000002"};
    static gs_buffer files, script, requests;
    if (!files.size) {
        fuzz_folder_read("stored/state", &files);
        fuzz_read_file("stored/job.sql", &script);
        fuzz_read_file("stored/requests", &requests);
    }
    const char *path = FUZZ_PICK(&input, paths);
    fuzz_folder_write("state", gs_buffer_text(&files));
    fuzz_write_file(path, path == paths[0] ? input : fuzz_with_checksum(input, arena));
    serve(gs_buffer_string(&script), "state", gs_buffer_text(&requests));
}
