/* The file is a run of records: a 64-bit length, its checksum, the data, and its checksum. Each
 * holds one protocol buffer, of which these fields are all that scalars need:
 *
 *     Event   { double wall_time = 1; int64 step = 2; string file_version = 3; Summary summary = 5;
 * } Summary { repeated Value value = 1; } Value   { string tag = 1; float simple_value = 2; }
 */
#include "node/watch/tensorboard.h"

#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "node/system/files.h"

struct rumor_tensorboard {
    rumor_path path;
    int file;
    off_t size;
};

typedef struct {
    unsigned char bytes[RUMOR_MOST_SCALARS * (RUMOR_LONGEST_TAG + 16) + 64];
    size_t size;
} buffer;

typedef enum { VARINT = 0, FIXED64 = 1, DELIMITED = 2, FIXED32 = 5 } wire_type;

static void put_bytes(buffer *out, const void *bytes, size_t size) {
    assert(size <= sizeof out->bytes - out->size);
    memcpy(out->bytes + out->size, bytes, size);
    out->size += size;
}

static void put_little_endian(buffer *out, uint64_t value, size_t size) {
    for (size_t i = 0; i < size; i++)
        put_bytes(out, &(unsigned char){(unsigned char)(value >> 8 * i)}, 1);
}

static void put_varint(buffer *out, uint64_t value) {
    for (; value >= 0x80; value >>= 7)
        put_little_endian(out, value | 0x80, 1);
    put_little_endian(out, value, 1);
}

static void put_key(buffer *out, unsigned field, wire_type type) {
    put_varint(out, field << 3 | type);
}

static void put_delimited(buffer *out, unsigned field, const void *bytes, size_t size) {
    put_key(out, field, DELIMITED);
    put_varint(out, size);
    put_bytes(out, bytes, size);
}

/* CRC-32C, masked as the format asks. A hundred bytes a second need no table. */
static uint32_t checksum(const buffer *data) {
    uint32_t crc = UINT32_MAX;
    for (size_t i = 0; i < data->size; i++) {
        crc ^= data->bytes[i];
        for (int bit = 0; bit < 8; bit++)
            crc = crc >> 1 ^ (crc & 1 ? 0x82f63b78 : 0);
    }
    crc = ~crc;
    return (crc >> 15 | crc << 17) + 0xa282ead8;
}

static buffer begin_event(void) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    double seconds = (double)now.tv_sec + (double)now.tv_nsec / 1e9;
    uint64_t bits;
    memcpy(&bits, &seconds, sizeof bits);
    buffer event = {0};
    put_key(&event, 1, FIXED64);
    put_little_endian(&event, bits, sizeof bits);
    return event;
}

static rumor_status fail_to_write(const rumor_tensorboard *board, rumor_error *err) {
    return rumor_fail(err, RUMOR_FAILED, "cannot write %s: %s", board->path.text, strerror(errno));
}

static rumor_status append_record(rumor_tensorboard *board, const buffer *event, rumor_error *err) {
    buffer record = {0};
    put_little_endian(&record, event->size, 8);
    put_little_endian(&record, checksum(&record), 4);
    put_bytes(&record, event->bytes, event->size);
    put_little_endian(&record, checksum(event), 4);
    errno = ENOSPC; /* What a short write means. */
    if (pwrite(board->file, record.bytes, record.size, board->size) == (ssize_t)record.size) {
        board->size += (off_t)record.size;
        return RUMOR_OK;
    }
    rumor_status status = fail_to_write(board, err);
    return ftruncate(board->file, board->size) ? fail_to_write(board, err) : status;
}

rumor_status rumor_tensorboard_write(rumor_tensorboard *board, uint64_t step,
                                     const rumor_scalar *scalars, size_t count, rumor_error *err) {
    buffer summary = {0};
    for (size_t i = 0; i < count; i++) {
        if (isnan(scalars[i].value))
            continue;
        uint32_t bits;
        memcpy(&bits, &(float){(float)scalars[i].value}, sizeof bits);
        buffer value = {0};
        put_delimited(&value, 1, scalars[i].tag, strlen(scalars[i].tag));
        put_key(&value, 2, FIXED32);
        put_little_endian(&value, bits, sizeof bits);
        put_delimited(&summary, 1, value.bytes, value.size);
    }
    buffer event = begin_event();
    put_key(&event, 2, VARINT);
    put_varint(&event, step);
    put_delimited(&event, 5, summary.bytes, summary.size);
    return append_record(board, &event, err);
}

static rumor_status start_file(rumor_tensorboard *board, const char *dir, rumor_error *err) {
    static const char version[] = "brain.Event:2";
    char stem[64]; /* TensorBoard reads a folder's files in order of name. */
    snprintf(stem, sizeof stem, "events.out.tfevents.%lld.rumor", (long long)time(NULL));
    board->path = rumor_path_unused(dir, stem, "");
    board->file = open(board->path.text, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (board->file < 0)
        return fail_to_write(board, err);
    buffer event = begin_event();
    put_delimited(&event, 3, version, strlen(version));
    return append_record(board, &event, err);
}

rumor_status rumor_tensorboard_open(const char *dir, rumor_tensorboard **out, rumor_error *err) {
    *out = calloc(1, sizeof **out);
    if (!*out)
        return rumor_out_of_memory(err);
    rumor_status status = start_file(*out, dir, err);
    if (status != RUMOR_OK) {
        rumor_tensorboard_close(*out);
        *out = NULL;
    }
    return status;
}

void rumor_tensorboard_close(rumor_tensorboard *board) {
    if (board && board->file >= 0)
        close(board->file);
    free(board);
}
