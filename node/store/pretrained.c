#include "node/store/pretrained.h"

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
    rumor_hub_weights_close(pretrained->weights);
    rumor_chat_template_free(pretrained->chat_template);
    rumor_tokenizer_close(pretrained->tokenizer);
    pretrained->weights = NULL;
    pretrained->chat_template = NULL;
    pretrained->tokenizer = NULL;
}

rumor_status rumor_pretrained_read_chat_template(rumor_pretrained *pretrained, rumor_error *err) {
    if (pretrained->chat_template)
        return RUMOR_OK;
    rumor_status status =
        rumor_hub_chat_open(pretrained->dir.text, &pretrained->files, &pretrained->config,
                            pretrained->tokenizer, &pretrained->chat_template, err);
    if (status != RUMOR_OK) {
        rumor_chat_template_free(pretrained->chat_template);
        pretrained->chat_template = NULL;
    }
    return status;
}

rumor_status rumor_pretrained_map_weights(rumor_pretrained *pretrained, rumor_error *err) {
    return pretrained->weights ? RUMOR_OK
                               : rumor_hub_weights_open(pretrained->dir.text, &pretrained->files,
                                                        &pretrained->weights, err);
}

rumor_status rumor_pretrained_suit(rumor_pretrained *pretrained, rumor_learner_config *config,
                                   rumor_error *err) {
    RUMOR_TRY(rumor_pretrained_map_weights(pretrained, err));
    config->is_mapped_bf16 = rumor_hub_weights_are_bf16(pretrained->weights);
    if (config->is_mapped_bf16 && config->widest < config->narrowest)
        config->widest = RUMOR_BF16;
    return RUMOR_OK;
}

rumor_status rumor_pretrained_load(rumor_pretrained *pretrained, rumor_learner *learner,
                                   rumor_error *err) {
    RUMOR_TRY(rumor_pretrained_map_weights(pretrained, err));
    return rumor_hub_weights_load(pretrained->weights, learner, err) == RUMOR_OK
               ? RUMOR_OK
               : rumor_wrap(err, "%s", pretrained->dir.text);
}

rumor_status rumor_pretrained_teach(rumor_pretrained *pretrained, size_t context, size_t vocabulary,
                                    rumor_data *data, rumor_error *err) {
    bool is_folder = pretrained->files.count;
    if (is_folder && pretrained->tokenizer && rumor_data_has_conversations(data))
        RUMOR_TRY(rumor_pretrained_read_chat_template(pretrained, err));
    rumor_data_set_language(
        data, &(rumor_language){.context = context,
                                .vocabulary = vocabulary,
                                .tokenizer = pretrained->tokenizer,
                                .end_of_text = is_folder ? pretrained->config.end_of_text : -1,
                                .chat_template = pretrained->chat_template,
                                .longest_context = pretrained->config.context});
    return RUMOR_OK;
}
