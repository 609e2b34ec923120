/* Embeddings and RoPE. Tokens are held as floats, like all else. */

/* A thread for each run of a row. */
KERNEL embedding(SHAPE, ARRAY(tokens), ARRAY(table), ARRAY(places), ARRAY(y)) {
    const rumor_embedding_shape s = SHAPE_AS(rumor_embedding_shape);
    uint runs = (s.width + RUMOR_RUN - 1) / RUMOR_RUN, row = ITEM / runs;
    uint column = ITEM % runs * RUMOR_RUN, left = s.width - column;
    if (row >= s.rows)
        return;
    ulong at = (ulong)get(tokens, row) * s.width + column;
    run word = s.bits == 32 ? get_run(table, at, left) : widen_run(PASS(table), s.bits, at, left);
    run place = get_run(places, (ulong)(s.past + row % s.length) * s.width + column, left);
    put_run(y, (ulong)row * s.width + column, left, add_runs(word, place));
}

/* Sorts the rows by their tokens, so that one thread can sum a token's in a fixed order. A team
 * counts the rows that come before its own. sorted[3, rows]: the rows in that order; each row's
 * place there; and how many rows have its token, if it is the first of them, or else 0. */
KERNEL sort_tokens(SHAPE, ARRAY(tokens), ARRAY(sorted)) {
    TEAM_ROOM;
    uint rows = SHAPE_AS(rumor_embedding_shape).rows, row = least(TEAM, rows - 1);
    float token = get(tokens, row), lower = 0, same = 0, earlier = 0;
    for (uint i = LANE; i < rows; i += RUMOR_TEAM) {
        float other = as_float(words(tokens)[i]);
        lower += other < token ? 1 : 0;
        same += other == token ? 1 : 0;
        earlier += other == token && i < row ? 1 : 0;
    }
    earlier = team_sum(earlier);
    same = team_sum(same);
    uint place = (uint)(team_sum(lower) + earlier);
    if (LANE == 0 && TEAM < rows) {
        words(sorted)[place] = row;
        words(sorted)[rows + row] = place;
        words(sorted)[2 * rows + row] = earlier > 0 ? 0 : (uint)same;
    }
}

/* A common token has thousands of rows, so several are asked for at once. */
KERNEL embedding_back(SHAPE, ARRAY(tokens), ARRAY(sorted), ARRAY(d_y), ARRAY(d_table)) {
    const rumor_embedding_shape s = SHAPE_AS(rumor_embedding_shape);
    uint row = ITEM / s.width, column = ITEM % s.width;
    uint count = row < s.rows ? words(sorted)[2 * s.rows + row] : 0;
    if (count == 0)
        return;
    GLOBAL const uint *rows = words(sorted) + words(sorted)[s.rows + row];
    ulong to = (ulong)get(tokens, row) * s.width + column;
    float sum = get(d_table, to);
    for (uint i = 0; i < count; i += RUMOR_RUN) {
        run values;
        EACH_IN_RUN (j)
            values.at[j] = get(d_y, (ulong)rows[least(i + j, count - 1)] * s.width + column);
        EACH_IN_RUN (j)
            sum += i + j < count ? values.at[j] : 0;
    }
    put(d_table, to, sum);
}

/* A thread for each pair of values. */
KERNEL rope(SHAPE, ARRAY(x), ARRAY(angles)) {
    const rumor_rope_shape s = SHAPE_AS(rumor_rope_shape);
    uint i = ITEM, j = i % s.pairs, head = i / s.pairs;
    if (i >= s.count)
        return;
    ulong at = (ulong)head * 2 * s.pairs + j;
    ulong angle = (ulong)(s.past + head / s.heads % s.length) * 2 * s.pairs + j;
    float cosine = get(angles, angle), sine = s.sign * get(angles, angle + s.pairs);
    float a = get(x, at), b = get(x, at + s.pairs);
    put(x, at, a * cosine - b * sine);
    put(x, at + s.pairs, b * cosine + a * sine);
}
