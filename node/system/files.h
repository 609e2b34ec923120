/* node/system/files.h: reading files whole, and replacing them safely. Errors name the path. Any
 * thread.
 */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <sys/types.h>

#include "base/error.h"
#include "base/path.h"

#define RUMOR_DEFAULT_DIR "rumor-state"
#define RUMOR_CHECKPOINT_NAME "checkpoint.safetensors"

/* Leaves room in a path for the longest name that we put in a directory. */
enum { RUMOR_LONGEST_DIR = PATH_MAX - 160 };

/* The first of `dir`/`stem`-1`suffix`, -2, ... that does not exist. */
rumor_path rumor_path_unused(const char *dir, const char *stem, const char *suffix);
/* The model in a state directory, or `given` itself if that is a file. */
rumor_path rumor_model_path(const char *given);
/* Where a state directory keeps the pretrained model that its job began with. */
rumor_path rumor_base_path(const char *dir);
rumor_path rumor_log_path(const char *dir);
/* The directory of the first node in a demo's folder, or "" if `dir` is no such folder. */
rumor_path rumor_first_node_path(const char *dir);
bool rumor_path_exists(const char *path);
bool rumor_path_is_same_file(const char *path, const char *other);

/* The caller frees `*bytes`, which has a terminator after its `*size` bytes. */
rumor_status rumor_file_read(const char *path, size_t most, char **bytes, size_t *size,
                             rumor_error *err);
/* As UTF-8 without a byte-order mark. Reads UTF-16 too, which is what PowerShell's `>` writes. */
rumor_status rumor_file_read_text(const char *path, size_t most, char **text, rumor_error *err);

typedef rumor_status rumor_file_writer(FILE *file, const void *context, rumor_error *err);

/* Whenever the power fails, `path` or `backup` holds a whole file. The old file becomes `backup`,
 * unless that is NULL. After an error both are as they were. */
rumor_status rumor_file_replace(const char *path, const char *backup, mode_t mode,
                                rumor_file_writer *writer, const void *context, rumor_error *err);

rumor_status rumor_file_move(const char *from, const char *path, rumor_error *err);
rumor_status rumor_file_copy(const char *from, const char *path, rumor_error *err);
/* Replaces `path` with a hard link to the file that `from` leads to, or else with a copy of it. */
rumor_status rumor_file_link(const char *from, const char *path, rumor_error *err);

rumor_status rumor_dir_make(const char *dir, rumor_error *err); /* With its parents. */
/* Holds `dir` against other nodes until `*descriptor` is closed or the process ends. Where
 * the file system has no locks, it only sets `*is_unlocked`. */
rumor_status rumor_dir_lock(const char *dir, int *descriptor, bool *is_unlocked, rumor_error *err);

/* As rumor_file_replace, for bytes that are at hand and no secret. */
rumor_status rumor_file_write(const char *path, const char *bytes, size_t size, rumor_error *err);
