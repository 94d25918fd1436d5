/* What a server says to our links, and the marks that they resume from. A connection is one end of
 * a pair of sockets, whose other end has already said all that it will. */
#include "base/hash.h"
#include "links.h"
#include "sockets.h"

#include <stdlib.h>

#define SEPARATOR "\n--\n"
enum { MOST_CALLS = 40 };

typedef struct {
    const char *url;
    gs_option option;
    bool is_sink;
} role;

/* scripts/fuzz_peers.py has a seed for each, in this order. */
static const role roles[] = {
    {.url = "redis://127.0.0.1?stream=s"},
    {.url = "redis://u:p@127.0.0.1/1?stream=s&group=g&field=a"},
    {.url = "redis://127.0.0.1?channel=c*"},
    {"redis://127.0.0.1?stream=s", .is_sink = true},
    {.url = "mqtt://127.0.0.1/a/+"},
    {"mqtt://127.0.0.1/a", .is_sink = true},
    {.url = "amqp://127.0.0.1/?queue=q"},
    {"amqp://127.0.0.1/?queue=q", .is_sink = true},
    {.url = "http://127.0.0.1/a"},
    {"http://127.0.0.1/a", .option = {"read", .value = "lines"}},
    {"http://127.0.0.1/a", .option = {"read", .value = "events"}},
    {"http://127.0.0.1/a", .option = {"poll", .value = "1 microsecond"}},
    {"http://127.0.0.1/a", .is_sink = true},
};

/* Each reads all that it is given, for ASan to check. */
static bool look_at(gs_text text) {
    static volatile uint64_t hash;
    hash = hash + gs_hash_text(text);
    return true;
}

static bool add(gs_inbox *inbox, const gs_message *message) {
    (void)inbox;
    return look_at(message->payload) && look_at(message->topic) && look_at(message->key);
}

static bool add_bytes(gs_inbox *inbox, uint64_t peer, gs_text bytes) {
    (void)inbox, (void)peer;
    return look_at(bytes);
}

static bool reject(gs_inbox *inbox, gs_text start, const char *cause) {
    (void)inbox;
    REQUIRE(cause[0]);
    return look_at(start);
}

static gs_link_status receive(const gs_link_ops *ops, gs_link *link, gs_buffer *mark,
                              gs_error *error) {
    gs_link_status status =
        ops->receive(link, &(gs_inbox){add, add_bytes, .reject = reject}, 0, error);
    if (status != GS_LINK_OK)
        return status;
    mark->size = 0;
    ops->mark(link, mark);
    return ops->acknowledge(link, gs_buffer_text(mark), error);
}

/* Until the connection is lost. No more may be confirmed than was sent. */
static gs_link_status converse(const gs_link_ops *ops, gs_link *link, gs_buffer *mark,
                               gs_error *error) {
    const gs_message message = {gs_text_of("{\"n\":1}"), .partition = GS_NO_PARTITION};
    gs_link_status status = ops->connect(link, gs_buffer_text(mark), error);
    uint64_t sent = 0, confirmed = 0;
    for (size_t calls = 0, taken = 0; status == GS_LINK_OK && calls < MOST_CALLS; calls++) {
        status = link->setup->is_sink
                     ? ops->send(link, &message, sent < 3, 0, &taken, &confirmed, error)
                     : receive(ops, link, mark, error);
        REQUIRE(status != GS_LINK_OK || confirmed <= (sent += taken));
        if (status == GS_LINK_OK && calls % 2)
            status = ops->tend(link, error);
    }
    ops->disconnect(link);
    return status;
}

/* Otherwise libcurl would start a thread to look up the host that a redirect names. */
static void use_proxy(void) {
    REQUIRE(!setenv("http_proxy", "127.0.0.1", true) && !setenv("https_proxy", "127.0.0.1", true) &&
            !unsetenv("no_proxy") && !unsetenv("NO_PROXY"));
}

/* libmosquitto 2.0.11 fails an assertion of its own at a property that MQTT 5 does not have. So the
 * broker first refuses that version, and then takes one more connection. */
static gs_text after_refusing_mqtt_5(gs_text input, gs_buffer *script) {
    static const char REFUSAL[] = "\x20\2\0\1" SEPARATOR;
    gs_buffer_add(script, REFUSAL, sizeof REFUSAL - 1);
    gs_buffer_add_text(script, fuzz_take_until(&input, SEPARATOR));
    return gs_buffer_text(script);
}

/* The input is a mark, and then what each connection is told. */
void fuzz_peer(gs_text input, gs_arena *arena) {
    role chosen = FUZZ_PICK(&input, roles);
    gs_link_setup setup = {chosen.url, .is_sink = chosen.is_sink,
                           .options = {&chosen.option, .count = chosen.option.name != NULL}};
    const gs_link_ops *ops;
    use_proxy();
    gs_link *link = fuzz_link_new(&setup, &ops, arena);
    REQUIRE(link);
    gs_buffer mark = {0}, script = {0};
    gs_buffer_add_text(&mark, fuzz_take_until(&input, SEPARATOR));
    if (strcmp(setup.scheme, "mqtt") == 0)
        input = after_refusing_mqtt_5(input, &script);
    fuzz_peers_begin(&input, SEPARATOR);
    for (gs_link_status status = GS_LINK_LOST; status == GS_LINK_LOST && fuzz_peers_are_left();) {
        gs_error error = {0};
        if ((status = converse(ops, link, &mark, &error)) > GS_LINK_END)
            fuzz_require_cause(&error);
    }
    ops->free(link);
    fuzz_peers_end();
    gs_buffer_free(&mark);
    gs_buffer_free(&script);
}
