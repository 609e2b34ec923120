/* What turns a convolution into a matrix product, and pooling. A thread for each output. */

/* patches[samples, out_height, out_width, size, size, channels] */
KERNEL unfold(SHAPE, ARRAY(x), ARRAY(patches)) {
    const rumor_image_shape s = SHAPE_AS(rumor_image_shape);
    uint i = ITEM;
    if (i >= s.count)
        return;
    uint tap = i / s.channels % (s.size * s.size), pixel = i / (s.channels * s.size * s.size);
    /* Beyond the top or the left these wrap, and so are beyond the other side too. */
    uint row = pixel / s.out_width % s.out_height * s.stride + tap / s.size - s.size / 2;
    uint column = pixel % s.out_width * s.stride + tap % s.size - s.size / 2;
    ulong sample = pixel / (s.out_width * s.out_height);
    ulong from = ((sample * s.height + row) * s.width + column) * s.channels + i % s.channels;
    put(patches, i, row < s.height && column < s.width ? get(x, from) : 0);
}

/* The gradient of `unfold`: each pixel gathers from the patches that held it. */
KERNEL fold(SHAPE, ARRAY(patches), ARRAY(x)) {
    const rumor_image_shape s = SHAPE_AS(rumor_image_shape);
    uint i = ITEM;
    if (i >= s.count)
        return;
    uint pixel = i / s.channels, taps = s.size * s.size;
    ulong sample = pixel / (s.width * s.height);
    float sum = s.adds ? get(x, i) : 0;
    for (uint tap = 0; tap < taps; tap++) {
        uint down = pixel / s.width % s.height + s.size / 2 - tap / s.size;
        uint across = pixel % s.width + s.size / 2 - tap % s.size;
        uint row = down / s.stride, column = across / s.stride;
        ulong patch = (sample * s.out_height + row) * s.out_width + column;
        if (down % s.stride == 0 && across % s.stride == 0 && row < s.out_height &&
            column < s.out_width)
            sum += get(patches, (patch * taps + tap) * s.channels + i % s.channels);
    }
    put(x, i, sum);
}

enum { NO_CHOICE = 4 }; /* The ReLU let none of the four through. */

KERNEL pool(SHAPE, ARRAY(x), ARRAY(bias), ARRAY(y), ARRAY(choices)) {
    const rumor_image_shape s = SHAPE_AS(rumor_image_shape);
    uint i = ITEM;
    if (i >= s.count)
        return;
    uint channel = i % s.channels, pixel = i / s.channels, choice = 0;
    ulong row = pixel / (s.out_width * s.out_height) * s.height;
    row += pixel / s.out_width % s.out_height * 2;
    ulong corner = row * s.width + pixel % s.out_width * 2;
    float best = get(x, corner * s.channels + channel);
    for (uint j = 1; j < 4; j++) {
        float value = get(x, (corner + j / 2 * s.width + j % 2) * s.channels + channel);
        if (value > best || value != value) {
            best = value;
            choice = j;
        }
    }
    best += get(bias, channel);
    put(y, i, rectified(best));
    if (choices)
        put(choices, i, (float)(best > 0 ? choice : NO_CHOICE));
}

KERNEL unpool(SHAPE, ARRAY(d_y), ARRAY(choices), ARRAY(d_x)) {
    const rumor_image_shape s = SHAPE_AS(rumor_image_shape);
    uint i = ITEM;
    if (i >= s.count)
        return;
    uint pixel = i / s.channels, row = pixel / s.width % s.height, column = pixel % s.width;
    ulong sample = pixel / (s.width * s.height);
    ulong from = (sample * s.out_height + row / 2) * s.out_width + column / 2;
    from = from * s.channels + i % s.channels;
    bool won = row / 2 < s.out_height && column / 2 < s.out_width &&
               get(choices, from) == (float)(row % 2 * 2 + column % 2);
    put(d_x, i, won ? get(d_y, from) : 0);
}

KERNEL average(SHAPE, ARRAY(x), ARRAY(y)) {
    const rumor_average_shape s = SHAPE_AS(rumor_average_shape);
    uint i = ITEM;
    if (i >= s.count)
        return;
    float sum = 0;
    for (uint pixel = 0; pixel < s.pixels; pixel++)
        sum += get(x, ((ulong)(i / s.channels) * s.pixels + pixel) * s.channels + i % s.channels);
    put(y, i, sum / (float)s.pixels);
}

KERNEL average_back(SHAPE, ARRAY(d_y), ARRAY(d_x)) {
    const rumor_average_shape s = SHAPE_AS(rumor_average_shape);
    uint i = ITEM;
    if (i < s.count)
        put(d_x, i,
            get(d_y, i / (s.pixels * s.channels) * s.channels + i % s.channels) / (float)s.pixels);
}
