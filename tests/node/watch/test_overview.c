/* Snapshots that a few real nodes cannot give: large ones, and those of a broken peer. */
#include <criterion/criterion.h>
#include <stdio.h>

#include "gossip/exchange/job.h"
#include "node/watch/fields.h"
#include "node/watch/history.h"
#include "node/watch/overview.h"

TestSuite(overview, .timeout = 20);

static rumor_cluster_snapshot *snapshot_of(size_t count, size_t first) {
    rumor_cluster_snapshot *snapshot =
        calloc(1, sizeof *snapshot + count * sizeof(rumor_member_snapshot));
    cr_assert(snapshot);
    snapshot->count = count;
    for (size_t i = 0; i < count; i++) {
        rumor_member_snapshot *node = &snapshot->nodes[i];
        *node =
            (rumor_member_snapshot){.id = i, .has_summary = true, .summary = rumor_summary_blank()};
        snprintf(node->name, sizeof node->name, "n%zu", first + i);
        node->summary.phase = RUMOR_PHASE_TRAINING;
        node->summary.loss = 1;
        node->summary.samples_per_s = 10;
    }
    return snapshot;
}

/* Takes the snapshot. */
static json_t *overview_of(rumor_cluster_snapshot *snapshot) {
    json_t *overview = rumor_overview(snapshot);
    cr_assert(overview);
    free(snapshot);
    return overview;
}

static const json_t *node_at(const json_t *overview, size_t index) {
    return json_array_get(json_object_get(overview, "nodes"), index);
}

Test(overview, names_are_clean_unique_and_in_natural_order) {
    rumor_cluster_snapshot *snapshot = snapshot_of(5, 8);
    snprintf(snapshot->nodes[0].name, sizeof snapshot->nodes[0].name, "x\033[2J");
    snprintf(snapshot->nodes[3].name, sizeof snapshot->nodes[3].name, "x\xff[2J");
    snprintf(snapshot->nodes[4].name, sizeof snapshot->nodes[4].name, "x\n[2J");
    snapshot->nodes[0].state = RUMOR_LEFT;
    json_t *overview = overview_of(snapshot);
    const char *names[] = {"n9", "n10", "x?[2J", "x?[2J#0000", "x?[2J#0001"};
    for (size_t i = 0; i < 5; i++)
        cr_assert_str_eq(rumor_field_text(node_at(overview, i), "name"), names[i]);
    cr_assert(rumor_field_is(overview, "node", names[4]));
    cr_assert_eq(rumor_field_number(overview, "samples_per_s"), 40);
    json_decref(overview);
}

Test(overview, what_is_unknown_or_absurd_is_null) {
    rumor_cluster_snapshot *snapshot = snapshot_of(2, 0);
    snapshot->nodes[0].summary.phase = 99;
    snapshot->nodes[0].summary.loss = INFINITY;
    snapshot->nodes[0].summary.step = UINT64_MAX;
    snapshot->nodes[1].has_summary = false;
    json_t *overview = overview_of(snapshot);
    cr_assert(json_is_null(json_object_get(node_at(overview, 0), "phase")));
    cr_assert(json_is_null(json_object_get(node_at(overview, 0), "loss")));
    cr_assert_gt(rumor_field_number(node_at(overview, 0), "step"), 0);
    cr_assert(json_is_null(json_object_get(node_at(overview, 1), "step")));
    cr_assert_eq(json_object_size(node_at(overview, 1)), json_object_size(node_at(overview, 0)));
    json_decref(overview);
}

Test(overview, all_sites_weighs_the_live_sites_that_have_a_score) {
    rumor_cluster_snapshot *snapshot = snapshot_of(5, 0);
    const struct {
        uint64_t held_out;
        double accuracy, balanced, auc, majority;
    } sites[] = {{100, 0.9, 0.5, 0.6, 0.8},
                 {300, 0.5, 0.3, 0.8, 0.4},
                 {600, 1, 1, NAN, 1},
                 {50, 0, 0, 0, 0.5}};
    for (size_t i = 0; i < 4; i++) {
        rumor_summary *summary = &snapshot->nodes[i].summary;
        summary->held_out = sites[i].held_out;
        summary->accuracy = sites[i].accuracy;
        summary->balanced_accuracy = summary->lowest_recall = sites[i].balanced;
        summary->auc = sites[i].auc;
        summary->majority_share = sites[i].majority;
    }
    snapshot->nodes[3].state = RUMOR_DEAD;
    json_t *overview = overview_of(snapshot), *all = json_object_get(overview, "all_sites");
    cr_assert_eq(rumor_field_number(all, "sites"), 3);
    cr_assert_float_eq(rumor_field_number(all, "accuracy"), 0.84, 1e-9);
    cr_assert_float_eq(rumor_field_number(all, "balanced_accuracy"), 0.35, 1e-9);
    cr_assert_float_eq(rumor_field_number(all, "auc"), 0.75, 1e-9);
    cr_assert_float_eq(rumor_field_number(all, "majority_share"), 0.8, 1e-9);
    cr_assert_float_eq(rumor_field_number(all, "lowest_recall"), 0.3, 1e-9);
    cr_assert(json_is_null(json_object_get(all, "confusion")));
    json_decref(overview);
}

Test(overview, traffic_is_a_rate_that_survives_a_restart) {
    static rumor_history history;
    for (uint64_t second = 0; second < 40; second++) {
        rumor_cluster_snapshot *snapshot = snapshot_of(1, 0);
        snapshot->nodes[0].summary.bytes_sent = 500 * (second % 20);
        json_t *overview = overview_of(snapshot);
        rumor_history_record(&history, overview, (double)second);
        json_decref(overview);
    }
    json_t *traces = rumor_history_json(&history);
    const json_t *points = json_object_get(json_array_get(traces, 0), "bytes_sent");
    cr_assert_gt(json_array_size(points), 10);
    for (size_t i = 0; i < json_array_size(points); i++)
        cr_assert_eq(json_number_value(json_array_get(json_array_get(points, i), 1)), 500);
    json_decref(traces);
}

Test(overview, history_is_bounded_and_gives_the_places_of_the_gone_to_newcomers) {
    static rumor_history history;
    json_t *early = overview_of(snapshot_of(40, 0)), *late = overview_of(snapshot_of(1, 100));
    for (int second = 0; second < 1000; second++)
        rumor_history_record(&history, early, second);
    rumor_history_record(&history, late, 1001);
    cr_assert_str_eq(history.nodes[0].name, "n0");
    rumor_history_record(&history, late, 1100);
    json_t *traces = rumor_history_json(&history);
    cr_assert_eq(json_array_size(traces), RUMOR_HISTORY_NODES);
    cr_assert(rumor_field_is(json_array_get(traces, 0), "name", "n100"));
    cr_assert_eq(json_array_size(json_object_get(json_array_get(traces, 0), "loss")), 1);
    cr_assert_eq(json_array_size(json_object_get(json_array_get(traces, 1), "loss")), 250);
    json_decref(traces);
    json_decref(early);
    json_decref(late);
}
