/* sockets.c takes the place of the C library's functions, so that no input can reach a network.
 * Asking for a socket or a host is a failure, except as said here. */
#ifndef FUZZ_SOCKETS_H
#define FUZZ_SOCKETS_H

#include "fuzz.h"

/* Of the Unix kind. It does not block. */
int fuzz_socket_new(void);

/* Between these, each connection reads the next piece of `script` and then its end, whatever
 * address it asks for. */
void fuzz_peers_begin(gs_text *script, const char *separator);
void fuzz_peers_end(void);
bool fuzz_peers_are_left(void);

/* Between these there may be one socket to listen on. Whatever address is asked for, it gets a free
 * port of loopback. */
void fuzz_port_begin(void);
void fuzz_port_end(void);
/* A connection to that port, which does not block. */
int fuzz_port_dial(void);

#endif
