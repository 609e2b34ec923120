#include "gossip/exchange/signatures.h"

static rumor_statement statement_of(const rumor_delta *delta, uint64_t history, uint64_t maker) {
    return (rumor_statement){"rumor delta",
                             {history, maker},
                             {delta->bytes.data, delta->bytes.size - RUMOR_SIGNATURE_BYTES}};
}

/* Holders of the owner's key can sign as anyone, so among them hashing the delta gains nothing. */
static bool may_pass_an_invitee(rumor_group *group, const rumor_round_plan *plan) {
    uint64_t self = rumor_group_self(group)->id;
    for (size_t i = 0; plan->seats.count > 2 && i < plan->seats.count; i++) {
        uint64_t id = rumor_plan_seat_at(plan, i)->id;
        const rumor_record *record = rumor_group_find(group, id);
        if (id != self && (!record || rumor_badge_name(record->badge).size))
            return true;
    }
    return false;
}

void rumor_delta_sign(rumor_delta *delta, rumor_group *group, const rumor_round_plan *plan) {
    const rumor_identity *identity = rumor_group_identity(group);
    if (!identity || !may_pass_an_invitee(group, plan))
        return;
    rumor_statement statement =
        statement_of(delta, plan->head.history, rumor_group_self(group)->id);
    rumor_sign(identity, &statement, (char *)statement.bytes.data + statement.bytes.size);
}

bool rumor_delta_is_genuine(const rumor_delta *delta, rumor_group *group, const rumor_inbound *in,
                            uint64_t history, uint64_t maker) {
    if (in->message.from == maker || !*in->invitee)
        return true;
    const rumor_record *record = rumor_group_find(group, maker);
    if (!record)
        return false;
    rumor_statement statement = statement_of(delta, history, maker);
    if (rumor_verify(
            rumor_badge_key(rumor_group_identity(group), record->badge), &statement,
            (rumor_span){statement.bytes.data + statement.bytes.size, RUMOR_SIGNATURE_BYTES}))
        return true;
    rumor_warn_forged(group, RUMOR_FORGED_DELTA, in, record->name);
    return false;
}
