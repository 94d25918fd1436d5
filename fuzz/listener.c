/* What clients say to the sources that listen for posts and for WebSocket messages. Each input has
 * a listener of its own, on a port of loopback that the kernel chooses. */
#include "base/calendar.h"
#include "callers.h"
#include "links.h"
#include "sockets.h"

/* `me:t0ken` in base64, which needs no escape in a URL, serves as the token too. */
#define SECRET "bWU6dDBrZW4"
#define HEAD "/in/last HTTP/1.1\r\nHost: a\r\nAuthorization: %s\r\n"
#define RECORD "{\"last\":true}"

enum { MOST_BYTES = 100, ROUNDS = 3, PATIENCE_MS = 60 * 1000 };

typedef struct {
    const char *url;
    gs_option options[2];
    const char *authorization; /* that it asks for */
} role;

/* scripts/fuzz_listeners.py has seeds for each, in this order. */
static const role roles[] = {
    {.url = "http://127.0.0.1/in"},
    {"http://127.0.0.1/in/",
     {{"token", .value = SECRET}, {"answer", .value = "taken"}},
     "Bearer " SECRET},
    {"http://me:t0ken@127.0.0.1/in", {{"origins", .value = "https://a.org"}}, "Basic " SECRET "="},
    {.url = "ws://127.0.0.1/in"},
    {"ws://127.0.0.1/in",
     {{"token", .value = SECRET}, {"origins", .value = "*"}},
     "Bearer " SECRET},
};

static struct {
    const gs_link_ops *ops;
    gs_link *link;
    fuzz_callers callers;
    bool may_enter, has_last;
    size_t messages, receipts;
} play;

static bool add(gs_inbox *inbox, const gs_message *message) {
    (void)inbox;
    gs_text topic = message->topic;
    REQUIRE(play.may_enter && message->payload.size <= MOST_BYTES && gs_text_is_utf8(topic));
    REQUIRE(gs_text_equal(fuzz_take_until(&topic, "/"), gs_text_of("in")));
    play.has_last |= gs_text_equal(message->payload, gs_text_of(RECORD)) &&
                     gs_text_equal(topic, gs_text_of("last"));
    play.messages++;
    return true;
}

static bool reject(gs_inbox *inbox, gs_text start, const char *cause) {
    (void)inbox, (void)start;
    REQUIRE(play.may_enter && cause[0]);
    return true;
}

static void run_round(int wait_ms) {
    gs_error error = {0};
    REQUIRE(play.ops->tend(play.link, &error) == GS_LINK_OK &&
            play.ops->receive(play.link, &(gs_inbox){add, .reject = reject}, wait_ms, &error) ==
                GS_LINK_OK);
    fuzz_callers_hear(&play.callers);
}

static void acknowledge(void) {
    gs_buffer mark = {0};
    play.ops->mark(play.link, &mark);
    REQUIRE(play.ops->acknowledge(play.link, gs_buffer_text(&mark), &(gs_error){0}) == GS_LINK_OK);
    gs_buffer_free(&mark);
}

/* A byte before each request says what the engine makes of it. */
static void converse(gs_text input) {
    enum { HOLD, ACKNOWLEDGE, REFUSE, FATES };
    while (input.size) {
        size_t fate = fuzz_choose(&input, FATES);
        fuzz_callers_send(&play.callers, &input);
        for (int round = 0; round < ROUNDS; round++) {
            run_round(0);
            if (fate == ACKNOWLEDGE)
                acknowledge();
            else if (fate == REFUSE)
                play.ops->refuse(play.link, "it is no record");
        }
    }
}

static void count_receipts(gs_text head, gs_text rest) {
    if (fuzz_has(head, "HTTP/1.1 101")) /* a pong may say anything */
        return;
    play.receipts += fuzz_has(head, "HTTP/1.1 20");
    for (; fuzz_has(rest, "HTTP/1.1 20"); play.receipts++)
        fuzz_take_until(&rest, "HTTP/1.1 20");
    REQUIRE(play.receipts <= play.messages);
}

static void say(gs_buffer *words) {
    gs_text request = gs_buffer_text(words);
    fuzz_callers_send(&play.callers, &request);
    gs_buffer_free(words);
}

/* Whatever went before, a sound client gets through. */
static void send_last(const role *chosen) {
    const char *authorization = chosen->authorization ? chosen->authorization : "none";
    int64_t deadline_us = gs_deadline_after(PATIENCE_MS);
    gs_buffer words = {0};
    play.may_enter = true;
    play.has_last = false;
    if (chosen->url[0] == 'w') {
        gs_buffer_printf(&words,
                         "+GET " HEAD "Upgrade: websocket\r\nConnection: Upgrade\r\nSec-WebSocket-"
                         "Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n",
                         authorization);
        for (say(&words); !play.callers.items[0].heard.size; run_round(0))
            REQUIRE(gs_clock_steady_us() < deadline_us);
        gs_buffer_printf(&words, "+\x81%c%c%c%c%c" RECORD, 0x80 | (int)strlen(RECORD), 0, 0, 0, 0);
    } else {
        gs_buffer_printf(&words, "+POST " HEAD "Content-Length: ?\r\n\r\n" RECORD, authorization);
    }
    for (say(&words); !play.has_last; run_round(1))
        REQUIRE(gs_clock_steady_us() < deadline_us);
}

/* A token may come in the query, with any of its characters escaped. */
static bool may_enter(const role *chosen, gs_text input) {
    return !chosen->authorization || fuzz_has(input, SECRET) ||
           (fuzz_has(input, "?") && fuzz_has(input, "%"));
}

void fuzz_listener(gs_text input, gs_arena *arena) {
    role chosen = FUZZ_PICK(&input, roles);
    gs_option options[] = {{"listen", .value = "true"},
                           {"max_message_bytes", .value = "100"},
                           chosen.options[0],
                           chosen.options[1]};
    gs_link_setup setup = {chosen.url, .options = {options, .count = chosen.authorization ? 3 : 2}};
    setup.options.count += chosen.options[1].name != NULL;
    play =
        (__typeof__(play)){.callers.dial = fuzz_port_dial, .may_enter = may_enter(&chosen, input)};
    REQUIRE(play.link = fuzz_link_new(&setup, &play.ops, arena));
    fuzz_port_begin();
    REQUIRE(play.ops->connect(play.link, (gs_text){0}, &(gs_error){0}) == GS_LINK_OK);
    converse(input);
    fuzz_callers_end(&play.callers, count_receipts);
    run_round(0);
    send_last(&chosen);
    fuzz_callers_end(&play.callers, count_receipts);
    play.ops->disconnect(play.link);
    play.ops->free(play.link);
    fuzz_port_end();
}
