/* A WebSocket listener says goodbye to its peers, wherever its thread stalls on the way out. */
#include "base/module.h"
#include "transport/link.h"

#include <netinet/in.h>
#include <pthread.h>
#include <setjmp.h>
#include <stdarg.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include <cmocka.h>

enum { STALL_S = 2 }; /* longer than a listener waits for its peers */

static _Thread_local int readings_to_stall;
static _Thread_local time_t stalled_s;

/* In place of the C library's, also for the module. To a thread, a stall is a leap of the clock. */
__attribute__((visibility("default"))) int clock_gettime(clockid_t clock_id, struct timespec *tp) {
    int status = (int)syscall(SYS_clock_gettime, clock_id, tp);
    if (readings_to_stall && !--readings_to_stall)
        stalled_s += STALL_S;
    tp->tv_sec += stalled_s;
    return status;
}

typedef struct {
    int socket;
    atomic_bool is_greeted;
    char last_words[4];
} peer;

/* Reads the answer to its handshake, and then the start of one frame. */
static void *listen_and_leave(void *user) {
    peer *self = user;
    char byte;
    for (int ends = 0; ends < 4 && read(self->socket, &byte, 1) == 1;)
        ends = byte == '\r' || byte == '\n' ? ends + 1 : 0;
    self->is_greeted = true;
    (void)recv(self->socket, self->last_words, sizeof self->last_words, MSG_WAITALL);
    close(self->socket);
    return NULL;
}

/* It stays bound, and so is nobody else's. A listener may share it, since it does not listen. */
static int reserve_port(struct sockaddr_in *address) {
    int holder = socket(AF_INET, SOCK_STREAM, 0);
    *address = (struct sockaddr_in){AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    assert_false(bind(holder, (struct sockaddr *)address, sizeof *address) ||
                 setsockopt(holder, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) ||
                 getsockname(holder, (struct sockaddr *)address, &(socklen_t){sizeof *address}));
    return holder;
}

static int dial(const struct sockaddr_in *address) {
    static const char opening[] =
        "GET / HTTP/1.1\r\nHost: localhost\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
        "Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n";
    int made = socket(AF_INET, SOCK_STREAM, 0);
    assert_int_equal(connect(made, (const struct sockaddr *)address, sizeof *address), 0);
    assert_int_equal(write(made, opening, strlen(opening)), strlen(opening));
    return made;
}

/* False if disconnecting did not read the clock so often. */
static bool stall_at(int reading, bool is_sink) {
    static atomic_bool never;
    struct sockaddr_in address;
    int holder = reserve_port(&address);
    gs_link_setup setup = {"ws://",
                           "ws://",
                           "ws",
                           "127.0.0.1",
                           ntohs(address.sin_port),
                           "",
                           .is_sink = is_sink,
                           .options = {&(gs_option){"listen", .value = "true"}, .count = 1},
                           .log = &(gs_log){0},
                           .is_stopping = &never};
    gs_error error = {0};
    const gs_link_ops *ops = gs_module_load("web", "gs_link_ops_get", "ws://", NULL, &error);
    assert_non_null(ops);
    gs_link *link = ops->create(&setup, &error);
    assert_int_equal(ops->connect(link, (gs_text){0}, &error), GS_LINK_OK);
    peer other = {.socket = dial(&address)};
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, listen_and_leave, &other), 0);
    for (; !other.is_greeted; usleep(1000))
        assert_int_equal(ops->tend(link, &error), GS_LINK_OK);
    readings_to_stall = reading;
    ops->disconnect(link);
    bool has_stalled = !readings_to_stall;
    readings_to_stall = 0;
    ops->free(link);
    pthread_join(thread, NULL);
    close(holder);
    assert_memory_equal(other.last_words, "\x88\x02\x03\xe8", 4); /* RFC 6455's normal closure */
    return has_stalled;
}

static void stall_at_each_reading(bool is_sink) {
    int reading = 1;
    while (stall_at(reading, is_sink))
        reading++;
    assert_true(reading > 2); /* its deadline, and a look at that */
}

static void a_source_says_goodbye_after_a_stall(void **state) {
    (void)state;
    stall_at_each_reading(false);
}

static void a_sink_says_goodbye_after_a_stall(void **state) {
    (void)state;
    stall_at_each_reading(true);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_source_says_goodbye_after_a_stall),
        cmocka_unit_test(a_sink_says_goodbye_after_a_stall),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
