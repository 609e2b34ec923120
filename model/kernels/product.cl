/* Matrix products, for when no library takes them; and what follows a library's bare product. */

/* Takes the sum at c[row, column] through the rest of a rumor_matmul. GELU is x sigmoid(2 u), which
 * is the tanh form, and its memo is x itself, as cuBLASLt has it. */
FUNCTION void conclude(rumor_product_shape s, uint row, uint column, float sum, ARRAY(c),
                       ARRAY(addend), ARRAY(bias), ARRAY(memo), ARRAY(gate)) {
    const float linear = 1.5957691216f, cubic = 0.0713548163f;
    ulong i = (ulong)row * s.n + column;
    sum += (addend ? get(addend, i) : 0) + (bias ? get(bias, column) : 0);
    float x = gate ? get(gate, i) : sum;
    if (s.gelu) {
        float open = sigmoid(x * (linear + cubic * x * x));
        if (memo)
            put(memo, i, x);
        sum *= gate ? open + x * open * (1 - open) * (linear + 3 * cubic * x * x) : open;
    } else if (s.relu) {
        sum = !gate ? rectified(sum) : x > 0 ? sum : 0;
    }
    put(c, i, sum);
}

KERNEL conclude_product(SHAPE, ARRAY(c), ARRAY(addend), ARRAY(bias), ARRAY(memo), ARRAY(gate)) {
    const rumor_product_shape s = SHAPE_AS(rumor_product_shape);
    uint i = ITEM;
    if (i < s.m * s.n)
        conclude(s, i / s.n, i % s.n, get(c, i), PASS(c), PASS(addend), PASS(bias), PASS(memo),
                 PASS(gate));
}

enum { SIDE = RUMOR_PRODUCT_TILE, DEPTH = 16, SPREAD = 16, EACH = SIDE / SPREAD };

/* tile[DEPTH, SIDE + 1] = a part of x, which is [sides, depths], or [depths, sides] if `deep_rows`.
 * Neighbouring threads read neighbouring values either way. */
FUNCTION void fetch_tile(IN_SHARED float *tile, ARRAY(x), bool deep_rows, uint first_side,
                         uint sides, uint first_depth, uint depths) {
    UNROLL
    for (uint j = 0; j < DEPTH * SIDE / RUMOR_GROUP; j++) {
        uint i = j * RUMOR_GROUP + THREAD;
        uint side = deep_rows ? i % SIDE : i / DEPTH, depth = deep_rows ? i / SIDE : i % DEPTH;
        ulong u = first_side + side, v = first_depth + depth;
        tile[depth * (SIDE + 1) + side] =
            u < sides && v < depths ? get(x, deep_rows ? v * sides + u : u * depths + v) : 0;
    }
}

/* A group makes a square tile of c, and each thread EACH x EACH values of it, SPREAD apart. */
KERNEL product(SHAPE, ARRAY(a), ARRAY(b), ARRAY(c), ARRAY(addend), ARRAY(bias), ARRAY(memo),
               ARRAY(gate)) {
    const rumor_product_shape s = SHAPE_AS(rumor_product_shape);
    SHARED float left[DEPTH * (SIDE + 1)], right[DEPTH * (SIDE + 1)];
    uint across = (s.n + SIDE - 1) / SIDE, top = GROUP / across * SIDE,
         edge = GROUP % across * SIDE;
    float sums[EACH * EACH] = {0};
    for (uint first = 0; first < s.k; first += DEPTH) {
        fetch_tile(left, PASS(a), s.a_transposed, top, s.m, first, s.k);
        fetch_tile(right, PASS(b), !s.b_transposed, edge, s.n, first, s.k);
        synchronize();
        for (uint d = 0; d < DEPTH; d++) {
            UNROLL
            for (uint i = 0; i < EACH * EACH; i++)
                sums[i] += left[d * (SIDE + 1) + i / EACH * SPREAD + THREAD / SPREAD] *
                           right[d * (SIDE + 1) + i % EACH * SPREAD + THREAD % SPREAD];
        }
        synchronize();
    }
    /* Through a copy, so that `sums` stays in registers though this loop is not unrolled. */
    float results[EACH * EACH];
    UNROLL
    for (uint i = 0; i < EACH * EACH; i++)
        results[i] = sums[i];
    ROLLED
    for (uint i = 0; i < EACH * EACH; i++) {
        uint row = top + i / EACH * SPREAD + THREAD / SPREAD;
        uint column = edge + i % EACH * SPREAD + THREAD % SPREAD;
        if (row < s.m && column < s.n)
            conclude(s, row, column, results[i], PASS(c), PASS(addend), PASS(bias), PASS(memo),
                     PASS(gate));
    }
}
