#include "callers.h"

#include <sys/socket.h>
#include <unistd.h>

/* Few mutants would have the right length of their body. */
#define ANY_LENGTH "Content-Length: ?"

enum { READ_BYTES = 64 << 10 };

static void write_request(gs_text request, gs_buffer *out) {
    if (fuzz_has(request, ANY_LENGTH)) {
        gs_buffer_add_text(out, fuzz_take_until(&request, ANY_LENGTH));
        gs_text body = request;
        fuzz_take_until(&body, "\r\n\r\n");
        gs_buffer_printf(out, "Content-Length: %zu", body.size);
    }
    gs_buffer_add_text(out, request);
}

void fuzz_callers_send(fuzz_callers *callers, gs_text *requests) {
    bool goes_on = fuzz_choose(requests, UINT8_MAX + 1) == '+';
    if (!callers->count || (!goes_on && callers->count < FUZZ_MOST_CALLERS))
        callers->items[callers->count++] = (fuzz_caller){.socket = callers->dial()};
    gs_buffer request = {0};
    write_request(fuzz_take_until(requests, "\n--"), &request);
    (void)send(callers->items[callers->count - 1].socket, request.data, request.size, MSG_NOSIGNAL);
    gs_buffer_free(&request);
}

void fuzz_callers_hear(fuzz_callers *callers) {
    for (fuzz_caller *one = callers->items; one < callers->items + callers->count; one++) {
        char *room = gs_buffer_room(&one->heard, READ_BYTES);
        REQUIRE(room);
        ssize_t size = recv(one->socket, room, READ_BYTES, 0);
        one->heard.size += (size_t)GS_MAX(size, 0);
    }
}

void fuzz_callers_end(fuzz_callers *callers, void (*check)(gs_text head, gs_text rest)) {
    fuzz_callers_hear(callers);
    while (callers->count) {
        fuzz_caller *one = &callers->items[--callers->count];
        if (one->heard.size) {
            gs_text rest = gs_buffer_text(&one->heard), head = fuzz_take_until(&rest, "\r\n\r\n");
            REQUIRE(head.size > strlen("HTTP/1.") &&
                    !memcmp(head.data, "HTTP/1.", strlen("HTTP/1.")));
            check(head, rest);
        }
        close(one->socket);
        gs_buffer_free(&one->heard);
    }
}
