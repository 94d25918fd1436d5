/* The clients of a server that runs on the same thread. */
#ifndef FUZZ_CALLERS_H
#define FUZZ_CALLERS_H

#include "fuzz.h"

enum { FUZZ_MOST_CALLERS = 8 };

typedef struct {
    int socket;
    gs_buffer heard;
} fuzz_caller;

typedef struct {
    int (*dial)(void); /* gives a connected socket that does not block */
    fuzz_caller items[FUZZ_MOST_CALLERS];
    size_t count;
} fuzz_callers;

/* Takes a request, up to "\n--". Its first byte is `+` to go on with the latest connection. */
void fuzz_callers_send(fuzz_callers *callers, gs_text *requests);
void fuzz_callers_hear(fuzz_callers *callers);
/* Hangs up. Of what each has heard, `check` gets the first head and all that follows. */
void fuzz_callers_end(fuzz_callers *callers, void (*check)(gs_text head, gs_text rest));

#endif
