/* A slow network between TUN devices, for kernels without netem. Host i, whose IPv4 address ends in
 * i + 1, has an uplink and a downlink of one rate, each behind a queue that drops what would wait
 * too long. It ends when its standard input does.
 *
 * usage: link BITS_PER_S ONE_WAY_S DESCRIPTOR... */
#include <math.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "../../base/clock.h" /* Relative, since this file is compiled by itself. */

enum { MOST_HOSTS = 16, MTU = 1500, SLOTS = 8192, IPV4_HEADER = 20, TICK_MS = 1 };
static const double LONGEST_WAIT_S = 0.1;

typedef struct {
    double due_s;
    size_t size;
    unsigned char bytes[MTU];
} packet;

/* One direction of one host's link: a ring of the packets that are queued or under way. */
typedef struct {
    double bits_per_s, delay_s, busy_until_s;
    size_t first, count;
    packet *slots;
} lane;

static void enter(lane *l, const packet *p, double at_s) {
    if (l->count == SLOTS || l->busy_until_s - at_s > LONGEST_WAIT_S)
        return;
    l->busy_until_s = fmax(l->busy_until_s, at_s) + 8 * (double)p->size / l->bits_per_s;
    packet *slot = &l->slots[(l->first + l->count++) % SLOTS];
    *slot = *p;
    slot->due_s = l->busy_until_s + l->delay_s;
}

/* The next packet that has got through by now, or NULL. It is valid until the next `enter`. */
static const packet *leave(lane *l, double now_s) {
    const packet *p = &l->slots[l->first];
    if (l->count == 0 || p->due_s > now_s)
        return NULL;
    l->first = (l->first + 1) % SLOTS;
    l->count--;
    return p;
}

static size_t destination(const packet *p) {
    return (size_t)p->bytes[IPV4_HEADER - 1] - 1;
}

static void receive(int device, lane *up, size_t hosts, double now_s) {
    packet p;
    for (ssize_t size; (size = read(device, p.bytes, MTU)) > 0;) {
        p.size = (size_t)size;
        if (size >= IPV4_HEADER && p.bytes[0] >> 4 == 4 && destination(&p) < hosts)
            enter(up, &p, now_s);
    }
}

int main(int argc, char **argv) {
    static packet slots[2][MOST_HOSTS][SLOTS];
    if (argc < 4 || argc > 3 + MOST_HOSTS) {
        fprintf(stderr, "usage: link BITS_PER_S ONE_WAY_S DESCRIPTOR... (at most %d)\n",
                MOST_HOSTS);
        return 2;
    }
    size_t hosts = (size_t)argc - 3;
    double rate = strtod(argv[1], NULL), delay_s = strtod(argv[2], NULL);
    lane up[MOST_HOSTS], down[MOST_HOSTS];
    struct pollfd watched[MOST_HOSTS + 1];
    for (size_t i = 0; i < hosts; i++) {
        up[i] = (lane){.bits_per_s = rate, .delay_s = delay_s, .slots = slots[0][i]};
        down[i] = (lane){.bits_per_s = rate, .slots = slots[1][i]};
        watched[i] = (struct pollfd){.fd = (int)strtol(argv[3 + i], NULL, 10), .events = POLLIN};
    }
    watched[hosts] = (struct pollfd){.fd = STDIN_FILENO, .events = POLLIN};

    while (poll(watched, hosts + 1, TICK_MS) >= 0 && !watched[hosts].revents) {
        double now_s = rumor_seconds();
        for (size_t i = 0; i < hosts; i++) {
            if (watched[i].revents)
                receive(watched[i].fd, &up[i], hosts, now_s);
            for (const packet *p; (p = leave(&up[i], now_s));)
                enter(&down[destination(p)], p, p->due_s);
            for (const packet *p; (p = leave(&down[i], now_s));)
                if (write(watched[i].fd, p->bytes, p->size) < 0)
                    perror("link: a packet was lost");
        }
    }
    return 0;
}
