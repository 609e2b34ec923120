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

/* Where in a square tile a thread's i-th sum lies. */
#define TILE_ROW(i) ((i) / EACH * SPREAD + THREAD / SPREAD)
#define TILE_COLUMN(i) ((i) % EACH * SPREAD + THREAD % SPREAD)
#define SLAB (DEPTH * (SIDE + 1))

/* A matrix within an array. */
typedef struct {
    ulong start;
    uint rows, columns, stride;
} matrix;

FUNCTION matrix matrix_of(ulong start, uint rows, uint columns, uint stride) {
    matrix m = {start, rows, columns, stride};
    return m;
}

/* slab[DEPTH, SIDE + 1] = a part of a matrix, whose depth runs down its columns if `deep_rows`, and
 * else along its rows. Neighbouring threads read neighbouring values either way. */
FUNCTION void fetch_slab(IN_SHARED float *slab, ARRAY(x), matrix m, bool deep_rows, uint first_side,
                         uint first_depth) {
    UNROLL
    for (uint j = 0; j < DEPTH * SIDE / RUMOR_GROUP; j++) {
        uint i = j * RUMOR_GROUP + THREAD;
        uint side = deep_rows ? i % SIDE : i / DEPTH, depth = deep_rows ? i / SIDE : i % DEPTH;
        uint row = deep_rows ? first_depth + depth : first_side + side;
        uint column = deep_rows ? first_side + side : first_depth + depth;
        ulong at = m.start + (ulong)row * m.stride + column;
        slab[depth * (SIDE + 1) + side] = row < m.rows && column < m.columns ? get(x, at) : 0;
    }
}

/* The group's tile += left' right, once all have been written; it returns once all have been read.
 */
FUNCTION void multiply_slabs(float *sums, IN_SHARED const float *left,
                             IN_SHARED const float *right) {
    synchronize();
    for (uint d = 0; d < DEPTH; d++) {
        UNROLL
        for (uint i = 0; i < EACH * EACH; i++)
            sums[i] += left[d * (SIDE + 1) + TILE_ROW(i)] * right[d * (SIDE + 1) + TILE_COLUMN(i)];
    }
    synchronize();
}

/* A group makes a square tile of c, and each thread EACH x EACH values of it, SPREAD apart. */
KERNEL matmul(SHAPE, ARRAY(a), ARRAY(b), ARRAY(c), ARRAY(addend), ARRAY(bias), ARRAY(memo),
              ARRAY(gate)) {
    const rumor_matmul_shape s = SHAPE_AS(rumor_matmul_shape);
    SHARED float left[SLAB], right[SLAB];
    uint across = (s.n + SIDE - 1) / SIDE, top = GROUP / across * SIDE,
         edge = GROUP % across * SIDE;
    float sums[EACH * EACH] = {0};
    matrix in_a = s.a_transposed ? matrix_of(0, s.k, s.m, s.m) : matrix_of(0, s.m, s.k, s.k);
    matrix in_b = s.b_transposed ? matrix_of(0, s.n, s.k, s.k) : matrix_of(0, s.k, s.n, s.n);
    for (uint first = 0; first < s.k; first += DEPTH) {
        fetch_slab(left, PASS(a), in_a, s.a_transposed, top, first);
        fetch_slab(right, PASS(b), in_b, !s.b_transposed, edge, first);
        multiply_slabs(sums, left, right);
    }
    /* Through a copy, so that `sums` stays in registers though this loop is not unrolled. */
    float results[EACH * EACH];
    UNROLL
    for (uint i = 0; i < EACH * EACH; i++)
        results[i] = sums[i];
    ROLLED
    for (uint i = 0; i < EACH * EACH; i++) {
        uint row = top + TILE_ROW(i), column = edge + TILE_COLUMN(i);
        if (row >= s.m || column >= s.n)
            continue;
        ulong at = (ulong)row * s.n + column;
        float sum = results[i] + (addend ? get(addend, at) : 0) + (bias ? get(bias, column) : 0);
        if (memo)
            put(memo, at, sum);
        put(c, at, activate(s, sum, gate != 0, gate ? get(gate, at) : 0));
    }
}
