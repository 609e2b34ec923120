#include "node/watch/replay.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

rumor_status rumor_log_replay(const char *path, rumor_event_reader *reader, void *context,
                              rumor_error *err) {
    FILE *file = fopen(path, "re");
    if (!file)
        return rumor_fail(err, RUMOR_BAD_INPUT, "%s: %s", path, strerror(errno));
    for (char line[16 * 1024]; fgets(line, sizeof line, file);) {
        json_t *event = json_loads(line, 0, NULL);
        if (json_is_object(event))
            reader(context, event);
        json_decref(event);
    }
    int failure = ferror(file) ? errno : 0;
    fclose(file);
    return failure ? rumor_fail(err, RUMOR_BAD_INPUT, "%s: %s", path, strerror(failure)) : RUMOR_OK;
}
