/* What nodes say to each other before they share a job.
 *
 * A newcomer asks its seeds for theirs. A relay has no job of its own: it takes that of whoever
 * calls while it has no members, and until then it lets one caller found one. */
#include "gossip/membership/state.h"
#include "gossip/wire/digest.h"

enum {
    /* A relay that has just started or lost its members leaves them time to call again. */
    VACANCY_MS = 6000,
    FOUNDING_MS = 30000, /* For the caller that it lets found to come back with a job. */
    JOINING_MS = 3000,   /* For one whose job it has taken to come back as a member. */
};

static bool is_vacant(const rumor_group *group) {
    return group->self.is_relay && group->members.live == group->members.relays;
}

/* An invited node may be the only one that the founder can dial. A founder that is still
 * gathering may be called by a cluster that it has forgotten. */
static bool takes_callers_job(const rumor_group *group) {
    if (group->self.is_relay)
        return is_vacant(group) && group->now_ms >= group->offers.keeps_job_until_ms;
    return !group->job_digest && !group->offers.has_offer &&
           (rumor_badge_name(group->self.badge).size || group->gathering.own_request.size);
}

static bool lacks_job(const rumor_group *group) {
    return group->self.is_relay ? is_vacant(group) : !group->job_digest;
}

static rumor_vacancy answer_applicant(rumor_group *group, const rumor_message *request) {
    rumor_offers *offers = &group->offers;
    if (request->type != RUMOR_MSG_ASK_JOB || !request->ask_job.may_found ||
        (group->now_ms < offers->vacant_at_ms && offers->founder != request->from))
        return RUMOR_VACANT;
    offers->founder = request->from;
    offers->vacant_at_ms = group->now_ms + FOUNDING_MS;
    return RUMOR_VACANT_FOR_YOU;
}

static void offer(rumor_group *group, const rumor_inbound *in) {
    rumor_message reply = {.type = RUMOR_MSG_JOB};
    if (is_vacant(group))
        reply.offer.vacancy = answer_applicant(group, &in->message);
    else
        reply.offer.description = group->job;
    rumor_reply(group, in, reply);
    if (lacks_job(group) && !in->message.job)
        rumor_gathering_pass_on(group, in);
    if (reply.offer.description.size && in->message.type == RUMOR_MSG_ASK_JOB)
        rumor_join_hasten(group, in);
}

static void let_found(rumor_group *group) {
    if (!group->job_digest && !group->offers.has_offer && !group->self.is_relay &&
        !group->gathering.own_request.size)
        rumor_notify(group, (rumor_notice){.kind = RUMOR_NOTICE_MAY_FOUND});
}

static void on_vacancy(rumor_group *group, const rumor_inbound *in) {
    rumor_offers *offers = &group->offers;
    if (in->message.offer.vacancy == RUMOR_VACANT_FOR_YOU && !group->config.only_joins) {
        let_found(group);
    } else if (group->config.only_joins && !group->self.is_relay && !offers->has_explained) {
        offers->has_explained = true;
        rumor_say(group, RUMOR_NOTICE_INFO,
                  "the relay at %s has no job yet, so this node waits for the founder; to found "
                  "one here instead, give --model or a budget such as --epochs",
                  in->origin->address);
    }
    rumor_join_note_vacancy(group, in);
}

static void adopt(rumor_group *group, const rumor_inbound *in) {
    rumor_offers *offers = &group->offers;
    rumor_error err;
    if (rumor_group_start(group, in->message.offer.description, &err) != RUMOR_OK)
        return;
    offers->keeps_job_until_ms = group->now_ms + JOINING_MS + 2 * rumor_timeout_ms(group);
    offers->vacant_at_ms = offers->keeps_job_until_ms + VACANCY_MS;
    offers->founder = 0;
    rumor_say(group, RUMOR_NOTICE_INFO, "relaying for the job of %s",
              rumor_sender_name(group, in).text);
}

static void on_job(rumor_group *group, const rumor_inbound *in) {
    const rumor_message *message = &in->message;
    rumor_span description = message->offer.description;
    if (message->offer.vacancy)
        on_vacancy(group, in);
    if (!description.size) { /* It is waiting for a job itself. */
        if (group->gathering.own_request.size)
            rumor_gathering_pass_on(group, in);
        return;
    }
    if (message->job != rumor_digest(description.data, description.size)) {
        rumor_warn_malformed(group, in->origin);
        return;
    }
    if (group->self.is_relay && takes_callers_job(group)) {
        adopt(group, in);
        return;
    }
    rumor_notice notice = {.kind = group->job_digest ? RUMOR_NOTICE_OTHER_JOB : RUMOR_NOTICE_JOB,
                           .address = in->origin->address,
                           .job = description,
                           .budget = message->budget,
                           .round_trip_ms = in->origin->round_trip_ms};
    if (in->origin->caller)
        notice.address = ""; /* It cannot be dialled there. */
    if (group->job_digest ? rumor_may_warn(group) : !group->offers.has_offer)
        rumor_notify(group, notice);
    group->offers.has_offer = true;
    rumor_join_seed_answered(group, in);
}

/* A node of another job, or of none, learns what the job is and nothing else. */
void rumor_offers_on_stranger(rumor_group *group, const rumor_inbound *in) {
    uint64_t type = in->message.type;
    bool is_call = type == RUMOR_MSG_SYNC || (type == RUMOR_MSG_PING && !in->message.to);
    if (in->message.from == group->self.id) {
        bool is_invited = rumor_badge_name(group->self.badge).size;
        if (rumor_join_is_own_first_seed(group, in) && !(is_invited && group->config.only_joins))
            let_found(group);
    } else if (is_call && in->message.job && takes_callers_job(group)) {
        rumor_reply(group, in, (rumor_message){.type = RUMOR_MSG_ASK_JOB});
    } else if (type == RUMOR_MSG_ASK_JOB || type == RUMOR_MSG_SYNC) {
        offer(group, in);
    } else if (type == RUMOR_MSG_JOB && (!in->origin->caller || takes_callers_job(group))) {
        on_job(group, in);
    } else if (type == RUMOR_MSG_ASK_STATISTICS && lacks_job(group) &&
               (!in->origin->caller || takes_callers_job(group))) {
        rumor_gathering_on_request(group, in);
    } else if (type == RUMOR_MSG_STATISTICS && lacks_job(group)) {
        rumor_gathering_on_statistics(group, in);
    }
}

/* A relay tells newcomers the budget, so it follows the members'. */
void rumor_offers_hear(rumor_group *group, const rumor_message *message) {
    if (group->self.is_relay)
        group->budget = rumor_max(is_vacant(group) ? 0 : group->budget, message->budget);
}

void rumor_offers_tick(rumor_group *group) {
    if (group->self.is_relay && (!is_vacant(group) || !group->offers.vacant_at_ms)) {
        group->offers.vacant_at_ms = group->now_ms + VACANCY_MS;
        group->offers.founder = 0;
    }
}
