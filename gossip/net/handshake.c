/* Speaks the first steps of ZeroMQ's wire protocol by hand: ZMTP 3.0's greeting, which names the
 * security mechanism, and CurveZMQ's HELLO, which only a holder of the right key answers.
 *
 * ZeroMQ's socket monitor cannot do this. A listener that wants a key usually hangs up before its
 * greeting is out, so the monitor reports that just as it does any other program on the port. */
#include "gossip/net/handshake.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sodium.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "gossip/net/address.h"

enum {
    CONNECT_MS = 6500,
    ANSWER_MS = 9000,
    TICK_MS = 100,
    GREETING = 64,
    SIGNATURE_AND_VERSION = 11,
    MECHANISM_AT = 12,
    COMMAND_FLAG = 0x04,
    HELLO = 200,
    MOST_ADDRESSES = 4,
};

typedef struct {
    const rumor_key_pair *keys;
    const atomic_bool *stop;
    int fd;
} call;

/* False, with errno set, if it does not happen in time. */
static bool await(const call *c, short event, unsigned limit_ms) {
    for (unsigned waited_ms = 0; waited_ms < limit_ms && !(c->stop && *c->stop);
         waited_ms += TICK_MS)
        if (poll(&(struct pollfd){.fd = c->fd, .events = event}, 1, TICK_MS) > 0)
            return true;
    errno = ETIMEDOUT;
    return false;
}

/* Returns errno's value, or 0. */
static int dial(call *c, const rumor_address *numeric) {
    char port[8];
    snprintf(port, sizeof port, "%u", numeric->port);
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICHOST}, *found;
    if (getaddrinfo(numeric->host, port, &hints, &found))
        return EINVAL;
    c->fd = socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    int cause = c->fd < 0 || connect(c->fd, found->ai_addr, found->ai_addrlen) ? errno : 0;
    freeaddrinfo(found);
    /* Or the HELLO would wait a round trip for the greeting to be acknowledged. */
    setsockopt(c->fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    if (cause == EINPROGRESS &&
        (!await(c, POLLOUT, CONNECT_MS) ||
         getsockopt(c->fd, SOL_SOCKET, SO_ERROR, &cause, &(socklen_t){sizeof cause})))
        return errno;
    return cause;
}

static bool send_all(int fd, const unsigned char *bytes, size_t size) {
    return send(fd, bytes, size, MSG_NOSIGNAL) == (ssize_t)size;
}

/* False with errno set, which is ECONNRESET if the other end has hung up. */
static bool receive_all(const call *c, unsigned char *bytes, size_t size) {
    for (size_t done = 0; done < size;) {
        ssize_t got = await(c, POLLIN, ANSWER_MS) ? recv(c->fd, bytes + done, size - done, 0) : -1;
        if (!got)
            errno = ECONNRESET;
        if (got <= 0)
            return false;
        done += (size_t)got;
    }
    return true;
}

static rumor_status say_hello(const call *c, rumor_error *err) {
    enum { KEY_AT = 80, NONCE_AT = 112, BOX_AT = 120 };
    unsigned char frame[2 + HELLO] = {COMMAND_FLAG, HELLO, 5, 'H', 'E', 'L', 'L', 'O', 1, 0};
    unsigned char *hello = frame + 2, secret[crypto_box_SECRETKEYBYTES], zeros[64] = {0};
    unsigned char nonce[crypto_box_NONCEBYTES] = "CurveZMQHELLO---";
    nonce[sizeof nonce - 1] = hello[NONCE_AT + 7] = 1;
    crypto_box_keypair(hello + KEY_AT, secret);
    if (crypto_box_easy(hello + BOX_AT, zeros, sizeof zeros, nonce, c->keys->public_key, secret) ||
        !send_all(c->fd, frame, sizeof frame))
        return rumor_fail(err, RUMOR_FAILED, "it closed the connection");
    if (receive_all(c, frame, 1))
        return RUMOR_OK;
    if (errno != ECONNRESET)
        return rumor_fail(err, RUMOR_FAILED, "it takes connections but does not respond");
    return rumor_fail(err, RUMOR_REFUSED, "wrong key: this node's is not the cluster's");
}

static rumor_status greet(const call *c, rumor_error *err) {
    const rumor_key_pair *keys = c->keys;
    unsigned char ours[GREETING] = {0xff, [9] = 0x7f, 3, 0, 'C', 'U', 'R', 'V', 'E'};
    unsigned char theirs[GREETING];
    /* If it saw all of a greeting that it dislikes, it would hang up before sending its own. */
    if (!send_all(c->fd, ours, SIGNATURE_AND_VERSION) || !receive_all(c, theirs, GREETING) ||
        theirs[0] != 0xff)
        return rumor_fail(err, RUMOR_FAILED,
                          "something takes connections there, but no rumor node responds");
    bool encrypted = !memcmp(theirs + MECHANISM_AT, "CURVE", sizeof "CURVE");
    if (encrypted && !keys)
        return rumor_fail(err, RUMOR_REFUSED,
                          "it needs the cluster's key; give it with --key-file, or an --invite");
    if (!encrypted && keys)
        return rumor_fail(err, RUMOR_REFUSED, "it runs without a key, and this node has one");
    if (!keys)
        return RUMOR_OK;
    if (!send_all(c->fd, ours + SIGNATURE_AND_VERSION, GREETING - SIGNATURE_AND_VERSION))
        return rumor_fail(err, RUMOR_FAILED, "it closed the connection");
    return say_hello(c, err);
}

static rumor_status probe_once(const rumor_address *numeric, call c, rumor_error *err) {
    char buffer[128];
    int cause = dial(&c, numeric);
    rumor_status status =
        cause ? rumor_fail(err, RUMOR_FAILED, "%s", strerror_r(cause, buffer, sizeof buffer))
              : greet(&c, err);
    if (c.fd >= 0)
        close(c.fd);
    return status;
}

rumor_status rumor_handshake_probe(const char *address, const rumor_key_pair *keys,
                                   const atomic_bool *stop, rumor_error *err) {
    rumor_address name, numeric[MOST_ADDRESSES];
    size_t count;
    if (rumor_address_parse(address, &name, err) != RUMOR_OK ||
        rumor_address_resolve(&name, numeric, MOST_ADDRESSES, &count, err) != RUMOR_OK)
        return err->status = RUMOR_FAILED;
    rumor_status status = RUMOR_FAILED;
    for (size_t i = 0; i < count && status == RUMOR_FAILED; i++) {
        status = probe_once(&numeric[i], (call){keys, stop, -1}, err);
        if (status == RUMOR_REFUSED) /* A seed that died mid-handshake would look the same once. */
            status = probe_once(&numeric[i], (call){keys, stop, -1}, err);
    }
    return status;
}
