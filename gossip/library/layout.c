/* A description must fit in one message, and a model may have thousands of tensors. Their names
 * repeat so much that zlib leaves a few bytes of each. */
#include "gossip/library/layout.h"

#include <stdlib.h>
#include <string.h>
#include <zlib.h>

#include "base/text.h"
#include "base/util.h"
#include "gossip/wire/wire.h"

static const char magic[] = "librumor 1\n";
enum { MAGIC = sizeof magic - 1, MOST_QUOTED = 300 };

rumor_status rumor_layout_add(rumor_layout *layout, const char *line, rumor_error *err) {
    size_t length = strlen(line), size = layout->size + length + 1;
    if (strchr(line, '\n'))
        return rumor_fail(err, RUMOR_BAD_INPUT, "a line of the description has a line break");
    if (size > RUMOR_MAX_LAYOUT)
        return rumor_fail(err, RUMOR_BAD_INPUT, "the description is over %d MiB",
                          RUMOR_MAX_LAYOUT >> 20);
    if (size > layout->capacity) {
        char *text = realloc(layout->text, 2 * size);
        if (!text)
            return rumor_out_of_memory(err);
        layout->text = text;
        layout->capacity = 2 * size;
    }
    memcpy(layout->text + layout->size, line, length + 1);
    layout->text[size - 1] = '\n';
    layout->size = size;
    return RUMOR_OK;
}

void rumor_layout_clear(rumor_layout *layout) {
    free(layout->text);
    *layout = (rumor_layout){0};
}

rumor_status rumor_layout_pack(const rumor_layout *layout, rumor_span *out, rumor_error *err) {
    char *packed = malloc(RUMOR_MAX_PAYLOAD);
    if (!packed)
        return rumor_out_of_memory(err);
    memcpy(packed, magic, MAGIC);
    uLongf size = RUMOR_MAX_PAYLOAD - MAGIC;
    int outcome = compress2((Bytef *)packed + MAGIC, &size, (const Bytef *)layout->text,
                            layout->size, Z_BEST_COMPRESSION);
    *out = (rumor_span){packed, MAGIC + size};
    if (outcome == Z_OK)
        return RUMOR_OK;
    free(packed);
    *out = (rumor_span){0};
    if (outcome != Z_BUF_ERROR)
        return rumor_out_of_memory(err);
    return rumor_fail(err, RUMOR_BAD_INPUT, "the description is over %d KiB once compressed",
                      RUMOR_MAX_PAYLOAD >> 10);
}

static void quote_line(rumor_span text, size_t start, char out[MOST_QUOTED]) {
    const char *line = text.data + start, *end = memchr(line, '\n', text.size - start);
    int length = end ? (int)rumor_min((size_t)(end - line), MOST_QUOTED - 3) : 0;
    *out = '\0';
    rumor_text_append(out, MOST_QUOTED, end ? "'%.*s'" : "nothing", length, line);
}

static rumor_status compare(rumor_span ours, rumor_span theirs, rumor_error *err) {
    if (rumor_span_equal(ours, theirs))
        return RUMOR_OK;
    size_t start = 0, number = 1;
    for (size_t i = 0; i < ours.size && i < theirs.size && ours.data[i] == theirs.data[i]; i++) {
        if (ours.data[i] == '\n') {
            start = i + 1;
            number++;
        }
    }
    char our_line[MOST_QUOTED], their_line[MOST_QUOTED];
    quote_line(ours, start, our_line);
    quote_line(theirs, start, their_line);
    return rumor_fail(err, RUMOR_REFUSED,
                      "the models differ at entry %zu: this node has %s, and the cluster has %s",
                      number, our_line, their_line);
}

rumor_status rumor_layout_check(const rumor_layout *layout, rumor_span description,
                                rumor_error *err) {
    if (description.size < MAGIC || memcmp(description.data, magic, MAGIC) != 0)
        return rumor_fail(err, RUMOR_REFUSED,
                          "the cluster's job is one of 'rumor run', or of another version");
    char *theirs = malloc(RUMOR_MAX_LAYOUT);
    if (!theirs)
        return rumor_out_of_memory(err);
    uLongf size = RUMOR_MAX_LAYOUT;
    bool sound = uncompress((Bytef *)theirs, &size, (const Bytef *)description.data + MAGIC,
                            description.size - MAGIC) == Z_OK;
    rumor_status status =
        sound ? compare((rumor_span){layout->text, layout->size}, (rumor_span){theirs, size}, err)
              : rumor_fail(err, RUMOR_REFUSED, "the cluster's description is malformed");
    free(theirs);
    return status;
}
