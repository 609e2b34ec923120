/* Kernels that treat each value alone, with a thread for each; and the optimizers. */

/* Converts between fp32 and bf16 on the way. Without `from` it writes zeros. */
KERNEL copy_values(SHAPE, ARRAY(from), ARRAY(to)) {
    const rumor_copy_shape s = SHAPE_AS(rumor_copy_shape);
    uint i = ITEM;
    if (i < s.count)
        put(to, i, from ? get(from, s.gap ? i + (ulong)(i / s.width) * s.gap : i) : 0);
}

KERNEL unpack_pixels(SHAPE, ARRAY(bytes), ARRAY(to)) {
    uint i = ITEM;
    if (i < SHAPE_AS(rumor_count_shape).count)
        put(to, i, (float)((GLOBAL const uchar *)words(bytes))[i] / 255);
}

KERNEL blend(SHAPE, ARRAY(x), ARRAY(y), ARRAY(out)) {
    const rumor_blend_shape s = SHAPE_AS(rumor_blend_shape);
    uint i = ITEM;
    if (i < s.count)
        put(out, i, s.a * get(x, i) + s.b * get(y, i));
}

KERNEL dropout(SHAPE, ARRAY(x), ARRAY(addend), ARRAY(y)) {
    const rumor_dropout_shape s = SHAPE_AS(rumor_dropout_shape);
    uint i = ITEM;
    if (i >= s.count)
        return;
    uint bits = i * 0x9e3779b9U + s.key;
    bits = (bits ^ bits >> 16) * 0x85ebca6bU;
    bits = (bits ^ bits >> 13) * 0xc2b2ae35U;
    put(y, i, (addend ? get(addend, i) : 0) + (bits >= s.threshold ? s.scale * get(x, i) : 0));
}

/* Given d_y, it goes back. */
KERNEL swiglu(SHAPE, ARRAY(gate), ARRAY(up), ARRAY(y), ARRAY(d_y), ARRAY(d_gate), ARRAY(d_up)) {
    uint i = ITEM;
    if (i >= SHAPE_AS(rumor_count_shape).count)
        return;
    float g = get(gate, i), u = get(up, i), open = sigmoid(g);
    if (d_y) {
        float d = get(d_y, i);
        put(d_gate, i, d * u * open * (1 + g * (1 - open)));
        put(d_up, i, d * g * open);
    } else {
        put(y, i, g * open * u);
    }
}

KERNEL adamw(SHAPE, ARRAY(w), ARRAY(g), ARRAY(m), ARRAY(v)) {
    const rumor_adamw_shape s = SHAPE_AS(rumor_adamw_shape);
    uint i = ITEM;
    if (i >= s.count)
        return;
    float weight = get(w, i), gradient = get(g, i);
    float first = s.beta1 * get(m, i) + (1 - s.beta1) * gradient;
    float second = s.beta2 * get(v, i) + (1 - s.beta2) * gradient * gradient;
    put(m, i, first);
    put(v, i, second);
    put(w, i, s.keep * weight - s.step * first / (sqrtf(second) + s.epsilon));
}

/* Leaves a sum for each team. No kernel uses atomics, so that a run can be repeated exactly. */
KERNEL sum_squares(SHAPE, ARRAY(x), ARRAY(sums)) {
    const rumor_rescale_shape s = SHAPE_AS(rumor_rescale_shape);
    TEAM_ROOM;
    float sum = 0;
    for (ulong i = ITEM; i < s.count; i += s.threads)
        sum += get(x, i) * get(x, i);
    sum = team_sum(sum);
    if (LANE == 0)
        put(sums, TEAM, sum);
}

KERNEL rescale(SHAPE, ARRAY(x), ARRAY(sums)) {
    const rumor_rescale_shape s = SHAPE_AS(rumor_rescale_shape);
    TEAM_ROOM;
    float sum = 0;
    for (uint i = LANE; i < s.threads / RUMOR_TEAM; i += RUMOR_TEAM)
        sum += get(sums, i);
    float norm = sqrtf(team_sum(sum)), factor = s.norm / (norm < 1e-7f ? 1e-7f : norm);
    if (!(s.only_down && factor >= 1))
        for (ulong i = ITEM; i < s.count; i += s.threads)
            put(x, i, factor * get(x, i));
}
