/* `rumor demo`: real `rumor run` processes on loopback. They learn
 * nothing that a node on another machine would not: a seed address, the key and their own data. */
#include <dirent.h>
#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/text.h"
#include "base/util.h"
#include "model/compute/cpu/limits.h"
#include "model/compute/gpu/devices.h"
#include "node/commands/commands.h"
#include "node/commands/demo_view.h"
#include "node/settings/access.h"

enum { DEFAULT_NODES = 4, MOST_NODES = 256, POLL_MS = 10 };

typedef struct {
    const rumor_flags *flags;
    rumor_path dir, key;
    uint64_t count;
    rumor_device_list gpus; /* Those that the nodes take in turn. */
    pid_t pids[MOST_NODES]; /* 0 unless it is running. */
    char seed[RUMOR_MAX_ADDRESS + 1];
    rumor_demo_view view;
    sigset_t signals, original_signals;
    bool made_dir, stopping;
    int worst_exit;
} demo;

typedef struct {
    char text[16];
} node_name;

static node_name name_of(const demo *d, size_t index) {
    node_name name = {""};
    int width = d->count > 100 ? 3 : d->count > 10 ? 2 : 1; /* Keeps the merged log aligned. */
    rumor_text_append(name.text, sizeof name.text, "node-%0*zu", width, index);
    return name;
}

/* The last line of that kind in the node's log, or NULL. */
static json_t *last_event(const demo *d, size_t index, const char *event) {
    rumor_path dir = rumor_path_in(d->dir.text, name_of(d, index).text);
    FILE *file = fopen(rumor_log_path(dir.text).text, "re");
    if (!file)
        return NULL;
    json_t *found = NULL;
    for (json_t *line; (line = json_loadf(file, JSON_DISABLE_EOF_CHECK, NULL));) {
        const char *kind = json_string_value(json_object_get(line, "event"));
        bool matches = kind && !strcmp(kind, event);
        json_decref(matches ? found : line);
        found = matches ? line : found;
    }
    fclose(file);
    return found;
}

/* The child gets its flags as variables. Those that this process read are passed on or dropped, so
 * that a stray RUMOR_SEED cannot send a demo node to a real cluster. */
static void set_flag(rumor_flag flag, const char *value) {
    rumor_variable variable = rumor_flag_variable(flag);
    if (value)
        setenv(variable.text, *value ? value : "1", 1); /* An empty one would count as unset. */
    else
        unsetenv(variable.text);
}

static _Noreturn void become_node(const demo *d, size_t index) {
    char *const *values = d->flags->values;
    for (rumor_flag flag = 0; flag < RUMOR_FLAG_COUNT; flag++)
        set_flag(flag, flag == RUMOR_FLAG_CONFIG ? NULL : values[flag]);
    char shard[48], count[24], threads[24];
    snprintf(shard, sizeof shard, "%zu/%" PRIu64, index, d->count);
    snprintf(count, sizeof count, "%" PRIu64, d->count);
    snprintf(threads, sizeof threads, "%" PRIu64, rumor_max(1, rumor_usable_cpus() / d->count));
    node_name name = name_of(d, index);
    rumor_path dir = rumor_path_in(d->dir.text, name.text);
    set_flag(RUMOR_FLAG_DATA, values[RUMOR_FLAG_DATA] ? values[RUMOR_FLAG_DATA] : "fashion-mnist");
    set_flag(RUMOR_FLAG_THREADS, values[RUMOR_FLAG_THREADS] ? values[RUMOR_FLAG_THREADS] : threads);
    if (d->gpus.count > 1)
        set_flag(RUMOR_FLAG_DEVICE, d->gpus.items[index % d->gpus.count].name);
    set_flag(RUMOR_FLAG_KEY_FILE, d->key.text);
    set_flag(RUMOR_FLAG_LISTEN, "127.0.0.1:0");
    set_flag(RUMOR_FLAG_SEED, index ? d->seed : NULL);
    set_flag(RUMOR_FLAG_WAIT_FOR, count);
    set_flag(RUMOR_FLAG_HTTP, index ? NULL : values[RUMOR_FLAG_HTTP]); /* One page shows all. */
    setenv("TERM", "dumb", 1); /* Several progress bars cannot share one line. */

    rumor_demo_view_adopt(&d->view);
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    sigprocmask(SIG_SETMASK, &d->original_signals, NULL);
    rumor_path program = {""};
    if (readlink("/proc/self/exe", program.text, sizeof program.text - 1) > 0)
        execl(program.text, "rumor", "run", "--name", name.text, "--shard", shard, "--dir",
              dir.text, NULL);
    perror("rumor: cannot start a node");
    _exit(RUMOR_FAILED);
}

static void stop_all(demo *d) {
    d->stopping = true;
    for (size_t i = 0; i < d->count; i++)
        if (d->pids[i])
            kill(d->pids[i], SIGTERM);
}

static void spawn(demo *d, size_t index) {
    pid_t pid = fork();
    if (pid == 0)
        become_node(d, index);
    d->pids[index] = pid > 0 ? pid : 0;
    if (pid < 0) {
        perror("rumor: cannot start a node");
        d->worst_exit = RUMOR_FAILED;
        stop_all(d);
    }
}

/* Killing a node to see the others go on is fair play. But one that ends before training began
 * would leave them waiting for it. */
static void on_exit_of(demo *d, size_t index, int status) {
    d->pids[index] = 0;
    if (WIFEXITED(status) && WEXITSTATUS(status) > d->worst_exit)
        d->worst_exit = WEXITSTATUS(status);
    json_t *progress = last_event(d, index, "progress"), *done = last_event(d, index, "done");
    if (!progress && !json_integer_value(json_object_get(done, "cluster_samples")))
        stop_all(d);
    json_decref(progress);
    json_decref(done);
}

/* Waits a moment for a signal, and returns how many nodes still run. */
static size_t supervise(demo *d) {
    int number = sigtimedwait(&d->signals, NULL, &(struct timespec){.tv_nsec = POLL_MS * 1000000L});
    if (number == SIGINT || number == SIGTERM)
        stop_all(d);
    size_t running = 0;
    for (size_t i = 0; i < d->count; i++) {
        int status;
        if (number == SIGCHLD && d->pids[i] && waitpid(d->pids[i], &status, WNOHANG) > 0)
            on_exit_of(d, i, status);
        running += d->pids[i] != 0;
    }
    return running;
}

/* The first node that still runs speaks for all. */
static void follow(demo *d, const rumor_key *key) {
    for (size_t running = 1, first = 0; running;) {
        running = supervise(d);
        rumor_demo_view_relay(&d->view, name_of(d, first).text);
        while (running && !d->pids[first])
            first++;
        if (!running || !rumor_demo_view_is_stale(&d->view))
            continue;
        json_t *start = last_event(d, first, "start");
        if (start)
            rumor_demo_view_draw(&d->view, json_string_value(json_object_get(start, "listen")),
                                 key);
        json_decref(start);
    }
    rumor_demo_view_erase(&d->view);
}

static rumor_status make_dir(demo *d, rumor_error *err) {
    const char *given = d->flags->values[RUMOR_FLAG_DIR], *temporary = getenv("TMPDIR");
    if (d->flags->sources[RUMOR_FLAG_DIR] != RUMOR_FROM_LINE) { /* Others are meant for a node. */
        d->dir = rumor_path_in(temporary && *temporary ? temporary : "/tmp", "rumor-demo-XXXXXX");
        d->made_dir = true;
        return mkdtemp(d->dir.text) ? RUMOR_OK
                                    : rumor_fail(err, RUMOR_FAILED, "cannot make %s: %s",
                                                 d->dir.text, strerror(errno));
    }
    rumor_text_append(d->dir.text, sizeof d->dir.text, "%s", given);
    d->made_dir = !rumor_path_exists(given);
    RUMOR_TRY(rumor_dir_make(given, err));
    DIR *listing = opendir(given);
    if (!listing)
        return rumor_fail(err, RUMOR_BAD_INPUT, "%s: %s", given, strerror(errno));
    size_t entries = 0;
    while (readdir(listing))
        entries++;
    closedir(listing);
    return entries > 2 ? rumor_fail(err, RUMOR_BAD_INPUT,
                                    "%s is not empty; the demo needs a fresh directory", given)
                       : RUMOR_OK;
}

static rumor_status summarise(const demo *d, rumor_error *err) {
    char hash[65] = "";
    size_t finished = 0, agreeing = 0, example = 0;
    json_t *first = last_event(d, 0, "eval");
    if (!first) /* Too little data to hold any out. */
        first = last_event(d, 0, "done");
    bool classifies = !first || json_object_get(first, "accuracy");
    bool is_language = !classifies && !json_object_get(first, "rmse");
    json_decref(first);
    const char *score = classifies ? "accuracy" : is_language ? "eval_loss" : "rmse";
    printf("\n%-10s %-10s %9s %9s %10s  %s\n", "node", "end", score, "samples", "MB sent", "model");
    for (size_t i = 0; i < d->count; i++) {
        json_t *done = last_event(d, i, "done");
        const char *reason = json_string_value(json_object_get(done, "reason"));
        const char *model = json_string_value(json_object_get(done, "model_hash"));
        if (reason && model) {
            const json_t *value = json_object_get(done, score);
            printf("%-10s %-10s ", name_of(d, i).text, reason);
            if (json_is_number(value))
                printf(classifies ? "%8.2f%%" : "%9.4g",
                       json_number_value(value) * (classifies ? 100 : 1));
            else
                printf("%9s", "-");
            printf(" %9.0f %10.1f  %.12s\n", json_number_value(json_object_get(done, "samples")),
                   json_number_value(json_object_get(done, "bytes_sent")) / 1e6, model);
            if (strcmp(reason, "stopped") != 0) {
                if (!finished++)
                    snprintf(hash, sizeof hash, "%s", model);
                example = i;
                agreeing += !strcmp(hash, model);
            }
        } else {
            printf("%-10s %s\n", name_of(d, i).text, "no model");
        }
        json_decref(done);
    }
    if (agreeing != finished || (!finished && !d->stopping))
        return rumor_fail(err, RUMOR_FAILED,
                          "the nodes did not end with one model; their logs are in %s",
                          d->dir.text);
    if (finished)
        printf("\n%zu of %" PRIu64
               " nodes finished with the same model. To use it: rumor %s --dir %s/%s %s ...\n",
               finished, d->count, is_language ? "generate" : "eval", d->dir.text,
               name_of(d, example).text, is_language ? "--prompt" : "--data");
    return RUMOR_OK;
}

/* Left to themselves, all the nodes would take the best GPU. */
static void find_gpus(const char *device, rumor_device_list *gpus) {
    if (!strcmp(device, "cpu") || strchr(device, ':'))
        return;
    rumor_devices_list(true, gpus);
    if (!gpus->count)
        return;
    /* One card may be listed under two kinds, so auto keeps to the kind of the best. */
    rumor_device_info best = gpus->items[0];
    const char *kind = strcmp(device, "auto") ? device : best.name;
    size_t kept = 0;
    for (size_t i = 0; i < gpus->count; i++)
        if (!strncmp(gpus->items[i].name, kind, strcspn(kind, ":")))
            gpus->items[kept++] = gpus->items[i];
    gpus->count = kept;
}

/* After a node has refused its flags or data there is nothing to look at, and the same command
 * must be able to run again. */
static void remove_if_unused(const demo *d) {
    if (rumor_path_exists(rumor_path_in(d->dir.text, name_of(d, 0).text).text))
        return;
    unlink(d->key.text);
    if (d->made_dir)
        rmdir(d->dir.text);
}

rumor_status rumor_demo(const rumor_flags *flags, rumor_error *err) {
    demo d = {.flags = flags, .count = DEFAULT_NODES};
    rumor_settings checked;
    rumor_key key;
    RUMOR_TRY(rumor_settings_read(flags, &checked, err));
    RUMOR_TRY(rumor_flag_whole(flags, RUMOR_FLAG_NODES, 1, MOST_NODES, &d.count, err));
    RUMOR_TRY(make_dir(&d, err));
    d.key = rumor_path_in(d.dir.text, "cluster.key");
    RUMOR_TRY(rumor_key_generate(&key, err));
    RUMOR_TRY(rumor_key_write(d.key.text, &key, err));

    sigemptyset(&d.signals);
    sigaddset(&d.signals, SIGINT);
    sigaddset(&d.signals, SIGTERM);
    sigaddset(&d.signals, SIGCHLD);
    sigprocmask(SIG_BLOCK, &d.signals, &d.original_signals);
    find_gpus(checked.device, &d.gpus); /* A driver's threads must find the signals blocked. */
    rumor_demo_view_open(&d.view);
    spawn(&d, 0);
    json_t *start = NULL;
    while (supervise(&d) && !(start = last_event(&d, 0, "start")))
        rumor_demo_view_relay(&d.view, name_of(&d, 0).text);
    if (start) {
        snprintf(d.seed, sizeof d.seed, "%s", json_string_value(json_object_get(start, "listen")));
        json_decref(start);
        printf("running %" PRIu64 " nodes in %s\n", d.count, d.dir.text);
        fflush(stdout);
    }
    for (size_t i = 1; i < d.count && !d.stopping; i++)
        spawn(&d, i);
    follow(&d, &key);
    remove_if_unused(&d);
    if (d.worst_exit) /* The node has said why. */
        return (rumor_status)rumor_min((uint64_t)d.worst_exit, RUMOR_REFUSED);
    return summarise(&d, err);
}
