#include "model/families/spec.h"

#include <ctype.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "base/util.h"

#define BAD(...) rumor_fail(err, RUMOR_BAD_INPUT, __VA_ARGS__)

static const struct {
    const char *name, *example;
    const char *number; /* What each number of the list is, */
    size_t most;        /* and its limit. */
} FAMILIES[] = {
    [RUMOR_MLP] = {"mlp", "mlp:256,128", "width", 1 << 16},
    [RUMOR_CNN] = {"cnn", "cnn:32,64", "width", 1024},
    [RUMOR_RESNET] = {"resnet", "resnet:20", "depth", 302},
    [RUMOR_TIMM_RESNET] = {"timm-resnet", "timm-resnet:18", NULL, 0},
    [RUMOR_TRANSFORMERS_RESNET] = {"transformers-resnet", "transformers-resnet:18", NULL, 0},
    [RUMOR_GPT] = {"gpt", "gpt:layers=4,heads=4,dim=128,context=64", NULL, 0},
    [RUMOR_LLAMA] = {"llama", "llama:layers=4,heads=4,dim=128,context=64", NULL, 0},
    [RUMOR_QWEN3] = {"qwen3", "qwen3:layers=4,heads=4,dim=128,context=64", NULL, 0},
    [RUMOR_GEMMA3] = {"gemma3", "gemma3:layers=4,heads=4,dim=128,context=64", NULL, 0},
    [RUMOR_SMOLLM3] = {"smollm3", "smollm3:layers=4,heads=4,dim=128,context=64", NULL, 0},
};
static const char LINEAR[] = "linear";
static const double IMAGENET_MEAN[3] = {0.485, 0.456, 0.406},
                    IMAGENET_STD[3] = {0.229, 0.224, 0.225};

typedef struct {
    const char *name;
    size_t offset;
    double least, most;
    bool is_real, always_shown;
    unsigned only; /* A bit for each family that has it, or 0 for all. */
} setting;

enum {
    LLAMA = 1 << RUMOR_LLAMA,
    GEMMA = 1 << RUMOR_GEMMA3,
    SMOLLM = 1 << RUMOR_SMOLLM3,
    SCALED = LLAMA | SMOLLM | 1 << RUMOR_QWEN3, /* As Llama 3 scales RoPE. */
    ROTARY = SCALED | GEMMA,
};

#define AT(member) offsetof(rumor_transformer, member)
static const setting SETTINGS[] = {
    {"layers", AT(layers), 1, 128, .always_shown = true},
    {"heads", AT(heads), 1, 256, .always_shown = true},
    {"dim", AT(dim), 1, 16384, .always_shown = true},
    {"context", AT(context), 1, 1 << 20, .always_shown = true},
    {"kv-heads", AT(kv_heads), 1, 256, .only = ROTARY},
    {"head-dim", AT(head_dim), 2, 512, .only = ROTARY},
    {"mlp", AT(mlp), 1, 1 << 16, .is_real = false},
    {"vocab", AT(vocab), 2, 1 << 20, .is_real = false},
    {"epsilon", AT(epsilon), 1e-20, 1, .is_real = true},
    {"tie", AT(tie), 0, 1, .is_real = false},
    {"rope", AT(rope), 1, 1e12, .is_real = true, .only = ROTARY},
    {"qkv-bias", AT(qkv_bias), 0, 1, .only = LLAMA},
    {"rope-factor", AT(rope_factor), 1, 1e6, .is_real = true, .only = SCALED},
    {"rope-low", AT(rope_low), 1e-6, 1e6, .is_real = true, .only = SCALED},
    {"rope-high", AT(rope_high), 1e-6, 1e6, .is_real = true, .only = SCALED},
    {"rope-context", AT(rope_context), 1, 1 << 20, .only = SCALED},
    {"no-rope-every", AT(no_rope_every), 1, 129, .only = SMOLLM},
    {"full-every", AT(full_every), 1, 129, .only = GEMMA},
    {"window", AT(window), 1, 1 << 20, .only = GEMMA},
    {"rope-linear", AT(rope_linear), 1, 1e6, .is_real = true, .only = GEMMA},
    {"rope-local", AT(rope_local), 1, 1e12, .is_real = true, .only = GEMMA},
    {"query-scalar", AT(query_scalar), 1, 1 << 16, .only = GEMMA},
};

static const rumor_transformer USUAL = {.layers = 4,
                                        .heads = 4,
                                        .dim = 128,
                                        .context = 64,
                                        .tie = 1,
                                        .epsilon = 1e-5,
                                        .rope = 1e4,
                                        .no_rope_every = 4,
                                        .full_every = 6,
                                        .rope_linear = 1,
                                        .rope_local = 1e4};

static double value_of(const rumor_transformer *t, const setting *s) {
    const void *member = (const char *)t + s->offset;
    return s->is_real ? *(const double *)member : (double)*(const size_t *)member;
}

static rumor_status parse_sizes(const char *text, rumor_spec *out, rumor_error *err) {
    const char *number = FAMILIES[out->family].number;
    do {
        text += strspn(text, " ");
        char *end;
        unsigned long size = strtoul(text, &end, 10);
        end += strspn(end, " ");
        if (!isdigit((unsigned char)*text) || (*end != ',' && *end != '\0'))
            return BAD("expected %s, as in %s",
                       out->family == RUMOR_RESNET ? "a depth" : "a list of widths",
                       FAMILIES[out->family].example);
        if (size < 1 || size > FAMILIES[out->family].most)
            return BAD("a %s must be 1 to %zu", number, FAMILIES[out->family].most);
        if (out->count == RUMOR_MAX_HIDDEN_LAYERS)
            return BAD("more than %d hidden layers", RUMOR_MAX_HIDDEN_LAYERS);
        out->sizes[out->count++] = size;
        text = end;
    } while (*text++ == ',');
    if (out->family == RUMOR_RESNET &&
        (out->count > 1 || out->sizes[0] < 8 || out->sizes[0] % 6 != 2))
        return BAD("a depth is 6n + 2, such as 8, 14, 20, 32 or 56");
    return RUMOR_OK;
}

/* Reads `start` and then "R/G/B", if they come next. */
static rumor_status parse_colours(const char **text, const char *start, double least, double *out,
                                  rumor_error *err) {
    if (strncmp(*text, start, strlen(start)) != 0)
        return RUMOR_OK;
    *text += strlen(start);
    for (size_t i = 0; i < 3; i++) {
        char *end;
        out[i] = strtod(*text, &end);
        if (end == *text || !(out[i] >= least && out[i] <= 255) || (i < 2 && *end != '/'))
            return BAD("%s needs three numbers from %g to 255", start + 1, least);
        *text = end + (i < 2);
    }
    return RUMOR_OK;
}

/* "18", or "18,mean=0.5/0.5/0.5,std=0.5/0.5/0.5" where those are not ImageNet's. */
static rumor_status parse_pretrained_resnet(const char *text, rumor_spec *out, rumor_error *err) {
    char *end;
    size_t depth = out->sizes[out->count++] = strtoul(text, &end, 10);
    text = end;
    memcpy(out->mean, IMAGENET_MEAN, sizeof out->mean);
    memcpy(out->std, IMAGENET_STD, sizeof out->std);
    RUMOR_TRY(parse_colours(&text, ",mean=", 0, out->mean, err));
    RUMOR_TRY(parse_colours(&text, ",std=", 1e-3, out->std, err));
    return *text || (depth != 18 && depth != 34 && depth != 50)
               ? BAD("expected a depth of 18, 34 or 50")
               : RUMOR_OK;
}

static void spell_colours(const char *name, const double *values, const double *usual, char *text,
                          size_t size) {
    if (values[0] != usual[0] || values[1] != usual[1] || values[2] != usual[2])
        rumor_text_append(text, size, ",%s=%.10g/%.10g/%.10g", name, values[0], values[1],
                          values[2]);
}

static bool applies(const setting *s, rumor_family family) {
    return !s->only || s->only & 1U << family;
}

static rumor_status find_setting(const char *name, size_t length, rumor_family family,
                                 const setting **out, rumor_error *err) {
    char known[256] = "";
    for (*out = SETTINGS; *out < SETTINGS + RUMOR_COUNT(SETTINGS); ++*out) {
        if (!applies(*out, family))
            continue;
        if (strlen((*out)->name) == length && strncasecmp(name, (*out)->name, length) == 0)
            return RUMOR_OK;
        rumor_text_append(known, sizeof known, "%s%s", *known ? ", " : "", (*out)->name);
    }
    return BAD("'%.*s' is no setting; %s has %s", (int)rumor_min(length, 40), name,
               FAMILIES[family].name, known);
}

static rumor_status parse_settings(const char *text, rumor_spec *out, rumor_error *err) {
    bool given[RUMOR_COUNT(SETTINGS)] = {false};
    do {
        text += strspn(text, " ");
        size_t length = strcspn(text, "=, ");
        const char *equals = text + length + strspn(text + length, " ");
        if (*equals != '=')
            return BAD("expected settings, as in %s", FAMILIES[out->family].example);
        const setting *s;
        RUMOR_TRY(find_setting(text, length, out->family, &s, err));
        char *end;
        double value = strtod(equals + 1, &end);
        text = end + strspn(end, " ");
        if (end == equals + 1 || (*text != ',' && *text != '\0') || !(value >= s->least) ||
            value > s->most || (!s->is_real && value != floor(value)))
            return BAD("%s must be a %snumber from %.10g to %.10g", s->name,
                       s->is_real ? "" : "whole ", s->least, s->most);
        if (given[s - SETTINGS])
            return BAD("%s is given twice", s->name);
        given[s - SETTINGS] = true;
        void *member = (char *)&out->transformer + s->offset;
        if (s->is_real)
            *(double *)member = value;
        else
            *(size_t *)member = (size_t)value;
    } while (*text++ == ',');
    return RUMOR_OK;
}

/* SwiGLU has three matrices where GPT-2 has two, so it is two thirds as wide. */
static rumor_transformer with_defaults(rumor_transformer t, rumor_family family) {
    t.kv_heads = t.kv_heads ? t.kv_heads : t.heads;
    t.head_dim = t.head_dim ? t.head_dim : t.dim / t.heads;
    t.query_scalar = t.query_scalar == t.head_dim ? 0 : t.query_scalar;
    if (!t.mlp)
        t.mlp = family == RUMOR_GPT ? 4 * t.dim : (8 * t.dim / 3 + 31) / 32 * 32;
    return t;
}

static rumor_status parse_transformer(const char *text, rumor_spec *out, rumor_error *err) {
    rumor_transformer *t = &out->transformer;
    *t = USUAL;
    if (*text)
        RUMOR_TRY(parse_settings(text, out, err));
    if (!t->head_dim && t->dim % t->heads != 0)
        return BAD("dim %zu is no multiple of heads %zu", t->dim, t->heads);
    *t = with_defaults(*t, out->family);
    if (t->head_dim > 512)
        return BAD("a head is %zu wide, but the limit is 512; use more heads", t->head_dim);
    if (t->heads % t->kv_heads != 0)
        return BAD("heads %zu is no multiple of kv-heads %zu", t->heads, t->kv_heads);
    if (out->family >= RUMOR_LLAMA && t->head_dim % 2 != 0)
        return BAD("RoPE needs heads of an even width, not %zu", t->head_dim);
    int scaling =
        (t->rope_context > 0) + (t->rope_factor > 0) + (t->rope_low > 0) + (t->rope_high > 0);
    if (scaling > 0 && (scaling < 4 || t->rope_high <= t->rope_low))
        return BAD("rope-factor, rope-context, rope-low and a larger rope-high go together");
    return RUMOR_OK;
}

static rumor_status parse(const char *text, rumor_spec *out, rumor_error *err) {
    if (strcasecmp(text, LINEAR) == 0)
        return RUMOR_OK;
    size_t length = strcspn(text, ":");
    for (rumor_family family = 0; family < RUMOR_COUNT(FAMILIES); family++) {
        const char *name = FAMILIES[family].name, *rest = text + length + (text[length] == ':');
        if (strlen(name) != length || strncasecmp(text, name, length) != 0)
            continue;
        out->family = family;
        if (rumor_spec_is_pretrained_resnet(out))
            return parse_pretrained_resnet(rest, out, err);
        return (rumor_spec_is_language(out) ? parse_transformer : parse_sizes)(rest, out, err);
    }
    return BAD("expected linear, mlp:256,128, cnn:32,64, resnet:20, %s or llama:...",
               FAMILIES[RUMOR_GPT].example);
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

static void spell_settings(const rumor_spec *spec, char *text, size_t size) {
    const rumor_transformer *t = &spec->transformer;
    rumor_transformer usual = USUAL;
    usual.heads = t->heads;
    usual.dim = t->dim;
    usual = with_defaults(usual, spec->family);
    if (t->dim % t->heads != 0)
        usual.head_dim = 0;
    for (const setting *s = SETTINGS; s < SETTINGS + RUMOR_COUNT(SETTINGS); s++)
        if (s->always_shown || value_of(t, s) != value_of(&usual, s))
            rumor_text_append(text, size, "%c%s=%.10g", s == SETTINGS ? ':' : ',', s->name,
                              value_of(t, s));
}

void rumor_spec_format(const rumor_spec *spec, char *out, size_t size) {
    bool is_linear = spec->family == RUMOR_MLP && spec->count == 0;
    snprintf(out, size, "%s", is_linear ? LINEAR : FAMILIES[spec->family].name);
    for (size_t i = 0; i < spec->count; i++)
        rumor_text_append(out, size, "%c%zu", i ? ',' : ':', spec->sizes[i]);
    if (rumor_spec_is_language(spec))
        spell_settings(spec, out, size);
    if (rumor_spec_is_pretrained_resnet(spec)) {
        spell_colours("mean", spec->mean, IMAGENET_MEAN, out, size);
        spell_colours("std", spec->std, IMAGENET_STD, out, size);
    }
}

rumor_status rumor_model_canonical(const char *model, char *out, size_t size, rumor_error *err) {
    rumor_spec spec;
    RUMOR_TRY(rumor_spec_parse(model, &spec, err));
    char text[RUMOR_MODEL_SPEC_SIZE];
    rumor_spec_format(&spec, text, sizeof text);
    if (strlen(text) >= size)
        return BAD("model '%s': the name is too long", text);
    memcpy(out, text, strlen(text) + 1);
    return RUMOR_OK;
}
