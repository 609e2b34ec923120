#include "model/hub/resnet.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/util.h"
#include "model/hub/families/reader.h"

enum {
    MOST_SIDE = 576,      /* Of a square colour image within RUMOR_MAX_FEATURES, in 32s. */
    STRETCHED_SIDE = 384, /* From this size on, transformers crops nothing. */
    PILLOW_BILINEAR = 2,
    PILLOW_BICUBIC = 3,
};

static const double USUAL_CROP = 0.875;

bool rumor_hub_is_timm(const json_t *config) {
    return json_is_string(json_object_get(config, "architecture"));
}

bool rumor_hub_is_transformers_resnet(const json_t *config) {
    return rumor_setting_is_word(json_object_get(config, "model_type"), "resnet");
}

/* A setting of `object` that is missing, or equal to the JSON text `wanted`. */
static void require(rumor_config_reader *r, const json_t *object, const char *key,
                    const char *wanted) {
    const json_t *value = rumor_setting(object, key);
    json_t *parsed = json_loads(wanted, JSON_DECODE_ANY, NULL);
    if (value && !json_equal(value, parsed))
        rumor_setting_refuse(r, key, value, wanted);
    json_decref(parsed);
}

/* One number stands for all three. */
static void read_colours(rumor_config_reader *r, const json_t *object, const char *key,
                         double least, double *out) {
    const json_t *value = rumor_setting(object, key);
    for (size_t i = 0; i < 3; i++) {
        const json_t *number = json_array_size(value) == 3 ? json_array_get(value, i) : value;
        out[i] = json_number_value(number);
        if (!json_is_number(number) || out[i] < least || out[i] > 255)
            rumor_setting_refuse(r, key, value, "a number for each of red, green and blue");
    }
}

static uint32_t read_side(rumor_config_reader *r, const char *key, const json_t *whole,
                          const json_t *side) {
    json_int_t length = json_integer_value(side);
    if (length < 1 || length > MOST_SIDE)
        rumor_setting_refuse(r, key, whole, "sides of 1 to 576 pixels");
    return (uint32_t)length;
}

static double read_crop(rumor_config_reader *r, const json_t *object) {
    double crop = rumor_setting_real(r, object, "crop_pct", USUAL_CROP);
    if (crop < RUMOR_LEAST_CROP || crop > 1)
        rumor_setting_refuse(r, "crop_pct", rumor_setting(object, "crop_pct"), "0.1 to 1");
    return crop;
}

static void read_timm_images(rumor_config_reader *r, const json_t *cfg, rumor_spec *spec,
                             rumor_image_preference *images) {
    const json_t *size = rumor_setting(cfg, "input_size");
    if (json_array_size(size) != 3 || json_integer_value(json_array_get(size, 0)) != 3)
        rumor_setting_refuse(r, "input_size", size, "[3, height, width]");
    images->height = read_side(r, "input_size", size, json_array_get(size, 1));
    images->width = read_side(r, "input_size", size, json_array_get(size, 2));
    const json_t *filter = rumor_setting(cfg, "interpolation");
    bool is_bilinear = rumor_setting_is_word(filter, "bilinear");
    if (filter && !is_bilinear && !rumor_setting_is_word(filter, "bicubic"))
        rumor_setting_refuse(r, "interpolation", filter, "bilinear or bicubic");
    images->filter = is_bilinear ? RUMOR_FILTER_BILINEAR : RUMOR_FILTER_BICUBIC;
    images->crop = read_crop(r, cfg);
    require(r, cfg, "crop_mode", "\"center\"");
    read_colours(r, cfg, "mean", 0, spec->mean);
    read_colours(r, cfg, "std", 1e-3, spec->std);
}

static size_t read_timm_depth(rumor_config_reader *r) {
    const json_t *name = rumor_setting(r->json, "architecture");
    size_t depth = rumor_setting_is_word(name, "resnet18")   ? 18
                   : rumor_setting_is_word(name, "resnet34") ? 34
                                                             : 50;
    if (depth == 50 && !rumor_setting_is_word(name, "resnet50"))
        rumor_setting_refuse(r, "architecture", name, "resnet18, resnet34 or resnet50");
    require(r, r->json, "global_pool", "\"avg\"");
    require(r, r->json, "model_args", "{}");
    return depth;
}

static size_t read_transformers_depth(rumor_config_reader *r) {
    const json_t *config = r->json;
    bool is_basic = rumor_setting_is_word(rumor_setting(config, "layer_type"), "basic");
    bool is_shallow =
        is_basic && json_integer_value(json_array_get(rumor_setting(config, "depths"), 0)) == 2;
    if (!is_basic)
        require(r, config, "layer_type", "\"bottleneck\"");
    require(r, config, "depths", is_shallow ? "[2, 2, 2, 2]" : "[3, 4, 6, 3]");
    require(r, config, "hidden_sizes", is_basic ? "[64, 128, 256, 512]" : "[256, 512, 1024, 2048]");
    require(r, config, "embedding_size", "64");
    require(r, config, "num_channels", "3");
    require(r, config, "hidden_act", "\"relu\"");
    rumor_setting_require(r, "downsample_in_first_stage", false);
    rumor_setting_require(r, "downsample_in_bottleneck", false);
    return is_shallow ? 18 : is_basic ? 34 : 50;
}

/* Older folders of timm's have these settings at the top. */
static json_t *timm_images_of(const json_t *config) {
    json_t *cfg = json_object_get(config, "pretrained_cfg");
    return json_is_object(cfg) ? cfg : (json_t *)config;
}

rumor_status rumor_hub_resnet_read(const json_t *config, rumor_spec *spec,
                                   rumor_image_preference *images, rumor_error *err) {
    rumor_config_reader r = {.json = config, .err = err};
    bool is_timm = rumor_hub_is_timm(config);
    *spec = (rumor_spec){.family = is_timm ? RUMOR_TIMM_RESNET : RUMOR_TRANSFORMERS_RESNET,
                         .count = 1,
                         .sizes = {is_timm ? read_timm_depth(&r) : read_transformers_depth(&r)}};
    *images = (rumor_image_preference){.channels = 3};
    if (is_timm)
        read_timm_images(&r, timm_images_of(config), spec, images);
    return r.failed ? RUMOR_BAD_INPUT : RUMOR_OK;
}

static void require_convnext_processor(rumor_config_reader *r) {
    static const char *const keys[] = {"image_processor_type", "feature_extractor_type"};
    for (size_t i = 0; i < RUMOR_COUNT(keys); i++) {
        const json_t *type = rumor_setting(r->json, keys[i]);
        if (type && !(json_is_string(type) && strstr(json_string_value(type), "ConvNext")))
            rumor_setting_refuse(r, keys[i], type, "ConvNextImageProcessor");
    }
}

rumor_status rumor_hub_resnet_read_preprocessor(const json_t *preprocessor, rumor_spec *spec,
                                                rumor_image_preference *images, rumor_error *err) {
    rumor_config_reader r = {.json = preprocessor, .err = err};
    require_convnext_processor(&r);
    rumor_setting_require(&r, "do_resize", true);
    rumor_setting_require(&r, "do_rescale", true);
    rumor_setting_require(&r, "do_center_crop", false);
    if (fabs(255 * rumor_setting_real(&r, preprocessor, "rescale_factor", 1. / 255) - 1) > 1e-6)
        rumor_setting_refuse(&r, "rescale_factor", rumor_setting(preprocessor, "rescale_factor"),
                             "1/255");
    const json_t *size = rumor_setting(preprocessor, "size");
    images->width = images->height = read_side(
        &r, "size", size, json_is_object(size) ? json_object_get(size, "shortest_edge") : size);
    images->crop = read_crop(&r, preprocessor);
    const json_t *resample = rumor_setting(preprocessor, "resample");
    json_int_t filter = json_integer_value(resample);
    if (filter != PILLOW_BILINEAR && filter != PILLOW_BICUBIC)
        rumor_setting_refuse(&r, "resample", resample, "2 (bilinear) or 3 (bicubic)");
    images->filter = filter == PILLOW_BILINEAR ? RUMOR_FILTER_BILINEAR : RUMOR_FILTER_BICUBIC;
    for (size_t i = 0; i < 3; i++)
        spec->mean[i] = 0, spec->std[i] = 1;
    if (rumor_setting_is_on(&r, "do_normalize", true)) {
        read_colours(&r, preprocessor, "image_mean", 0, spec->mean);
        read_colours(&r, preprocessor, "image_std", 1e-3, spec->std);
    }
    return r.failed ? RUMOR_BAD_INPUT : RUMOR_OK;
}

rumor_status rumor_hub_resnet_resize(const rumor_spec *spec, size_t width, size_t height,
                                     rumor_image_preference *images, rumor_error *err) {
    if (spec->family == RUMOR_TIMM_RESNET)
        return RUMOR_OK;
    if (width != height)
        return rumor_fail(err, RUMOR_BAD_INPUT,
                          "transformers gives a ResNet square images, and these would be %zux%zu",
                          width, height);
    images->crop = width < STRETCHED_SIDE ? images->crop : 0;
    return RUMOR_OK;
}

static bool tune_timm(json_t *config, const rumor_classes *classes, size_t width, size_t height) {
    json_t *cfg = timm_images_of(config), *names = json_array();
    int failed = 0;
    for (size_t i = 0; i < classes->count; i++)
        failed |= json_array_append_new(names, json_string(classes->names[i]));
    static const char *const stale[] = {"test_input_size", "test_crop_pct", "pool_size",
                                        "label_names",     "label_offset",  "label_descriptions"};
    for (size_t i = 0; i < RUMOR_COUNT(stale); i++) {
        json_object_del(config, stale[i]);
        json_object_del(cfg, stale[i]);
    }
    json_int_t outputs = (json_int_t)rumor_max(classes->count, 1);
    failed |=
        json_object_update_new(cfg, json_pack("{sI s[iII]}", "num_classes", outputs, "input_size",
                                              3, (json_int_t)height, (json_int_t)width));
    failed |= json_object_set_new(config, "num_classes", json_integer(outputs));
    if (classes->count)
        failed |= json_object_set(config, "label_names", names);
    json_decref(names);
    return !failed;
}

static bool tune_transformers(json_t *config, const rumor_classes *classes) {
    json_t *names = json_object(), *ids = json_object();
    int failed = 0;
    for (size_t i = 0; i < rumor_max(classes->count, 1); i++) {
        const char *name = classes->count ? classes->names[i] : "LABEL_0";
        char id[24];
        snprintf(id, sizeof id, "%zu", i);
        failed |= json_object_set_new(names, id, json_string(name));
        failed |= json_object_set_new(ids, name, json_integer((json_int_t)i));
    }
    json_object_del(config, "num_labels");
    json_object_del(config, "dtype");
    failed |= json_object_update_new(
        config, json_pack("{so so s[s] ss ss}", "id2label", names, "label2id", ids, "architectures",
                          "ResNetForImageClassification", "torch_dtype", "float32", "problem_type",
                          classes->count ? "single_label_classification" : "regression"));
    return !failed;
}

bool rumor_hub_resnet_tune_config(json_t *config, const rumor_classes *classes, size_t width,
                                  size_t height) {
    if (!rumor_hub_is_timm(config))
        return tune_transformers(config, classes);
    /* transformers writes these into a timm model's file, and they would name the old classes. */
    json_object_del(config, "id2label");
    json_object_del(config, "label2id");
    return tune_timm(config, classes, width, height);
}

bool rumor_hub_resnet_tune_preprocessor(json_t *preprocessor, size_t side) {
    return !json_object_set_new(preprocessor, "size",
                                json_pack("{sI}", "shortest_edge", (json_int_t)side));
}
