#include "node/watch/terminal.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>
#include <utf8proc.h>

#include "base/util.h"

static const char *variable(const char *name) {
    const char *value = getenv(name);
    return value ? value : "";
}

/* By the locale's name, since the program never loads a locale. */
static bool locale_is_utf8(void) {
    static const char *const names[] = {"LC_ALL", "LC_CTYPE", "LANG"};
    for (size_t i = 0; i < RUMOR_COUNT(names); i++) {
        const char *locale = variable(names[i]);
        if (*locale)
            return strcasestr(locale, "utf-8") || strcasestr(locale, "utf8");
    }
    return false;
}

rumor_terminal rumor_terminal_of_stdout(void) {
    struct winsize size = {0};
    ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
    size_t columns = size.ws_col ? size.ws_col : strtoul(variable("COLUMNS"), NULL, 10);
    const char *kind = variable("TERM");
    bool can_redraw = isatty(STDOUT_FILENO) && *kind && strcmp(kind, "dumb") != 0;
    return (rumor_terminal){.can_redraw = can_redraw,
                            .has_colour = can_redraw && !*variable("NO_COLOR"),
                            .has_unicode = locale_is_utf8(),
                            .columns = columns ? columns : 80,
                            .rows = size.ws_row ? size.ws_row : 24};
}

void rumor_terminal_print(const rumor_terminal *terminal, const char *style, const char *text) {
    if (terminal->has_colour && style)
        printf("\033[%sm%s\033[0m", style, text);
    else
        fputs(text, stdout);
}

size_t rumor_terminal_width(const char *text) {
    size_t width = 0;
    while (*text) {
        utf8proc_int32_t c;
        utf8proc_ssize_t length = utf8proc_iterate((const utf8proc_uint8_t *)text, -1, &c);
        width += length > 0 ? (size_t)utf8proc_charwidth(c) : 1;
        text += length > 0 ? length : 1;
    }
    return width;
}
