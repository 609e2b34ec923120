#include "node/settings/flags.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "base/util.h"
#include "node/settings/config.h"
#include "node/settings/spelling.h"

enum {
    RUN = RUMOR_COMMAND_RUN,
    DEMO = RUMOR_COMMAND_DEMO,
    EVAL = RUMOR_COMMAND_EVAL,
    KEYGEN = RUMOR_COMMAND_KEYGEN,
    SIM = RUMOR_COMMAND_SIM,
    PREDICT = RUMOR_COMMAND_PREDICT,
    INSPECT = RUMOR_COMMAND_INSPECT,
    GENERATE = RUMOR_COMMAND_GENERATE | RUMOR_COMMAND_CHAT,
    DEVICES = RUMOR_COMMAND_DEVICES,
    STATUS = RUMOR_COMMAND_STATUS,
    PLOT = RUMOR_COMMAND_PLOT,
    EXPORT = RUMOR_COMMAND_EXPORT,
    INVITE = RUMOR_COMMAND_INVITE,
    REVOKE = RUMOR_COMMAND_REVOKE,
    RELAY = RUMOR_COMMAND_RELAY,
};

static const struct {
    const char *name, *argument; /* A switch has no argument. */
    unsigned commands;
    const char *help;
} table[RUMOR_FLAG_COUNT] = {
    // clang-format off
    [RUMOR_FLAG_NODES] = {"nodes", "N", DEMO | SIM, "how many nodes (demo: 4)"},
    [RUMOR_FLAG_SEED] = {"seed", "HOST:PORT", RUN | RELAY | INVITE | REVOKE, "a member to join through; repeat it or use commas"},
    [RUMOR_FLAG_LISTEN] = {"listen", "[HOST]:PORT", RUN | RELAY, "default :7600, all interfaces; port 0 picks one"},
    [RUMOR_FLAG_ADVERTISE] = {"advertise", "HOST:PORT", RUN | RELAY, "where others should dial this node"},
    [RUMOR_FLAG_NO_LISTEN] = {"no-listen", NULL, RUN, "only dial out, as from behind NAT"},
    [RUMOR_FLAG_MAP_PORT] = {"map-port", NULL, RUN | RELAY, "ask the home router to forward this node's port"},
    [RUMOR_FLAG_NAME] = {"name", "NAME", RUN | RELAY, "this node's name in logs (default: the host's)"},
    [RUMOR_FLAG_BANDWIDTH] = {"bandwidth", "RATE", RUN | RELAY | DEMO, "most to send, and to receive, in bits a second: 20M, or 2.5MB for bytes"},
    [RUMOR_FLAG_INVITE] = {"invite", "FILE", RUN | RELAY | STATUS, "an invitation, which holds this member's key and the seeds"},
    [RUMOR_FLAG_KEY_FILE] = {"key-file", "PATH", RUN | RELAY | KEYGEN | STATUS, "the file with the cluster's key"},
    [RUMOR_FLAG_INSECURE] = {"insecure", NULL, RUN | RELAY | STATUS, "no key and no encryption"},
    [RUMOR_FLAG_DATA] = {"data", "PATH", RUN | DEMO | EVAL | PREDICT | INSPECT, RUMOR_DATA_KINDS},
    [RUMOR_FLAG_EVAL_DATA] = {"eval-data", "PATH", RUN | DEMO | EVAL | INSPECT, "default: the test files, or a held-out share"},
    [RUMOR_FLAG_LABEL] = {"label", "COLUMN", RUN | DEMO | EVAL | INSPECT, "what to predict (default: label, target or the last); in JSONL, the text's field"},
    [RUMOR_FLAG_TASK] = {"task", "KIND", RUN | DEMO | INSPECT, "classification or regression (default: by the labels)"},
    [RUMOR_FLAG_CLASSES] = {"classes", "A,B,...", RUN | DEMO | INSPECT, "default: those in the founder's data"},
    [RUMOR_FLAG_COLUMNS] = {"columns", "A,B,...", RUN | DEMO | INSPECT, "learn from these (default: all but IDs and free text)"},
    [RUMOR_FLAG_IGNORE] = {"ignore", "A,B,...", RUN | DEMO | INSPECT, "columns not to learn from"},
    [RUMOR_FLAG_DECIMAL] = {"decimal", "MARK", RUN | DEMO | EVAL | PREDICT | INSPECT, "point or comma, for a table that leaves it in doubt"},
    [RUMOR_FLAG_NO_HEADER] = {"no-header", NULL, RUN | DEMO | EVAL | PREDICT | INSPECT, "a table's first line is a row, and its columns are named 1, 2, ..."},
    [RUMOR_FLAG_CASE_SENSITIVE] = {"case-sensitive", NULL, RUN | DEMO | INSPECT, "classes and categories that differ by letter case stay apart"},
    [RUMOR_FLAG_IMAGE_SIZE] = {"image-size", "N|WxH", RUN | DEMO | INSPECT, "the size that images are brought to (default: by the model)"},
    [RUMOR_FLAG_GROUP] = {"group", "COLUMN", RUN | DEMO | EVAL | INSPECT, "rows that share this column's value are held out together"},
    [RUMOR_FLAG_CLASS_WEIGHTS] = {"class-weights", "HOW", RUN | DEMO | INSPECT, "balanced, or CLASS=WEIGHT,... (default: every row counts alike)"},
    [RUMOR_FLAG_SHARD] = {"shard", "I/N", RUN | EVAL, "train on part I (from 0) of N"},
    [RUMOR_FLAG_SPLIT] = {"split", "HOW", RUN | DEMO | EVAL, "iid (default), label or dirichlet:ALPHA"},
    [RUMOR_FLAG_MODEL] = {"model", "SPEC", RUN | DEMO | INSPECT, "linear, mlp:256,128, cnn:32,64, resnet:20, gpt:..., llama:... or a Hugging Face folder"},
    [RUMOR_FLAG_LORA] = {"lora", "RANK", RUN | DEMO | INSPECT, "train only adapters of this rank, on a Hugging Face folder"},
    [RUMOR_FLAG_BASE_PRECISION] = {"base-precision", "FORM", RUN | DEMO | EVAL | GENERATE | INSPECT, "of frozen weights: fp32, bf16, int8 or int4 (default: the widest that fits)"},
    [RUMOR_FLAG_HEAD_ONLY] = {"head-only", NULL, RUN | DEMO | INSPECT, "train only the new head of a pretrained ResNet"},
    [RUMOR_FLAG_CONTEXT] = {"context", "N", RUN | DEMO | EVAL | INSPECT, "tokens in a sample (default: the spec's; for a folder 128, or what conversations need)"},
    [RUMOR_FLAG_EPOCHS] = {"epochs", "N", RUN | DEMO, "budget in passes over all sites' data (default 10; more on small data; 3 to tune)"},
    [RUMOR_FLAG_SAMPLES] = {"samples", "N", RUN | DEMO, "budget in samples, such as 600k"},
    [RUMOR_FLAG_MINUTES] = {"minutes", "N", RUN | DEMO, "budget in training time"},
    [RUMOR_FLAG_EXTEND] = {"extend", NULL, RUN, "raise the job's budget to the one given"},
    [RUMOR_FLAG_KEEP] = {"keep", "WHICH", RUN | DEMO, "the weights to save: best (default), by the held-out loss of all sites, or last"},
    [RUMOR_FLAG_OPTIMIZER] = {"optimizer", "NAME", RUN | DEMO | INSPECT, "adamw, sgd or muon (default: by the model)"},
    [RUMOR_FLAG_LR] = {"lr", "RATE", RUN | DEMO, "peak learning rate (default: by the model and the optimizer)"},
    [RUMOR_FLAG_DROPOUT] = {"dropout", "SHARE", RUN | DEMO, "of activations dropped in training, 0 to 0.9 (default: by the model)"},
    [RUMOR_FLAG_CLIP] = {"clip", "NORM", RUN | DEMO, "the gradient's largest norm, or 0 for none (default: by the model)"},
    [RUMOR_FLAG_AUGMENT] = {"augment", "HOW", RUN | DEMO, "for images: none, or some of shift, crop and flip (default: by the model)"},
    [RUMOR_FLAG_DP_EPSILON] = {"dp-epsilon", "E", RUN | DEMO | INSPECT, "give this site's rows differential privacy, with this budget"},
    [RUMOR_FLAG_DP_DELTA] = {"dp-delta", "D", RUN | DEMO | INSPECT, "the chance that the promise fails (default 1e-6)"},
    [RUMOR_FLAG_DP_PUBLIC] = {"dp-public", "PATH", RUN | DEMO, "public samples, from which a private founder describes the job"},
    [RUMOR_FLAG_PROBABILITIES] = {"probabilities", NULL, PREDICT, "add a column for each class, with its probability"},
    [RUMOR_FLAG_ALONE] = {"alone", NULL, EVAL, "also train a model on this site's rows alone, and score both"},
    [RUMOR_FLAG_PROMPT] = {"prompt", "TEXT", GENERATE, "the text to go on from, or the one question to answer"},
    [RUMOR_FLAG_TOKENS] = {"tokens", "N", GENERATE, "the most tokens to add (default 200; chat: 1000)"},
    [RUMOR_FLAG_TEMPERATURE] = {"temperature", "T", GENERATE, "0 always takes the likeliest token (default 0.8)"},
    [RUMOR_FLAG_TOP_K] = {"top-k", "N", GENERATE, "draw from the N likeliest tokens, or 0 for all (default 50)"},
    [RUMOR_FLAG_RANDOM_SEED] = {"random-seed", "N", RUN | DEMO | GENERATE | SIM, "fixes what is random (default 0)"},
    [RUMOR_FLAG_EXCHANGE_EVERY] = {"exchange-every", "STEPS", RUN | DEMO, "a node's steps in a round (default: the cluster chooses)"},
    [RUMOR_FLAG_DIR] = {"dir", "DIR", RUN | DEMO | EVAL | PREDICT | GENERATE | STATUS | PLOT | EXPORT | INVITE | REVOKE | RELAY, "state directory (default ./rumor-state; demo: a new one)"},
    [RUMOR_FLAG_DEVICE] = {"device", "NAME", RUN | DEMO | EVAL | PREDICT | GENERATE | INSPECT | DEVICES, "auto (default), cpu, cuda[:N] or opencl[:N]"},
    [RUMOR_FLAG_CHECK] = {"check", NULL, DEVICES, "compare each device's operations, or --device's, with the CPU's"},
    [RUMOR_FLAG_THREADS] = {"threads", "N", RUN | DEMO | EVAL | PREDICT | GENERATE | INSPECT, "compute threads (default: as many as help)"},
    [RUMOR_FLAG_BATCH] = {"batch", "N", RUN | DEMO | INSPECT, "samples that a node computes at once (default: by the model)"},
    [RUMOR_FLAG_ACCUMULATE] = {"accumulate", "N", RUN | DEMO, "batches in one of a node's steps (default 1)"},
    [RUMOR_FLAG_PROFILE] = {"profile", NULL, INSPECT, "time each layer in a training step"},
    [RUMOR_FLAG_WAIT_FOR] = {"wait-for", "N", RUN, "hold the first step until there are N members; on resuming, go on with so many"},
    [RUMOR_FLAG_HTTP] = {"http", "[HOST]:PORT", RUN | DEMO, "serve a live page and /metrics; on loopback without a HOST"},
    [RUMOR_FLAG_TENSORBOARD] = {"tensorboard", NULL, RUN | DEMO, "write TensorBoard event files in the state directory"},
    [RUMOR_FLAG_JSON] = {"json", NULL, STATUS | EVAL, "one line of JSON in place of the table"},
    [RUMOR_FLAG_WATCH] = {"watch", NULL, STATUS, "ask again every second"},
    [RUMOR_FLAG_SVG] = {"svg", "FILE", PLOT, "write an SVG image; - is the standard output"},
    [RUMOR_FLAG_TO] = {"to", "PATH", INVITE | EXPORT, "where to write it"},
    [RUMOR_FLAG_CONFIG] = {"config", "FILE", RUN | RELAY | DEMO | EVAL | PREDICT | GENERATE | INSPECT | STATUS | PLOT, "more flags, as lines of 'name = value'"},
    [RUMOR_FLAG_SCHEDULES] = {"schedules", "N", SIM, "run N random fault schedules and check the invariants"},
    [RUMOR_FLAG_LATENCY] = {"latency", "MS", SIM, "one-way delay in the scale run (default 5)"},
    [RUMOR_FLAG_LOSS] = {"loss", "SHARE", SIM, "messages lost in the scale run (default 0)"},
    [RUMOR_FLAG_LINK_RATE] = {"link-rate", "BYTES", SIM, "per second and node in the scale run (default 12.5M)"},
    // clang-format on
};

void rumor_flags_print_help(rumor_command command, FILE *out) {
    for (size_t i = 0; i < RUMOR_FLAG_COUNT; i++) {
        char usage[64];
        snprintf(usage, sizeof usage, "--%s %s", table[i].name,
                 table[i].argument ? table[i].argument : "");
        if (table[i].commands & command)
            fprintf(out, "  %-24s %s\n", usage, table[i].help);
    }
}

rumor_variable rumor_flag_variable(rumor_flag flag) {
    return rumor_option_variable(table[flag].name);
}

rumor_status rumor_flag_blame(const rumor_flags *flags, rumor_flag flag, rumor_error *err) {
    const char *name = table[flag].name, *value = flags->values[flag];
    if (flags->sources[flag] == RUMOR_FROM_FILE)
        return rumor_wrap(err, "%s:%zu: %s = %.200s", flags->values[RUMOR_FLAG_CONFIG],
                          flags->lines[flag], name, value);
    if (flags->sources[flag] == RUMOR_FROM_ENVIRONMENT)
        return rumor_wrap(err, "%s=%.200s", rumor_flag_variable(flag).text, value);
    return rumor_wrap(err, "--%s %.200s", name, value);
}

static rumor_status find_flag(const char *name, unsigned commands, rumor_flag *out,
                              rumor_error *err) {
    static const char *const synonyms[][2] = {{"learning-rate", "lr"},
                                              {"port", "listen"},
                                              {"peer", "seed"},
                                              {"join", "seed"},
                                              {"output", "dir"},
                                              {"steps", "samples"},
                                              {"max-new-tokens", "tokens"},
                                              {"max-tokens", "tokens"}};
    rumor_guess guess = {.typed = name};
    for (size_t i = 0; i < RUMOR_COUNT(synonyms); i++)
        if (!strcmp(name, synonyms[i][0]))
            guess.typed = synonyms[i][1];
    for (rumor_flag flag = 0; flag < RUMOR_FLAG_COUNT; flag++) {
        bool applies = table[flag].commands & commands;
        if (!strcmp(name, table[flag].name)) {
            *out = flag;
            return applies ? RUMOR_OK
                           : rumor_fail(err, RUMOR_BAD_INPUT,
                                        "this command takes no --%s; see its --help", name);
        }
        if (applies)
            rumor_guess_consider(&guess, table[flag].name);
    }
    if (!guess.nearest)
        return rumor_fail(err, RUMOR_BAD_INPUT, "unknown flag --%s; see this command's --help",
                          name);
    return rumor_fail(err, RUMOR_BAD_INPUT, "unknown flag --%s; the nearest is --%s", name,
                      guess.nearest);
}

/* Sources are read strongest first. Within one, the last value wins, except that seeds add up. */
static rumor_status set(rumor_flags *flags, rumor_flag flag, const char *text, rumor_source source,
                        rumor_error *err) {
    if (source < flags->sources[flag] || !(table[flag].commands & flags->command))
        return RUMOR_OK;
    bool on = true;
    if (!table[flag].argument && *text)
        RUMOR_TRY(rumor_read_switch(text, &on, err));
    else if (table[flag].argument && !*text)
        return rumor_fail(err, RUMOR_BAD_INPUT, "needs a value: %s", table[flag].argument);
    const char *earlier = flag == RUMOR_FLAG_SEED && flags->values[flag] ? flags->values[flag] : "";
    char *value = NULL;
    if (on && asprintf(&value, "%s%s%s", earlier, *earlier ? "," : "",
                       table[flag].argument ? text : "") < 0)
        return rumor_out_of_memory(err);
    free(flags->values[flag]);
    flags->values[flag] = value;
    flags->sources[flag] = source;
    return RUMOR_OK;
}

static rumor_status read_command_line(rumor_flags *flags, char *const *args, rumor_error *err) {
    for (; *args; args++) {
        if (**args != '-' && flags->command == RUMOR_COMMAND_INSPECT &&
            !flags->values[RUMOR_FLAG_DATA]) {
            RUMOR_TRY(set(flags, RUMOR_FLAG_DATA, *args, RUMOR_FROM_LINE, err));
            continue;
        }
        if (**args != '-' && flags->command & (STATUS | PLOT | INVITE | REVOKE)) {
            if (flags->word_count == RUMOR_MOST_WORDS)
                return rumor_fail(err, RUMOR_BAD_INPUT, "more than %d arguments", RUMOR_MOST_WORDS);
            flags->words[flags->word_count++] = *args;
            continue;
        }
        if (**args != '-')
            return rumor_fail(err, RUMOR_BAD_INPUT,
                              "unexpected word '%s'; values follow a flag, see --help", *args);
        const char *word = *args + strspn(*args, "-"), *equals = strchr(word, '=');
        char name[64];
        snprintf(name, sizeof name, "%.*s", (int)strcspn(word, "="), word);
        rumor_flag flag = RUMOR_FLAG_COUNT;
        RUMOR_TRY(find_flag(name, flags->command, &flag, err));
        const char *text = equals ? equals + 1 : "";
        if (!equals && table[flag].argument && args[1] && strncmp(args[1], "--", 2) != 0)
            text = *++args;
        if (set(flags, flag, text, RUMOR_FROM_LINE, err) != RUMOR_OK)
            return rumor_wrap(err, "--%s", name);
    }
    return RUMOR_OK;
}

static rumor_status read_environment(rumor_flags *flags, rumor_error *err) {
    for (rumor_flag flag = 0; flag < RUMOR_FLAG_COUNT; flag++) {
        rumor_variable variable = rumor_flag_variable(flag);
        const char *text = getenv(variable.text);
        if (text && *text && set(flags, flag, text, RUMOR_FROM_ENVIRONMENT, err) != RUMOR_OK)
            return rumor_wrap(err, "%s", variable.text);
    }
    return RUMOR_OK;
}

/* One file can serve several commands, so another command's flag is not an error here. */
static rumor_status on_config_line(void *context, const char *name, const char *text, size_t line,
                                   rumor_error *err) {
    rumor_flags *flags = context;
    rumor_flag flag = RUMOR_FLAG_COUNT;
    RUMOR_TRY(find_flag(name, RUN | DEMO | EVAL | GENERATE, &flag, err));
    flags->lines[flag] = line;
    return set(flags, flag, text, RUMOR_FROM_FILE, err) == RUMOR_OK ? RUMOR_OK
                                                                    : rumor_wrap(err, "%s", name);
}

rumor_status rumor_flags_read(rumor_command command, char *const *args, rumor_flags *flags,
                              rumor_error *err) {
    *flags = (rumor_flags){.command = command};
    RUMOR_TRY(read_command_line(flags, args, err));
    if (command & (KEYGEN | SIM | DEVICES)) /* A variable set for a node must not redirect these. */
        return RUMOR_OK;
    RUMOR_TRY(read_environment(flags, err));
    const char *path = flags->values[RUMOR_FLAG_CONFIG];
    return path ? rumor_config_read(path, on_config_line, flags, err) : RUMOR_OK;
}

void rumor_flags_free(rumor_flags *flags) {
    for (size_t i = 0; i < RUMOR_FLAG_COUNT; i++)
        free(flags->values[i]);
}

rumor_status rumor_flag_choose(const rumor_flags *flags, const rumor_flag *rivals, size_t count,
                               rumor_flag *chosen, rumor_error *err) {
    *chosen = RUMOR_FLAG_COUNT;
    for (rumor_source source = RUMOR_FROM_LINE; source && *chosen == RUMOR_FLAG_COUNT; source--) {
        for (size_t i = 0; i < count; i++) {
            if (!flags->values[rivals[i]] || flags->sources[rivals[i]] != source)
                continue;
            if (*chosen != RUMOR_FLAG_COUNT)
                return rumor_fail(err, RUMOR_BAD_INPUT, "give --%s or --%s, not both",
                                  table[*chosen].name, table[rivals[i]].name);
            *chosen = rivals[i];
        }
    }
    return RUMOR_OK;
}

/* NaN if `text` is not a number. */
static double parse_number(const char *text) {
    char *end;
    double value = strtod(text, &end);
    static const char suffixes[] = "kmg";
    const char *suffix = *end ? strchr(suffixes, tolower((unsigned char)*end)) : NULL;
    if (end == text || end[suffix != NULL])
        return NAN;
    return suffix ? round(value * pow(1000, (double)(suffix - suffixes + 1))) : value;
}

rumor_status rumor_flag_real(const rumor_flags *flags, rumor_flag flag, double least, double most,
                             double *out, rumor_error *err) {
    if (!flags->values[flag])
        return RUMOR_OK;
    *out = parse_number(flags->values[flag]);
    if (*out >= least && *out <= most)
        return RUMOR_OK;
    rumor_error_set(err, RUMOR_BAD_INPUT, "expected a number from %g to %g", least, most);
    return rumor_flag_blame(flags, flag, err);
}

rumor_status rumor_flag_whole(const rumor_flags *flags, rumor_flag flag, uint64_t least,
                              uint64_t most, uint64_t *out, rumor_error *err) {
    if (!flags->values[flag])
        return RUMOR_OK;
    double value = parse_number(flags->values[flag]);
    if (value >= (double)least && value <= (double)most && value == floor(value)) {
        *out = (uint64_t)value;
        return RUMOR_OK;
    }
    rumor_error_set(err, RUMOR_BAD_INPUT, "expected a whole number from %" PRIu64 " to %" PRIu64,
                    least, most);
    return rumor_flag_blame(flags, flag, err);
}
