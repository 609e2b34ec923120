#include "model/spec.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "model/learner.h"

static const char LINEAR[] = "linear", MLP[] = "mlp:";

static rumor_status parse_widths(const char *text, rumor_spec *out, rumor_error *err) {
    do {
        text += strspn(text, " ");
        char *end;
        unsigned long width = strtoul(text, &end, 10);
        end += strspn(end, " ");
        if (!isdigit((unsigned char)*text) || (*end != ',' && *end != '\0'))
            return rumor_fail(err, RUMOR_BAD_INPUT, "expected a list of widths, as in mlp:256,128");
        if (width < 1 || width > RUMOR_MAX_WIDTH)
            return rumor_fail(err, RUMOR_BAD_INPUT, "a width must be 1 to %d", RUMOR_MAX_WIDTH);
        if (out->hidden_count == RUMOR_MAX_HIDDEN_LAYERS)
            return rumor_fail(err, RUMOR_BAD_INPUT, "more than %d hidden layers",
                              RUMOR_MAX_HIDDEN_LAYERS);
        out->hidden[out->hidden_count++] = width;
        text = end;
    } while (*text++ == ',');
    return RUMOR_OK;
}

static rumor_status parse(const char *text, rumor_spec *out, rumor_error *err) {
    if (strcasecmp(text, LINEAR) == 0)
        return RUMOR_OK;
    if (strncasecmp(text, MLP, strlen(MLP)) == 0)
        return parse_widths(text + strlen(MLP), out, err);
    return rumor_fail(err, RUMOR_BAD_INPUT,
                      "expected linear, or mlp and widths, as in mlp:256,128");
}

rumor_status rumor_spec_parse(const char *text, rumor_spec *out, rumor_error *err) {
    *out = (rumor_spec){0};
    rumor_status status = parse(text, out, err);
    if (status != RUMOR_OK) {
        rumor_wrap(err, "model '%.100s'", text);
        rumor_text_clean(err->message);
    }
    return status;
}

rumor_status rumor_model_canonical(const char *model, char *out, size_t size, rumor_error *err) {
    rumor_spec spec;
    RUMOR_TRY(rumor_spec_parse(model, &spec, err));
    char text[sizeof MLP + RUMOR_MAX_HIDDEN_LAYERS * sizeof "65536"] = "";
    rumor_text_append(text, sizeof text, "%s", spec.hidden_count ? MLP : LINEAR);
    for (size_t i = 0; i < spec.hidden_count; i++)
        rumor_text_append(text, sizeof text, "%s%zu", i ? "," : "", spec.hidden[i]);
    if (strlen(text) >= size)
        return rumor_fail(err, RUMOR_BAD_INPUT, "model '%s': the name is too long", text);
    memcpy(out, text, strlen(text) + 1);
    return RUMOR_OK;
}
