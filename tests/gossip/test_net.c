#include <criterion/criterion.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/util.h"
#include "gossip/net/dialer.h"
#include "gossip/net/listener.h"

TestSuite(net, .timeout = 600);

Test(net, addresses_are_read_as_people_type_them) {
    static const char *const cases[][2] = {
        {"a.lab:7601", "a.lab:7601"},
        {"a", "a:7600"},
        {":0", ":0"},
        {"[::1]:80", "[::1]:80"},
        {"[::1]", "[::1]:7600"},
        {"[fe80::1%eth0]:1", "[fe80::1%eth0]:1"},
        {"", NULL},
        {"a:", NULL},
        {"a:65536", NULL},
        {"a:-1", NULL},
        {"::1:7600", NULL},
        {"[::1", NULL},
        {"[a]:1", NULL},
        {"tcp://a:1", NULL},
        {"a b:1", NULL},
        {"[::1]x", NULL},
    };
    for (size_t i = 0; i < RUMOR_COUNT(cases); i++) {
        rumor_address address;
        rumor_error err;
        char text[RUMOR_MAX_ADDRESS + 1];
        rumor_status status = rumor_address_parse(cases[i][0], &address, &err);
        cr_assert_eq(status, cases[i][1] ? RUMOR_OK : RUMOR_BAD_INPUT, "%s", cases[i][0]);
        rumor_address_format(&address, text);
        cr_assert(!cases[i][1] || !strcmp(text, cases[i][1]), "%s gave %s", cases[i][0], text);
    }
}

Test(net, a_name_that_only_looks_like_loopback_is_not) {
    cr_assert(rumor_address_is_loopback(&(rumor_address){"127.3.0.1", 1}));
    cr_assert_not(rumor_address_is_loopback(&(rumor_address){"127.example", 1}));
    cr_assert_not(rumor_address_is_loopback(&(rumor_address){"", 1}));
}

Test(net, a_key_survives_its_text_and_a_damaged_one_is_not_quoted) {
    rumor_key key, read;
    rumor_error err;
    char text[RUMOR_KEY_TEXT], saved[128];
    cr_assert_eq(rumor_key_generate(&key, &err), RUMOR_OK);
    rumor_key_format(&key, text);
    snprintf(saved, sizeof saved, " %s\r\n", text);
    cr_assert_eq(rumor_key_parse(saved, &read, &err), RUMOR_OK);
    cr_assert_arr_eq(&key, &read, sizeof key);
    text[strlen(text) - 2] = '\0';
    cr_assert_eq(rumor_key_parse(text, &read, &err), RUMOR_BAD_INPUT);
    cr_assert_null(strstr(err.message, text + 20));
}

/* How many sockets this process has dialled to `port`. */
static size_t connections_to(unsigned port) {
    size_t count = 0;
    for (int fd = 0; fd < 4096; fd++) {
        struct sockaddr_storage remote = {0};
        if (!getpeername(fd, (struct sockaddr *)&remote, &(socklen_t){sizeof remote}) &&
            remote.ss_family == AF_INET)
            count += rumor_address_of_socket((struct sockaddr *)&remote).port == port;
    }
    return count;
}

static void count_frame(void *context, const rumor_route *origin, rumor_span frame) {
    cr_assert(origin->caller && rumor_span_equal(frame, rumor_span_of("hello")));
    ++*(size_t *)context;
}

static void ignore_warning(void *context, const char *text) {
    (void)context, (void)text;
}

/* Spellings of one port with leading zeros are different addresses to the dialer. */
Test(net, connections_stay_bounded_however_many_peers_are_dialled) {
    uv_loop_t loop;
    size_t received = 0;
    rumor_key key = {{1}};
    rumor_transport transport = {.encrypted = true,
                                 .keys = rumor_keyring_of(&key),
                                 .context = &received,
                                 .receive = count_frame,
                                 .warn = ignore_warning};
    rumor_address address = {"127.0.0.1", 0};
    rumor_listener *listener;
    rumor_error err;
    cr_assert(uv_loop_init(&loop) == 0 && rumor_pump_open(&transport.pump, &loop));
    cr_assert_eq(rumor_listener_open(&transport, &address, &listener, &err), RUMOR_OK);
    rumor_dialer *dialer = rumor_dialer_new(&transport);

    for (size_t peer = 0; peer < 2 * RUMOR_CONTROL_LINKS; peer++) {
        rumor_route route = {0};
        snprintf(route.address, sizeof route.address, "127.0.0.1:%0*u", (int)(5 + peer),
                 address.port);
        rumor_dialer_send(dialer, &route, rumor_span_of("hello"));
        while (received <= peer)
            uv_run(&loop, UV_RUN_ONCE);
    }
    while (connections_to(address.port) >
           RUMOR_CONTROL_LINKS) /* ZeroMQ closes them in its own time. */
        uv_run(&loop, UV_RUN_NOWAIT);
    cr_assert_gt(connections_to(address.port), 1);

    rumor_dialer_close(dialer);
    rumor_listener_close(listener);
    rumor_pump_close(&transport.pump);
    uv_run(&loop, UV_RUN_DEFAULT);
    rumor_pump_finish(&transport.pump);
    cr_assert_eq(uv_loop_close(&loop), 0);
}
