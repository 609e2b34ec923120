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

rumor_portrait rumor_portrait_of(const rumor_record *record) {
    rumor_portrait portrait = {.id = record->id,
                               .state = (rumor_member_state)record->state,
                               .summary = rumor_summary_blank()};
    rumor_span_copy(record->name, portrait.name, sizeof portrait.name);
    rumor_span addresses = record->addresses;
    if (!record->dial_out)
        rumor_next_address(&addresses, portrait.address);
    return portrait;
}

void rumor_portrait_add_summary(rumor_portrait *portrait, const rumor_dated_summary *dated) {
    portrait->has_summary = true;
    portrait->age_ms = dated->age_ms;
    portrait->summary = dated->summary;
}
