/* gossip/wire/pack.h: msgpack, one value at a time. Failures are sticky, so a caller reads or
 * writes a whole structure and checks once. */
#pragma once

#include <msgpack.h>
#include <stdbool.h>
#include <stdint.h>

/* Bytes that belong to someone else: unaligned, and without a terminator. */
typedef struct {
    const char *data;
    size_t size;
} rumor_span;

rumor_span rumor_span_of(const char *text);
bool rumor_span_equal(rumor_span a, rumor_span b);
/* Copies into a terminated string, cutting it to fit. */
void rumor_span_copy(rumor_span span, char *out, size_t size);

typedef struct {
    char *data;
    size_t size, capacity;
    bool failed; /* Something did not fit. */
} rumor_writer;

void rumor_write_array(rumor_writer *out, size_t count);
void rumor_write_number(rumor_writer *out, uint64_t value);
void rumor_write_bytes(rumor_writer *out, rumor_span bytes);

/* No claim in the input makes reading allocate. After a failure every read gives zero. */
typedef struct {
    rumor_span input;
    size_t offset;
    msgpack_zone zone;
    bool failed;
} rumor_reader;

void rumor_reader_open(rumor_reader *in, rumor_span input);
size_t rumor_read_array(rumor_reader *in, size_t most);
uint64_t rumor_read_number(rumor_reader *in, uint64_t most);
rumor_span rumor_read_bytes(rumor_reader *in, size_t most); /* Points into the input. */
/* True if every read succeeded and no input is left over. */
bool rumor_reader_close(rumor_reader *in);
