/* node/settings/flags.h: every flag as text, from the command line, the environment and the config
 * file, in that order of precedence. One table gives their names, their commands and their help. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#include "gossip/peer/options.h"

#define RUMOR_DATA_KINDS "a CSV, an .npz, a folder of images or IDX files, text, or fashion-mnist"

typedef enum {
    RUMOR_COMMAND_RUN = 1,
    RUMOR_COMMAND_DEMO = 2,
    RUMOR_COMMAND_EVAL = 4,
    RUMOR_COMMAND_KEYGEN = 8,
    RUMOR_COMMAND_SIM = 16,
    RUMOR_COMMAND_PREDICT = 32,
    RUMOR_COMMAND_INSPECT = 64,
    RUMOR_COMMAND_GENERATE = 128,
    RUMOR_COMMAND_DEVICES = 256,
    RUMOR_COMMAND_CHAT = 512,
    RUMOR_COMMAND_STATUS = 1024,
    RUMOR_COMMAND_PLOT = 2048,
    RUMOR_COMMAND_INVITE = 4096,
    RUMOR_COMMAND_REVOKE = 8192,
    RUMOR_COMMAND_RELAY = 16384,
    RUMOR_COMMAND_EXPORT = 32768,
} rumor_command;

typedef enum {
    RUMOR_FLAG_NODES,
    RUMOR_FLAG_SEED,
    RUMOR_FLAG_LISTEN,
    RUMOR_FLAG_ADVERTISE,
    RUMOR_FLAG_NO_LISTEN,
    RUMOR_FLAG_MAP_PORT,
    RUMOR_FLAG_NAME,
    RUMOR_FLAG_BANDWIDTH,
    RUMOR_FLAG_INVITE,
    RUMOR_FLAG_KEY_FILE,
    RUMOR_FLAG_INSECURE,
    RUMOR_FLAG_DATA,
    RUMOR_FLAG_EVAL_DATA,
    RUMOR_FLAG_LABEL,
    RUMOR_FLAG_TASK,
    RUMOR_FLAG_CLASSES,
    RUMOR_FLAG_COLUMNS,
    RUMOR_FLAG_IGNORE,
    RUMOR_FLAG_DECIMAL,
    RUMOR_FLAG_NO_HEADER,
    RUMOR_FLAG_CASE_SENSITIVE,
    RUMOR_FLAG_IMAGE_SIZE,
    RUMOR_FLAG_GROUP,
    RUMOR_FLAG_CLASS_WEIGHTS,
    RUMOR_FLAG_SHARD,
    RUMOR_FLAG_SPLIT,
    RUMOR_FLAG_MODEL,
    RUMOR_FLAG_LORA,
    RUMOR_FLAG_BASE_PRECISION,
    RUMOR_FLAG_HEAD_ONLY,
    RUMOR_FLAG_CONTEXT,
    RUMOR_FLAG_EPOCHS,
    RUMOR_FLAG_SAMPLES,
    RUMOR_FLAG_MINUTES,
    RUMOR_FLAG_EXTEND,
    RUMOR_FLAG_KEEP,
    RUMOR_FLAG_OPTIMIZER,
    RUMOR_FLAG_LR,
    RUMOR_FLAG_DROPOUT,
    RUMOR_FLAG_CLIP,
    RUMOR_FLAG_AUGMENT,
    RUMOR_FLAG_DP_EPSILON,
    RUMOR_FLAG_DP_DELTA,
    RUMOR_FLAG_DP_PUBLIC,
    RUMOR_FLAG_PROBABILITIES,
    RUMOR_FLAG_ALONE,
    RUMOR_FLAG_PROMPT,
    RUMOR_FLAG_TOKENS,
    RUMOR_FLAG_TEMPERATURE,
    RUMOR_FLAG_TOP_K,
    RUMOR_FLAG_RANDOM_SEED,
    RUMOR_FLAG_EXCHANGE_EVERY,
    RUMOR_FLAG_DIR,
    RUMOR_FLAG_DEVICE,
    RUMOR_FLAG_CHECK,
    RUMOR_FLAG_THREADS,
    RUMOR_FLAG_BATCH,
    RUMOR_FLAG_ACCUMULATE,
    RUMOR_FLAG_PROFILE,
    RUMOR_FLAG_WAIT_FOR,
    RUMOR_FLAG_HTTP,
    RUMOR_FLAG_TENSORBOARD,
    RUMOR_FLAG_JSON,
    RUMOR_FLAG_WATCH,
    RUMOR_FLAG_SVG,
    RUMOR_FLAG_TO,
    RUMOR_FLAG_CONFIG,
    RUMOR_FLAG_SCHEDULES,
    RUMOR_FLAG_LATENCY,
    RUMOR_FLAG_LOSS,
    RUMOR_FLAG_LINK_RATE,
    RUMOR_FLAG_COUNT,
} rumor_flag;

typedef enum { RUMOR_UNSET, RUMOR_FROM_FILE, RUMOR_FROM_ENVIRONMENT, RUMOR_FROM_LINE } rumor_source;

enum { RUMOR_MOST_WORDS = 256 };

typedef struct {
    rumor_command command;
    const char *words[RUMOR_MOST_WORDS]; /* Borrowed: what some commands take besides flags. */
    size_t word_count;
    char *values[RUMOR_FLAG_COUNT]; /* NULL if not given; a switch that is on has "". */
    rumor_source sources[RUMOR_FLAG_COUNT];
    size_t lines[RUMOR_FLAG_COUNT]; /* In the config file. */
} rumor_flags;

/* `args` are the words after the command. Free `flags` even after a failure. */
rumor_status rumor_flags_read(rumor_command command, char *const *args, rumor_flags *flags,
                              rumor_error *err);
void rumor_flags_free(rumor_flags *flags);

rumor_variable rumor_flag_variable(rumor_flag flag); /* "RUMOR_KEY_FILE" */
void rumor_flags_print_help(rumor_command command, FILE *out);

/* Puts the flag, its value and where it was set before the error's message. */
rumor_status rumor_flag_blame(const rumor_flags *flags, rumor_flag flag, rumor_error *err);
/* Of flags that exclude each other, the one set in the strongest place, or RUMOR_FLAG_COUNT. */
rumor_status rumor_flag_choose(const rumor_flags *flags, const rumor_flag *rivals, size_t count,
                               rumor_flag *chosen, rumor_error *err);
/* These leave `*out` alone if the flag was not given. Both take the suffixes k, M and G. */
rumor_status rumor_flag_real(const rumor_flags *flags, rumor_flag flag, double least, double most,
                             double *out, rumor_error *err);
rumor_status rumor_flag_whole(const rumor_flags *flags, rumor_flag flag, uint64_t least,
                              uint64_t most, uint64_t *out, rumor_error *err);
