/* BMP, by TurboJPEG's reader: uncompressed, with 8, 24 or 32 bits a pixel. */
#include <endian.h>
#include <stdlib.h>
#include <string.h>
#include <turbojpeg.h>

#include "model/data/image/picture.h"

enum { RGB = 3, WIDTH_OFFSET = 18, HEIGHT_OFFSET = 22, HEADER_BYTES = 54 };

static size_t side_at(const uint8_t *bytes) {
    uint32_t side;
    memcpy(&side, bytes, sizeof side);
    return (size_t)llabs((int32_t)le32toh(side));
}

rumor_status rumor_decode_bmp(rumor_picture *picture, rumor_error *err) {
    if (picture->file_bytes < HEADER_BYTES)
        return rumor_fail(err, RUMOR_BAD_INPUT, "a damaged BMP: it is cut short");
    /* The library would allocate whatever the header claims. */
    RUMOR_TRY(rumor_picture_size(picture, side_at(picture->file + WIDTH_OFFSET),
                                 side_at(picture->file + HEIGHT_OFFSET), RGB, err));
    int width, height, format = TJPF_UNKNOWN; /* Which keeps a grey file grey. */
    uint8_t *pixels = tjLoadImage(picture->path, &width, 1, &height, &format, 0);
    if (!pixels)
        return rumor_fail(err, RUMOR_BAD_INPUT, "a BMP that cannot be read: %s", tjGetErrorStr());
    size_t channels = format == TJPF_GRAY ? 1 : RGB, step = (size_t)tjPixelSize[format];
    rumor_status status = rumor_picture_size(picture, (size_t)width, (size_t)height, channels, err);
    if (status == RUMOR_OK)
        status = rumor_picture_alloc(picture, err);
    const int offsets[RGB] = {tjRedOffset[format], tjGreenOffset[format], tjBlueOffset[format]};
    uint8_t *out = picture->samples;
    for (size_t i = 0; status == RUMOR_OK && i < picture->height * picture->width; i++)
        for (size_t c = 0; c < channels; c++)
            *out++ = pixels[i * step + (channels == RGB ? (size_t)offsets[c] : 0)];
    tjFree(pixels);
    return status;
}
