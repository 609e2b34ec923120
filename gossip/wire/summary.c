#include "gossip/wire/summary.h"

#include <math.h>
#include <string.h>

rumor_summary rumor_summary_blank(void) {
    return (rumor_summary){.samples_per_s = NAN,
                           .loss = NAN,
                           .lr = NAN,
                           .eval_loss = NAN,
                           .accuracy = NAN,
                           .rmse = NAN,
                           .balanced_accuracy = NAN,
                           .auc = NAN,
                           .majority_share = NAN,
                           .lowest_recall = NAN,
                           .eval_age_s = NAN,
                           .progress = NAN,
                           .seconds_left = NAN,
                           .disagreement = NAN};
}

rumor_absence rumor_absence_read(rumor_span bytes) {
    rumor_absence absence = {0};
    if (bytes.size == sizeof absence)
        memcpy(&absence, bytes.data, bytes.size);
    for (size_t i = 0; i < RUMOR_NAMED_SITES; i++)
        absence.names[i][RUMOR_MAX_NAME] = '\0';
    absence.wait[sizeof absence.wait - 1] = '\0';
    return absence;
}

rumor_member_snapshot rumor_member_snapshot_of(const rumor_record *record) {
    rumor_member_snapshot entry = {.id = record->id,
                                   .state = (rumor_member_state)record->state,
                                   .is_relay = record->is_relay,
                                   .is_invited = record->badge.size >
                                                 RUMOR_SIGNATURE_BYTES, /* It has the owner's. */
                                   .summary = rumor_summary_blank()};
    rumor_span_copy(record->name, entry.name, sizeof entry.name);
    rumor_span addresses = record->addresses;
    if (!record->dial_out)
        rumor_next_address(&addresses, entry.address);
    return entry;
}

void rumor_member_snapshot_add_summary(rumor_member_snapshot *entry,
                                       const rumor_dated_summary *dated) {
    entry->has_summary = true;
    entry->age_ms = dated->age_ms;
    entry->summary = dated->summary;
}

#define SUMMARY(kind, member, most) RUMOR_FIELD(rumor_dated_summary, kind, member, most)

static const rumor_field summary_fields[] = {
    SUMMARY(NUMBER, id, UINT64_MAX),
    SUMMARY(COUNT, serial, RUMOR_MAX_COUNT),
    SUMMARY(COUNT, age_ms, RUMOR_MAX_COUNT),
    SUMMARY(TEXT, summary.device, RUMOR_MAX_DEVICE),
    SUMMARY(NUMBER, summary.phase, RUMOR_PHASE_STRANDED),
    SUMMARY(COUNT, summary.step, RUMOR_MAX_COUNT),
    SUMMARY(COUNT, summary.samples, RUMOR_MAX_COUNT),
    SUMMARY(COUNT, summary.members, RUMOR_MAX_COUNT),
    SUMMARY(COUNT, summary.exchanges, RUMOR_MAX_COUNT),
    SUMMARY(COUNT, summary.cluster_samples, RUMOR_MAX_COUNT),
    SUMMARY(COUNT, summary.bytes_sent, INT64_MAX),
    SUMMARY(COUNT, summary.bytes_received, INT64_MAX),
    SUMMARY(NUMBER, summary.agreement, RUMOR_AGREEMENT_POOR),
    SUMMARY(REAL, summary.samples_per_s, UINT32_MAX),
    SUMMARY(REAL, summary.loss, UINT32_MAX),
    SUMMARY(REAL, summary.lr, UINT32_MAX),
    SUMMARY(REAL, summary.eval_loss, UINT32_MAX),
    SUMMARY(REAL, summary.accuracy, UINT32_MAX),
    SUMMARY(REAL, summary.rmse, UINT32_MAX),
    SUMMARY(REAL, summary.eval_age_s, UINT32_MAX),
    SUMMARY(REAL, summary.progress, UINT32_MAX),
    SUMMARY(REAL, summary.seconds_left, UINT32_MAX),
    SUMMARY(REAL, summary.disagreement, UINT32_MAX),
    SUMMARY(REAL, summary.balanced_accuracy, UINT32_MAX),
    SUMMARY(REAL, summary.auc, UINT32_MAX),
    SUMMARY(REAL, summary.majority_share, UINT32_MAX),
    SUMMARY(REAL, summary.lowest_recall, UINT32_MAX),
    SUMMARY(COUNT, summary.held_out, UINT32_MAX),
    SUMMARY(COUNT, summary.confusion[0], UINT32_MAX),
    SUMMARY(COUNT, summary.confusion[1], UINT32_MAX),
    SUMMARY(COUNT, summary.confusion[2], UINT32_MAX),
    SUMMARY(COUNT, summary.confusion[3], UINT32_MAX),
    {0},
};

void rumor_wire_write_summary(rumor_writer *out, const rumor_dated_summary *dated) {
    rumor_fields_write(out, summary_fields, dated);
}

bool rumor_wire_read_summary(rumor_reader *in, rumor_dated_summary *out) {
    if (in->offset == in->input.size)
        return false;
    rumor_fields_read(in, summary_fields, out);
    return !in->failed;
}
