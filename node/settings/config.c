#include "node/settings/config.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "node/system/files.h"

enum { LARGEST_FILE = 1 << 20 };
static const char blanks[] = " \t";

/* Cuts `text` down to the value at its start. */
static rumor_status isolate_value(char **text, rumor_error *err) {
    char *value = *text, *end = value;
    if (*value == '"' || *value == '\'') {
        if (!(end = strchr(value + 1, *value)))
            return rumor_fail(err, RUMOR_BAD_INPUT, "the quote is never closed");
        const char *rest = end + 1 + strspn(end + 1, blanks);
        if (*rest && *rest != '#')
            return rumor_fail(err, RUMOR_BAD_INPUT, "'%s' follows the quoted value", rest);
        *text = value + 1;
    } else {
        while (*end && !(*end == '#' && (end == value || strchr(blanks, end[-1]))))
            end++;
        while (end > value && strchr(blanks, end[-1]))
            end--;
    }
    *end = '\0';
    return RUMOR_OK;
}

static rumor_status read_line(char *line, size_t number, rumor_config_handler *handler,
                              void *context, rumor_error *err) {
    char *name = line + strspn(line, blanks);
    if (!*name || *name == '#')
        return RUMOR_OK;
    name += strspn(name, "-");
    char *name_end = name + strcspn(name, " \t=:");
    char *value = name_end + strspn(name_end, blanks);
    if (*value == '=' || (*value == ':' && value == name_end)) /* "listen :7600" keeps its colon. */
        value += 1 + strspn(value + 1, blanks);
    RUMOR_TRY(isolate_value(&value, err));
    *name_end = '\0';
    for (char *c = name; *c; c++)
        *c = (char)(*c == '_' ? '-' : tolower((unsigned char)*c));
    const char *home = getenv("HOME");
    rumor_path expanded =
        rumor_path_in(home ? home : "~", strncmp(value, "~/", 2) ? "" : value + 2);
    return handler(context, name, strncmp(value, "~/", 2) ? value : expanded.text, number, err);
}

rumor_status rumor_config_read(const char *path, rumor_config_handler *handler, void *context,
                               rumor_error *err) {
    char *text;
    RUMOR_TRY(rumor_file_read_text(path, LARGEST_FILE, &text, err));
    rumor_status status = RUMOR_OK;
    for (char *space = text; (space = strstr(space, "\xc2\xa0"));) /* No-break, from a web page. */
        space[0] = space[1] = ' ';
    char *line = text;
    for (size_t number = 1; *line && status == RUMOR_OK; number++) {
        char *end = line + strcspn(line, "\r\n");
        char *next = end + (*end != '\0') + (end[0] == '\r' && end[1] == '\n');
        *end = '\0';
        if (read_line(line, number, handler, context, err) != RUMOR_OK)
            status = rumor_wrap(err, "%s:%zu", path, number);
        line = next;
    }
    free(text);
    return status;
}
