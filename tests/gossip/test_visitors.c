/* What those who are not members can ask for, over real sockets: files, and the snapshot. */
#include <criterion/criterion.h>
#include <ftw.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/random.h"
#include "base/util.h"
#include "gossip/files/fetch.h"
#include "gossip/net/transport.h"
#include "gossip/peer/peer.h"
#include "gossip/wire/digest.h"

/* More than can be in flight at once, and no multiple of anything. */
enum { SIZE = (RUMOR_FILE_WINDOW + 12) * RUMOR_FILE_CHUNK + 5 };

static const rumor_key key = {{7}};
static char folder[] = "/tmp/rumor-test-XXXXXX";
static rumor_error err;
static uint64_t cap; /* Of the peers that are opened from now on. */

static void enter_folder(void) {
    cr_assert(mkdtemp(folder) && !chdir(folder));
}

static int remove_entry(const char *path, const struct stat *about, int type, struct FTW *place) {
    (void)about, (void)type, (void)place;
    return remove(path);
}

static void remove_folder(void) {
    nftw(folder, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
}

TestSuite(visitors, .init = enter_folder, .fini = remove_folder, .timeout = 600);

static rumor_file_id write_file(const char *path, size_t size, uint64_t seed) {
    FILE *file = fopen(path, "wb");
    rumor_random random = {seed};
    for (size_t i = 0; i < size; i += 8)
        fwrite(&(uint64_t){rumor_random_next(&random)}, 1, rumor_min(8, size - i), file);
    rumor_file_id id;
    cr_assert(!fclose(file) && rumor_file_identify(path, &id, &err) == RUMOR_OK);
    return id;
}

static void ignore(void *context, const rumor_notice *notice) {
    (void)context, (void)notice;
}

static rumor_peer *open_peer(const char *name, const rumor_peer *seed) {
    const char *address = seed ? rumor_peer_address(seed) : NULL;
    rumor_peer_config config = {.name = name,
                                .listen = "127.0.0.1:0",
                                .seeds = &address,
                                .seed_count = seed != NULL,
                                .key = &key,
                                .bandwidth = cap,
                                .notify = ignore};
    rumor_peer *peer;
    rumor_finding finding;
    cr_assert_eq(rumor_peer_open(&config, &peer, &err), RUMOR_OK, "%s", err.message);
    cr_assert(!seed || rumor_peer_find_job(peer, &finding, &err) == RUMOR_OK);
    return peer;
}

static size_t count_members(rumor_peer *peer) {
    rumor_cluster_snapshot *snapshot = rumor_peer_snapshot(peer);
    size_t count = snapshot->count;
    free(snapshot);
    return count;
}

/* Offers `path`, unless that is NULL, and returns once its seed knows it. */
static rumor_peer *member(const char *name, rumor_peer *seed, const char *path,
                          const rumor_file_id *id) {
    static uint64_t sites;
    rumor_peer *peer = open_peer(name, seed);
    size_t before = seed ? count_members(seed) : 0;
    cr_assert(!path || rumor_peer_offer(peer, path, id, &err) == RUMOR_OK, "%s", err.message);
    /* Nobody polls it, so it needs no weights. */
    rumor_job job = {.description = rumor_span_of("job"),
                     .traits = {.parameters = 1, .trainable = 1, .batch = 1},
                     .budget = 1000,
                     .start = seed ? RUMOR_START_JOIN : RUMOR_START_FOUND,
                     .site = ++sites,
                     .rows = 1};
    cr_assert_eq(rumor_peer_start(peer, &job, &(rumor_store){0}, &err), RUMOR_OK);
    while (seed && count_members(seed) == before)
        uv_sleep(5);
    return peer;
}

static void expect_fetch(rumor_peer *peer, const rumor_file_id *id, rumor_fetch_progress *progress,
                         void *context) {
    bool complete;
    rumor_file_id got;
    cr_assert_eq(rumor_peer_fetch(peer, "copy", id, progress, context, &complete, &err), RUMOR_OK,
                 "%s", err.message);
    cr_assert(complete && rumor_file_identify("copy", &got, &err) == RUMOR_OK);
    cr_assert_arr_eq(&got, id, sizeof got);
    cr_assert(access("copy.part", F_OK));
}

static void close_all(rumor_peer *a, rumor_peer *b, rumor_peer *c) {
    rumor_peer_close(a);
    rumor_peer_close(b);
    rumor_peer_close(c);
}

Test(visitors, the_hash_is_blake2b_256) {
    FILE *file = fopen("abc", "w");
    rumor_file_id id;
    cr_assert(fputs("abc", file) >= 0 && !fclose(file));
    cr_assert(rumor_file_identify("abc", &id, &err) == RUMOR_OK && id.size == 3);
    cr_assert_arr_eq(id.hash, "\xbd\xdd\x81\x3c\x63\x42\x39\x72", 8); /* From `b2sum -l 256`. */
}

static void note_progress(void *context, uint64_t done, uint64_t size, const char *source) {
    (void)source;
    cr_assert_leq(done, size);
    *(uint64_t *)context = done;
}

Test(visitors, files_of_any_size_come_from_a_member_that_the_seed_knows) {
    static const size_t sizes[] = {0, 1, RUMOR_FILE_CHUNK, RUMOR_FILE_CHUNK + 1, SIZE};
    rumor_peer *seed = member("a", NULL, NULL, NULL), *holder = member("b", seed, NULL, NULL);
    rumor_peer *joiner = open_peer("c", seed);
    for (size_t i = 0; i < RUMOR_COUNT(sizes); i++) {
        rumor_file_id id = write_file("file", sizes[i], i);
        cr_assert(rumor_peer_offer(holder, "file", &id, &err) == RUMOR_OK && !unlink("file"));
        uint64_t done = UINT64_MAX;
        expect_fetch(joiner, &id, note_progress, &done);
        cr_assert_eq(done, sizes[i]);
    }
    close_all(joiner, holder, seed);
}

/* Dawdles, so that it is called again after the next chunk, until the file is under way. */
static bool is_under_way(uint64_t done) {
    if (done < 2 * RUMOR_FILE_CHUNK)
        uv_sleep(110);
    return done >= 2 * RUMOR_FILE_CHUNK;
}

static void close_source(void *context, uint64_t done, uint64_t size, const char *source) {
    (void)size;
    rumor_peer **victim = context;
    if (*victim && is_under_way(done)) {
        cr_assert_str_eq(source, rumor_peer_address(*victim));
        rumor_peer_close(*victim);
        *victim = NULL;
    }
}

Test(visitors, a_fetch_goes_on_from_another_member_when_its_source_is_gone) {
    rumor_file_id id = write_file("file", SIZE, 1);
    rumor_peer *seed = member("a", NULL, "file", &id), *other = member("b", seed, "file", &id);
    rumor_peer *joiner = open_peer("c", seed);
    expect_fetch(joiner, &id, close_source, &seed);
    cr_assert_null(seed);
    cr_assert_lt(rumor_peer_traffic(other).sent, SIZE - RUMOR_FILE_CHUNK);
    close_all(joiner, other, NULL);
}

Test(visitors, a_source_that_takes_seconds_for_a_chunk_sends_each_once) {
    enum { SMALL = 3 * RUMOR_FILE_CHUNK };
    rumor_file_id id = write_file("file", SMALL, 1);
    cap = RUMOR_FILE_CHUNK / 4;
    rumor_peer *seed = member("a", NULL, "file", &id);
    cap = 0;
    rumor_peer *joiner = open_peer("c", seed);
    expect_fetch(joiner, &id, NULL, NULL);
    cr_assert_lt(rumor_peer_traffic(seed).sent, SMALL + RUMOR_FILE_CHUNK / 2);
    close_all(joiner, seed, NULL);
}

Test(visitors, a_capped_source_serves_only_what_a_wider_one_cannot) {
    rumor_file_id id = write_file("file", SIZE, 1);
    rumor_file_id rare = write_file("rare", 3 * (size_t)RUMOR_FILE_CHUNK, 2);
    cap = 4 * (uint64_t)RUMOR_FILE_CHUNK;
    rumor_peer *seed = member("a", NULL, "file", &id);
    cap = 0;
    rumor_peer *wide = member("b", seed, "file", &id), *joiner = open_peer("c", seed);
    expect_fetch(joiner, &id, NULL, NULL);
    cr_assert_lt(rumor_peer_traffic(seed).sent, 3 * RUMOR_FILE_CHUNK);
    cr_assert_eq(rumor_peer_offer(seed, "rare", &rare, &err), RUMOR_OK);
    expect_fetch(joiner, &rare, NULL, NULL);
    close_all(joiner, wide, seed);
}

static void stop_early(void *context, uint64_t done, uint64_t size, const char *source) {
    (void)size, (void)source;
    if (is_under_way(done))
        rumor_peer_leave(context);
}

Test(visitors, a_stopped_fetch_is_resumed_and_a_whole_file_is_not_fetched_again) {
    rumor_file_id id = write_file("file", SIZE, 1);
    rumor_peer *seed = member("a", NULL, "file", &id), *first = open_peer("b", seed);
    bool complete;
    struct stat part;
    cr_assert_eq(rumor_peer_fetch(first, "copy", &id, stop_early, first, &complete, &err),
                 RUMOR_OK);
    cr_assert(!complete && access("copy", F_OK) && !stat("copy.part", &part) && part.st_size);

    rumor_peer *second = open_peer("c", seed);
    expect_fetch(second, &id, NULL, NULL);
    expect_fetch(second, &id, NULL, NULL);
    cr_assert_lt(rumor_peer_traffic(second).received, SIZE - (size_t)part.st_size + 4096);
    close_all(first, second, seed);
}

Test(visitors, wrong_bytes_are_never_kept) {
    enum { SMALL = 3 * RUMOR_FILE_CHUNK };
    rumor_file_id id = write_file("file", SMALL, 1);
    write_file("changed", SMALL, 2);
    rumor_peer *seed = member("a", NULL, "changed", &id), *joiner = open_peer("c", seed);
    bool complete;
    cr_assert_eq(rumor_peer_fetch(joiner, "copy", &id, NULL, NULL, &complete, &err), RUMOR_FAILED);
    cr_assert_str_eq(err.message, "fetching copy: no member has a copy with the right hash");
    cr_assert(access("copy", F_OK) && access("copy.part", F_OK));

    rumor_peer *honest = member("b", seed, "file", &id);
    for (size_t stale = 1000; stale < 2 * SMALL; stale += SMALL) {
        write_file("copy", SMALL, 3);
        write_file("copy.part", stale, 4);
        expect_fetch(joiner, &id, NULL, NULL);
    }
    close_all(joiner, honest, seed);
}

Test(visitors, a_fetch_gives_up_on_a_file_that_nobody_has) {
    static rumor_fetcher fetcher;
    static atomic_bool stop;
    static _Atomic uint64_t received;
    rumor_peer *seed = member("a", NULL, NULL, NULL);
    rumor_keyring keys = rumor_keyring_of(&key);
    fetcher = (rumor_fetcher){
        .visitor = rumor_visitor_make(zmq_ctx_new(), &keys), .stop = &stop, .received = &received};
    rumor_fetcher_add_source(&fetcher, rumor_peer_address(seed));
    bool complete;
    cr_assert_eq(
        rumor_fetch(&fetcher, "copy", &(rumor_file_id){.size = 9}, NULL, NULL, &complete, &err),
        RUMOR_FAILED);
    cr_assert(strstr(err.message, "no member in reach"), "%s", err.message);
    zmq_ctx_term(fetcher.visitor.context);
    rumor_peer_close(seed);
}

Test(visitors, any_member_shows_the_cluster_to_whoever_has_the_key) {
    rumor_peer *a = member("a", NULL, NULL, NULL), *b = member("b", a, NULL, NULL);
    rumor_peer_publish(b, &(rumor_summary){.device = "abacus", .loss = 0.5});
    rumor_cluster_snapshot *snapshot = NULL;
    do {
        free(snapshot);
        uv_sleep(50);
        cr_assert_eq(rumor_ask_for_snapshot(rumor_peer_address(a), &key, &snapshot, &err),
                     RUMOR_OK);
        cr_assert_eq(snapshot->count, 2); /* Asking makes nobody a member. */
    } while (!snapshot->nodes[1].has_summary);
    const rumor_member_snapshot *other = &snapshot->nodes[1];
    cr_assert(!strcmp(snapshot->nodes[0].name, "a") && !strcmp(other->name, "b"));
    cr_assert_str_eq(other->address, rumor_peer_address(b));
    cr_assert(!strcmp(other->summary.device, "abacus") && other->summary.loss == 0.5);
    cr_assert(other->summary.members == 2 && other->summary.bytes_sent > 0);
    free(snapshot);

    cr_assert_eq(rumor_ask_for_snapshot(rumor_peer_address(a), &(rumor_key){{8}}, &snapshot, &err),
                 RUMOR_REFUSED);
    cr_assert(!snapshot && strstr(err.message, "wrong key"), "%s", err.message);
    close_all(a, b, NULL);
}

Test(visitors, the_snapshot_of_a_large_cluster_comes_in_pages) {
    enum { OTHERS = 600 };
    rumor_peer *a = member("a", NULL, NULL, NULL);
    rumor_keyring keys = rumor_keyring_of(&key);
    rumor_visitor visitor = rumor_visitor_make(zmq_ctx_new(), &keys);
    rumor_address address;
    cr_assert_eq(rumor_address_parse(rumor_peer_address(a), &address, &err), RUMOR_OK);
    rumor_visit *visit = rumor_visit_open(&visitor, &address);
    for (uint64_t n = 1; n <= OTHERS; n++) { /* They only dial out, so nothing dials them. */
        char signature[RUMOR_SIGNATURE_BYTES];
        rumor_record record = {.id = rumor_identity_begin(&keys.identity, n),
                               .site = 100 + n,
                               .dial_out = true,
                               .name = {"x", 1},
                               .badge = rumor_identity_badge(&keys.identity),
                               .signature = {signature, sizeof signature}};
        rumor_record_sign(&keys.identity, &record, signature);
        rumor_visit_send(visit, (rumor_message){.type = RUMOR_MSG_PING,
                                                .job = rumor_digest("job", 3),
                                                .records = &record,
                                                .record_count = 1});
        while (count_members(a) <= n)
            rumor_visit_receive(visit, 10);
    }
    rumor_cluster_snapshot *snapshot;
    cr_assert_eq(rumor_ask_for_snapshot(rumor_peer_address(a), &key, &snapshot, &err), RUMOR_OK);
    cr_assert_eq(snapshot->count, OTHERS + 1);
    for (size_t i = 2; i <= OTHERS; i++)
        cr_assert_gt(snapshot->nodes[i].id, snapshot->nodes[i - 1].id);
    free(snapshot);
    rumor_visit_close(visit);
    zmq_ctx_term(visitor.context);
    rumor_peer_close(a);
}
