/* Kernels that treat each value alone, most with a thread for each run; and the optimizers. */

/* Declares where the thread's run starts and how many values are left there, or ends the thread. */
#define TAKE_RUN(i, left, count)                                                                   \
    uint i = ITEM * RUMOR_RUN, left = (count)-i;                                                   \
    if (i >= (count)) {                                                                            \
        return;                                                                                    \
    }

/* Converts between fp32 and bf16 on the way. Without `from` it writes zeros. */
KERNEL copy_values(SHAPE, ARRAY(from), ARRAY(to)) {
    TAKE_RUN(i, left, SHAPE_AS(rumor_count_shape).count);
    put_run(to, i, left, get_run(from, i, left));
}

KERNEL copy_words(SHAPE, ARRAY(from), ARRAY(to)) {
    uint i = ITEM;
    if (i < SHAPE_AS(rumor_count_shape).count)
        words(to)[i] = words(from)[i];
}

KERNEL widen(SHAPE, ARRAY(from), ARRAY(to)) {
    const rumor_widen_shape s = SHAPE_AS(rumor_widen_shape);
    TAKE_RUN(i, left, s.count);
    put_run(to, i, left, widen_run(PASS(from), s.bits, i, left));
}

KERNEL copy_rows(SHAPE, ARRAY(from), ARRAY(to)) {
    const rumor_copy_shape s = SHAPE_AS(rumor_copy_shape);
    uint i = ITEM;
    if (i < s.count)
        put(to, i, get(from, (ulong)(i / s.width) * s.stride + i % s.width));
}

KERNEL unpack_pixels(SHAPE, ARRAY(bytes), ARRAY(to)) {
    uint i = ITEM;
    if (i < SHAPE_AS(rumor_count_shape).count)
        put(to, i, (float)((GLOBAL const uchar *)words(bytes))[i] / 255);
}

KERNEL blend(SHAPE, ARRAY(x), ARRAY(y), ARRAY(out)) {
    const rumor_blend_shape s = SHAPE_AS(rumor_blend_shape);
    TAKE_RUN(i, left, s.count);
    run sums = get_run(x, i, left), others = get_run(y, i, left);
    EACH_IN_RUN (j)
        sums.at[j] = s.a * sums.at[j] + s.b * others.at[j];
    put_run(out, i, left, sums);
}

KERNEL dropout(SHAPE, ARRAY(x), ARRAY(addend), ARRAY(y)) {
    const rumor_dropout_shape s = SHAPE_AS(rumor_dropout_shape);
    TAKE_RUN(i, left, s.count);
    run values = get_run(x, i, left), sums = get_run(addend, i, left);
    EACH_IN_RUN (j) {
        uint bits = (i + j) * 0x9e3779b9U + s.key;
        bits = (bits ^ bits >> 16) * 0x85ebca6bU;
        bits = (bits ^ bits >> 13) * 0xc2b2ae35U;
        sums.at[j] += bits >= s.threshold ? s.scale * values.at[j] : 0;
    }
    put_run(y, i, left, sums);
}

/* Given d_y, it goes back. Both activations are g sigmoid(g (linear + cubic g g)). */
KERNEL swiglu(SHAPE, ARRAY(gate), ARRAY(up), ARRAY(y), ARRAY(d_y), ARRAY(d_gate), ARRAY(d_up)) {
    const rumor_swiglu_shape s = SHAPE_AS(rumor_swiglu_shape);
    TAKE_RUN(i, left, s.count);
    float linear = s.gelu ? 1.59576912f : 1, cubic = s.gelu ? 0.044715f * linear : 0;
    run gates = get_run(gate, i, left), ups = get_run(up, i, left), d = get_run(d_y, i, left);
    EACH_IN_RUN (j) {
        float g = gates.at[j], u = ups.at[j], bend = cubic * g * g;
        float open = sigmoid(g * (linear + bend));
        gates.at[j] = d.at[j] * u * open * (1 + g * (1 - open) * (linear + 3 * bend));
        ups.at[j] = (d_y ? d.at[j] : u) * g * open;
    }
    if (d_y) {
        put_run(d_gate, i, left, gates);
        put_run(d_up, i, left, ups);
    } else {
        put_run(y, i, left, ups);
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

/* Leaves a sum for each group. No kernel uses atomics, so that training can be repeated exactly. */
KERNEL sum_squares(SHAPE, ARRAY(x), ARRAY(sums)) {
    const rumor_rescale_shape s = SHAPE_AS(rumor_rescale_shape);
    TEAM_ROOM;
    float sum = 0;
    for (uint i = ITEM * RUMOR_RUN; i < s.count; i += s.groups * RUMOR_GROUP * RUMOR_RUN) {
        run values = get_run(x, i, s.count - i);
        EACH_IN_RUN (j)
            sum += values.at[j] * values.at[j];
    }
    sum = group_sum(sum);
    if (THREAD == 0)
        put(sums, GROUP, sum);
}

KERNEL rescale(SHAPE, ARRAY(x), ARRAY(sums)) {
    const rumor_rescale_shape s = SHAPE_AS(rumor_rescale_shape);
    TEAM_ROOM;
    float sum = 0;
    for (uint i = THREAD; i < s.groups; i += RUMOR_GROUP)
        sum += get(sums, i);
    float norm = sqrtf(group_sum(sum)), factor = s.norm / (norm < 1e-7f ? 1e-7f : norm);
    uint count = s.only_down && factor >= 1 ? 0 : s.count;
    for (uint i = ITEM * RUMOR_RUN; i < count; i += s.groups * RUMOR_GROUP * RUMOR_RUN) {
        run values = get_run(x, i, count - i);
        EACH_IN_RUN (j)
            values.at[j] *= factor;
        put_run(x, i, count - i, values);
    }
}
