/* `rumor keygen`: a new key, in a file. Keys are never printed. */
#include "node/commands/commands.h"
#include "node/settings/access.h"

rumor_status rumor_keygen(const rumor_flags *flags, rumor_error *err) {
    const char *path = flags->values[RUMOR_FLAG_KEY_FILE];
    if (!path)
        path = "cluster.key";
    if (rumor_path_exists(path))
        return rumor_fail(err, RUMOR_BAD_INPUT,
                          "%s exists already; remove it, or name another with --key-file", path);
    rumor_key key;
    RUMOR_TRY(rumor_key_generate(&key, err));
    if (rumor_key_write(path, &key, err) != RUMOR_OK)
        return err->status = RUMOR_BAD_INPUT;
    fprintf(stderr, "wrote a new key to %s; give every node a copy with --key-file\n", path);
    return RUMOR_OK;
}
