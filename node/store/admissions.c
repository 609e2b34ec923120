#include "node/store/admissions.h"

#include <errno.h>
#include <fcntl.h>
#include <sodium.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"
#include "gossip/net/address.h"
#include "node/system/descriptors.h"

enum { LARGEST = 4 << 20, DIGITS = 2 * RUMOR_SIGNATURE_BYTES };

rumor_path rumor_admissions_path(const char *dir) {
    return rumor_path_in(dir, "admissions");
}

bool rumor_admissions_revoke(const rumor_admissions *admissions, const char *name) {
    for (size_t i = 0; i < admissions->revocation_count; i++)
        if (!strcmp(admissions->revocations[i].name, name))
            return true;
    return false;
}

/* ---- Reading ---- */

/* What follows `word` and a space, or NULL. */
static const char *after(const char *line, const char *word) {
    size_t length = strlen(word);
    return !strncmp(line, word, length) && line[length] == ' ' ? line + length + 1 : NULL;
}

static bool take_seed(rumor_admissions *out, const char *text) {
    rumor_address address;
    if (rumor_address_parse(text, &address, &(rumor_error){0}) != RUMOR_OK)
        return false;
    char seed[RUMOR_MAX_ADDRESS + 1];
    rumor_address_format(&address, seed);
    for (size_t i = 0; i < out->seed_count; i++)
        if (!strcmp(out->seeds[i], seed))
            return true;
    if (out->seed_count == RUMOR_INVITATION_SEEDS)
        memmove(out->seeds, out->seeds + 1, --out->seed_count * sizeof *out->seeds);
    memcpy(out->seeds[out->seed_count++], seed, sizeof seed);
    return true;
}

static bool take_revocation(rumor_admissions *out, const rumor_identity *own, const char *text) {
    rumor_revocation revocation = {0};
    if (strlen(text) <= DIGITS + 1 ||
        sodium_hex2bin((unsigned char *)revocation.signature, sizeof revocation.signature, text,
                       DIGITS, NULL, NULL, NULL))
        return false;
    rumor_span_copy(rumor_span_of(text + DIGITS + 1), revocation.name, sizeof revocation.name);
    if (rumor_admissions_revoke(out, revocation.name))
        return true;
    if (out->revocation_count == RUMOR_MAX_REVOCATIONS ||
        !rumor_revocation_is_genuine(own, &revocation))
        return false;
    out->revocations[out->revocation_count++] = revocation;
    return true;
}

static rumor_status parse(char *text, const rumor_identity *own, const char *name,
                          rumor_admissions *out, rumor_error *err) {
    char *line;
    for (size_t number = 1; (line = strsep(&text, "\n")); number++) {
        const char *value;
        bool is_sound = true;
        line[strcspn(line, "\r")] = '\0';
        if ((value = after(line, "rumor-admissions"))) {
            if (strcmp(value, "1") != 0)
                return rumor_fail(err, RUMOR_BAD_INPUT, "it is from a newer rumor");
        } else if ((value = after(line, "invited"))) {
            out->has_invited_any = true;
            out->has_invited_name |= name && !strcmp(value, name);
        } else if ((value = after(line, "seed"))) {
            is_sound = take_seed(out, value);
        } else {
            is_sound = (value = after(line, "revoked")) ? take_revocation(out, own, value) : !*line;
        }
        if (!is_sound && !out->bad_line)
            out->bad_line = number;
    }
    return RUMOR_OK;
}

rumor_status rumor_admissions_read(const char *dir, const rumor_identity *own, const char *name,
                                   rumor_admissions **out, rumor_error *err) {
    rumor_path path = rumor_admissions_path(dir);
    char *text;
    if (!(*out = calloc(1, sizeof **out)))
        return rumor_out_of_memory(err);
    if (!rumor_path_exists(path.text))
        return RUMOR_OK;
    RUMOR_TRY(rumor_file_read_text(path.text, LARGEST, &text, err));
    rumor_status status = parse(text, own, name, *out, err);
    free(text);
    return status == RUMOR_OK ? RUMOR_OK : rumor_wrap(err, "%s", path.text);
}

/* ---- Writing ---- */

/* One write, which begins a new line if a power cut has left half of one. */
static bool write_line(int descriptor, const char *word, const char *value) {
    struct stat about;
    char last = '\n', line[512] = "";
    if (fstat(descriptor, &about) ||
        (about.st_size && pread(descriptor, &last, 1, about.st_size - 1) < 0))
        return false;
    rumor_text_append(line, sizeof line, "%s%s %s\n",
                      !about.st_size ? "rumor-admissions 1\n"
                      : last == '\n' ? ""
                                     : "\n",
                      word, value);
    errno = ENOSPC; /* A short write sets none. */
    return write(descriptor, line, strlen(line)) == (ssize_t)strlen(line) && !fsync(descriptor);
}

static rumor_status append(const char *dir, const char *word, const char *value, rumor_error *err) {
    rumor_path path = rumor_admissions_path(dir);
    int descriptor =
        rumor_descriptors_open(path.text, O_RDWR | O_APPEND | O_CREAT | O_CLOEXEC, 0666);
    int cause = descriptor >= 0 && write_line(descriptor, word, value) ? 0 : errno;
    if (descriptor >= 0)
        close(descriptor);
    rumor_descriptors_refill();
    return cause ? rumor_fail(err, RUMOR_FAILED, "cannot write %s: %s", path.text, strerror(cause))
                 : RUMOR_OK;
}

rumor_status rumor_admissions_add_seed(const char *dir, const char *address, rumor_error *err) {
    return append(dir, "seed", address, err);
}

rumor_status rumor_admissions_add_name(const char *dir, const char *name, rumor_error *err) {
    return append(dir, "invited", name, err);
}

rumor_status rumor_admissions_add_revocation(const char *dir, const rumor_revocation *revocation,
                                             rumor_error *err) {
    char value[DIGITS + 1 + sizeof revocation->name];
    sodium_bin2hex(value, sizeof value, (const unsigned char *)revocation->signature,
                   sizeof revocation->signature);
    rumor_text_append(value, sizeof value, " %s", revocation->name);
    return append(dir, "revoked", value, err);
}
