#include "model/data/image/picture.h"

#include <libexif/exif-data.h>
#include <stdlib.h>
#include <string.h>

#include "base/util.h"

rumor_status rumor_picture_size(rumor_picture *picture, size_t width, size_t height,
                                size_t channels, rumor_error *err) {
    if (width == 0 || height == 0 || height > RUMOR_MAX_IMAGE_PIXELS / width)
        return rumor_fail(err, RUMOR_BAD_INPUT, "%zux%zu pixels, but an image must have 1 to %d",
                          width, height, RUMOR_MAX_IMAGE_PIXELS);
    picture->file_width = picture->width = width;
    picture->file_height = picture->height = height;
    picture->channels = channels;
    return RUMOR_OK;
}

rumor_status rumor_picture_alloc(rumor_picture *picture, rumor_error *err) {
    picture->samples = calloc(picture->height * picture->width, picture->channels << picture->deep);
    return picture->samples ? RUMOR_OK : rumor_out_of_memory(err);
}

void rumor_picture_read_exif(rumor_picture *picture, const uint8_t *block, size_t size) {
    static const char PREFIX[] = "Exif\0";
    uint8_t prefixed[UINT16_MAX]; /* libexif reads no more than fits in a JPEG's segment. */
    size_t start =
        size >= sizeof PREFIX && !memcmp(block, PREFIX, sizeof PREFIX) ? 0 : sizeof PREFIX;
    size = rumor_min(size, sizeof prefixed - start);
    memcpy(prefixed, PREFIX, start);
    memcpy(prefixed + start, block, size);
    ExifData *exif = exif_data_new_from_data(prefixed, (unsigned)(start + size));
    if (!exif)
        return;
    const ExifEntry *entry = exif_content_get_entry(exif->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION);
    if (entry && entry->format == EXIF_FORMAT_SHORT && entry->size >= sizeof(ExifShort))
        picture->orientation = exif_get_short(entry->data, exif_data_get_byte_order(exif));
    exif_data_unref(exif);
}

static uint32_t to_byte(uint32_t value, uint32_t white) {
    return value >= white ? UINT8_MAX : (value * UINT8_MAX + white / 2) / white;
}

uint16_t rumor_picture_flatten(rumor_picture *picture, uint16_t white) {
    size_t channels = picture->channels, colours = channels < 3 ? 1 : 3;
    if (!picture->deep && channels == colours)
        return 0;
    const uint16_t *words = picture->samples;
    uint8_t *bytes = picture->samples; /* In place: each result lands at or before its source. */
    uint16_t peak = 0;
    for (size_t i = 0; i < picture->height * picture->width; i++) {
        size_t at = i * channels;
        uint32_t alpha = channels == colours ? UINT8_MAX
                         : picture->deep     ? to_byte(words[at + colours], UINT16_MAX)
                                             : bytes[at + colours];
        for (size_t c = 0; c < colours; c++) {
            if (picture->deep && alpha > 0 && words[at + c] > peak)
                peak = words[at + c];
            uint32_t value = picture->deep ? to_byte(words[at + c], white) : bytes[at + c];
            bytes[i * colours + c] =
                (uint8_t)((value * alpha + UINT8_MAX * (UINT8_MAX - alpha) + 127) / UINT8_MAX);
        }
    }
    picture->channels = colours;
    picture->deep = false;
    return peak;
}
