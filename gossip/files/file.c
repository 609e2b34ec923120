#include "gossip/files/file.h"

#include <errno.h>
#include <fcntl.h>
#include <sodium.h>
#include <string.h>
#include <unistd.h>

rumor_status rumor_file_fail(rumor_error *err, rumor_status status, const char *verb,
                             const char *path) {
    char buffer[128];
    return rumor_fail(err, status, "cannot %s %s: %s", verb, path,
                      strerror_r(errno, buffer, sizeof buffer));
}

rumor_status rumor_file_identify(const char *path, rumor_file_id *out, rumor_error *err) {
    if (sodium_init() < 0) /* It picks the fastest hash for this CPU. */
        return rumor_fail(err, RUMOR_FAILED, "cannot start libsodium");
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return rumor_file_fail(err, RUMOR_BAD_INPUT, "open", path);
    crypto_generichash_state state;
    crypto_generichash_init(&state, NULL, 0, sizeof out->hash);
    unsigned char buffer[1 << 16];
    ssize_t got;
    for (out->size = 0; (got = TEMP_FAILURE_RETRY(read(fd, buffer, sizeof buffer))) > 0;) {
        crypto_generichash_update(&state, buffer, (size_t)got);
        out->size += (size_t)got;
    }
    crypto_generichash_final(&state, out->hash, sizeof out->hash);
    rumor_status status = got ? rumor_file_fail(err, RUMOR_BAD_INPUT, "read", path) : RUMOR_OK;
    close(fd);
    return status;
}
