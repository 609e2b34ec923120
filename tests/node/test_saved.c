#include <criterion/criterion.h>
#include <stdlib.h>
#include <string.h>

#include "tests/node/example_checkpoint.h"

TestSuite(saved, .timeout = 120);

Test(saved, a_checkpoint_comes_back_whole) {
    rumor_span bytes = example_checkpoint();
    rumor_saved saved = {0};
    rumor_error err;
    cr_assert_eq(rumor_checkpoint_parse(bytes, &saved, &err), RUMOR_OK, "%s", err.message);
    cr_assert_arr_eq(&saved.checkpoint.standing, &example_standing, sizeof example_standing);
    cr_assert(rumor_span_equal(saved.checkpoint.cluster, rumor_span_of("members")));
    cr_assert_str_eq(saved.job.terms.model, "linear");
    cr_assert_arr_eq(rumor_safetensors_find(saved.tensors, "w")->data, example_weights,
                     sizeof example_weights);
    rumor_saved_free(&saved);
    free((char *)bytes.data);
}

Test(saved, no_flipped_bit_changes_what_is_read) {
    rumor_span bytes = example_checkpoint();
    char *data = (char *)bytes.data;
    /* The one entry that means nothing to rumor; PyTorch's loaders want it. */
    const char *unused = memmem(data, bytes.size, "\"format\":\"pt\"", 13);
    cr_assert(unused);
    for (size_t bit = 0; bit < 8 * bytes.size; bit++) {
        char *byte = data + bit / 8;
        rumor_saved saved = {0};
        rumor_error err;
        *byte = (char)(*byte ^ 1 << bit % 8);
        rumor_status status = rumor_checkpoint_parse(bytes, &saved, &err);
        cr_assert(status == RUMOR_BAD_INPUT || (byte >= unused && byte < unused + 13), "byte %zu",
                  bit / 8);
        *byte = (char)(*byte ^ 1 << bit % 8);
        rumor_saved_free(&saved);
    }
    free(data);
}

Test(saved, every_cut_is_refused) {
    rumor_span bytes = example_checkpoint();
    for (size_t size = 0; size < bytes.size; size++) {
        rumor_saved saved = {0};
        rumor_error err;
        cr_assert_eq(rumor_checkpoint_parse((rumor_span){bytes.data, size}, &saved, &err),
                     RUMOR_BAD_INPUT);
        rumor_saved_free(&saved);
    }
    free((char *)bytes.data);
}
