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
    rumor_route route;
    uint64_t reader, offset;
    const entry *file;
} request;

struct rumor_file_server {
    uv_loop_t *loop;
    rumor_file_server_sender *send;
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
    char chunk[RUMOR_FILE_CHUNK];
};

rumor_file_server *rumor_file_server_new(uv_loop_t *loop, rumor_file_server_sender *send,
                                         void *context) {
    rumor_file_server *server = calloc(1, sizeof *server);
    if (!server)
        return NULL;
    server->loop = loop;
    server->send = send;
    server->context = context;
    server->work.data = server;
    uv_mutex_init(&server->lock);
    return server;
}

void rumor_file_server_stop(rumor_file_server *server) {
    if (server)
        server->stopped = true;
}

void rumor_file_server_free(rumor_file_server *server) {
    if (!server)
        return;
    for (size_t i = 0; i < server->count; i++)
        close(server->files[i].fd);
    uv_mutex_destroy(&server->lock);
    free(server);
}

static const entry *find(rumor_file_server *server, rumor_span hash) {
    uv_mutex_lock(&server->lock);
    size_t count = server->count;
    uv_mutex_unlock(&server->lock);
    for (size_t i = 0; i < count && hash.size == RUMOR_FILE_HASH_BYTES; i++)
        if (!memcmp(server->files[i].id.hash, hash.data, hash.size))
            return &server->files[i];
    return NULL;
}

static rumor_status put(rumor_file_server *server, const entry *file, const char *path,
                        rumor_error *err) {
    struct stat about;
    if (fstat(file->fd, &about))
        return rumor_file_fail(err, RUMOR_BAD_INPUT, "read", path);
    if (!S_ISREG(about.st_mode) || (uint64_t)about.st_size != file->id.size)
        return rumor_fail(err, RUMOR_BAD_INPUT, "%s is not a file of %" PRIu64 " bytes", path,
                          file->id.size);
    uv_mutex_lock(&server->lock);
    bool fits = server->count < RUMOR_MAX_FILES;
    if (fits)
        server->files[server->count++] = *file;
    uv_mutex_unlock(&server->lock);
    return fits ? RUMOR_OK
                : rumor_fail(err, RUMOR_BAD_INPUT, "%s: a node offers at most %d files", path,
                             RUMOR_MAX_FILES);
}

rumor_status rumor_file_server_add(rumor_file_server *server, const char *path,
                                   const rumor_file_id *id, rumor_error *err) {
    if (find(server, (rumor_span){(const char *)id->hash, sizeof id->hash}))
        return RUMOR_OK;
    entry file = {*id, open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK)};
    if (file.fd < 0)
        return rumor_file_fail(err, RUMOR_BAD_INPUT, "open", path);
    rumor_status status = put(server, &file, path, err);
    if (status != RUMOR_OK)
        close(file.fd);
    return status;
}

static void reply(rumor_file_server *server, const request *asked, rumor_message_type type,
                  size_t size) {
    rumor_message message = {
        .type = type, .to = asked->reader, .file = {asked->offset, {server->chunk, size}}};
    server->send(server->context, &asked->route, &message);
}

/* A file that cannot be read, or has shrunk, is as good as absent. */
static void read_chunk(uv_work_t *work) {
    rumor_file_server *server = work->data;
    const request *asked = &server->requests[server->first];
    size_t size = rumor_min(RUMOR_FILE_CHUNK, asked->file->id.size - asked->offset);
    ssize_t got = pread(asked->file->fd, server->chunk, size, (off_t)asked->offset);
    server->chunk_size = got == (ssize_t)size ? size : 0;
}

static void on_chunk_read(uv_work_t *work, int status) {
    (void)status;
    rumor_file_server *server = work->data;
    if (server->stopped)
        return;
    reply(server, &server->requests[server->first], RUMOR_MSG_FILE, server->chunk_size);
    server->first = (server->first + 1) % MOST_REQUESTS;
    if (--server->waiting)
        uv_queue_work(server->loop, work, read_chunk, on_chunk_read);
}

static bool admit(rumor_file_server *server, const request *asked) {
    uint64_t now_ms = uv_now(server->loop);
    struct reader *slot = NULL;
    for (size_t i = 0; i < READERS && !(slot && slot->id == asked->reader); i++)
        if (server->readers[i].id == asked->reader || now_ms >= server->readers[i].until_ms)
            slot = &server->readers[i];
    if (!slot || server->waiting == MOST_REQUESTS)
        return false;
    bool is_last = asked->offset + RUMOR_FILE_CHUNK >= asked->file->id.size;
    *slot = (struct reader){asked->reader, is_last ? 0 : now_ms + LEASE_MS};
    return true;
}

void rumor_file_server_take(rumor_file_server *server, const rumor_file_request *wanted) {
    request asked = {wanted->route, wanted->reader, wanted->offset,
                     find(server, (rumor_span){(const char *)wanted->hash, sizeof wanted->hash})};
    if (!asked.file || asked.offset >= asked.file->id.size) {
        reply(server, &asked, RUMOR_MSG_FILE, 0);
    } else if (!admit(server, &asked)) {
        reply(server, &asked, RUMOR_MSG_BUSY, 0);
    } else {
        server->requests[(server->first + server->waiting) % MOST_REQUESTS] = asked;
        if (!server->waiting++)
            uv_queue_work(server->loop, &server->work, read_chunk, on_chunk_read);
    }
}
