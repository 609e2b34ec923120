#include "node/store/pretrained.h"

#include "model/hub/weights.h"

rumor_status rumor_pretrained_find(const char *dir, const rumor_hub_files *files,
                                   rumor_pretrained *out, rumor_error *err) {
    *out = (rumor_pretrained){.dir = rumor_path_in("", dir), .files = *files};
    return rumor_hub_config_read(dir, files, &out->config, err);
}

rumor_status rumor_pretrained_read_tokenizer(rumor_pretrained *pretrained, rumor_error *err) {
    if (rumor_hub_find(&pretrained->files, RUMOR_HUB_TOKENIZER) < 0)
        return RUMOR_OK;
    return rumor_tokenizer_open(rumor_path_in(pretrained->dir.text, RUMOR_HUB_TOKENIZER).text,
                                &pretrained->tokenizer, err);
}

rumor_status rumor_pretrained_open(const char *dir, const rumor_hub_files *files,
                                   rumor_pretrained *out, rumor_error *err) {
    RUMOR_TRY(rumor_pretrained_find(dir, files, out, err));
    return rumor_pretrained_read_tokenizer(out, err);
}

void rumor_pretrained_close(rumor_pretrained *pretrained) {
    rumor_tokenizer_close(pretrained->tokenizer);
    pretrained->tokenizer = NULL;
}

rumor_status rumor_pretrained_load(const rumor_pretrained *pretrained, rumor_learner *learner,
                                   rumor_error *err) {
    rumor_hub_weights *weights;
    RUMOR_TRY(rumor_hub_weights_open(pretrained->dir.text, &pretrained->files, &weights, err));
    rumor_status status = rumor_hub_weights_load(weights, learner, err);
    rumor_hub_weights_close(weights);
    return status == RUMOR_OK ? RUMOR_OK : rumor_wrap(err, "%s", pretrained->dir.text);
}

void rumor_pretrained_teach(const rumor_pretrained *pretrained, size_t context, size_t vocabulary,
                            rumor_data *data) {
    int64_t end_of_text = pretrained->files.count ? pretrained->config.end_of_text : -1;
    rumor_data_set_language(data, &(rumor_language){.context = context,
                                                    .vocabulary = vocabulary,
                                                    .tokenizer = pretrained->tokenizer,
                                                    .end_of_text = end_of_text});
}
