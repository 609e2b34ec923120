/* Writes valid inputs for the fuzzers to start from, into the current directory. */
#include <sodium.h>

#include "base/util.h"
#include "gossip/net/invitation.h"
#include "tests/node/example_checkpoint.h"

static void write_seed(const char *target, unsigned number, rumor_span bytes) {
    char path[64];
    snprintf(path, sizeof path, "%s/seed-%u", target, number);
    FILE *file = fopen(path, "wb");
    if (!file || fwrite(bytes.data, 1, bytes.size, file) != bytes.size || fclose(file)) {
        perror(path);
        exit(1);
    }
}

static void write_model_seeds(void) {
    static const char *const seeds[] = {
        "{\"model_type\":\"gpt2\",\"n_embd\":8,\"n_head\":2,\"n_layer\":1,\"n_inner\":9,"
        "\"vocab_size\":9,\"bos_token_id\":1}",
        "{\"model_type\":\"qwen2\",\"hidden_size\":8,\"num_attention_heads\":2,"
        "\"num_key_value_heads\":1,\"num_hidden_layers\":1,\"intermediate_size\":9,"
        "\"use_sliding_window\":true,\"sliding_window\":9,\"eos_token_id\":[1,2],"
        "\"rope_scaling\":{\"rope_type\":\"llama3\",\"factor\":8,\"low_freq_factor\":1,"
        "\"high_freq_factor\":4,\"original_max_position_embeddings\":9}}",
        "{\"version\":1,\"optimizer\":\"sgd\",\"lr\":1,\"budget_unit\":\"samples\","
        "\"budget\":9,\"exchange_every\":1,\"random_seed\":0,\"model\":\"resnet:8\","
        "\"augment\":\"flip\",\"schema\":{\"input\":\"pixels\",\"shape\":[3,8,8],"
        "\"classes\":[\"a\",\"b\"]}}",
        "{\"version\":1,\"optimizer\":\"sgd\",\"lr\":1,\"budget_unit\":\"samples\","
        "\"budget\":9,\"exchange_every\":1,\"random_seed\":0,\"model\":\"llama:layers=1,"
        "kv-heads=2\",\"lora\":2,\"schema\":{\"input\":\"tokens\",\"shape\":[8],"
        "\"vocabulary\":9},\"base\":[{\"name\":\"config.json\",\"size\":1,"
        "\"hash\":\"0000000000000000000000000000000000000000000000000000000000000000\"}]}",
    };
    for (unsigned i = 0; i < RUMOR_COUNT(seeds); i++)
        write_seed("model", i, rumor_span_of(seeds[i]));
}

static void write_identity_seeds(void) {
    char text[RUMOR_INVITATION_TEXT], bytes[RUMOR_INVITATION_TEXT];
    rumor_invitation invitation;
    size_t size = 0;
    rumor_invitation_issue(&(rumor_key){{1}}, "south", &invitation, &(rumor_error){0});
    strcpy(invitation.seeds, "a:1,[::1]:2");
    rumor_invitation_format(&invitation, text);
    write_seed("identity", 100, rumor_span_of(text));
    const char *body = strstr(text, "-1-") + 3;
    sodium_base642bin((unsigned char *)bytes, sizeof bytes, body, strcspn(body, "."), "\n", &size,
                      NULL, sodium_base64_VARIANT_ORIGINAL_NO_PADDING);
    write_seed("identity", 101, (rumor_span){bytes, size - sizeof(uint64_t)});
    snprintf(text, sizeof text, "rumor-admissions 1\nseed a:1\ninvited b\nrevoked %0128d b\n", 0);
    write_seed("identity", 102, rumor_span_of(text));
}

int main(void) {
    static const char zeros[sizeof(rumor_revocation)];
    rumor_record record = {.id = 2, .lineage = 1, .name = {"n", 1}, .addresses = {"n1:1,n2:1", 9}};
    for (unsigned type = 1; type < RUMOR_MSG_TYPES; type++) {
        char frame[512];
        rumor_message message = {
            .type = type, .from = 1, .branch.lineage = 1, .records = &record, .record_count = 1};
        if (type == RUMOR_MSG_WANT) {
            message.want.item = (rumor_item){.history = 1, .high = 1};
            message.want.count = 1;
        } else if (type == RUMOR_MSG_CHUNK) {
            message.chunk.bytes = (rumor_span){zeros, 8};
        } else if (type == RUMOR_MSG_SYNC) {
            message.sync.dialled = rumor_span_of("n0:1");
        } else if (type == RUMOR_MSG_SWAP) {
            message.swap.summaries = (rumor_span){zeros, 32};
        } else if (type == RUMOR_MSG_REVOCATIONS) {
            message.revocations.list = (rumor_span){zeros, sizeof zeros};
        }
        rumor_span bytes = {frame, rumor_wire_encode(&message, frame, sizeof frame)};
        write_seed("wire", type, bytes);
        write_seed("identity", type, bytes);
    }
    write_identity_seeds();
    static const char memory[] = "\x98\x01\x05\x00\x09\x00\x00\xc4\x00\x91\xc4\x03n:1";
    write_seed("checkpoint", 0, (rumor_span){memory, sizeof memory - 1});
    rumor_span checkpoint = example_checkpoint();
    write_seed("checkpoint", 1, checkpoint);
    free((char *)checkpoint.data);
    write_seed("csv", 0,
               rumor_span_of(
                   "Title\nid;size;town;label\n;kg;;\n1;1,5;\"a\"\"b\";x\n2;NA;c;y\nTotal;1;;\n"));
    write_seed(
        "csv", 1,
        rumor_span_of("{\"input\":\"columns\",\"label\":\"y\",\"target\":{\"mean\":0,\"scale\":1},"
                      "\"columns\":[{\"name\":\"a\",\"categories\":[\"0000000a\"]}]}"));
    write_seed("npy", 0,
               rumor_span_of("{'descr': '<f2', 'fortran_order': True, 'shape': (2, 2)}\n12345678"));
    write_seed("text", 0,
               rumor_span_of("\1{\"text\":\"a\\r\\ud83d\",\"b\":NaN}\r\n{\"text\":\"bcdefg\"}\n"));
    write_seed("text", 1, rumor_span_of("\2Some words, \"and\"\r\nmore; é\n"));
    static const char shard[1 + 1024 + 12] = "\3\x88\xd8\x34\x01\1\0\0\0\6";
    write_seed("text", 2, (rumor_span){shard, sizeof shard});
    write_seed(
        "tokenizer", 0,
        rumor_span_of(
            "ab 12 <s> e\u0301abab\n"
            "{\"added_tokens\":[{\"id\":4,\"content\":\"<s>\",\"lstrip\":true,\"rstrip\":true,"
            "\"single_word\":true,\"normalized\":true}],\"normalizer\":{\"type\":\"NFC\"},"
            "\"pre_tokenizer\":{\"type\":\"Sequence\",\"pretokenizers\":[{\"type\":\"Digits\"},"
            "{\"type\":\"Split\",\"behavior\":\"Isolated\",\"pattern\":{\"Regex\":\"\\\\s+\"}},"
            "{\"type\":\"ByteLevel\"}]},\"model\":{\"unk_token\":\"a\",\"ignore_merges\":true,"
            "\"vocab\":{\"a\":0,\"b\":1,\"ab\":2,\"abab\":3},\"merges\":[\"a "
            "b\",[\"ab\",\"ab\"]]}}"));
    write_model_seeds();
    return 0;
}
