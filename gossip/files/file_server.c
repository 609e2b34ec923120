#include "gossip/files/file_server.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/util.h"

enum {
    /* Others are told BUSY and look elsewhere, so a crowd of joiners spreads out by itself. */
    READERS = 4,
    LEASE_MS = 5000,
    MOST_REQUESTS = 2 * READERS * RUMOR_FILE_WINDOW,
};

typedef struct {
    rumor_file_id id;
    int fd;
} entry;

typedef struct {
    uint64_t caller, reader, offset;
    const entry *file;
} request;

struct rumor_shelf {
    uv_loop_t *loop;
    uint64_t id;
    rumor_shelf_sender *send;
    void *context;
    bool stopped;

    uv_mutex_t lock; /* For `count`. An entry never changes once it is counted. */
    size_t count;
    entry files[RUMOR_MAX_FILES];

    struct reader {
        uint64_t id, until_ms;
    } readers[READERS];
    request requests[MOST_REQUESTS]; /* A ring, whose first is being read. */
    size_t first, waiting;

    uv_work_t work;
    size_t chunk_size;
    char chunk[RUMOR_FILE_CHUNK], frame[RUMOR_MAX_FRAME];
};

rumor_shelf *rumor_shelf_new(uv_loop_t *loop, uint64_t id, rumor_shelf_sender *send,
                             void *context) {
    rumor_shelf *shelf = calloc(1, sizeof *shelf);
    if (!shelf)
        return NULL;
    shelf->loop = loop;
    shelf->id = id;
    shelf->send = send;
    shelf->context = context;
    shelf->work.data = shelf;
    uv_mutex_init(&shelf->lock);
    return shelf;
}

void rumor_shelf_stop(rumor_shelf *shelf) {
    if (shelf)
        shelf->stopped = true;
}

void rumor_shelf_free(rumor_shelf *shelf) {
    if (!shelf)
        return;
    for (size_t i = 0; i < shelf->count; i++)
        close(shelf->files[i].fd);
    uv_mutex_destroy(&shelf->lock);
    free(shelf);
}

static const entry *find(rumor_shelf *shelf, rumor_span hash) {
    uv_mutex_lock(&shelf->lock);
    size_t count = shelf->count;
    uv_mutex_unlock(&shelf->lock);
    for (size_t i = 0; i < count && hash.size == RUMOR_FILE_HASH_BYTES; i++)
        if (!memcmp(shelf->files[i].id.hash, hash.data, hash.size))
            return &shelf->files[i];
    return NULL;
}

static rumor_status put(rumor_shelf *shelf, const entry *file, const char *path, rumor_error *err) {
    struct stat about;
    if (fstat(file->fd, &about))
        return rumor_file_fail(err, RUMOR_BAD_INPUT, "read", path);
    if (!S_ISREG(about.st_mode) || (uint64_t)about.st_size != file->id.size)
        return rumor_fail(err, RUMOR_BAD_INPUT, "%s is not a file of %" PRIu64 " bytes", path,
                          file->id.size);
    uv_mutex_lock(&shelf->lock);
    bool fits = shelf->count < RUMOR_MAX_FILES;
    if (fits)
        shelf->files[shelf->count++] = *file;
    uv_mutex_unlock(&shelf->lock);
    return fits ? RUMOR_OK
                : rumor_fail(err, RUMOR_BAD_INPUT, "%s: a node offers at most %d files", path,
                             RUMOR_MAX_FILES);
}

rumor_status rumor_shelf_add(rumor_shelf *shelf, const char *path, const rumor_file_id *id,
                             rumor_error *err) {
    if (find(shelf, (rumor_span){(const char *)id->hash, sizeof id->hash}))
        return RUMOR_OK;
    entry file = {*id, open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK)};
    if (file.fd < 0)
        return rumor_file_fail(err, RUMOR_BAD_INPUT, "open", path);
    rumor_status status = put(shelf, &file, path, err);
    if (status != RUMOR_OK)
        close(file.fd);
    return status;
}

static void reply(rumor_shelf *shelf, const request *asked, rumor_message_type type, size_t size) {
    rumor_message message = {.type = type,
                             .from = shelf->id,
                             .to = asked->reader,
                             .file = {asked->offset, {shelf->chunk, size}}};
    rumor_span frame = {shelf->frame,
                        rumor_wire_encode(&message, shelf->frame, sizeof shelf->frame)};
    shelf->send(shelf->context, &(rumor_route){.caller = asked->caller}, frame);
}

/* A file that cannot be read, or has shrunk, is as good as absent. */
static void read_chunk(uv_work_t *work) {
    rumor_shelf *shelf = work->data;
    const request *asked = &shelf->requests[shelf->first];
    size_t size = rumor_min(RUMOR_FILE_CHUNK, asked->file->id.size - asked->offset);
    ssize_t got = pread(asked->file->fd, shelf->chunk, size, (off_t)asked->offset);
    shelf->chunk_size = got == (ssize_t)size ? size : 0;
}

static void on_chunk_read(uv_work_t *work, int status) {
    (void)status;
    rumor_shelf *shelf = work->data;
    if (shelf->stopped)
        return;
    reply(shelf, &shelf->requests[shelf->first], RUMOR_MSG_FILE, shelf->chunk_size);
    shelf->first = (shelf->first + 1) % MOST_REQUESTS;
    if (--shelf->waiting)
        uv_queue_work(shelf->loop, work, read_chunk, on_chunk_read);
}

static bool admit(rumor_shelf *shelf, const request *asked) {
    uint64_t now_ms = uv_now(shelf->loop);
    struct reader *slot = NULL;
    for (size_t i = 0; i < READERS && !(slot && slot->id == asked->reader); i++)
        if (shelf->readers[i].id == asked->reader || now_ms >= shelf->readers[i].until_ms)
            slot = &shelf->readers[i];
    if (!slot || shelf->waiting == MOST_REQUESTS)
        return false;
    bool is_last = asked->offset + RUMOR_FILE_CHUNK >= asked->file->id.size;
    *slot = (struct reader){asked->reader, is_last ? 0 : now_ms + LEASE_MS};
    return true;
}

bool rumor_shelf_take(rumor_shelf *shelf, const rumor_route *origin, rumor_span frame) {
    if (!origin->caller || !rumor_wire_is(frame, RUMOR_MSG_ASK_FILE))
        return false;
    rumor_message message;
    rumor_record records[RUMOR_MAX_RECORDS];
    if (rumor_wire_decode(frame, &message, records) != RUMOR_WIRE_OK)
        return false;
    request asked = {origin->caller, message.from, message.ask_file.offset,
                     find(shelf, message.ask_file.hash)};
    if (!asked.file || asked.offset >= asked.file->id.size) {
        reply(shelf, &asked, RUMOR_MSG_FILE, 0);
    } else if (!admit(shelf, &asked)) {
        reply(shelf, &asked, RUMOR_MSG_BUSY, 0);
    } else {
        shelf->requests[(shelf->first + shelf->waiting) % MOST_REQUESTS] = asked;
        if (!shelf->waiting++)
            uv_queue_work(shelf->loop, &shelf->work, read_chunk, on_chunk_read);
    }
    return true;
}
