/* gossip/net/tcp.h: what the kernel knows of a connection. It is a module of its own because the
 * kernel's header clashes with the C library's, which libuv includes. Any thread. */
#pragma once

#include <stdint.h>

/* That have arrived at either end. 0 if the descriptor is no TCP connection. */
uint64_t rumor_tcp_bytes_moved(int descriptor);
