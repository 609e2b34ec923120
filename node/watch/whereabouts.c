#include "node/watch/whereabouts.h"

#include <string.h>

#include "node/watch/fields.h"
#include "node/watch/replay.h"

static void note_start(rumor_whereabouts *out, const json_t *event) {
    rumor_address listen;
    out->has_run = true;
    *out->here = '\0';
    snprintf(out->address, sizeof out->address, "%s", rumor_field_text(event, "address"));
    if (rumor_address_parse(rumor_field_text(event, "listen"), &listen, &(rumor_error){0}) !=
        RUMOR_OK)
        return;
    if (rumor_address_is_wildcard(&listen))
        strcpy(listen.host, "127.0.0.1");
    rumor_address_format(&listen, out->here);
}

static void note_member(rumor_whereabouts *out, const char *address) {
    size_t older = 0;
    while (older < RUMOR_RECALLED_MEMBERS - 1 && strcmp(out->members[older], address) != 0)
        older++;
    memmove(out->members + 1, out->members, older * sizeof *out->members);
    snprintf(out->members[0], sizeof *out->members, "%s", address);
}

static void note(void *out, const json_t *event) {
    const char *address = rumor_field_text(event, "address");
    if (rumor_field_is(event, "event", "start"))
        note_start(out, event);
    else if (rumor_field_is(event, "event", "member") && rumor_field_is(event, "state", "alive") &&
             *address)
        note_member(out, address);
}

rumor_status rumor_whereabouts_read(const char *log, rumor_whereabouts *out, rumor_error *err) {
    *out = (rumor_whereabouts){0};
    return rumor_log_replay(log, note, out, err);
}
