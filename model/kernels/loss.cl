/* Losses, with their gradients. */

/* A team for each row, in two passes: the softmax's divisor is kept up as the largest grows.
 * d_logits may be the logits, and a team's sums do not order global memory, so no thread reads a
 * logit that another writes. */
KERNEL cross_entropy(SHAPE, ARRAY(logits), ARRAY(targets), ARRAY(losses), ARRAY(hits),
                     ARRAY(d_logits)) {
    const rumor_loss_shape s = SHAPE_AS(rumor_loss_shape);
    TEAM_ROOM;
    uint classes = TEAM < s.rows ? s.classes : 0, target = classes ? (uint)get(targets, TEAM) : 0;
    ulong row = (ulong)TEAM * s.classes;
    float wanted = 0, own_top = LOWEST, sum = 0;
    uint best = 0;
    for (uint i = LANE; i < classes; i += RUMOR_TEAM) {
        float logit = get(logits, row + i);
        bool rises = logit > own_top;
        float share = expf(rises ? own_top - logit : logit - own_top);
        sum = rises ? sum * share + 1 : sum + share;
        wanted = i == target ? logit : wanted;
        best = rises ? i : best;
        own_top = rises ? logit : own_top;
    }
    float top = team_max(own_top);
    sum = team_sum(sum * expf(own_top - top));
    wanted = team_sum(wanted);
    float first_best = -team_max(own_top == top ? -(float)best : LOWEST);
    if (classes && LANE == 0) {
        put(losses, TEAM, logf(sum) + (top - wanted));
        put(hits, TEAM, first_best == (float)target ? 1 : 0);
    }
    float unit = s.share / sum;
    for (uint i = LANE; i < (d_logits ? classes : 0); i += RUMOR_TEAM)
        put(d_logits, row + i,
            unit * expf(get(logits, row + i) - top) - (i == target ? s.share : 0));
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
