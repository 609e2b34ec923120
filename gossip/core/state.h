/* gossip/core/state.h: the core's insides. Each mechanism has one file, one struct here that only
 * it writes, and the few functions that the others call. */
#pragma once

#include "base/random.h"
#include "base/table.h"
#include "base/util.h"
#include "gossip/core.h"

#define RUMOR_NEVER UINT64_MAX

/* A decoded message and the way it came. */
typedef struct {
    rumor_message message;
    const rumor_route *origin;
} rumor_inbound;

typedef struct {
    rumor_dated_summary dated;
    uint64_t held_since_ms;
} rumor_held_summary;

/* The part of a member's recent deltas that was not taken. */
typedef struct {
    double mean;
    uint64_t weighed_ms;
    bool is_sick;
} rumor_doubt;

/* ---- members.c: who is in the cluster, and the news about them ---- */

typedef struct {
    rumor_record record; /* Its name and addresses point into `strings`. */
    char *strings;
    char *route;              /* The address at which it last answered, or NULL. */
    uint64_t caller;          /* The connection over which it last called, or 0. */
    uint64_t changed_ms;      /* When its state last changed. */
    uint64_t retry_at_ms;     /* DEAD: when to dial it again. */
    uint64_t silent_until_ms; /* It left a request unanswered: ask others until then. */
    uint64_t round_trip_ms;
    uint64_t reply_ms;    /* Its longest recent delay in answering with a fragment. */
    uint64_t waited_ms;   /* For the last answer of its last round. */
    uint64_t offer_at_ms; /* Make it no offer before then. */
    uint64_t quickest_ms; /* The least time that a fragment and its answer have spent under way. */
    size_t window;        /* Fragments that may be in flight to it; 0 until some have been. */
    rumor_doubt doubt;    /* This node's, of it. */
    double last_doubt, stride, step_ms;

    rumor_held_summary *summary; /* Or NULL. */
} rumor_member;

typedef struct {
    rumor_table table;    /* Of rumor_member: everyone but this node. */
    uint64_t live, ready; /* Alive or suspect; and those of them that have weights. */
    uint64_t ready_rows, waiting, done;
    uint64_t digest;  /* Of the live records, to notice that two tables differ. */
    uint64_t changes; /* Grows whenever a record does, so scans can be skipped. */
    uint64_t sweep_at_ms;
} rumor_members;

typedef bool rumor_member_filter(const rumor_core *core, const rumor_member *member);

/* A pointer to a member lasts until the next merge or tick. */
rumor_member *rumor_members_find(const rumor_core *core, uint64_t id);
rumor_member *rumor_members_at(const rumor_core *core, size_t index);
rumor_member *rumor_members_pick(rumor_core *core, rumor_member_filter *filter); /* At random. */
/* Fills `out` with up to `count` different members, at random. Returns how many. */
size_t rumor_members_pick_many(rumor_core *core, rumor_member_filter *filter, rumor_member **out,
                               size_t count);
bool rumor_member_is_live(const rumor_member *member);
bool rumor_member_is_responsive(const rumor_core *core, const rumor_member *member);
/* Responsive, and has weights of this node's lineage. */
bool rumor_member_is_kin(const rumor_core *core, const rumor_member *member);
bool rumor_member_is_partner(const rumor_core *core, const rumor_member *member); /* And listens. */
bool rumor_member_has_successor(const rumor_core *core, const rumor_member *member);
void rumor_members_merge(rumor_core *core, const rumor_record *record);
void rumor_members_set_state(rumor_core *core, rumor_member *member, rumor_member_state state);
void rumor_members_heard(rumor_core *core, const rumor_inbound *in);
void rumor_members_went_silent(rumor_core *core, uint64_t id);
void rumor_members_announce(rumor_core *core); /* Call after changing `core->self`. */
uint64_t rumor_members_digest(const rumor_core *core);
void rumor_members_tick(rumor_core *core);
void rumor_members_free(rumor_core *core);

/* ---- news.c: changed records ride on other messages ---- */

enum { RUMOR_NEWS_ITEMS = 128, RUMOR_NEWS_PER_MESSAGE = 16 };

typedef struct {
    struct rumor_news_item {
        uint64_t id, sends_left, expires_ms;
    } items[RUMOR_NEWS_ITEMS]; /* The newest is last. */
    size_t count;
    uint64_t push_at_ms;
} rumor_news;

void rumor_news_add(rumor_core *core, uint64_t id);
size_t rumor_news_take(rumor_core *core, rumor_record out[RUMOR_NEWS_PER_MESSAGE]);
void rumor_news_tick(rumor_core *core);

/* ---- send.c: messages out ---- */

/* Each fills in the header. `to` may be 0. */
void rumor_send_via(rumor_core *core, const rumor_route *route, uint64_t to, rumor_message message);
void rumor_reply(rumor_core *core, const rumor_inbound *in, rumor_message message);
void rumor_send(rumor_core *core, const rumor_member *member, rumor_lane lane,
                rumor_message message);
/* Sends to each of the member's addresses, naming `to` as the recipient. */
void rumor_send_everywhere(rumor_core *core, const rumor_member *member, uint64_t to,
                           rumor_message message);
/* False if it is not yet known which address works. Then it sets about finding out. */
bool rumor_route_ready(rumor_core *core, const rumor_member *member);
void rumor_member_address(const rumor_member *member, char out[RUMOR_MAX_ADDRESS + 1]);

/* ---- throttle.c: the cap on bandwidth ---- */

typedef struct {
    double out_clear_at_ms, in_clear_at_ms; /* When the bytes so far will have been paid for. */
    struct rumor_held_frame *first, *last;
    size_t held_bytes;
} rumor_throttle;

void rumor_throttle_send(rumor_core *core, const rumor_route *route, rumor_span frame,
                         bool may_wait);
void rumor_throttle_received(rumor_core *core, size_t bytes);
/* For another offer, after those that are not yet sent. If not, asks for a tick when there is. */
bool rumor_throttle_has_room(rumor_core *core, size_t unsent_bytes);
void rumor_throttle_tick(rumor_core *core);
void rumor_throttle_free(rumor_core *core);

/* ---- probe.c: SWIM's failure detector, with Lifeguard's sense of local health ---- */

enum { RUMOR_RELAYS = 16 };

typedef struct {
    double round_trip_ms, deviation_ms;
    uint64_t late_sample_at_ms;
    uint64_t strain; /* Lifeguard's multiplier: 0 when this node seems healthy. */
    uint64_t target, cursor, doubted;
    uint64_t indirect_at_ms, next_at_ms;
    size_t helpers, helpers_heard;
    struct rumor_relay {
        uint64_t asker, subject, deadline_ms;
        rumor_route route;
    } relays[RUMOR_RELAYS];
} rumor_probe;

uint64_t rumor_timeout_ms(const rumor_core *core); /* For one round trip. */
uint64_t rumor_period_ms(const rumor_core *core);  /* Between probes. */
void rumor_ping(rumor_core *core, const rumor_member *member);
void rumor_probe_sample(rumor_core *core, const rumor_inbound *in);
void rumor_probe_doubt(rumor_core *core, uint64_t id); /* Probe this member next. */
void rumor_probe_strain(rumor_core *core);
void rumor_probe_heard(rumor_core *core, uint64_t id);
void rumor_probe_on_ping(rumor_core *core, const rumor_inbound *in);
void rumor_probe_on_ack(rumor_core *core, const rumor_inbound *in);
void rumor_probe_on_probe(rumor_core *core, const rumor_inbound *in);
void rumor_probe_on_probed(rumor_core *core, const rumor_inbound *in);
void rumor_probe_tick(rumor_core *core);

/* ---- suspicion.c: the time that a suspect has to refute ---- */

enum { RUMOR_ACCUSERS = 4 };

typedef struct {
    uint64_t id, since_ms, deadline_ms;
    uint64_t accusers[RUMOR_ACCUSERS];
    size_t accuser_count;
} rumor_suspicion;

void rumor_suspicion_accuse(rumor_core *core, rumor_member *member, uint64_t accuser);
void rumor_suspicion_hear_of_death(rumor_core *core, rumor_member *member);
void rumor_suspicion_tick(rumor_core *core);

/* ---- reach.c: whether, and where, others can dial this node ---- */

typedef struct {
    char addresses[RUMOR_MAX_ADDRESSES + 1];
    unsigned wildcard_port;
    uint64_t uncalled_probes; /* Probes answered since anyone last called. */
    uint64_t anchor_at_ms;
} rumor_reach;

void rumor_reach_seen_at(rumor_core *core, const rumor_inbound *in);
void rumor_reach_was_called(rumor_core *core);
void rumor_reach_probe_answered(rumor_core *core);
void rumor_reach_tick(rumor_core *core);

/* ---- join.c: seeds, full syncs, and the retries that heal partitions ---- */

enum { RUMOR_REMEMBERED = 32 };

typedef struct {
    char address[RUMOR_MAX_ADDRESS + 1];
    bool given; /* By the user; the others are members from before a restart. */
    bool is_me, has_answered;
    uint64_t member; /* Who last answered there. */
    uint64_t retry_at_ms, silent_since_ms;
} rumor_seed;

typedef struct {
    rumor_seed seeds[RUMOR_MAX_SEEDS + RUMOR_REMEMBERED];
    size_t seed_count;
    bool has_offer;
    uint64_t retry_at_ms, sync_at_ms, repair_at_ms, alone_at_ms;
} rumor_join;

void rumor_join_add_seed(rumor_core *core, const char *address, bool given);
void rumor_join_restart(rumor_core *core);
/* False for the first moments in which seeds might still answer. A restarted node that went ahead
 * at once could finish a short job alone, on stale weights. */
bool rumor_join_has_looked(rumor_core *core);
bool rumor_join_knows_of_others(const rumor_core *core); /* Alive or not. */
void rumor_join_tables_differ(rumor_core *core, const rumor_inbound *in);
void rumor_join_on_stranger(rumor_core *core, const rumor_inbound *in);
void rumor_join_on_sync(rumor_core *core, const rumor_inbound *in);
void rumor_join_on_synced(rumor_core *core, const rumor_inbound *in);
void rumor_join_say_goodbye(rumor_core *core);
void rumor_join_tick(rumor_core *core);

/* ---- ledger.c: the cluster's sample counters, and the budget ---- */

typedef struct {
    rumor_table counters; /* Of rumor_counter. */
    rumor_table sites;    /* Of {site, rows}. */
    uint64_t samples, rows;
    uint64_t budget;
    uint64_t ended; /* The largest budget known to be spent. */
    uint64_t elapsed_ms, clock_ms;
} rumor_ledger;

uint64_t rumor_ledger_goal(const rumor_core *core);
bool rumor_ledger_ended(const rumor_core *core);
void rumor_ledger_enrol(rumor_core *core, const rumor_record *record);
void rumor_ledger_add_work(rumor_core *core, const rumor_work *work);
bool rumor_ledger_merge(rumor_core *core, rumor_span counters); /* False if they are malformed. */
void rumor_ledger_heard(rumor_core *core, const rumor_message *message);
void rumor_ledger_reset(rumor_core *core);
void rumor_ledger_tick(rumor_core *core);

/* ---- pace.c: trading counters often enough that the budget holds ---- */

typedef struct {
    uint64_t grant, granted_at; /* Samples allowed, and the own count that they run from. */
    uint64_t asked, deadline_ms, misses;
    uint64_t tally_at_ms;
} rumor_pace;

void rumor_pace_fill_view(const rumor_core *core, rumor_view *view);
bool rumor_pace_is_resting(const rumor_core *core);
void rumor_pace_send_counters(rumor_core *core, const rumor_member *member);
void rumor_pace_on_tally(rumor_core *core, const rumor_inbound *in);
void rumor_pace_tally_soon(rumor_core *core);
void rumor_pace_restart(rumor_core *core);
void rumor_pace_tick(rumor_core *core);

/* ---- lineage.c: which weights this node holds, and when it gives them up ---- */

typedef struct {
    uint64_t id;
    uint64_t depth; /* Steps behind the weights, by the longest chain of exchanges. */
    uint64_t claim, claim_expires_ms, rival;
    rumor_phase without_donor; /* How it ends if lost weights cannot be replaced; else JOINING. */
} rumor_lineage;

bool rumor_has_weights(const rumor_core *core);
bool rumor_lineage_shared(const rumor_core *core, const rumor_message *message);
bool rumor_lineage_far_behind(const rumor_core *core, uint64_t depth, uint64_t other_depth);
void rumor_lineage_heard(rumor_core *core, const rumor_inbound *in);
void rumor_lineage_got_weights(rumor_core *core, uint64_t depth);
void rumor_lineage_diverged(rumor_core *core);

/* ---- origin.c: a newcomer whose weights are the cluster's already ---- */

typedef struct {
    uint64_t serial; /* Of the task that hashes this node's first weights; 0 before it. */
    bool is_hashing, was_spared;
    uint64_t own, heard; /* Digests of untrained weights, or 0. */
} rumor_origin;

void rumor_origin_hash(rumor_core *core);
uint64_t rumor_origin_to_tell(const rumor_core *core);
void rumor_origin_heard(rumor_core *core, const rumor_message *message);
void rumor_origin_task_done(rumor_core *core, const rumor_task *task);

/* ---- transfer.c: fragments in flight to one peer, shared by exchanges and copies ---- */

typedef enum {
    RUMOR_FRAGMENT_IDLE,
    RUMOR_FRAGMENT_ASKED,
    RUMOR_FRAGMENT_DONE
} rumor_fragment_state;

typedef struct {
    uint8_t *fragments; /* A rumor_fragment_state each. */
    uint64_t peer;      /* 0 when nothing is in flight. */
    uint64_t serial;
    size_t in_flight;
    uint64_t opened_ms;
    uint64_t moved_ms; /* The last sign of progress. */
    bool doubted, answered, filled;
} rumor_transfer;

/* Only exchanges need a deal. */
rumor_task *rumor_fragment_task(const rumor_core *core, rumor_task_kind kind, uint64_t fragment,
                                rumor_deal deal);
rumor_task *rumor_digest_task(const rumor_core *core); /* Of all the weights. */
/* A task for the fragment that `in` names, with its payload. NULL if that is malformed. */
rumor_task *rumor_inbound_task(rumor_core *core, rumor_task_kind kind, const rumor_inbound *in,
                               rumor_deal deal);
void rumor_submit(rumor_core *core, rumor_task *task);
size_t rumor_most_window(const rumor_core *core);
/* How long a member's cap may hold a piece. */
uint64_t rumor_capped_queue_ms(const rumor_core *core, const rumor_record *record);
bool rumor_trainer_is_swamped(const rumor_core *core);
void rumor_reply_busy(rumor_core *core, const rumor_inbound *in);
/* Adds the task's payload, and what the request said, to `message`. */
void rumor_reply_with_task(rumor_core *core, const rumor_task *task, rumor_message message);

void rumor_transfer_open(rumor_core *core, rumor_transfer *transfer, uint64_t peer);
bool rumor_transfer_has_room(const rumor_core *core, const rumor_transfer *transfer);
void rumor_transfer_ask(rumor_core *core, rumor_transfer *transfer, size_t fragment);
void rumor_transfer_sent(rumor_core *core, rumor_transfer *transfer); /* If later than asked. */
void rumor_transfer_answered(rumor_core *core, rumor_transfer *transfer,
                             const rumor_message *answer, rumor_fragment_state state);
void rumor_transfer_close(const rumor_core *core, rumor_transfer *transfer);
bool rumor_transfer_stalled(rumor_core *core, rumor_transfer *transfer);

/* ---- exchange.c: the pair delta ---- */

enum { RUMOR_SIGHTINGS = 6 };

typedef struct {
    uint64_t peer, number;
    float distance2, steps; /* The steps are those that had led to the distance. */
} rumor_sighting;

typedef struct {
    uint64_t shared_steps, averaged_at_step;
    float norm2, spacing;
    unsigned crossings; /* Answers given since its last offer went out, and before its delta. */
    rumor_sighting sightings[RUMOR_SIGHTINGS]; /* trust.c writes these, the latest first, */
    uint64_t sighted;                          /* and counts them. */
} rumor_fragment;

typedef struct {
    rumor_fragment *fragments;
    size_t unsent_bytes; /* Of offers that the trainer has yet to make. */
    uint64_t averaged;   /* Fragments, in either role. */
    double distance2, norm2;
} rumor_exchange;

uint64_t rumor_exchange_count(const rumor_core *core);
double rumor_exchange_disagreement(const rumor_core *core);
bool rumor_exchange_is_open(const rumor_core *core);
/* False if the trainer cannot take it on. */
bool rumor_exchange_offer(rumor_core *core, uint64_t serial, size_t index, bool is_narrow);
void rumor_exchange_on_offer(rumor_core *core, const rumor_inbound *in);
void rumor_exchange_on_delta(rumor_core *core, const rumor_inbound *in);
void rumor_exchange_task_done(rumor_core *core, const rumor_task *task);

/* ---- drift.c: drift correction ---- */

typedef struct {
    double pull2, stiffness2; /* Recent sums of the deals'. */
    double zeal;
} rumor_drift;

size_t rumor_drift_steered(const rumor_core *core, uint64_t fragment); /* For an offer. */
void rumor_drift_fill_offer(const rumor_core *core, const rumor_task *task, rumor_message *offer);
void rumor_drift_agree(const rumor_core *core, const rumor_message *message, rumor_task *task);
void rumor_drift_note(rumor_core *core, const rumor_task *task); /* An ANSWER or APPLY that ran. */
/* From 0 to 1: how much frequent exchanges are worth just now. */
double rumor_drift_urgency(const rumor_core *core);

/* ---- tempo.c: how often a node offers its weights ---- */

typedef struct {
    uint64_t counted_steps;
    double earned;   /* Fragments that are not yet due. */
    size_t due;      /* rounds.c counts them off. */
    bool is_held_up; /* They fall due faster than they go out. */
    double cost_ms, cost_fragments;
    double others_step_ms;
} rumor_tempo;

double rumor_step_ms(const rumor_core *core);
double rumor_tempo_interval(const rumor_core *core); /* In steps. */
double rumor_tempo_slowness(const rumor_core *core);
void rumor_tempo_hear_step(rumor_core *core, const rumor_message *message);
uint64_t rumor_tempo_report_at(const rumor_core *core);
void rumor_tempo_count_cost(rumor_core *core, const rumor_task *task);
void rumor_tempo_tick(rumor_core *core);

/* ---- rounds.c: who gets the offers that are due ---- */

enum { RUMOR_ROUNDS = 3 };

typedef struct {
    rumor_transfer transfer;
    uint64_t ends_at_turn, sent_ms;
    uint64_t asked_at_step, asked_ms; /* Since when it has had fragments in flight. */
} rumor_round;

typedef struct {
    rumor_round items[RUMOR_ROUNDS];
    uint64_t turn; /* Counts fragments, and never wraps. */
    uint64_t answered_ms, retry_at_ms;
    double usual_wait_ms;
} rumor_rounds;

bool rumor_rounds_are_idle(const rumor_core *core);
bool rumor_rounds_crosses(const rumor_core *core, const rumor_message *offer); /* An own one. */
/* The partner for an offer that is now ready; NULL if its round is over. */
const rumor_member *rumor_rounds_sending(rumor_core *core, uint64_t serial);
bool rumor_rounds_take_answer(rumor_core *core, const rumor_inbound *in); /* False if unasked. */
void rumor_rounds_abandon(rumor_core *core);
void rumor_rounds_tick(rumor_core *core);

/* ---- leash.c: keeping short steps from outrunning the exchanges ---- */

uint64_t rumor_leash_pause_at(const rumor_core *core); /* A count of steps. */
void rumor_leash_tick(rumor_core *core);

/* ---- stride.c: how far the weights move in a step ---- */

typedef struct {
    double own, previous; /* 0 until they are known. */
    uint64_t serial;      /* Of the two reads under way, or 0. */
    bool has_asked_twice;
    float *before; /* A fragment. */
    uint64_t before_steps, next_at_ms;
    double places[2];   /* Where the last readings ended, as sums of squares. */
    uint64_t stuck_for; /* Readings. */
} rumor_stride;

void rumor_stride_on_submit(rumor_core *core, const rumor_task *task);
void rumor_stride_task_done(rumor_core *core, const rumor_task *task); /* A READ for no peer. */
bool rumor_stride_is_restless(rumor_core *core, const rumor_member *member);

/* ---- trust.c: sick members ---- */

/* The median of a fragment's sightings, but for that member's. NULL if there is none. */
const rumor_sighting *rumor_trust_usual(const rumor_core *core, const rumor_fragment *fragment,
                                        uint64_t but);
void rumor_trust_set_limit(rumor_core *core, const rumor_message *from, rumor_task *task);
void rumor_trust_note(rumor_core *core, const rumor_task *task); /* An ANSWER or APPLY that ran. */
void rumor_trust_hear_doubt(rumor_core *core, double doubt);
bool rumor_member_is_sick(const rumor_member *member);

/* ---- copy.c: exact weights from donors ---- */

enum { RUMOR_READERS = 2 };

typedef struct {
    rumor_transfer transfer;
    bool active;
    uint64_t digest; /* Of the result being copied; 0 for weights that are still training. */
    bool catching_up;
    size_t cursor, received, written;
    uint64_t depth, retry_at_ms, donorless_since_ms, completed;
    uint64_t began_ms, catch_up_at_ms;
    uint64_t least_width; /* Of the donors that are worth asking. */
    struct rumor_copy_reader {
        uint64_t id, until_ms;
    } readers[RUMOR_READERS];
} rumor_copy;

void rumor_copy_begin(rumor_core *core, uint64_t digest);
bool rumor_copy_is_needed(const rumor_core *core, uint64_t other_depth); /* To catch up. */
/* Only a short cut, since the weights are sound: it is given up at the first hitch. */
void rumor_copy_catch_up(rumor_core *core, const rumor_member *ahead);
void rumor_copy_cancel(rumor_core *core);
void rumor_copy_on_fetch(rumor_core *core, const rumor_inbound *in);
void rumor_copy_on_piece(rumor_core *core, const rumor_inbound *in);
void rumor_copy_on_busy(rumor_core *core, const rumor_inbound *in);
void rumor_copy_task_done(rumor_core *core, const rumor_task *task);
void rumor_copy_tick(rumor_core *core);

/* ---- settle.c: from a spent budget to one result on every node ---- */

typedef enum {
    RUMOR_SETTLE_OFF,
    RUMOR_SETTLE_AVERAGING,
    RUMOR_SETTLE_COPYING,
    RUMOR_SETTLE_HASHING,
    RUMOR_SETTLE_SERVING,
} rumor_settle_stage;

typedef struct {
    rumor_settle_stage stage;
    uint64_t budget, serial;
    uint64_t enough_exchanges, average_until_ms, moved_ms, mismatches;
    rumor_result wanted;
    /* What the last scan of the members found. */
    uint64_t scanned_changes;
    rumor_result best, best_lost;
    bool leads, all_agree;
} rumor_settle;

bool rumor_settle_wants_exchanges(const rumor_core *core);
void rumor_settle_moved(rumor_core *core);
void rumor_settle_copied(rumor_core *core);
void rumor_settle_task_done(rumor_core *core, const rumor_task *task);
void rumor_settle_tick(rumor_core *core);

/* ---- summaries.c: what each node says of itself, for whoever watches ---- */

typedef struct {
    bool published;
    rumor_held_summary own;
    uint64_t swap_at_ms;
} rumor_summaries;

void rumor_summaries_send(rumor_core *core, const rumor_member *member);
void rumor_summaries_on_swap(rumor_core *core, const rumor_inbound *in);
void rumor_summaries_on_ask_picture(rumor_core *core, const rumor_inbound *in);
void rumor_summaries_tick(rumor_core *core);

/* ---- memory.c: what survives a restart ---- */

rumor_status rumor_memory_restore(rumor_core *core, rumor_span memory, rumor_error *err);

/* ---- core.c ---- */

struct rumor_core {
    rumor_outputs outputs;
    rumor_random random;
    uint64_t now_ms, wake_at_ms;
    uint64_t late_ms; /* How far past `wake_at_ms` this step came, if it matters. */
    uint64_t serial;  /* The last one given to a transfer or a digest. */
    uint64_t warn_at_ms;
    uint64_t longest_wait_ms; /* For a fragment, from any member. */
    size_t tasks;

    rumor_job job;                        /* Its description is the core's own copy. */
    uint64_t job_digest;                  /* 0 until the start. */
    size_t fragments, averaged_fragments; /* The latter are the first of them. */
    rumor_work work;
    uint64_t released_ms; /* When the wait for members ended, or 0. */
    rumor_phase outcome;  /* JOINING until the node has left. */
    rumor_record self;
    char name[RUMOR_MAX_NAME + 1];

    rumor_members members;
    rumor_table suspicions;
    rumor_news news;
    rumor_throttle throttle;
    rumor_probe probe;
    rumor_reach reach;
    rumor_join join;
    rumor_ledger ledger;
    rumor_pace pace;
    rumor_lineage lineage;
    rumor_origin origin;
    rumor_exchange exchange;
    rumor_drift drift;
    rumor_tempo tempo;
    rumor_rounds rounds;
    rumor_stride stride;
    rumor_doubt doubted; /* Others' doubt of this node. */
    rumor_copy copy;
    rumor_settle settle;
    rumor_summaries summaries;
};

rumor_phase rumor_core_phase(const rumor_core *core);
void rumor_core_count_work(rumor_core *core, const rumor_work *work);
void rumor_core_leave(rumor_core *core, rumor_phase outcome);
/* True if `at_ms` has come. If not, asks for a tick then. */
bool rumor_due(rumor_core *core, uint64_t at_ms);
/* Returns the time `delay_ms` from now, and asks for a tick then. */
uint64_t rumor_after(rumor_core *core, uint64_t delay_ms);
/* Between half and one and a half times `ms`, so that nodes do not act in step. */
uint64_t rumor_jitter(rumor_core *core, uint64_t ms);
/* Rounds of gossip that reach every live member: log2 of their number, rounded up. */
uint64_t rumor_gossip_rounds(const rumor_core *core);
void rumor_notify(rumor_core *core, rumor_notice notice);
void rumor_say(rumor_core *core, rumor_notice_kind kind, const char *format, ...) RUMOR_PRINTF(3);
/* For trouble that a peer can repeat at will: true at most once in a while. */
bool rumor_may_warn(rumor_core *core);
void rumor_warn_malformed(rumor_core *core, const rumor_route *origin);
