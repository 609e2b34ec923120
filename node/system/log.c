#include "node/system/log.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <poll.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "base/text.h"
#include "node/system/files.h"
#include "node/system/worker.h"

/* Enough for every member of the largest cluster to appear at once. */
enum { MOST_QUEUED = 16384, LONGEST_TEXT = 1024, STDERR_PATIENCE_MS = 1000 };

typedef struct {
    time_t time;
    char *json; /* Or NULL. */
    bool is_status;
    char line[]; /* Or empty. */
} entry;

struct rumor_log {
    char node[128];
    bool on_terminal, in_journal;
    rumor_worker *worker;
    atomic_size_t dropped;
    pthread_mutex_t lock; /* For the doubts. */
    rumor_doubts doubts;

    /* The worker's. */
    int file;
    bool file_failing, stderr_is_blocked;
    char status[256];
};

/* systemd names the journal's stream, since a child of the service may have another stderr. */
static bool stderr_is_journal(void) {
    const char *stream = getenv("JOURNAL_STREAM");
    struct stat info;
    char own[48];
    if (!stream || fstat(STDERR_FILENO, &info))
        return false;
    snprintf(own, sizeof own, "%ju:%ju", (uintmax_t)info.st_dev, (uintmax_t)info.st_ino);
    return !strcmp(own, stream);
}

/* A reader that has stopped reading must hold up neither log.jsonl nor the node's exit. It is
 * waited for once, and then loses lines until it reads again. */
static bool may_print(rumor_log *log) {
    struct pollfd stream = {STDERR_FILENO, POLLOUT, 0};
    log->stderr_is_blocked = poll(&stream, 1, log->stderr_is_blocked ? 0 : STDERR_PATIENCE_MS) == 0;
    return !log->stderr_is_blocked;
}

static void print_line(rumor_log *log, time_t time, const char *line) {
    if (!may_print(log)) {
        log->dropped++;
        return;
    }
    if (log->in_journal) { /* It has its own clock, and reads a syslog level before each line. */
        bool is_warning = !strncmp(line, "warning: ", strlen("warning: "));
        fprintf(stderr, "<%d>%s  %s\n", is_warning ? 4 : 6, log->node, line);
        return;
    }
    char clock[16];
    strftime(clock, sizeof clock, "%H:%M:%S", localtime_r(&time, &(struct tm){0}));
    fprintf(stderr, "%s%s %s  %s\n", *log->status ? "\r\033[K" : "", clock, log->node, line);
}

static void draw_status(const rumor_log *log) {
    struct winsize size = {0};
    int width = ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col ? size.ws_col : 80;
    fprintf(stderr, "\r%.*s\033[K", width - 1, log->status); /* A wrapped line cannot be redrawn. */
}

/* A line goes in whole or not at all, even when the disk fills. */
static void append_json(rumor_log *log, const entry *item) {
    off_t end = lseek(log->file, 0, SEEK_END);
    size_t size = strlen(item->json);
    item->json[size++] = '\n';
    errno = ENOSPC; /* What a short write means. */
    bool failed = write(log->file, item->json, size) != (ssize_t)size;
    if (failed) {
        char line[256];
        snprintf(line, sizeof line, "warning: cannot write log.jsonl: %s", strerror(errno));
        if (ftruncate(log->file, end) || !log->file_failing)
            print_line(log, item->time, line);
    }
    log->file_failing = failed;
}

static void write_entry(void *context, void *pointer) {
    rumor_log *log = context;
    entry *item = pointer;
    if (item->json)
        append_json(log, item);
    if (item->is_status)
        snprintf(log->status, sizeof log->status, "%s", item->line);
    else if (*item->line)
        print_line(log, item->time, item->line);
    if (atomic_exchange(&log->dropped, 0))
        print_line(log, item->time,
                   "warning: log lines were dropped, since they could not be written in time");
    if (*log->status && may_print(log))
        draw_status(log);
    free(item->json);
    free(item);
}

json_t *rumor_json_number(double value) {
    return isfinite(value) ? json_real(value) : json_null();
}

json_t *rumor_json_text(const char *text) {
    char clean[LONGEST_TEXT];
    snprintf(clean, sizeof clean, "%s", text);
    rumor_text_clean(clean);
    return json_string(clean);
}

static void post(rumor_log *log, const char *event, json_t *fields, const char *line,
                 bool is_status) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    size_t size = strlen(line) + 1;
    entry *item = malloc(sizeof *item + size);
    if (item) {
        *item = (entry){.time = now.tv_sec, .is_status = is_status};
        rumor_text_clean(memcpy(item->line, line, size));
    }
    if (item && event) {
        json_t *json = json_pack("{sf ss ss}", "time",
                                 (double)now.tv_sec + floor((double)now.tv_nsec / 1e6) / 1e3,
                                 "event", event, "node", log->node);
        json_object_update(json, fields);
        item->json = json_dumps(json, JSON_COMPACT | JSON_REAL_PRECISION(14));
        json_decref(json);
    }
    json_decref(fields);
    if (item && !rumor_worker_post(log->worker, item)) {
        log->dropped++;
        free(item->json);
        free(item);
    }
}

void rumor_log_write(rumor_log *log, const char *event, json_t *fields, const char *line) {
    post(log, event, fields, line ? line : "", false);
}

void rumor_log_say(rumor_log *log, const char *format, ...) {
    char line[LONGEST_TEXT];
    va_list args;
    va_start(args, format);
    vsnprintf(line, sizeof line, format, args);
    va_end(args);
    post(log, NULL, NULL, line, false);
}

static void note_doubt(rumor_doubts *doubts, const char *message) {
    char gist[sizeof *doubts->texts];
    snprintf(gist, sizeof gist, "%.*s", (int)strcspn(message, ";"), message);
    for (size_t i = 0; i < doubts->count; i++)
        if (!strcmp(doubts->texts[i], gist))
            return;
    if (doubts->count == RUMOR_MOST_DOUBTS) {
        memmove(doubts->texts, doubts->texts + 1, --doubts->count * sizeof gist);
        doubts->other_warnings++;
    }
    memcpy(doubts->texts[doubts->count++], gist, sizeof gist);
}

static __attribute__((format(printf, 3, 0))) void warn(rumor_log *log, bool is_doubt,
                                                       const char *format, va_list args) {
    char line[LONGEST_TEXT] = "warning: ", *message = line + strlen(line);
    vsnprintf(message, sizeof line - strlen(line), format, args);
    post(log, "warning", json_pack("{so}", "message", rumor_json_text(message)), line, false);
    pthread_mutex_lock(&log->lock);
    if (is_doubt)
        note_doubt(&log->doubts, message);
    else
        log->doubts.other_warnings++;
    pthread_mutex_unlock(&log->lock);
}

void rumor_log_warn(rumor_log *log, const char *format, ...) {
    va_list args;
    va_start(args, format);
    warn(log, false, format, args);
    va_end(args);
}

void rumor_log_doubt(rumor_log *log, const char *format, ...) {
    va_list args;
    va_start(args, format);
    warn(log, true, format, args);
    va_end(args);
}

rumor_doubts rumor_log_doubts(rumor_log *log) {
    pthread_mutex_lock(&log->lock);
    rumor_doubts doubts = log->doubts;
    pthread_mutex_unlock(&log->lock);
    return doubts;
}

bool rumor_log_has_status_line(const rumor_log *log) {
    return log->on_terminal;
}

void rumor_log_status_line(rumor_log *log, const char *line) {
    post(log, NULL, NULL, line, true);
}

/* A power cut may have left half a line, which must not swallow the next. */
static bool end_last_line(int file) {
    char last = '\n';
    off_t end = lseek(file, 0, SEEK_END);
    return end <= 0 || pread(file, &last, 1, end - 1) != 1 || last == '\n' ||
           write(file, "\n", 1) == 1;
}

rumor_status rumor_log_open(const char *dir, const char *node, rumor_log **out, rumor_error *err) {
    rumor_log *log = calloc(1, sizeof *log);
    *out = NULL;
    if (!log)
        return rumor_out_of_memory(err);
    pthread_mutex_init(&log->lock, NULL);
    snprintf(log->node, sizeof log->node, "%s", node);
    rumor_text_clean(log->node);
    const char *terminal = getenv("TERM");
    log->on_terminal = isatty(STDERR_FILENO) && terminal && strcmp(terminal, "dumb") != 0;
    log->in_journal = stderr_is_journal();
    rumor_path path = rumor_log_path(dir);
    log->file = open(path.text, O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
    if (log->file < 0 || !end_last_line(log->file) ||
        !(log->worker = rumor_worker_new(MOST_QUEUED, write_entry, log))) {
        rumor_error_set(err, RUMOR_FAILED, "cannot write %s: %s", path.text, strerror(errno));
        rumor_log_close(log);
        return RUMOR_FAILED;
    }
    *out = log;
    return RUMOR_OK;
}

void rumor_log_close(rumor_log *log) {
    if (!log)
        return;
    rumor_worker_free(log->worker);
    if (*log->status && may_print(log))
        fputs("\r\033[K", stderr);
    if (log->file >= 0)
        close(log->file);
    pthread_mutex_destroy(&log->lock);
    free(log);
}
