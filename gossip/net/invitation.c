/* After the mark and the version comes Base64 up to a full stop. It holds the msgpack array
 * [CURVE's secret key, the owner's public key, the member's seed, its credential, the seeds], and
 * then the digest of that. */
#include "gossip/net/invitation.h"

#include <sodium.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "gossip/wire/digest.h"

enum {
    FIELDS = 5,
    MOST_BYTES = 3000,
    BASE64 = sodium_base64_VARIANT_ORIGINAL_NO_PADDING,
    MOST_DIGITS = MOST_BYTES / 3 * 4,
    LINE = 64,
};

static const char mark[] = RUMOR_INVITATION_MARK "1-";

rumor_status rumor_invitation_check_name(const char *name, rumor_error *err) {
    char clean[RUMOR_MAX_NAME + 1];
    size_t length = strlen(name);
    if (!length || length > RUMOR_MAX_NAME)
        return rumor_fail(err, RUMOR_BAD_INPUT, "a name has 1 to %d bytes", RUMOR_MAX_NAME);
    rumor_text_clean(memcpy(clean, name, length + 1));
    if (strcmp(clean, name) != 0 || *name == ' ' || name[length - 1] == ' ' ||
        strstr(name, RUMOR_INVITATION_MARK))
        return rumor_fail(err, RUMOR_BAD_INPUT,
                          "a name is one line of UTF-8, with no space at either end and without "
                          "'" RUMOR_INVITATION_MARK "'");
    return RUMOR_OK;
}

rumor_status rumor_invitation_issue(const rumor_key *owner, const char *name, rumor_invitation *out,
                                    rumor_error *err) {
    rumor_key seed;
    RUMOR_TRY(rumor_invitation_check_name(name, err));
    RUMOR_TRY(rumor_key_generate(&seed, err));
    *out = (rumor_invitation){.keyring = rumor_keyring_of(owner)};
    out->keyring.identity = rumor_identity_issue(&out->keyring.identity, name, seed.bytes);
    rumor_span_copy(rumor_span_of(name), out->name, sizeof out->name);
    sodium_memzero(&seed, sizeof seed);
    return RUMOR_OK;
}

static rumor_span span_of_key(const unsigned char *key) {
    return (rumor_span){(const char *)key, RUMOR_KEY_BYTES};
}

void rumor_invitation_format(const rumor_invitation *invitation, char out[RUMOR_INVITATION_TEXT]) {
    const rumor_identity *identity = &invitation->keyring.identity;
    char bytes[MOST_BYTES], digits[MOST_DIGITS + 1];
    rumor_writer writer = {.data = bytes, .capacity = sizeof bytes - sizeof(uint64_t)};
    rumor_write_array(&writer, FIELDS);
    rumor_write_bytes(&writer, span_of_key(invitation->keyring.curve.secret_key));
    rumor_write_bytes(&writer, span_of_key(identity->owner));
    rumor_write_bytes(&writer, span_of_key(identity->secret));
    rumor_write_bytes(&writer, rumor_badge_credential(rumor_identity_badge(identity)));
    rumor_write_bytes(&writer, rumor_span_of(invitation->seeds));
    uint64_t digest = rumor_digest(bytes, writer.size);
    memcpy(bytes + writer.size, &digest, sizeof digest);
    sodium_bin2base64(digits, sizeof digits, (unsigned char *)bytes, writer.size + sizeof digest,
                      BASE64);
    snprintf(out, RUMOR_INVITATION_TEXT,
             "This admits %s to a rumor cluster. Keep it secret, save it as a file, and run\n"
             "  rumor run --invite FILE --data PATH\n\n%s",
             invitation->name, mark);
    for (size_t at = 0, count = strlen(digits); at < count; at += LINE)
        rumor_text_append(out, RUMOR_INVITATION_TEXT, "\n%.*s", LINE, digits + at);
    rumor_text_append(out, RUMOR_INVITATION_TEXT, ".\n");
    sodium_memzero(bytes, sizeof bytes);
    sodium_memzero(digits, sizeof digits);
}

static bool read_fields(rumor_span bytes, rumor_invitation *out) {
    rumor_reader in;
    rumor_span keys[3];
    rumor_reader_open(&in, bytes);
    in.failed |= rumor_read_array(&in, FIELDS) != FIELDS;
    for (size_t i = 0; i < 3; i++) {
        keys[i] = rumor_read_bytes(&in, RUMOR_KEY_BYTES);
        in.failed |= keys[i].size != RUMOR_KEY_BYTES;
    }
    rumor_span credential = rumor_read_bytes(&in, RUMOR_MAX_BADGE);
    rumor_span seeds = rumor_read_bytes(&in, sizeof out->seeds - 1);
    rumor_keyring *keyring = &out->keyring;
    if (!rumor_reader_close(&in) || !rumor_wire_address_ok(seeds) ||
        !rumor_identity_restore((const unsigned char *)keys[1].data,
                                (const unsigned char *)keys[2].data, credential,
                                &keyring->identity))
        return false;
    memcpy(keyring->curve.secret_key, keys[0].data, RUMOR_KEY_BYTES);
    rumor_span_copy(rumor_badge_name(rumor_identity_badge(&keyring->identity)), out->name,
                    sizeof out->name);
    rumor_span_copy(seeds, out->seeds, sizeof out->seeds);
    return !crypto_scalarmult_base(keyring->curve.public_key, keyring->curve.secret_key);
}

static bool is_digit(char c) {
    return (c >= 'A' && c <= 'Z') || (c >= 'a' && c <= 'z') || (c >= '/' && c <= '9') || c == '+';
}

static bool read_body(const char *text, rumor_invitation *out) {
    char digits[MOST_DIGITS], bytes[MOST_BYTES];
    size_t count = 0, size = 0;
    uint64_t digest;
    for (; *text && *text != '.' && count < sizeof digits; text++)
        if (is_digit(*text))
            digits[count++] = *text;
    bool is_whole = !sodium_base642bin((unsigned char *)bytes, sizeof bytes, digits, count, NULL,
                                       &size, NULL, BASE64) &&
                    size > sizeof digest;
    if (is_whole) {
        size -= sizeof digest;
        memcpy(&digest, bytes + size, sizeof digest);
        is_whole =
            digest == rumor_digest(bytes, size) && read_fields((rumor_span){bytes, size}, out);
    }
    sodium_memzero(digits, sizeof digits);
    sodium_memzero(bytes, sizeof bytes);
    return is_whole;
}

rumor_status rumor_invitation_parse(const char *text, rumor_invitation *out, rumor_error *err) {
    const char *body = strstr(text, mark);
    *out = (rumor_invitation){0};
    if (sodium_init() < 0)
        return rumor_fail(err, RUMOR_FAILED, "cannot start libsodium");
    if (!body && strstr(text, RUMOR_INVITATION_MARK))
        return rumor_fail(err, RUMOR_BAD_INPUT,
                          "this invitation is from a newer rumor, or its first line is damaged");
    if (!body && strstr(text, "rumor-key-"))
        return rumor_fail(err, RUMOR_BAD_INPUT,
                          "this is a cluster's key and not an invitation; give it with --key-file");
    if (!body)
        return rumor_fail(err, RUMOR_BAD_INPUT,
                          "not an invitation, which has the line '%s'; 'rumor invite' writes one",
                          mark);
    if (!read_body(body + strlen(mark), out))
        return rumor_fail(err, RUMOR_BAD_INPUT,
                          "the invitation is %s; copy all of it again, from '%s' to the full stop, "
                          "or ask for it as an attachment",
                          strchr(body, '.') ? "damaged" : "cut short", mark);
    return RUMOR_OK;
}
