/* Feeds frames to a member of a running simulated cluster. Random bytes rarely get past the job's
 * digest, so whatever decodes is addressed properly and sent again: that reaches the handlers with
 * everything that a member holding the key could say. */
#include <stdlib.h>
#include <string.h>

#include "gossip/sim/world.h"
#include "gossip/wire/digest.h"

static void address_properly(rumor_message *message, rumor_record *records,
                             const rumor_world *world) {
    static const char job[] = "the job";
    message->job = rumor_digest(job, sizeof job - 1);
    message->to = 0;
    if (message->from < 3)
        message->from = rumor_world_node(world, message->from).facts.id;
    rumor_branch own = rumor_world_node(world, 0).facts.rounds.branch;
    if (message->branch.lineage == 1)
        message->branch.lineage = own.lineage;
    if (message->type == RUMOR_MSG_WANT && message->want.item.history == 1)
        message->want.item.history = own.history;
    for (size_t i = 0; i < message->record_count; i++)
        if (records[i].id <= 3)
            records[i].id = rumor_world_node(world, records[i].id - 1).facts.id;
}

/* A chunk reaches these only under a download's random serial. */
static void read_as_items(rumor_span bytes) {
    rumor_round_plan plan = rumor_plan_empty(RUMOR_BUDGET_SAMPLES, 0);
    rumor_traits traits = {.parameters = 1, .trainable = 1, .batch = 1};
    if (rumor_plan_read(&plan, bytes)) {
        rumor_schedule_orders(&plan, &traits, 1);
        rumor_schedule_round(&plan, &traits);
    }
    rumor_round_plan_free(&plan);
    char *copy = malloc(bytes.size + 1);
    if (copy)
        rumor_delta_release(rumor_delta_read(memcpy(copy, bytes.data, bytes.size), bytes.size));
    static float sum[5000];
    rumor_decode_add(&(rumor_decoder){.input = bytes}, sum, RUMOR_COUNT(sum), 0);
    rumor_decode_add_exact(&(rumor_decoder){.input = bytes}, sum, RUMOR_COUNT(sum), 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static rumor_record records[RUMOR_MAX_RECORDS];
    static char frame[2 * RUMOR_MAX_FRAME];
    rumor_message message;
    if (size)
        read_as_items((rumor_span){(const char *)data, size});
    if (rumor_wire_decode((rumor_span){(const char *)data, size}, &message, records) !=
        RUMOR_WIRE_OK)
        return 0;

    rumor_world *world = rumor_world_new(&(rumor_world_config){
        .nodes = 3, .latency_ms = 5, .budget = 9000, .exchange_every = 1, .has_liars = true});
    for (size_t i = 0; world && i < 3; i++)
        rumor_world_start(world, i, (rumor_sim_node_config){.founds = i == 0});
    if (!world || !rumor_world_run_until(world, rumor_world_all_see_all, 1000))
        abort();
    address_properly(&message, records, world);
    rumor_span again = {frame, rumor_wire_encode(&message, frame, sizeof frame)};
    if (rumor_wire_decode(again, &message, records) != RUMOR_WIRE_OK)
        abort();
    rumor_world_inject(world, 1, 0, again);
    rumor_world_run_until(world, NULL, 300);
    if (rumor_world_look(world).broken)
        abort();
    rumor_world_free(world);
    return 0;
}
