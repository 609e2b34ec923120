/* Losses, with their gradients. */

/* A group for each row, in two passes: the softmax's divisor is kept up as the largest
 * grows. The second goes backwards, to find more of the row in the cache. d_logits may be the
 * logits, so no thread reads a logit that another writes. */
KERNEL cross_entropy(SHAPE, ARRAY(logits), ARRAY(targets), ARRAY(losses), ARRAY(hits),
                     ARRAY(d_logits)) {
    const rumor_loss_shape s = SHAPE_AS(rumor_loss_shape);
    const uint stride = RUMOR_GROUP * RUMOR_RUN;
    TEAM_ROOM;
    uint row = GROUP;
    ulong start = (ulong)row * (s.classes + s.padding);
    uint target = (uint)get(targets, row), best = 0, i = THREAD * RUMOR_RUN;
    float wanted = target % stride - i < RUMOR_RUN ? get(logits, start + target) : 0;
    float own_top = LOWEST, sum = 0;
    for (; i < s.classes; i += stride) {
        if (i + 2 * stride < s.classes)
            expect(logits, start + i + 2 * stride);
        run values = get_run(logits, start + i, s.classes - i);
        float old_top = own_top;
        EACH_IN_RUN (j) {
            values.at[j] = i + j < s.classes ? values.at[j] : LOWEST;
            best = values.at[j] > own_top ? i + j : best;
            own_top = fmaxf(own_top, values.at[j]);
        }
        sum *= expf(old_top - own_top);
        EACH_IN_RUN (j)
            sum += expf(values.at[j] - own_top);
    }
    float top = group_max(own_top);
    sum = group_sum(sum * expf(own_top - top));
    wanted = group_sum(wanted);
    float first_best = -group_max(own_top == top ? -(float)best : LOWEST);
    if (THREAD == 0) {
        put(losses, row, logf(sum) + (top - wanted));
        put(hits, row, first_best == (float)target ? 1 : 0);
    }
    if (d_logits && THREAD < s.padding)
        put(d_logits, start + s.classes + THREAD, 0);
    float unit = s.share / sum;
    while (d_logits && i >= stride) {
        i -= stride;
        run values = get_run(logits, start + i, s.classes - i);
        EACH_IN_RUN (j)
            values.at[j] = unit * expf(values.at[j] - top) - (j == target - i ? s.share : 0);
        put_run(d_logits, start + i, s.classes - i, values);
    }
}

KERNEL squared_error(SHAPE, ARRAY(outputs), ARRAY(targets), ARRAY(losses), ARRAY(d_outputs)) {
    const rumor_loss_shape s = SHAPE_AS(rumor_loss_shape);
    uint i = ITEM;
    if (i >= s.rows)
        return;
    float miss = get(outputs, i) - get(targets, i);
    put(losses, i, miss * miss);
    if (d_outputs)
        put(d_outputs, i, 2 * s.share * miss);
}
