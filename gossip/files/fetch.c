/* Chunks are asked for in order, many at a time, from one source until it fails. So the partial
 * file is always a prefix of the whole: its length is all that resuming needs, and it is hashed as
 * it grows. */
#include "gossip/files/fetch.h"

#include <fcntl.h>
#include <limits.h>
#include <math.h>
#include <sodium.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/util.h"
#include "gossip/net/transport.h"

enum {
    TICK_MS = 100, /* For progress, and to notice a stop. */
    LEAST_WINDOW = 2,
    RELAYED_WINDOW = 8,       /* A relay may have to hold all of it. */
    FIRST_ROUND_TRIPS = 16,   /* For a new connection, and TCP's slow start on a first chunk. */
    CAPPED_QUEUE_MS = 1000,   /* A source's own weights wait behind what it has been asked for. */
    CAPPED_QUEUE_CHUNKS = 16, /* Other readers' and other members', ahead of ours. */
    LEAST_PATIENCE_MS = 3000,
    MOST_PATIENCE_MS = 48000,
    LAP_REST_MS = 500,
    ASK_MEMBERS_MS = 10000,
    MOST_MISMATCHES = 5,
    MOST_ANSWERS = 16,
};

typedef struct {
    crypto_generichash_state hash; /* Of the first `done` bytes. */
    rumor_fetcher *fetcher;
    const rumor_file_id *id;
    rumor_fetch_progress *progress;
    void *context;
    char part[PATH_MAX];
    int fd;
    uint64_t done;
    uint64_t report_at_ms, patience_ms;
    uint64_t hoped_ms; /* When a member last seemed to have the file. */
    size_t laps;
    bool met_silence; /* In this lap. */
    bool spoiled[RUMOR_MAX_SOURCES];
    double ask_at_ms;
} download;

typedef struct rumor_file_source file_source;

static size_t add_source(rumor_fetcher *fetcher, const char *address, uint64_t member) {
    file_source added = {.member = member};
    snprintf(added.address, sizeof added.address, "%s", address);
    for (size_t i = 0; i < fetcher->source_count; i++)
        if (!strcmp(fetcher->sources[i].address, address) && fetcher->sources[i].member == member)
            return i;
    if (fetcher->source_count == RUMOR_MAX_SOURCES)
        return 0;
    fetcher->sources[fetcher->source_count] = added;
    return fetcher->source_count++;
}

size_t rumor_fetcher_add_source(rumor_fetcher *fetcher, const char *address) {
    return add_source(fetcher, address, 0);
}

/* Homes behind NAT come first, since their own addresses would each cost a wait. Both kinds go from
 * a random place on, so that joiners who are turned away do not all go to the same member. */
static void learn_sources(rumor_fetcher *fetcher, const file_source *source,
                          const rumor_message *snapshot) {
    size_t count = snapshot->record_count;
    for (size_t i = 0; count && i < 2 * count; i++) {
        const rumor_record *record = &snapshot->records[(fetcher->visitor.id % count + i) % count];
        char address[RUMOR_MAX_ADDRESS + 1];
        if (record->id == snapshot->from || record->state != RUMOR_ALIVE)
            continue;
        for (size_t k = 0; i < count && k < RUMOR_ANCHORS; k++)
            if (record->anchors[k] == snapshot->from && !source->member && !record->is_relay)
                add_source(fetcher, source->address, record->id);
        for (rumor_span list = record->addresses;
             i >= count && !record->dial_out && rumor_next_address(&list, address);)
            add_source(fetcher, address, 0);
    }
}

/* What a source's cap allows. */
typedef struct {
    uint64_t most_window, delay_ms;
    bool is_outdone; /* Another member could give the file twice as fast. */
} terms;

static terms read_terms(const rumor_fetcher *fetcher, const rumor_message *snapshot) {
    uint64_t cap = 0, widest = 0;
    for (const rumor_record *r = snapshot->records; r < snapshot->records + snapshot->record_count;
         r++)
        if (r->id == snapshot->from)
            cap = r->bandwidth;
        else if (r->state == RUMOR_ALIVE && !r->dial_out && !r->is_relay)
            widest = rumor_max(widest, rumor_width(r));
    if (!cap)
        return (terms){.most_window = RUMOR_FILE_WINDOW};
    double chunk_ms = rumor_wire_ms(RUMOR_FILE_CHUNK, cap);
    return (terms){
        .most_window = (uint64_t)fmin(LEAST_WINDOW + CAPPED_QUEUE_MS / chunk_ms, RUMOR_FILE_WINDOW),
        .delay_ms = (uint64_t)(CAPPED_QUEUE_CHUNKS * chunk_ms),
        .is_outdone =
            cap < (fetcher->bandwidth ? rumor_min(widest, fetcher->bandwidth) : widest) / 2};
}

/* Reports progress if that is due. False once the fetch has been stopped. */
static bool carry_on(download *d, const char *source) {
    if (d->progress && rumor_clock_ms() >= d->report_at_ms) {
        d->report_at_ms = rumor_clock_ms() + TICK_MS;
        d->progress(d->context, d->done, d->id->size, source);
    }
    return !*d->fetcher->stop;
}

/* ---- The disk ---- */

static void begin_hash(download *d) {
    crypto_generichash_init(&d->hash, NULL, 0, RUMOR_FILE_HASH_BYTES);
    d->done = 0;
}

static bool is_whole_and_right(const download *d) {
    unsigned char hash[RUMOR_FILE_HASH_BYTES];
    crypto_generichash_state state = d->hash;
    crypto_generichash_final(&state, hash, sizeof hash);
    return d->done == d->id->size && !memcmp(hash, d->id->hash, sizeof hash);
}

/* Hashes what a file already holds, for as long as it can be read. */
static void take_stock(download *d, int fd) {
    unsigned char buffer[1 << 16];
    begin_hash(d);
    for (ssize_t got; carry_on(d, "") && d->done < d->id->size; d->done += (size_t)got) {
        got = pread(fd, buffer, rumor_min(sizeof buffer, d->id->size - d->done), (off_t)d->done);
        if (got <= 0)
            return;
        crypto_generichash_update(&d->hash, buffer, (size_t)got);
    }
}

static bool is_already_there(download *d, const char *path) {
    struct stat about;
    if (stat(path, &about) || !S_ISREG(about.st_mode) || (uint64_t)about.st_size != d->id->size)
        return false;
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    take_stock(d, fd);
    close(fd);
    return is_whole_and_right(d);
}

static rumor_status append(download *d, rumor_span bytes, rumor_error *err) {
    for (size_t written = 0; written < bytes.size;) {
        ssize_t put = TEMP_FAILURE_RETRY(
            pwrite(d->fd, bytes.data + written, bytes.size - written, (off_t)(d->done + written)));
        if (put < 0)
            return rumor_file_fail(err, RUMOR_FAILED, "write", d->part);
        written += (size_t)put;
    }
    crypto_generichash_update(&d->hash, (const unsigned char *)bytes.data, bytes.size);
    d->done += bytes.size;
    return RUMOR_OK;
}

/* ---- The network ---- */

static rumor_visit *call_on(const download *d, const char *address) {
    rumor_address name, answers[MOST_ANSWERS];
    size_t count;
    rumor_error ignored;
    if (rumor_address_parse(address, &name, &ignored) != RUMOR_OK ||
        rumor_address_resolve(&name, answers, MOST_ANSWERS, &count, &ignored) != RUMOR_OK)
        return NULL;
    const rumor_address *numeric = &answers[d->laps % count];
    if (!rumor_address_may_dial(numeric, d->fetcher->loopback_only))
        return NULL;
    return rumor_visit_open(&d->fetcher->visitor, numeric);
}

/* Spaces the requests out to the bandwidth. The loop below may be a tick late. */
static bool may_ask(download *d) {
    double now_ms = (double)rumor_clock_ms();
    if (!d->fetcher->bandwidth)
        return true;
    if (now_ms < d->ask_at_ms)
        return false;
    d->ask_at_ms = fmax(d->ask_at_ms, now_ms - TICK_MS) +
                   rumor_wire_ms(RUMOR_FILE_CHUNK, d->fetcher->bandwidth);
    return true;
}

/* Reads from one source until the file is whole or the source fails. Only the disk is an error. */
static rumor_status read_from(download *d, rumor_visit *visit, const file_source *source,
                              rumor_error *err) {
    rumor_span hash = {(const char *)d->id->hash, sizeof d->id->hash};
    uint64_t size = d->id->size, asked = d->done, window = LEAST_WINDOW;
    terms allowed = {.most_window = RUMOR_FILE_WINDOW};
    uint64_t moved_ms = rumor_clock_ms(), ask_members_at_ms = 0;
    while (d->done < size && carry_on(d, source->address)) {
        if (rumor_clock_ms() >= ask_members_at_ms) {
            ask_members_at_ms = rumor_clock_ms() + ASK_MEMBERS_MS;
            rumor_visit_send(visit,
                             (rumor_message){.type = RUMOR_MSG_ASK_SNAPSHOT, .to = source->member});
        }
        if (asked == d->done) /* Nothing is awaited. */
            moved_ms = rumor_clock_ms();
        for (; asked < rumor_min(size, d->done + window * RUMOR_FILE_CHUNK) && may_ask(d);
             asked += RUMOR_FILE_CHUNK)
            rumor_visit_send(visit, (rumor_message){.type = RUMOR_MSG_ASK_FILE,
                                                    .to = source->member,
                                                    .ask_file = {hash, asked}});

        const rumor_message *answer = rumor_visit_receive(visit, TICK_MS);
        uint64_t waited_ms = rumor_clock_ms() - moved_ms;
        if (!answer && waited_ms > d->patience_ms + allowed.delay_ms +
                                       FIRST_ROUND_TRIPS * d->fetcher->round_trip_ms) {
            d->met_silence = true;
            break;
        }
        if (!answer)
            continue;
        if (answer->type == RUMOR_MSG_SNAPSHOT) {
            learn_sources(d->fetcher, source, answer);
            allowed = read_terms(d->fetcher, answer);
            if (allowed.is_outdone && !d->laps) /* The others get one turn first. */
                break;
            continue;
        }
        if (answer->type == RUMOR_MSG_BUSY ||
            (answer->type == RUMOR_MSG_FILE && answer->file.bytes.size))
            d->hoped_ms = rumor_clock_ms();
        if (answer->type != RUMOR_MSG_FILE || answer->file.offset != d->done ||
            answer->file.bytes.size != rumor_min(RUMOR_FILE_CHUNK, size - d->done))
            break;
        RUMOR_TRY(append(d, answer->file.bytes, err));
        *d->fetcher->received += answer->file.bytes.size;
        window = rumor_min(window + 1, allowed.most_window);
        window = source->member ? rumor_min(window, RELAYED_WINDOW) : window;
        d->patience_ms = rumor_clamp(rumor_max(4 * waited_ms, d->patience_ms * 7 / 8),
                                     LEAST_PATIENCE_MS, MOST_PATIENCE_MS);
        moved_ms = rumor_clock_ms();
    }
    return RUMOR_OK;
}

static rumor_status try_current_source(download *d, rumor_error *err) {
    const file_source *source = &d->fetcher->sources[d->fetcher->current];
    rumor_visit *visit = d->spoiled[d->fetcher->current] ? NULL : call_on(d, source->address);
    rumor_status status = visit ? read_from(d, visit, source, err) : RUMOR_OK;
    rumor_visit_close(visit);
    return status;
}

/* Every source has had a turn, and none gave a byte. */
static rumor_status end_lap(download *d, rumor_error *err) {
    const rumor_fetcher *fetcher = d->fetcher;
    if (!memchr(d->spoiled, false, fetcher->source_count))
        return rumor_fail(err, RUMOR_FAILED, "no member has a copy with the right hash");
    if (rumor_clock_ms() - d->hoped_ms >= fetcher->give_up_ms)
        return rumor_fail(err, RUMOR_FAILED, "no member in reach has a copy with the right hash");
    if (d->met_silence) /* It may have been a slow link. */
        d->patience_ms = rumor_min(2 * d->patience_ms, MOST_PATIENCE_MS);
    d->met_silence = false;
    d->laps++;
    for (size_t i = 0; i < LAP_REST_MS / TICK_MS && carry_on(d, ""); i++)
        uv_sleep(TICK_MS);
    return RUMOR_OK;
}

static rumor_status gather(download *d, rumor_error *err) {
    rumor_fetcher *fetcher = d->fetcher;
    size_t idle_turns = 0, mismatches = 0;
    d->hoped_ms = rumor_clock_ms();
    while (!is_whole_and_right(d) && carry_on(d, "")) {
        uint64_t before = d->done;
        if (d->done < d->id->size)
            RUMOR_TRY(try_current_source(d, err));
        if (is_whole_and_right(d) || *fetcher->stop)
            break;
        if (d->done == d->id->size) {
            d->spoiled[fetcher->current] |= before == 0; /* Or the fault may be another's. */
            begin_hash(d);
            if (ftruncate(d->fd, 0))
                return rumor_file_fail(err, RUMOR_FAILED, "empty", d->part);
            if (++mismatches == MOST_MISMATCHES)
                return rumor_fail(err, RUMOR_FAILED, "%d copies had the wrong hash",
                                  MOST_MISMATCHES);
        }
        idle_turns = d->done > before ? 0 : idle_turns + 1;
        if (idle_turns >= fetcher->source_count) {
            idle_turns = 0;
            RUMOR_TRY(end_lap(d, err));
        }
        fetcher->current = (fetcher->current + 1) % fetcher->source_count;
    }
    return RUMOR_OK;
}

static rumor_status fill_and_rename(download *d, const char *path, bool *complete,
                                    rumor_error *err) {
    take_stock(d, d->fd);
    if (gather(d, err) != RUMOR_OK)
        return rumor_wrap(err, "fetching %s", path);
    if (!is_whole_and_right(d))
        return RUMOR_OK;
    if (ftruncate(d->fd, (off_t)d->done) || fsync(d->fd) || rename(d->part, path))
        return rumor_file_fail(err, RUMOR_FAILED, "write", path);
    *complete = true;
    return RUMOR_OK;
}

static rumor_status fetch_part(download *d, const char *path, bool *complete, rumor_error *err) {
    if (snprintf(d->part, sizeof d->part, "%s.part", path) >= (int)sizeof d->part)
        return rumor_fail(err, RUMOR_BAD_INPUT, "the path is too long: %s", path);
    if (d->id->size > RUMOR_MAX_COUNT || !d->fetcher->source_count)
        return rumor_fail(err, RUMOR_BAD_INPUT, "cannot fetch %s: %s", path,
                          d->fetcher->source_count ? "it is over 64 TiB" : "there is no seed");
    if ((d->fd = open(d->part, O_RDWR | O_CREAT | O_CLOEXEC, 0666)) < 0)
        return rumor_file_fail(err, RUMOR_FAILED, "create", d->part);
    rumor_status status = fill_and_rename(d, path, complete, err);
    if (!*complete && lseek(d->fd, 0, SEEK_END) == 0)
        unlink(d->part);
    close(d->fd);
    return status;
}

rumor_status rumor_fetch(rumor_fetcher *fetcher, const char *path, const rumor_file_id *id,
                         rumor_fetch_progress *progress, void *context, bool *complete,
                         rumor_error *err) {
    download d = {.fetcher = fetcher,
                  .id = id,
                  .progress = progress,
                  .context = context,
                  .patience_ms = LEAST_PATIENCE_MS};
    *complete = is_already_there(&d, path);
    if (!*complete && !*fetcher->stop)
        RUMOR_TRY(fetch_part(&d, path, complete, err));
    d.report_at_ms = 0;
    carry_on(&d, "");
    return RUMOR_OK;
}
