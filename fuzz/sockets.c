#include "sockets.h"

#include <errno.h>
#include <fcntl.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { MOST_PEERS = 4 };

static struct {
    gs_text *script; /* NULL unless there are peers */
    const char *separator;
    int ends[MOST_PEERS];
    size_t count;
} peers;

static struct {
    bool is_wanted;
    int listener;
} port = {.listener = -1};

static int real_socket(int domain, int flags) {
    int made = (int)syscall(SYS_socket, domain, SOCK_STREAM | flags, 0);
    REQUIRE(made >= 0);
    return made;
}

int fuzz_socket_new(void) {
    return real_socket(AF_UNIX, SOCK_NONBLOCK | SOCK_CLOEXEC);
}

void fuzz_peers_begin(gs_text *script, const char *separator) {
    peers.script = script;
    peers.separator = separator;
}

void fuzz_peers_end(void) {
    while (peers.count)
        close(peers.ends[--peers.count]);
    peers.script = NULL;
}

bool fuzz_peers_are_left(void) {
    return peers.script->size && peers.count < MOST_PEERS;
}

void fuzz_port_begin(void) {
    port.is_wanted = true;
}

void fuzz_port_end(void) {
    port.listener = -1;
}

/* It ends with a reset, since connections that linger would soon take all of the machine's ports.
 */
int fuzz_port_dial(void) {
    struct sockaddr_in address = {0};
    int made = real_socket(AF_INET, SOCK_CLOEXEC);
    REQUIRE(
        !getsockname(port.listener, (struct sockaddr *)&address, &(socklen_t){sizeof address}) &&
        address.sin_addr.s_addr == htonl(INADDR_LOOPBACK) &&
        !connect(made, (struct sockaddr *)&address, sizeof address) &&
        !setsockopt(made, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0}, sizeof(struct linger)) &&
        !setsockopt(made, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)) &&
        !fcntl(made, F_SETFL, O_NONBLOCK));
    return made;
}

#pragma GCC visibility push(default)

int socket(int domain, int type, int protocol) {
    (void)domain, (void)protocol;
    int flags = type & (SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (peers.script)
        return real_socket(AF_UNIX, flags);
    REQUIRE(port.is_wanted);
    port.is_wanted = false;
    return port.listener = real_socket(AF_INET, flags);
}

int connect(int fd, __CONST_SOCKADDR_ARG addr, socklen_t len) {
    if (!peers.script)
        return (int)syscall(SYS_connect, fd, addr.__sockaddr__, len);
    if (!fuzz_peers_are_left())
        return errno = ECONNREFUSED, -1;
    int pair[2];
    gs_text said = fuzz_take_until(peers.script, peers.separator);
    REQUIRE(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, pair) == 0 &&
            write(pair[1], said.data, said.size) >= 0 && shutdown(pair[1], SHUT_WR) == 0 &&
            fcntl(pair[0], F_SETFL, fcntl(fd, F_GETFL)) == 0 && dup2(pair[0], fd) == fd);
    close(pair[0]);
    peers.ends[peers.count++] = pair[1];
    return 0;
}

/* A Unix socket has none of TCP's options. */
int setsockopt(int fd, int level, int optname, const void *optval, socklen_t optlen) {
    int status = (int)syscall(SYS_setsockopt, fd, level, optname, optval, optlen);
    return level == SOL_SOCKET ? status : 0;
}

/* In one block, as freeaddrinfo() expects. */
int getaddrinfo(const char *name, const char *service, const struct addrinfo *req,
                struct addrinfo **pai) {
    (void)name, (void)service, (void)req;
    struct {
        struct addrinfo info;
        struct sockaddr_in address;
    } *found = calloc(1, sizeof *found);
    REQUIRE((peers.script || port.is_wanted) && found);
    found->address = (struct sockaddr_in){AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    found->info = (struct addrinfo){.ai_family = AF_INET,
                                    .ai_socktype = SOCK_STREAM,
                                    .ai_addrlen = sizeof found->address,
                                    .ai_addr = (struct sockaddr *)&found->address};
    *pai = &found->info;
    return 0;
}

#pragma GCC visibility pop
