#include "gossip/exchange/absence.h"

#include <string.h>

#include "base/text.h"

enum {
    LISTED_SITES = 3,
    /* Warnings wait this long, so that nodes that are restarted together print none. */
    QUIET_MS = 3000,
};

_Static_assert(RUMOR_SITE_PATIENCE_MS == 5 * 60000, "a message below gives it");

typedef bool site_test(const rumor_counters *counters, const rumor_site *site);

typedef struct {
    size_t count;
    char text[LISTED_SITES * (RUMOR_MAX_NAME + 2) + 32]; /* "a, b, c and 2 more" */
} site_list;

static void add_name(site_list *list, rumor_span name) {
    if (list->count++ < LISTED_SITES)
        rumor_text_append(list->text, sizeof list->text, "%s%.*s", list->count > 1 ? ", " : "",
                          (int)name.size, name.data);
}

static site_list closed(site_list list) {
    if (list.count > LISTED_SITES)
        rumor_text_append(list.text, sizeof list.text, " and %zu more", list.count - LISTED_SITES);
    return list;
}

static site_list sites_that(const rumor_counters *counters, site_test *pass) {
    site_list list = {0};
    for (size_t i = 0; i < counters->sites.count; i++) {
        const rumor_site *site = rumor_table_at(&counters->sites, i);
        if (pass(counters, site))
            add_name(&list, rumor_span_of(site->name));
    }
    return closed(list);
}

/* ---- While the job runs ---- */

static void describe_wait(const rumor_exchange *x, char *text, size_t size) {
    const rumor_round_plan *plan = &x->plan;
    rumor_attendance attendance = x->turn.attendance;
    if (attendance.away == attendance.revoked) {
        if (plan->seats.count + attendance.revoked < x->turn.roster.wait_for)
            rumor_text_append(text, size, "waiting for %u members",
                              (unsigned)(x->turn.roster.wait_for - attendance.revoked));
        return;
    }
    bool is_resuming = plan->head.kind == RUMOR_ROUND_WAITING;
    if (attendance.is_minority || (is_resuming && !attendance.is_majority))
        rumor_text_append(text, size,
                          "waiting for %s, since the sites here have too few of the rows",
                          sites_that(&plan->counters, rumor_site_is_away).text);
    else if (attendance.needed)
        rumor_text_append(text, size, "waiting %sfor %s, whose data is unlike the others'%s",
                          is_resuming ? "" : "up to 5 minutes ",
                          sites_that(&plan->counters, rumor_site_is_needed).text,
                          is_resuming ? "" : "; then the job ends with the model as it is now");
    else
        rumor_text_append(text, size, "waiting up to %d s for %s, which took part before",
                          RUMOR_RESUME_PATIENCE_MS / 1000,
                          sites_that(&plan->counters, rumor_site_is_away).text);
    rumor_text_append(text, size,
                      "; to go on without %s, start this node again with --wait-for %zu",
                      attendance.away > 1 ? "them" : "it", plan->seats.count);
}

static bool is_forgone(const rumor_counters *counters, const rumor_site *site) {
    return site->flags & RUMOR_SITE_EXCUSED && rumor_site_is_irreplaceable(counters, site);
}

static void remark_on_training(rumor_exchange *x) {
    rumor_absences *said = &x->absences;
    if (said->has_warned)
        rumor_say(x->group, RUMOR_NOTICE_INFO, "the wait is over, and training goes on");
    said->has_warned = false;
    site_list forgone = sites_that(&x->plan.counters, is_forgone);
    if (forgone.count > said->forgone)
        rumor_say(x->group, RUMOR_NOTICE_WARNING,
                  "training goes on without %s, whose data is unlike the others'; until it is "
                  "back, the model will forget what only it can teach",
                  forgone.text);
    said->forgone = forgone.count;
}

void rumor_absence_on_plan(rumor_exchange *x) {
    const rumor_counters *counters = &x->plan.counters;
    rumor_absence absence = {0};
    for (size_t i = 0; absence.count < x->turn.attendance.away; i++) {
        const rumor_site *site = rumor_table_at(&counters->sites, i);
        if (rumor_site_is_away(counters, site) && absence.count++ < RUMOR_NAMED_SITES)
            memcpy(absence.names[absence.count - 1], site->name, sizeof site->name);
    }
    if (rumor_plan_waits(&x->plan.head))
        describe_wait(x, absence.wait, sizeof absence.wait);
    else if (x->plan.head.kind != RUMOR_ROUND_ENDED)
        remark_on_training(x);
    x->absences.is_new |= strcmp(absence.wait, rumor_group_absence(x->group)->wait) != 0;
    *rumor_group_absence(x->group) = absence;
}

void rumor_absence_tick(rumor_exchange *x) {
    rumor_absences *said = &x->absences;
    if (!said->is_new || !rumor_plan_waits(&x->plan.head) ||
        x->turn.attendance.away == x->turn.attendance.revoked || !x->has_weights || x->is_stuck ||
        x->admission.stage)
        return;
    if (!rumor_has_waited(x, QUIET_MS))
        return;
    rumor_say(x->group, RUMOR_NOTICE_WARNING, "%s", rumor_group_absence(x->group)->wait);
    said->is_new = false;
    said->has_warned = true;
}

/* ---- At the end ---- */

static bool has_trained(const rumor_counters *counters, uint64_t id) {
    const rumor_site *site = rumor_table_find(&counters->sites, id);
    return site && site->samples > 0;
}

static void remark_on_latecomers(rumor_exchange *x) {
    const rumor_counters *counters = &x->plan.counters;
    site_list late = {0};
    if (!has_trained(counters, x->seat.site))
        add_name(&late, rumor_span_of("this site"));
    for (size_t i = 0, known = rumor_group_census(x->group).known; i < known; i++) {
        const rumor_record *record = rumor_group_at(x->group, i);
        if ((rumor_record_is_live(record) || record->result.budget) && record->rows &&
            record->site != x->seat.site && !has_trained(counters, record->site))
            add_name(&late, record->name);
    }
    for (size_t i = 0; i < counters->sites.count; i++) {
        const rumor_site *site = rumor_table_at(&counters->sites, i);
        if (site->flags & RUMOR_SITE_AWAY && site->samples == 0 &&
            !(site->flags & RUMOR_SITE_SERVED))
            add_name(&late, rumor_span_of(site->name));
    }
    if (late.count)
        rumor_say(x->group, RUMOR_NOTICE_DOUBT,
                  "the model has learned nothing from %s; to train on a site that came too late, "
                  "start every node again with --extend and a larger budget",
                  closed(late).text);
}

static bool came_late(const rumor_counters *counters, const rumor_site *site) {
    return site->samples > 0 && rumor_site_is_underweight(counters, site);
}

static bool left_uncompared(const rumor_counters *counters, const rumor_site *site) {
    return rumor_site_is_away(counters, site) &&
           !(site->flags & (RUMOR_SITE_ALIKE | RUMOR_SITE_UNLIKE));
}

static bool is_unserved(const rumor_counters *counters, const rumor_site *site) {
    return rumor_site_is_away(counters, site) && !(site->flags & RUMOR_SITE_SERVED);
}

static bool remark_on_missing(rumor_exchange *x) {
    const rumor_counters *counters = &x->plan.counters;
    site_list away = sites_that(counters, rumor_site_is_away);
    site_list unknown = sites_that(counters, left_uncompared);
    site_list unlike = sites_that(counters, rumor_site_is_irreplaceable);
    if (!rumor_counters_is_spent(counters))
        rumor_say(x->group, RUMOR_NOTICE_DOUBT,
                  "the job ends at %.0f%% of its budget for lack of %s, whose data is unlike the "
                  "others'; the model is as it was when every site took part, and training goes "
                  "on when all are started again",
                  100 * rumor_counters_fraction(counters), unlike.text);
    else if (unlike.count)
        rumor_say(x->group, RUMOR_NOTICE_DOUBT,
                  "the job ended without %s, whose data is unlike the others', so the model may "
                  "have forgotten what only it can teach",
                  unlike.text);
    else if (unknown.count)
        rumor_say(x->group, RUMOR_NOTICE_DOUBT,
                  "the job ended without %s, which left before its data was compared, so the model "
                  "may lack what only it can teach",
                  unknown.text);
    else if (away.count)
        rumor_say(
            x->group, RUMOR_NOTICE_WARNING,
            "the job ended without %s, whose data is like that of the rest%s", away.text,
            sites_that(counters, is_unserved).count
                ? "; a node that was away takes this model from any member that is started again"
                : "");
    return away.count;
}

bool rumor_absence_on_result(rumor_exchange *x) {
    if (rumor_is_loop(x))
        return false;
    remark_on_latecomers(x);
    site_list late = sites_that(&x->plan.counters, came_late);
    if (late.count)
        rumor_say(x->group, RUMOR_NOTICE_DOUBT,
                  "%s missed much of the training, so the model may serve that data poorly; "
                  "--extend with a larger budget trains on",
                  late.text);
    return remark_on_missing(x);
}
