#include "node/commands/printer.h"

#include <stdbool.h>
#include <string.h>

#include "base/text.h"

static size_t length_begun_by(unsigned char first) {
    return first < 0xc0 ? 1 : first < 0xe0 ? 2 : first < 0xf0 ? 3 : 4;
}

void rumor_printer_finish(rumor_printer *printer) {
    char *held = printer->held, cleaned[sizeof printer->held];
    held[printer->count] = '\0';
    memcpy(cleaned, held, sizeof cleaned);
    rumor_text_clean(cleaned);
    bool is_plain = *held == '\n' || *held == '\t' || (*held && !strcmp(cleaned, held));
    if (printer->count && *held != '\r')
        fputs(is_plain ? held : "\xef\xbf\xbd", printer->out);
    printer->count = 0;
}

void rumor_printer_put(rumor_printer *printer, const char *bytes, size_t size) {
    for (size_t i = 0; i < size; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            rumor_printer_finish(printer);
        printer->held[printer->count++] = bytes[i];
        if (printer->count == length_begun_by((unsigned char)printer->held[0]))
            rumor_printer_finish(printer);
    }
}
