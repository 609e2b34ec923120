/* Matrix products, for when no library takes them; and what follows a library's bare matmul. */

/* Applies a matmul's activation to x. With a gate, x is an earlier matmul's sum, and this one's
 * is multiplied by the derivative there. GELU is x sigmoid(2 u), which is the tanh form. */
FUNCTION float activate(rumor_matmul_shape s, float sum, bool gated, float gate) {
    const float linear = 1.5957691216f, cubic = 0.0713548163f;
    float x = gated ? gate : sum;
    if (s.relu)
        return !gated ? rectified(sum) : x > 0 ? sum : 0;
    if (!s.gelu)
        return sum;
    float open = sigmoid(x * (linear + cubic * x * x));
    return sum * (gated ? open + x * open * (1 - open) * (linear + 3 * cubic * x * x) : open);
}

/* A thread for each run of a row. A GELU's memo is its sum, as cuBLASLt has it. */
KERNEL conclude_matmul(SHAPE, ARRAY(c), ARRAY(addend), ARRAY(bias), ARRAY(memo), ARRAY(gate)) {
    const rumor_matmul_shape s = SHAPE_AS(rumor_matmul_shape);
    uint runs = (s.n + RUMOR_RUN - 1) / RUMOR_RUN, column = ITEM % runs * RUMOR_RUN;
    uint i = ITEM / runs * s.n + column, left = s.n - column;
    if (ITEM / runs >= s.m)
        return;
    if (gate)
        expect(gate, i);
    run sums = add_runs(get_run(c, i, left), get_run(addend, i, left));
    sums = add_runs(sums, get_run(bias, column, left));
    if (memo)
        put_run(memo, i, left, sums);
    run gates = get_run(gate, i, left);
    EACH_IN_RUN (j)
        sums.at[j] = activate(s, sums.at[j], gate != 0, gates.at[j]);
    put_run(c, i, left, sums);
}

enum { SIDE = RUMOR_MATMUL_TILE, DEPTH = 16, SPREAD = 16, EACH = SIDE / SPREAD };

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
KERNEL matmul(SHAPE, ARRAY(a), ARRAY(b), ARRAY(c), ARRAY(addend), ARRAY(bias), ARRAY(memo),
              ARRAY(gate)) {
    const rumor_matmul_shape s = SHAPE_AS(rumor_matmul_shape);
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
        if (row >= s.m || column >= s.n)
            continue;
        ulong at = (ulong)row * s.n + column;
        float sum = results[i] + (addend ? get(addend, at) : 0) + (bias ? get(bias, column) : 0);
        if (memo)
            put(memo, at, sum);
        put(c, at, activate(s, sum, gate != 0, gate ? get(gate, at) : 0));
    }
}
