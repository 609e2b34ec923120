/* Feeds the readers of invitations and of `admissions`, and a member of a simulated cluster with
 * keys. A checksum or a signature would stop nearly all inputs at the door, so each is also given
 * one that fits: that reaches all that an invited member could say. */
#include <sodium.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/util.h"
#include "gossip/identity/envelope.h"
#include "gossip/sim/world.h"
#include "gossip/wire/digest.h"
#include "node/store/admissions.h"

static void read_as_invitation(rumor_span input) {
    static char text[8192], bytes[4096];
    rumor_invitation invitation;
    rumor_error err;
    rumor_span_copy(input, text, sizeof text);
    rumor_invitation_parse(text, &invitation, &err);

    size_t size = rumor_min(input.size, sizeof bytes - sizeof(uint64_t));
    uint64_t digest = rumor_digest(input.data, size);
    memcpy(mempcpy(bytes, input.data, size), &digest, sizeof digest);
    char *body = stpcpy(text, RUMOR_INVITATION_MARK "1-");
    sodium_bin2base64(body, sizeof text - 32, (unsigned char *)bytes, size + sizeof digest,
                      sodium_base64_VARIANT_ORIGINAL_NO_PADDING);
    if (rumor_invitation_parse(text, &invitation, &err) != RUMOR_OK)
        return;
    rumor_invitation_format(&invitation, text);
    if (rumor_invitation_parse(text, &invitation, &err) != RUMOR_OK)
        abort();
}

static char folder[] = "/tmp/rumor-fuzz-XXXXXX";

static void remove_folder(void) {
    unlink(rumor_admissions_path(folder).text);
    rmdir(folder);
}

static void read_as_admissions(rumor_span input) {
    static bool has_folder;
    static rumor_identity own;
    if (!has_folder && (!mkdtemp(folder) || atexit(remove_folder)))
        abort();
    if (!has_folder)
        own = rumor_world_identity(0);
    has_folder = true;
    FILE *file = fopen(rumor_admissions_path(folder).text, "wb");
    if (!file || fwrite(input.data, 1, input.size, file) != input.size || fclose(file))
        abort();
    rumor_admissions *admissions;
    rumor_admissions_read(folder, &own, "b", &admissions, &(rumor_error){0});
    free(admissions);
}

/* Records with an even id become the sender's own, properly signed. */
static rumor_span sign_as_member(rumor_message message, rumor_record *records) {
    static char frame[RUMOR_MAX_FRAME], signatures[RUMOR_MAX_RECORDS][RUMOR_SIGNATURE_BYTES];
    static rumor_identity sender;
    if (!sender.badge_size)
        sender = rumor_world_identity(9);
    message.from = rumor_identity_begin(&sender, 1);
    message.job = message.job == 1 ? 1 : rumor_digest("the job", strlen("the job"));
    for (size_t i = 0; i < message.record_count; i++) {
        if (records[i].id % 2)
            continue;
        records[i].id = message.from;
        records[i].badge = rumor_identity_badge(&sender);
        records[i].name = rumor_badge_name(records[i].badge);
        rumor_record_sign(&sender, &records[i], signatures[i]);
        records[i].signature = (rumor_span){signatures[i], RUMOR_SIGNATURE_BYTES};
    }
    return (rumor_span){frame, rumor_envelope_close(&sender, (rumor_sealing){0}, message, frame)};
}

static void send_to_cluster(rumor_span input) {
    static rumor_record records[RUMOR_MAX_RECORDS];
    rumor_message message;
    if (rumor_wire_decode(input, &message, records) != RUMOR_WIRE_OK)
        return;
    rumor_world *world = rumor_world_new(&(rumor_world_config){
        .nodes = 2, .latency_ms = 5, .budget = 9000, .has_keys = true, .has_liars = true});
    if (!world)
        abort();
    rumor_world_start(world, 0, (rumor_sim_node_config){.founds = true});
    rumor_world_start(world, 1, (rumor_sim_node_config){.is_relay = true});
    rumor_world_run_until(world, NULL, 50);
    rumor_span as_member = sign_as_member(message, records);
    for (size_t to = 0; to < 2; to++) {
        rumor_world_inject(world, 1 - to, to, input);
        rumor_world_inject(world, 1 - to, to, as_member);
    }
    rumor_world_run_until(world, NULL, 100);
    if (rumor_world_look(world).broken || rumor_world_node(world, 1).is_put_out)
        abort();
    rumor_world_free(world);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    rumor_span input = {size ? (const char *)data : "", size};
    read_as_invitation(input);
    read_as_admissions(input);
    send_to_cluster(input);
    return 0;
}
