/* What turns a convolution into a matrix product, and pooling. */

/* A thread makes a run of one pixel's channels. Declares which, or ends the thread. */
#define TAKE_CHANNELS(s, pixel, channel, left)                                                     \
    uint runs = ((s).channels + RUMOR_RUN - 1) / RUMOR_RUN, pixel = ITEM / runs;                   \
    uint channel = ITEM % runs * RUMOR_RUN, left = (s).channels - channel;                         \
    if (pixel >= (s).pixels) {                                                                     \
        return;                                                                                    \
    }

/* patches[samples, out_height, out_width, size, size, channels] */
KERNEL unfold(SHAPE, ARRAY(x), ARRAY(patches)) {
    const rumor_image_shape s = SHAPE_AS(rumor_image_shape);
    TAKE_CHANNELS(s, i, channel, left);
    uint tap = i % (s.size * s.size), pixel = i / (s.size * s.size);
    /* Beyond the top or the left these wrap, and so are beyond the other side too. */
    uint row = pixel / s.out_width % s.out_height * s.stride + tap / s.size - s.size / 2;
    uint column = pixel % s.out_width * s.stride + tap % s.size - s.size / 2;
    ulong sample = pixel / (s.out_width * s.out_height);
    ulong from = ((sample * s.height + row) * s.width + column) * s.channels + channel;
    put_run(patches, (ulong)i * s.channels + channel, left,
            get_run(x, from, row < s.height && column < s.width ? left : 0));
}

/* The gradient of `unfold`: each pixel gathers from the patches that held it. */
KERNEL fold(SHAPE, ARRAY(patches), ARRAY(x)) {
    const rumor_image_shape s = SHAPE_AS(rumor_image_shape);
    TAKE_CHANNELS(s, pixel, channel, left);
    uint taps = s.size * s.size;
    ulong sample = pixel / (s.width * s.height), to = (ulong)pixel * s.channels + channel;
    run sums = get_run(x, to, s.adds ? left : 0);
    for (uint tap = 0; tap < taps; tap++) {
        uint down = pixel / s.width % s.height + s.size / 2 - tap / s.size;
        uint across = pixel % s.width + s.size / 2 - tap % s.size;
        uint row = down / s.stride, column = across / s.stride;
        ulong patch = (sample * s.out_height + row) * s.out_width + column;
        if (down % s.stride == 0 && across % s.stride == 0 && row < s.out_height &&
            column < s.out_width)
            sums =
                add_runs(sums, get_run(patches, (patch * taps + tap) * s.channels + channel, left));
    }
    put_run(x, to, left, sums);
}

enum { NO_CHOICE = 4 }; /* The ReLU let none of the four through. */

KERNEL pool(SHAPE, ARRAY(x), ARRAY(bias), ARRAY(y), ARRAY(choices)) {
    const rumor_image_shape s = SHAPE_AS(rumor_image_shape);
    TAKE_CHANNELS(s, pixel, channel, left);
    ulong row = pixel / (s.out_width * s.out_height) * s.height;
    row += pixel / s.out_width % s.out_height * 2;
    ulong corner = row * s.width + pixel % s.out_width * 2;
    run best = {{0}}, chosen = {{0}};
    for (uint k = 0; k < 4; k++) {
        run values = get_run(x, (corner + k / 2 * s.width + k % 2) * s.channels + channel, left);
        EACH_IN_RUN (j)
            if (k == 0 || values.at[j] > best.at[j] || values.at[j] != values.at[j]) {
                best.at[j] = values.at[j];
                chosen.at[j] = (float)k;
            }
    }
    best = add_runs(best, get_run(bias, channel, left));
    EACH_IN_RUN (j) {
        chosen.at[j] = best.at[j] > 0 ? chosen.at[j] : (float)NO_CHOICE;
        best.at[j] = rectified(best.at[j]);
    }
    put_run(y, (ulong)pixel * s.channels + channel, left, best);
    if (choices)
        put_run(choices, (ulong)pixel * s.channels + channel, left, chosen);
}

KERNEL unpool(SHAPE, ARRAY(d_y), ARRAY(choices), ARRAY(d_x)) {
    const rumor_image_shape s = SHAPE_AS(rumor_image_shape);
    TAKE_CHANNELS(s, pixel, channel, left);
    uint row = pixel / s.width % s.height, column = pixel % s.width;
    ulong sample = pixel / (s.width * s.height);
    ulong from = (sample * s.out_height + row / 2) * s.out_width + column / 2;
    from = from * s.channels + channel;
    uint pooled = row / 2 < s.out_height && column / 2 < s.out_width ? left : 0;
    run d = get_run(d_y, from, pooled), chosen = get_run(choices, from, pooled);
    EACH_IN_RUN (j)
        d.at[j] = chosen.at[j] == (float)(row % 2 * 2 + column % 2) ? d.at[j] : 0;
    put_run(d_x, (ulong)pixel * s.channels + channel, left, d);
}

/* A choice is three times the winner's row in its window, plus its column. */
KERNEL max_pool(SHAPE, ARRAY(x), ARRAY(y), ARRAY(choices)) {
    const rumor_image_shape s = SHAPE_AS(rumor_image_shape);
    TAKE_CHANNELS(s, pixel, channel, left);
    ulong sample = pixel / (s.out_width * s.out_height);
    run best = {{0}}, chosen = {{0}};
    uint seen = 0;
    for (uint tap = 0; tap < 9; tap++) {
        uint row = pixel / s.out_width % s.out_height * 2 + tap / 3 - 1;
        uint column = pixel % s.out_width * 2 + tap % 3 - 1;
        if (row >= s.height || column >= s.width)
            continue;
        ulong from = ((sample * s.height + row) * s.width + column) * s.channels + channel;
        run values = get_run(x, from, left);
        EACH_IN_RUN (j)
            if (!seen || values.at[j] > best.at[j] || values.at[j] != values.at[j]) {
                best.at[j] = values.at[j];
                chosen.at[j] = (float)tap;
            }
        seen = 1;
    }
    put_run(y, (ulong)pixel * s.channels + channel, left, best);
    put_run(choices, (ulong)pixel * s.channels + channel, left, chosen);
}

KERNEL max_pool_back(SHAPE, ARRAY(d_y), ARRAY(choices), ARRAY(d_x)) {
    const rumor_image_shape s = SHAPE_AS(rumor_image_shape);
    TAKE_CHANNELS(s, pixel, channel, left);
    uint row = pixel / s.width % s.height, column = pixel % s.width;
    ulong sample = pixel / (s.width * s.height);
    run sums = {{0}};
    for (uint down = row / 2; down <= (row + 1) / 2 && down < s.out_height; down++)
        for (uint across = column / 2; across <= (column + 1) / 2 && across < s.out_width;
             across++) {
            ulong window = (sample * s.out_height + down) * s.out_width + across;
            run d = get_run(d_y, window * s.channels + channel, left);
            run chosen = get_run(choices, window * s.channels + channel, left);
            float tap = (float)((row + 1 - 2 * down) * 3 + column + 1 - 2 * across);
            EACH_IN_RUN (j)
                sums.at[j] += chosen.at[j] == tap ? d.at[j] : 0;
        }
    put_run(d_x, (ulong)pixel * s.channels + channel, left, sums);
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
