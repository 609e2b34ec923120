/* Invitations, revocations, and what a member tries under another's name. */
#include <string.h>

#include "base/util.h"
#include "gossip/exchange/signatures.h"
#include "gossip/exchange/tree.h"
#include "gossip/identity/envelope.h"
#include "gossip/net/invitation.h"
#include "gossip/wire/digest.h"
#include "tests/gossip/clusters.h"

TestSuite(identity, .timeout = 600);

static rumor_error err;

Test(identity, an_invitation_survives_mail_and_any_changed_digit_is_noticed) {
    static char text[RUMOR_INVITATION_TEXT], mailed[8 * RUMOR_INVITATION_TEXT] = "Hello.\r\n";
    rumor_invitation sent, got;
    cr_assert_eq(rumor_invitation_issue(&(rumor_key){{1}}, "Zürich Süd", &sent, &err), RUMOR_OK);
    memset(sent.seeds, 'a', sizeof sent.seeds - 1);
    rumor_invitation_format(&sent, text);
    cr_assert_eq(rumor_invitation_parse(text, &got, &err), RUMOR_OK, "the largest: %s",
                 err.message);
    strcpy(sent.seeds, "a.example:7600,[::1]:1");
    rumor_invitation_format(&sent, text);
    char *body = strstr(text, "-1-") + 3,
         *end = mempcpy(mailed + strlen(mailed), text, (size_t)(body - text));
    for (size_t i = 0; body[i]; i++)
        end += sprintf(end, i % 17 ? "%c" : "=\r\n> > \xc2\xa0%c", body[i]);
    cr_assert_eq(rumor_invitation_parse(mailed, &got, &err), RUMOR_OK, "%s", err.message);
    cr_assert(!strcmp(got.name, sent.name) && !strcmp(got.seeds, sent.seeds));
    cr_assert_arr_eq(&got.keyring.curve, &sent.keyring.curve, sizeof got.keyring.curve);
    for (char *at = body; *at != '.'; at++) {
        char digit = *at;
        *at = digit == 'A' ? 'Q' : 'A';
        cr_assert_eq(rumor_invitation_parse(text, &got, &err), RUMOR_BAD_INPUT);
        cr_assert(strstr(err.message, "damaged"), "%s", err.message);
        *at = digit;
    }
}

static rumor_world *invited(size_t nodes, unsigned seed) {
    rumor_world_config config = lan(nodes, seed);
    config.has_keys = true;
    return form_all(config);
}

static size_t members(const rumor_world *world, size_t index) {
    return rumor_world_node(world, index).view.members;
}

Test(identity, a_revoked_member_is_out_everywhere_at_once_and_the_job_goes_on) {
    FOR_SEEDS_UP_TO(5) {
        size_t nodes = 4 * seed - 1;
        rumor_world *world = invited(nodes, seed);
        pass(world, 20 * SECOND);
        rumor_world_revoke(world, 1, 2);
        pass(world, 2 * SECOND);
        cr_assert(rumor_world_node(world, 2).is_put_out && !rumor_world_node(world, 2).running);
        cr_assert(rumor_world_all_see_all(world), "seed %u", seed);
        uint64_t before = rumor_world_node(world, 0).view.exchanges;
        pass(world, 3 * SECOND);
        cr_assert_gt(rumor_world_node(world, 0).view.exchanges, before, "seed %u", seed);
        finish(world, seed);
    }
}

Test(identity, a_revocation_holds_across_a_partition_and_restarts) {
    FOR_SEEDS_UP_TO(5) {
        rumor_world *world = invited(5, seed);
        rumor_world_crash(world, 4);
        rumor_world_split(world, 2, false);
        pass(world, 20 * SECOND);
        rumor_world_revoke(world, 0, 4);
        rumor_world_crash(world, 0);
        rumor_world_start(world, 0, (rumor_sim_node_config){0});
        rumor_world_start(world, 4, (rumor_sim_node_config){.seed = 3});
        pass(world, 5 * SECOND);
        cr_assert_eq(members(world, 3), 3, "that side has not heard, seed %u", seed);
        rumor_world_split(world, 0, false);
        pass(world, 10 * SECOND);
        cr_assert(rumor_world_node(world, 4).is_put_out, "seed %u", seed);
        cr_assert(rumor_world_all_see_all(world) && members(world, 3) == 4, "seed %u", seed);
        finish(world, seed);
    }
}

Test(identity, nobody_waits_for_a_revoked_site_but_its_unlike_data_is_missed_aloud) {
    FOR_SEEDS_UP_TO(4) {
        rumor_world_config config = lan(3, seed);
        config.has_keys = true;
        config.budget = 60000;
        rumor_world *world = rumor_world_new(&config);
        for (size_t i = 0; i < 3; i++)
            rumor_world_start(world, i, by_label(i, 3));
        pass(world, 4 * SECOND);
        if (seed % 2) { /* The job has paused for it by then. */
            rumor_world_crash(world, 2);
            pass(world, 15 * SECOND);
            cr_assert_eq(rumor_world_node(world, 0).view.phase, RUMOR_PHASE_WAITING);
        }
        rumor_world_revoke(world, 0, 2);
        expect_one_result(world, MINUTE, seed);
        rumor_node_state node = rumor_world_node(world, 1);
        cr_assert(!node.is_cut_short && node.has_doubts && strstr(node.last_warning, "without n2"),
                  "%s, seed %u", node.last_warning, seed);
        finish(world, seed);
    }
}

/* ---- Node 9 is invited, and lies. ---- */

static char frame[RUMOR_MAX_FRAME];

static rumor_span from_liar(rumor_message message, uint64_t claimed_id) {
    rumor_identity liar = rumor_world_identity(9);
    uint64_t id = rumor_identity_begin(&liar, 1);
    message.from = claimed_id ? claimed_id : id;
    message.job = rumor_digest("the job", strlen("the job"));
    return (rumor_span){frame, rumor_envelope_close(&liar, (rumor_sealing){0}, message, frame)};
}

static void expect_rejection(rumor_world *world, rumor_span forged, const char *words) {
    uint64_t warnings = rumor_world_node(world, 1).warnings;
    rumor_world_inject(world, 2, 1, forged);
    pass(world, 11 * SECOND);
    rumor_node_state node = rumor_world_node(world, 1);
    cr_assert(node.warnings == warnings + 1 && strstr(node.last_warning, words), "%s",
              node.last_warning);
    cr_assert(node.view.members == 3 && node.view.budget == 1000000);
}

Test(identity, a_record_an_order_or_a_revocation_under_anothers_name_is_rejected) {
    rumor_world_config config = lan(3, 1);
    config.has_keys = true;
    config.budget = 1000000;
    rumor_world *world = form_all(config);
    uint64_t victim = rumor_world_node(world, 2).facts.id;
    rumor_identity liar = rumor_world_identity(9), copied = rumor_world_identity(2);
    rumor_identity_begin(&liar, 2);
    uint64_t liars_id = rumor_digest(liar.badge, liar.badge_size);
    const rumor_record forgeries[] = {
        {.id = liars_id, .badge = rumor_identity_badge(&liar)},
        {.id = rumor_identity_begin(&copied, 3), .badge = rumor_identity_badge(&copied)},
        {.id = victim,
         .incarnation = 99,
         .state = RUMOR_LEFT,
         .has_left = true,
         .badge = rumor_identity_badge(&liar)},
        {.id = 5},
    };
    for (size_t i = 0; i < RUMOR_COUNT(forgeries); i++) {
        char signature[RUMOR_SIGNATURE_BYTES];
        rumor_record record = forgeries[i];
        record.name = rumor_span_of("n2");
        rumor_record_sign(&liar, &record, signature);
        record.signature = (rumor_span){signature, sizeof signature};
        expect_rejection(
            world,
            from_liar(
                (rumor_message){.type = RUMOR_MSG_PING, .records = &record, .record_count = 1}, 0),
            "a record under the name n2, which is forged; it came from n9");
    }
    expect_rejection(world,
                     from_liar((rumor_message){.type = RUMOR_MSG_PING, .budget = 2000000}, victim),
                     "a message under the name n2");
    rumor_revocation revocation = rumor_revocation_make(&liar, "n2");
    expect_rejection(world,
                     from_liar((rumor_message){.type = RUMOR_MSG_REVOCATIONS,
                                               .revocations.list = {(const char *)&revocation,
                                                                    sizeof revocation}},
                               0),
                     "a revocation of n2");
    rumor_message bare = {.type = RUMOR_MSG_PING,
                          .from = victim,
                          .budget = 2000000,
                          .job = rumor_digest("the job", strlen("the job"))};
    expect_rejection(world, (rumor_span){frame, rumor_wire_encode(&bare, frame, sizeof frame)},
                     "malformed");

    rumor_record gone = {.id = victim, .incarnation = 0, .state = RUMOR_LEFT};
    for (; gone.incarnation < 5; gone.incarnation++) {
        rumor_world_inject(
            world, 2, 1,
            from_liar((rumor_message){.type = RUMOR_MSG_PING, .records = &gone, .record_count = 1},
                      0));
        pass(world, 1);
        cr_assert_eq(members(world, 1), 3, "its word that n2 has left was taken on trust");
    }
    finish(world, 1);
}

/* ---- Three groups, joined by hand, so that a test can say what a delta holds. ---- */

static rumor_group *groups[3];
static char warning[512];
static struct {
    size_t to, size;
    rumor_route origin;
    char bytes[4096];
} post[256];
static size_t posted;

static void put_in_post(void *context, const rumor_route *route, rumor_span bytes) {
    size_t from = (size_t)((rumor_group **)context - groups);
    cr_assert(posted < RUMOR_COUNT(post) && bytes.size <= sizeof post->bytes);
    post[posted].to = route->caller ? route->caller - 1 : (size_t)(route->address[0] - '0');
    post[posted].origin =
        (rumor_route){.caller = route->caller ? 0 : from + 1, .address = {(char)('0' + from)}};
    memcpy(post[posted].bytes, bytes.data, post[posted].size = bytes.size);
    posted++;
}

static void keep_warning(void *context, const rumor_notice *notice) {
    (void)context;
    if (notice->kind == RUMOR_NOTICE_WARNING)
        snprintf(warning, sizeof warning, "%s", notice->text);
}

static void introduce_groups(void) {
    static rumor_record records[RUMOR_MAX_RECORDS];
    for (size_t i = 0; i < 3; i++) {
        rumor_identity identity = rumor_world_identity(i + 1);
        groups[i] = rumor_group_new(&(rumor_group_config){.name = (char[]){'n', (char)('1' + i), 0},
                                                          .addresses = (char[]){(char)('0' + i), 0},
                                                          .seeds = (const char *[]){"0"},
                                                          .seed_count = i > 0,
                                                          .identity = &identity,
                                                          .context = &groups[i],
                                                          .send = put_in_post,
                                                          .notify = keep_warning},
                                    i + 1);
        cr_assert_eq(rumor_group_start(groups[i], rumor_span_of("job"), &err), RUMOR_OK);
        rumor_group_begin_step(groups[i], 1);
        rumor_group_tick(groups[i]);
    }
    rumor_inbound in;
    for (size_t i = 0; i < posted; i++)
        rumor_group_receive(groups[post[i].to], (rumor_span){post[i].bytes, post[i].size},
                            &post[i].origin, &in, records);
    cr_assert_eq(rumor_group_census(groups[0]).live, 2);
}

/* Node 2 gives node 0 a delta as node 1's. True if node 0 takes it. */
static bool passes_on(const rumor_round_plan *plan, rumor_span bytes) {
    rumor_tree tree;
    uint64_t passer = rumor_group_self(groups[2])->id;
    cr_assert(rumor_tree_open(&tree, plan, rumor_group_self(groups[0])->id, 10));
    rumor_part *part = tree.levels[0].parts;
    while (tree.order[part->low] != rumor_group_self(groups[1])->id)
        part++;
    rumor_download_begin(&part->download, groups[0], passer, (rumor_item){0}, tree.most_bytes);
    rumor_inbound in = {{.type = RUMOR_MSG_CHUNK,
                         .from = passer,
                         .chunk = {part->download.serial, 0, bytes.size, bytes}},
                        &(rumor_route){0},
                        .invitee = "n3"};
    cr_assert(rumor_tree_take(&tree, groups[0], &in));
    bool is_taken = part->delta != NULL;
    rumor_tree_close(&tree);
    return is_taken;
}

Test(identity, a_delta_is_passed_on_only_as_its_maker_signed_it_for_that_round) {
    introduce_groups();
    rumor_round_plan plan = rumor_plan_empty(RUMOR_BUDGET_SAMPLES, 1);
    for (size_t i = 0; i < 3; i++)
        rumor_table_put(&plan.seats, rumor_group_self(groups[i])->id);
    rumor_round_report report = rumor_report_empty();
    rumor_delta *delta = rumor_delta_make(&report, strdup("values"), 6);
    rumor_delta_sign(delta, groups[1], &plan);
    cr_assert(passes_on(&plan, delta->bytes) && !*warning);
    plan.head.history++;
    cr_assert_not(passes_on(&plan, delta->bytes));
    cr_assert(strstr(warning, "a delta under the name n2, which is forged; it came from n3"), "%s",
              warning);
    plan.head.history--;
    *(char *)delta->bytes.data ^= 1;
    cr_assert_not(passes_on(&plan, delta->bytes));
    rumor_delta_sign(delta, groups[2], &plan);
    cr_assert_not(passes_on(&plan, delta->bytes));
    rumor_delta_release(delta);
    rumor_round_plan_free(&plan);
    for (size_t i = 0; i < 3; i++)
        rumor_group_free(groups[i]);
}
