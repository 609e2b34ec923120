/* Speaks the first steps of ZeroMQ's wire protocol by hand: ZMTP 3.0's greeting, which names the
 * security mechanism, and CurveZMQ's HELLO, which only a holder of the right key answers.
 *
 * ZeroMQ's socket monitor cannot do this. A listener that wants a key usually hangs up before its
 * greeting is out, so the monitor reports that just as it does any other program on the port. */
#include "gossip/net/handshake.h"

#include <errno.h>
#include <sodium.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "gossip/net/address.h"

enum {
    TIMEOUT_S = 4,
    GREETING = 64,
    SIGNATURE_AND_VERSION = 11,
    MECHANISM_AT = 12,
    COMMAND_FLAG = 0x04,
    HELLO = 200,
    MOST_ADDRESSES = 4,
};

static int dial(const rumor_address *numeric) {
    char port[8];
    snprintf(port, sizeof port, "%u", numeric->port);
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICHOST}, *found;
    if (getaddrinfo(numeric->host, port, &hints, &found)) {
        errno = EINVAL;
        return -1;
    }
    int fd = socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    struct timeval timeout = {.tv_sec = TIMEOUT_S};
    bool connected = fd >= 0 &&
                     !setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout) &&
                     !setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout) &&
                     !connect(fd, found->ai_addr, found->ai_addrlen);
    int cause = errno == EINPROGRESS ? ETIMEDOUT : errno;
    freeaddrinfo(found);
    if (!connected && fd >= 0)
        close(fd);
    errno = cause;
    return connected ? fd : -1;
}

static bool send_all(int fd, const unsigned char *bytes, size_t size) {
    return send(fd, bytes, size, MSG_NOSIGNAL) == (ssize_t)size;
}

static rumor_status say_hello(int fd, const rumor_key_pair *keys, rumor_error *err) {
    enum { KEY_AT = 80, NONCE_AT = 112, BOX_AT = 120 };
    unsigned char frame[2 + HELLO] = {COMMAND_FLAG, HELLO, 5, 'H', 'E', 'L', 'L', 'O', 1, 0};
    unsigned char *hello = frame + 2, secret[crypto_box_SECRETKEYBYTES], zeros[64] = {0};
    unsigned char nonce[crypto_box_NONCEBYTES] = "CurveZMQHELLO---";
    nonce[sizeof nonce - 1] = hello[NONCE_AT + 7] = 1;
    crypto_box_keypair(hello + KEY_AT, secret);
    if (crypto_box_easy(hello + BOX_AT, zeros, sizeof zeros, nonce, keys->public_key, secret) ||
        !send_all(fd, frame, sizeof frame))
        return rumor_fail(err, RUMOR_FAILED, "it closed the connection");
    ssize_t got = recv(fd, frame, 1, 0);
    if (got > 0)
        return RUMOR_OK;
    if (got < 0 && errno != ECONNRESET)
        return rumor_fail(err, RUMOR_FAILED, "it takes connections but does not respond");
    return rumor_fail(err, RUMOR_REFUSED, "wrong key: this node's is not the cluster's");
}

static rumor_status greet(int fd, const rumor_key_pair *keys, rumor_error *err) {
    unsigned char ours[GREETING] = {0xff, [9] = 0x7f, 3, 0, 'C', 'U', 'R', 'V', 'E'};
    unsigned char theirs[GREETING];
    /* If it saw all of a greeting that it dislikes, it would hang up before sending its own. */
    if (!send_all(fd, ours, SIGNATURE_AND_VERSION) ||
        recv(fd, theirs, GREETING, MSG_WAITALL) != GREETING || theirs[0] != 0xff)
        return rumor_fail(err, RUMOR_FAILED,
                          "something takes connections there, but no rumor node responds");
    bool encrypted = !memcmp(theirs + MECHANISM_AT, "CURVE", sizeof "CURVE");
    if (encrypted && !keys)
        return rumor_fail(err, RUMOR_REFUSED,
                          "it needs the cluster's key; give it with --key-file");
    if (!encrypted && keys)
        return rumor_fail(err, RUMOR_REFUSED, "it runs without a key, and this node has one");
    if (!keys)
        return RUMOR_OK;
    if (!send_all(fd, ours + SIGNATURE_AND_VERSION, GREETING - SIGNATURE_AND_VERSION))
        return rumor_fail(err, RUMOR_FAILED, "it closed the connection");
    return say_hello(fd, keys, err);
}

static rumor_status probe_once(const rumor_address *numeric, const rumor_key_pair *keys,
                               rumor_error *err) {
    int fd = dial(numeric);
    if (fd < 0) {
        char buffer[128];
        return rumor_fail(err, RUMOR_FAILED, "%s", strerror_r(errno, buffer, sizeof buffer));
    }
    rumor_status status = greet(fd, keys, err);
    close(fd);
    return status;
}

rumor_status rumor_handshake_probe(const char *address, const rumor_key_pair *keys,
                                   rumor_error *err) {
    rumor_address name, numeric[MOST_ADDRESSES];
    size_t count;
    if (rumor_address_parse(address, &name, err) != RUMOR_OK ||
        rumor_address_resolve(&name, numeric, MOST_ADDRESSES, &count, err) != RUMOR_OK)
        return err->status = RUMOR_FAILED;
    rumor_status status = RUMOR_FAILED;
    for (size_t i = 0; i < count && status == RUMOR_FAILED; i++) {
        status = probe_once(&numeric[i], keys, err);
        if (status == RUMOR_REFUSED) /* A seed that died mid-handshake would look the same once. */
            status = probe_once(&numeric[i], keys, err);
    }
    return status;
}
