/* An IDX file is two zero bytes, a type byte, a rank byte, that many big-endian 32-bit sizes, and
 * the values in row-major order. zlib reads a plain file as it is, so one path serves both. */
#include "model/data/image/idx.h"

#include <assert.h>
#include <errno.h>
#include <string.h>

enum { TYPE_UNSIGNED_BYTE = 0x08, TYPE_LAST = 0x0e, ZLIB_BUFFER_BYTES = 64 * 1024 };

/* `*got` is less than `size` where the file ends cleanly before that. */
static rumor_status read_bytes(rumor_idx *idx, void *out, size_t size, size_t *got,
                               rumor_error *err) {
    *got = gzfread(out, 1, size, idx->file);
    int code;
    gzerror(idx->file, &code);
    switch (code) {
    case Z_OK:
        return RUMOR_OK;
    case Z_ERRNO:
        return rumor_fail(err, RUMOR_BAD_INPUT, "%s", strerror(errno));
    case Z_MEM_ERROR:
        return rumor_out_of_memory(err);
    case Z_BUF_ERROR:
        return rumor_fail(err, RUMOR_BAD_INPUT, "truncated: the gzip data stops short");
    default:
        return rumor_fail(err, RUMOR_BAD_INPUT, "the gzip data is corrupt");
    }
}

static rumor_status read_header_word(rumor_idx *idx, uint32_t *word, rumor_error *err) {
    uint8_t bytes[4];
    size_t got;
    RUMOR_TRY(read_bytes(idx, bytes, sizeof bytes, &got, err));
    if (got < sizeof bytes)
        return rumor_fail(err, RUMOR_BAD_INPUT, "truncated: it ends within the IDX header");
    *word =
        (uint32_t)bytes[0] << 24 | (uint32_t)bytes[1] << 16 | (uint32_t)bytes[2] << 8 | bytes[3];
    return RUMOR_OK;
}

static rumor_status check_magic(uint32_t magic, rumor_idx_kind kind, rumor_error *err) {
    uint32_t type = magic >> 8, rank = magic & 0xff;
    if (type < TYPE_UNSIGNED_BYTE || type > TYPE_LAST || rank == 0)
        return rumor_fail(err, RUMOR_BAD_INPUT, "not an IDX file: its magic number is 0x%08x",
                          magic);
    if (type != TYPE_UNSIGNED_BYTE)
        return rumor_fail(err, RUMOR_BAD_INPUT,
                          "its IDX type is 0x%02x, but only unsigned bytes (0x08) are read", type);
    if (kind == RUMOR_IDX_IMAGES && rank == 1)
        return rumor_fail(err, RUMOR_BAD_INPUT, "holds labels, not images; are the files swapped?");
    if (kind == RUMOR_IDX_LABELS && rank > 1)
        return rumor_fail(err, RUMOR_BAD_INPUT, "holds images, not labels; are the files swapped?");
    return RUMOR_OK;
}

static rumor_status read_header(rumor_idx *idx, rumor_idx_kind kind, rumor_error *err) {
    uint32_t magic, size;
    RUMOR_TRY(read_header_word(idx, &magic, err));
    RUMOR_TRY(check_magic(magic, kind, err));
    RUMOR_TRY(read_header_word(idx, &size, err));
    if (size == 0)
        return rumor_fail(err, RUMOR_BAD_INPUT, "holds no samples");
    if (size > RUMOR_MAX_SAMPLES)
        return rumor_fail(err, RUMOR_BAD_INPUT, "claims %u samples, but the limit is %d", size,
                          RUMOR_MAX_SAMPLES);
    idx->count = size;
    for (uint32_t i = 1; i < (magic & 0xff); i++) {
        RUMOR_TRY(read_header_word(idx, &size, err));
        RUMOR_TRY(rumor_shape_append(&idx->shape, size, err));
    }
    idx->item_bytes = rumor_shape_features(&idx->shape);
    return RUMOR_OK;
}

rumor_status rumor_idx_open(rumor_idx *idx, const char *path, rumor_idx_kind kind,
                            rumor_error *err) {
    *idx = (rumor_idx){.path = path, .file = gzopen(path, "rbe")};
    if (!idx->file)
        return rumor_fail(err, RUMOR_BAD_INPUT, "%s: %s", path, strerror(errno));
    gzbuffer(idx->file, ZLIB_BUFFER_BYTES);
    return read_header(idx, kind, err) == RUMOR_OK ? RUMOR_OK : rumor_wrap(err, "%s", path);
}

static rumor_status read_items(rumor_idx *idx, uint8_t *out, size_t count, rumor_error *err) {
    size_t got;
    RUMOR_TRY(read_bytes(idx, out, count * idx->item_bytes, &got, err));
    idx->items_read += got / idx->item_bytes;
    if (got < count * idx->item_bytes)
        return rumor_fail(err, RUMOR_BAD_INPUT, "truncated: it ends after %zu of %zu samples",
                          idx->items_read, idx->count);
    if (idx->items_read < idx->count)
        return RUMOR_OK;

    /* Reading past the end also makes zlib verify the checksum. */
    uint8_t extra;
    RUMOR_TRY(read_bytes(idx, &extra, 1, &got, err));
    if (got > 0)
        return rumor_fail(err, RUMOR_BAD_INPUT,
                          "corrupt: it goes on after the %zu samples that its header claims",
                          idx->count);
    return RUMOR_OK;
}

rumor_status rumor_idx_read(rumor_idx *idx, uint8_t *out, size_t count, rumor_error *err) {
    assert(count <= idx->count - idx->items_read);
    return read_items(idx, out, count, err) == RUMOR_OK ? RUMOR_OK
                                                        : rumor_wrap(err, "%s", idx->path);
}

void rumor_idx_close(rumor_idx *idx) {
    if (idx->file)
        gzclose(idx->file);
    idx->file = NULL;
}
