#include <criterion/criterion.h>
#include <stdlib.h>

#include "base/util.h"
#include "node/store/manifest.h"

TestSuite(manifest, .timeout = 30);

static const char hash[] = "00112233445566778899aabbccddeeff00112233445566778899aabbccddeeff";

static bool accepts(const char *name, json_int_t size, const char *its_hash) {
    json_t *json = json_pack("[{ss si ss} {ss sI ss}]", "name", "config.json", "size", 2, "hash",
                             hash, "name", name, "size", size, "hash", its_hash);
    rumor_manifest *manifest;
    bool accepted = rumor_manifest_from_json(json, &manifest, &(rumor_error){0}) == RUMOR_OK;
    json_t *again = accepted ? rumor_manifest_to_json(manifest) : NULL;
    cr_assert(!accepted || json_equal(json, again));
    json_decref(json);
    json_decref(again);
    free(manifest);
    return accepted;
}

Test(manifest, a_peer_can_name_only_a_models_files) {
    static const char *const names[] = {
        "",
        "../model.safetensors",
        "/tmp/a.safetensors",
        "a/b.safetensors",
        "..",
        ".hidden.safetensors",
        "-rf.safetensors",
        "a\n.safetensors",
        "cluster.key",
        "modeling_gpt2.py",
        "config.json", /* It is there already. */
    };
    for (size_t i = 0; i < RUMOR_COUNT(names); i++)
        cr_expect_not(accepts(names[i], 1, hash), "%s", names[i]);
    cr_expect(accepts("model-00001-of-00002.safetensors", 1, hash));
    cr_expect(accepts("tokenizer.json", 1, hash));
}

Test(manifest, sizes_and_hashes_are_checked) {
    cr_expect_not(accepts("tokenizer.json", -1, hash));
    cr_expect_not(accepts("tokenizer.json", 1LL << 30, hash));
    cr_expect(accepts("model.safetensors", 1LL << 30, hash));
    cr_expect_not(accepts("model.safetensors", 1LL << 40, hash));
    cr_expect_not(accepts("tokenizer.json", 1, hash + 2));
    cr_expect_not(accepts("tokenizer.json", 1, "xyz"));
}
