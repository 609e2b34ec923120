#include "gossip/averaging/replica.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/util.h"
#include "gossip/averaging/skew.h"
#include "gossip/wire/digest.h"

struct rumor_replica {
    rumor_traits traits;
    rumor_store store;
    size_t averaged;  /* The trainable weights and the statistics. */
    float *shared;    /* In local rounds: the weights that all members agree on. */
    float *unsent;    /* In sparse ones: what coding has left out so far (error feedback). */
    bool has_unsent;  /* Or else its pages have never been touched. */
    rumor_sketch own; /* Of the last delta. */
    rumor_skew skew;
    bool reads_gradients; /* The skew's readings are all of gradients. */
    bool failed;
    float *x, *sum, *sent; /* A fragment each. */
};

rumor_replica *rumor_replica_new(const rumor_traits *traits, const rumor_store *store) {
    size_t fragment = rumor_min(RUMOR_FRAGMENT, traits->parameters);
    size_t averaged = traits->parameters - traits->fixed;
    rumor_replica *r = calloc(1, sizeof *r);
    /* The system gives pages as they are first written. */
    float *arrays = calloc(2 * averaged + 3 * fragment, sizeof *arrays);
    if (!r || !arrays) {
        free(r);
        free(arrays);
        return NULL;
    }
    *r = (rumor_replica){.traits = *traits, .store = *store, .averaged = averaged, .x = arrays};
    r->sum = r->x + fragment;
    r->sent = r->sum + fragment;
    r->shared = r->sent + fragment;
    r->unsent = r->shared + averaged;
    return r;
}

void rumor_replica_free(rumor_replica *r) {
    if (r)
        free(r->x);
    free(r);
}

/* ---- Fragments ---- */

/* A delta covers the trainable weights and then the statistics, and no fragment has both. */
typedef struct {
    size_t at, count;
    bool is_trainable;
} fragment;

static bool next_fragment(const rumor_replica *r, fragment *f) {
    f->at += f->count;
    f->is_trainable = f->at < r->traits.trainable;
    size_t end = f->is_trainable ? r->traits.trainable : r->averaged;
    f->count = rumor_min(RUMOR_FRAGMENT, end - f->at);
    return f->count && !r->failed;
}

static void get(rumor_replica *r, rumor_array array, fragment f, float *values) {
    r->failed |= !r->store.access(r->store.context, array, f.at, f.count, values, false);
}

static void put(rumor_replica *r, rumor_array array, fragment f, float *values) {
    r->failed = r->failed || !r->store.access(r->store.context, array, f.at, f.count, values, true);
}

static bool all_finite(const float *x, size_t count) {
    size_t finite = 0;
    for (size_t i = 0; i < count; i++)
        finite += fabsf(x[i]) < INFINITY;
    return finite == count;
}

/* Statistics are not rounded. Variances differ by orders of magnitude, and a running mean whose
 * change is under half a rounding step would never move. */
static void encode(rumor_encoder *out, fragment f, float *values, rumor_coding coding) {
    if (f.is_trainable)
        rumor_encode(out, values, f.count, coding);
    else
        rumor_encode_exact(out, values, f.count);
}

static void decode_add(rumor_decoder *in, fragment f, float *sum, float weight) {
    (f.is_trainable ? rumor_decode_add : rumor_decode_add_exact)(in, sum, f.count, weight);
}

static void finish_output(rumor_replica *r, rumor_task *task, rumor_encoder *out) {
    rumor_encode_end(out);
    r->failed |= out->failed;
    task->output = out->bytes;
    task->output_size = out->size;
}

/* ---- A member's delta ---- */

/* The gradient, and the statistics as they are. Momentum averages out the rounding, so error
 * feedback would gain nothing here. */
static void code_gradient(rumor_replica *r, const rumor_task *task, fragment f,
                          rumor_encoder *out) {
    if (f.is_trainable) {
        get(r, RUMOR_GRADIENTS, f, r->x);
        rumor_sketch_add(&r->own, r->x, f.at, f.count);
    }
    encode(out, f, r->x, task->orders.coding);
}

/* What rounding leaves out stays in x, and so goes into the next round's delta. */
static void code_progress(rumor_replica *r, const rumor_task *task, fragment f,
                          rumor_encoder *out) {
    for (size_t i = 0; i < f.count; i++)
        r->x[i] -= r->shared[f.at + i];
    if (f.is_trainable)
        rumor_sketch_add(&r->own, r->x, f.at, f.count);
    encode(out, f, r->x, task->orders.coding);
}

/* x is the shared weights, a lookahead over what is unsent, and the progress since the last round.
 */
static void code_sparse_progress(rumor_replica *r, const rumor_task *task, fragment f,
                                 rumor_encoder *out) {
    float *x = r->x, *progress = r->sum, *unsent = r->unsent + f.at;
    const float *shared = r->shared + f.at;
    float lookahead = task->orders.lookahead, keep = task->orders.keep;
    for (size_t i = 0; i < f.count; i++) {
        progress[i] = x[i] - shared[i] - lookahead * unsent[i];
        unsent[i] = keep * unsent[i] + progress[i];
        x[i] = shared[i] + lookahead * unsent[i];
    }
    r->has_unsent = true;
    rumor_sketch_add(&r->own, progress, f.at, f.count);
    put(r, RUMOR_WEIGHTS, f, x);
    encode(out, f, unsent, task->orders.coding);
}

static void contribute(rumor_replica *r, rumor_task *task) {
    if (task->restarts_skew)
        r->skew = (rumor_skew){0};
    r->reads_gradients = task->is_gradient && (r->reads_gradients || !r->skew.readings);
    if (task->is_gradient && r->store.gradient)
        r->failed = !r->store.gradient(r->store.context, task->orders.samples);
    rumor_encoder out = {0};
    rumor_sketch weights = {0};
    r->own = (rumor_sketch){0};
    for (fragment f = {0}; next_fragment(r, &f);) {
        get(r, RUMOR_WEIGHTS, f, r->x);
        if (f.is_trainable)
            rumor_sketch_add(&weights, r->x, f.at, f.count);
        if (task->is_gradient)
            code_gradient(r, task, f, &out);
        else if (task->orders.is_sparse && f.is_trainable)
            code_sparse_progress(r, task, f, &out);
        else
            code_progress(r, task, f, &out);
    }
    finish_output(r, task, &out);
    task->norm = sqrt(rumor_sketch_dot(&r->own, &r->own));
    task->fingerprint = rumor_fingerprint_of(&weights);
    task->is_unlike = rumor_skew_is_found(&r->skew, r->reads_gradients, task->orders.overlap);
    task->signature = rumor_skew_signature(&r->skew);
    r->failed |= !isfinite(task->norm + rumor_fingerprint_norm(&task->fingerprint));
}

/* ---- The mean ---- */

typedef struct {
    rumor_decoder inputs[RUMOR_MOST_DELTAS], own;
} decoders;

static decoders open_inputs(const rumor_task *task) {
    decoders in = {0};
    for (size_t i = 0; i < task->input_count; i++)
        in.inputs[i].input = task->inputs[i]->values;
    if (task->own)
        in.own.input = task->own->values;
    return in;
}

/* Scaling down an outlier shortens the step, but must not shrink the statistics. */
static void sum_inputs(rumor_replica *r, rumor_task *task, decoders *in, fragment f) {
    float total = 0;
    for (size_t i = 0; i < task->input_count; i++)
        total += task->weights[i];
    float scale = f.is_trainable || total == 0 ? 1 : 1 / total;
    memset(r->sum, 0, f.count * sizeof *r->sum);
    for (size_t i = 0; i < task->input_count; i++) {
        decode_add(&in->inputs[i], f, r->sum, scale * task->weights[i]);
        task->met_malformed |= in->inputs[i].failed;
    }
}

static void merge(rumor_replica *r, rumor_task *task) {
    decoders in = open_inputs(task);
    rumor_encoder out = {0};
    for (fragment f = {0}; next_fragment(r, &f);) {
        sum_inputs(r, task, &in, f);
        encode(&out, f, r->sum, task->orders.relay_coding);
    }
    finish_output(r, task, &out);
}

/* The mean takes the place of this member's own delta, and the steps taken since are kept. That
 * could make a variance negative, so statistics just take the shared value. */
static void take_outer_step(rumor_replica *r, const rumor_task *task, decoders *in, fragment f) {
    float *x = r->x, *shared = r->shared + f.at, *sent = r->sent;
    float rate = f.is_trainable ? task->orders.outer_rate : 1;
    const float *mean = r->sum;
    memset(sent, 0, f.count * sizeof *sent);
    if (task->own)
        decode_add(&in->own, f, sent, task->orders.lookahead);
    get(r, RUMOR_WEIGHTS, f, x);
    for (size_t i = 0; i < f.count; i++) {
        shared[i] += rate * mean[i];
        x[i] += rate * mean[i] - sent[i];
    }
    put(r, RUMOR_WEIGHTS, f, f.is_trainable ? x : shared);
}

static void apply(rumor_replica *r, rumor_task *task) {
    decoders in = open_inputs(task);
    rumor_sketch mean = {0};
    for (fragment f = {0}; next_fragment(r, &f);) {
        sum_inputs(r, task, &in, f);
        if (f.is_trainable)
            rumor_sketch_add(&mean, r->sum, f.at, f.count);
        if (task->is_gradient)
            put(r, f.is_trainable ? RUMOR_GRADIENTS : RUMOR_WEIGHTS, f, r->sum);
        else
            take_outer_step(r, task, &in, f);
    }
    if (task->own)
        rumor_skew_read(&r->skew, &r->own, &mean, 1 / task->orders.multiple);
    if (task->is_gradient && r->store.update && !r->failed)
        r->store.update(r->store.context, task->progress, task->orders.lr_scale);
}

/* ---- Whole weights ---- */

static void copy_shared(rumor_replica *r, bool writing) {
    for (fragment f = {0}; next_fragment(r, &f);)
        (writing ? put : get)(r, RUMOR_WEIGHTS, f, r->shared + f.at);
    if (r->has_unsent)
        memset(r->unsent, 0, r->averaged * sizeof *r->unsent);
}

/* Calling it again undoes it. */
static void swap_with_shared(rumor_replica *r) {
    for (fragment f = {0}; next_fragment(r, &f);) {
        get(r, RUMOR_WEIGHTS, f, r->x);
        put(r, RUMOR_WEIGHTS, f, r->shared + f.at);
        memcpy(r->shared + f.at, r->x, f.count * sizeof *r->x);
    }
}

static void swap_with_best(rumor_replica *r) {
    for (fragment f = {0}; next_fragment(r, &f);) {
        get(r, RUMOR_WEIGHTS, f, r->x);
        get(r, RUMOR_BEST_WEIGHTS, f, r->sum);
        put(r, RUMOR_WEIGHTS, f, r->sum);
        put(r, RUMOR_BEST_WEIGHTS, f, r->x);
    }
}

static void score(rumor_replica *r, rumor_task *task) {
    if (task->from_shared)
        swap_with_shared(r);
    task->loss = r->store.score(r->store.context, task);
    if (task->from_shared)
        swap_with_shared(r);
    if (!task->with_best)
        return;
    swap_with_best(r);
    task->best_loss = r->store.score(r->store.context, NULL);
    swap_with_best(r);
}

static void keep(rumor_replica *r, const rumor_task *task) {
    for (fragment f = {0}; next_fragment(r, &f);) {
        float *values = task->from_shared ? r->shared + f.at : r->x;
        if (!task->from_shared)
            get(r, RUMOR_WEIGHTS, f, values);
        r->failed |= !all_finite(values, f.count);
        put(r, RUMOR_BEST_WEIGHTS, f, values);
    }
}

static bool holds_weights(rumor_array array) {
    return array == RUMOR_WEIGHTS || array == RUMOR_BEST_WEIGHTS;
}

/* How many of a fragment's values must be finite. */
static size_t averaged_in(const rumor_replica *r, fragment f) {
    return rumor_min(f.count, rumor_excess(r->averaged, f.at));
}

static void read_fragment(rumor_replica *r, rumor_task *task) {
    fragment f = {task->offset, task->count, false};
    size_t size = f.count * sizeof *r->x,
           averaged = holds_weights(task->array) ? averaged_in(r, f) : 0;
    if (!task->from_shared || averaged < f.count)
        get(r, task->array, f, r->x);
    if (task->from_shared && averaged)
        memcpy(r->x, r->shared + f.at, averaged * sizeof *r->x);
    r->failed |= !all_finite(r->x, averaged);
    const char *bytes = (const char *)r->x;
    task->is_held = task->held && task->held == rumor_digest(bytes, size);
    if (task->is_held)
        return;
    if (!bytes[0] && !memcmp(bytes, bytes + 1, size - 1))
        return;
    r->failed |= !(task->output = malloc(size));
    if (task->output)
        memcpy(task->output, bytes, task->output_size = size);
}

static void write_fragment(rumor_replica *r, rumor_task *task) {
    fragment f = {task->offset, task->count, false};
    if (task->is_held)
        return;
    if (task->output)
        memcpy(r->x, task->output, task->output_size);
    else
        memset(r->x, 0, f.count * sizeof *r->x);
    task->met_malformed = holds_weights(task->array) && !all_finite(r->x, averaged_in(r, f));
    if (!task->met_malformed)
        put(r, task->array, f, r->x);
}

static void digest_array(rumor_replica *r, rumor_array array, rumor_digester *state) {
    for (fragment f = {0}; f.at < r->traits.parameters && !r->failed; f.at += f.count) {
        f.count = rumor_min(RUMOR_FRAGMENT, r->traits.parameters - f.at);
        get(r, array, f, r->x);
        r->failed |= !all_finite(r->x, averaged_in(r, f));
        rumor_digest_add(state, r->x, f.count * sizeof *r->x);
    }
}

static void digest(rumor_replica *r, rumor_task *task) {
    rumor_digester state;
    rumor_digest_begin(&state);
    digest_array(r, RUMOR_WEIGHTS, &state);
    if (task->with_best)
        digest_array(r, RUMOR_BEST_WEIGHTS, &state);
    task->digest = rumor_digest_end(&state);
}

/* Without memory there is no list, and every fragment is sent. */
static void list_fixed(rumor_replica *r, rumor_task *task) {
    uint64_t *digests = calloc(task->count, sizeof *digests);
    fragment f = {.at = rumor_round_up(r->averaged, RUMOR_FRAGMENT)};
    for (; digests && f.at < r->traits.parameters && !r->failed; f.at += f.count) {
        f.count = rumor_min(RUMOR_FRAGMENT, r->traits.parameters - f.at);
        get(r, RUMOR_WEIGHTS, f, r->x);
        digests[f.at / RUMOR_FRAGMENT] = rumor_digest(r->x, f.count * sizeof *r->x);
    }
    task->output = (char *)digests;
    task->output_size = digests ? task->count * sizeof *digests : 0;
}

void rumor_replica_run(rumor_replica *r, rumor_task *task) {
    r->failed = false;
    switch (task->kind) {
    case RUMOR_TASK_CONTRIBUTE:
        contribute(r, task);
        break;
    case RUMOR_TASK_MERGE:
        merge(r, task);
        break;
    case RUMOR_TASK_APPLY:
        apply(r, task);
        break;
    case RUMOR_TASK_BRANCH:
    case RUMOR_TASK_RETURN:
        copy_shared(r, task->kind == RUMOR_TASK_RETURN);
        break;
    case RUMOR_TASK_RESET:
        if (r->store.reset_optimizer)
            r->store.reset_optimizer(r->store.context, task->progress);
        break;
    case RUMOR_TASK_SCORE:
        score(r, task);
        break;
    case RUMOR_TASK_KEEP:
        keep(r, task);
        break;
    case RUMOR_TASK_READ:
        read_fragment(r, task);
        break;
    case RUMOR_TASK_WRITE:
        write_fragment(r, task);
        break;
    case RUMOR_TASK_DIGEST:
        digest(r, task);
        break;
    case RUMOR_TASK_LIST_FIXED:
        list_fixed(r, task);
        break;
    case RUMOR_TASK_RETIRE:
        r->store.retire(r->store.context);
        break;
    }
    task->failed = r->failed;
}
