/* rumor.h: makes a training loop a node of a cluster that averages its weights by gossip.
 *
 *     rumor *node = rumor_new();
 *     rumor_set(node, "seed", "host:7600");
 *     rumor_share(node, weights, count);
 *     rumor_join(node);          the weights are now the cluster's
 *     for (...) {
 *         ...                    one training step
 *         rumor_step(node);
 *     }
 *     rumor_settle(node);        they are now the same on every node, bit for bit
 *     rumor_leave(node);
 *
 * One thread uses a node at a time. The weights are touched, and callbacks are made, only on that
 * thread and only within join, step and settle. A callback must not call the library. The library
 * never prints, exits or handles signals.
 *
 * A failure is final: the node drops out of the cluster, and every later call returns the same
 * code. So it is enough to check join, step and settle. */
#ifndef RUMOR_H
#define RUMOR_H

#include <stdbool.h>
#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct rumor rumor;

/* Later versions may add failures. */
typedef enum {
    RUMOR_SUCCESS = 0,
    RUMOR_ERROR_FAILED = 1,    /* Something broke, diverged, timed out or was interrupted. */
    RUMOR_ERROR_USAGE = 2,     /* A bad option or argument, or a call out of order. */
    RUMOR_ERROR_REFUSED = 3,   /* The cluster has another key, version or model. */
    RUMOR_ERROR_UNSETTLED = 4, /* The weights are trained, but may differ from other nodes'. */
} rumor_code;

const char *rumor_version(void); /* Such as "0.1.0". */

rumor *rumor_new(void); /* NULL without memory, which every call takes for a failed node. */
/* Leaves the cluster, if the node is still in it, and frees the node. The others go on. */
void rumor_leave(rumor *node);
/* One line on why the node failed, or "". Valid until it is freed. */
const char *rumor_error_message(const rumor *node);

/* ---- Before joining. Strings are copied. ---- */

/* An option that is not set comes from the environment: "key-file" from RUMOR_KEY_FILE.
 *
 *   seed            HOST:PORT of members, joined by commas. A node with none, or whose first seed
 *                   is itself, founds the cluster with its own weights.
 *   key, key-file   The cluster's key, from `rumor keygen`. Needed beyond loopback...
 *   invite          ...unless this names a file from `rumor invite`, which holds the seeds too,
 *   insecure        or this is "1".
 *   listen          [HOST]:PORT. By default the first seed's port, or any if that is taken.
 *   advertise       HOST:PORT at which others reach this node, if they cannot work it out.
 *   no-listen       "1" to dial out only.
 *   map-port        "1" to ask the home router for a port.
 *   name, device    Shown by `rumor status`.
 *   wait-for        Members that must be known before joining ends: 2 for a founder, or else 1.
 *   timeout         Seconds after which joining fails. By default it keeps trying.
 *   bandwidth       The most to send, and to receive, in bits a second: "20M". By default no cap.
 *   exchange-every  This node's steps in a round. By default the node chooses them.
 *   rows            This node's training samples, by which it weighs in the mean. Give it on every
 *                   node or on none; by default all weigh the same.
 */
rumor_code rumor_set(rumor *node, const char *option, const char *value);

/* Adds a line to the model's description, such as a tensor's name and shape. A node whose lines or
 * number of weights differ from the cluster's is refused, and told the first difference. */
rumor_code rumor_describe(rumor *node, const char *line);

/* The weights to average. They stay the caller's, and must last until the node is freed. */
rumor_code rumor_share(rumor *node, float *weights, size_t count);

/* In place of `rumor_share`, for weights that are scattered, of another type, or on a device.
 * `access` copies `count` values from `offset` on into `values`, or with `writing` out of them, and
 * returns false if it cannot. Calls cover up to 32,768 values, and start at a multiple of that.
 * After the `count` weights come `fixed` more values of any 32 bits, which are copied from other
 * nodes on joining and settling, and never averaged. */
typedef bool rumor_access_fn(void *context, size_t offset, size_t count, float *values,
                             bool writing);
rumor_code rumor_share_through(rumor *node, size_t count, size_t fixed, rumor_access_fn *access,
                               void *context);

/* Gets one line for each thing worth telling, such as a member's arrival or a silent seed. */
typedef void rumor_log_fn(void *context, bool warning, const char *line);
void rumor_on_log(rumor *node, rumor_log_fn *log, void *context);

/* Called at least ten times a second while a call waits. If it returns false, the node fails. */
typedef bool rumor_wait_fn(void *context);
void rumor_on_wait(rumor *node, rumor_wait_fn *keep_waiting, void *context);

/* ---- Training ---- */

/* Waits until the node has the cluster's weights and knows enough members. */
rumor_code rumor_join(rumor *node);

/* Call after each step: other nodes' exchanges with this one wait for it. Most calls touch nothing.
 * It waits while it replaces weights that are far behind or no longer finite. Where the members'
 * data differ it also waits for their steps, and briefly so while it finds that out. */
rumor_code rumor_step(rumor *node);

/* Call after the last step. Loops may differ in length: the weights follow the cluster's until
 * every live member has called this, and then all take one result. Where the members' data
 * differ, that is the model as the first loop ended. */
rumor_code rumor_settle(rumor *node);

/* ---- Watching ---- */

const char *rumor_node_address(const rumor *node); /* Once joined, a seed for others; or "". */

/* "members", "steps", "cluster_steps", "exchanges", "copies" (times that the weights were replaced
 * whole), "disagreement", "bytes_sent" or "bytes_received". NaN if it is not known. */
double rumor_get(const rumor *node, const char *figure);

/* Gives `rumor status` a "loss", "eval_loss", "accuracy" or "lr" to show. Others are ignored. */
void rumor_report(rumor *node, const char *figure, double value);

#ifdef __cplusplus
}
#endif

#endif
