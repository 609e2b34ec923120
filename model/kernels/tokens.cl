/* Embeddings and RoPE. Tokens are held as floats, like all else. */

KERNEL embedding(SHAPE, ARRAY(tokens), ARRAY(table), ARRAY(places), ARRAY(y)) {
    const rumor_embedding_shape s = SHAPE_AS(rumor_embedding_shape);
    uint i = ITEM, row = i / s.width, column = i % s.width;
    if (row < s.rows)
        put(y, i,
            get(table, (ulong)get(tokens, row) * s.width + column) +
                (places ? get(places, (ulong)(s.past + row % s.length) * s.width + column) : 0));
}

/* Chains the rows that hold one token, so that one thread can sum them in a fixed order.
 * links[rows, 2]: whether the row is its token's first, and the next such row, or `rows`. */
KERNEL link_tokens(SHAPE, ARRAY(tokens), ARRAY(links)) {
    uint rows = SHAPE_AS(rumor_embedding_shape).rows, row = ITEM;
    if (row >= rows)
        return;
    float token = get(tokens, row);
    uint first = 1, next = rows;
    for (uint other = rows; other-- > 0;) {
        bool same = get(tokens, other) == token;
        next = same && other > row ? other : next;
        first = same && other < row ? 0 : first;
    }
    words(links)[2 * row] = first;
    words(links)[2 * row + 1] = next;
}

KERNEL embedding_back(SHAPE, ARRAY(tokens), ARRAY(links), ARRAY(d_y), ARRAY(d_table)) {
    const rumor_embedding_shape s = SHAPE_AS(rumor_embedding_shape);
    uint row = ITEM / s.width, column = ITEM % s.width;
    if (row >= s.rows || !words(links)[2 * row])
        return;
    ulong to = (ulong)get(tokens, row) * s.width + column;
    float sum = get(d_table, to);
    for (; row < s.rows; row = words(links)[2 * row + 1])
        sum += get(d_y, (ulong)row * s.width + column);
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
