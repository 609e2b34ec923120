/* WebP, by libwebp. Its decoder of animations reads still images too, and finds their Exif data. */
#include <string.h>
#include <webp/demux.h>

#include "model/data/image/picture.h"

enum { RGBA = 4 };

static rumor_status damaged(rumor_error *err) {
    return rumor_fail(err, RUMOR_BAD_INPUT, "a damaged WebP");
}

static rumor_status decode(WebPAnimDecoder *decoder, rumor_picture *p, rumor_error *err) {
    WebPAnimInfo info;
    if (!decoder || !WebPAnimDecoderGetInfo(decoder, &info))
        return damaged(err);
    RUMOR_TRY(rumor_picture_size(p, info.canvas_width, info.canvas_height, RGBA, err));
    WebPChunkIterator exif;
    if (WebPDemuxGetChunk(WebPAnimDecoderGetDemuxer(decoder), "EXIF", 1, &exif))
        rumor_picture_read_exif(p, exif.chunk.bytes, exif.chunk.size);
    WebPDemuxReleaseChunkIterator(&exif);
    if (p->header_only)
        return RUMOR_OK;
    uint8_t *frame;
    int timestamp;
    if (!WebPAnimDecoderGetNext(decoder, &frame, &timestamp))
        return damaged(err);
    RUMOR_TRY(rumor_picture_alloc(p, err));
    memcpy(p->samples, frame, p->height * p->width * RGBA);
    return RUMOR_OK;
}

rumor_status rumor_decode_webp(rumor_picture *picture, rumor_error *err) {
    int width, height; /* Checked first, because the decoder allocates its canvas at once. */
    if (!WebPGetInfo(picture->file, picture->file_bytes, &width, &height))
        return damaged(err);
    RUMOR_TRY(rumor_picture_size(picture, (size_t)width, (size_t)height, RGBA, err));
    WebPAnimDecoder *decoder =
        WebPAnimDecoderNew(&(WebPData){picture->file, picture->file_bytes}, NULL);
    rumor_status status = decode(decoder, picture, err);
    WebPAnimDecoderDelete(decoder);
    return status;
}
