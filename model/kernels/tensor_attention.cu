/* Attention in bf16 on tensor cores, after FlashAttention-2 (arXiv 2307.08691). Each warp keeps 16
 * rows in registers, and the group streams the rows that they meet through shared memory, copying
 * one tile while it works on another. The arguments are those of attention.cl; all but the sums
 * must be bf16, with rows aligned to 16 bytes, and there is no past.
 *
 * `size`, the head size, is a constant wherever these functions are inlined, so their loops unroll
 * and the unused parts of their arrays vanish. */
#if __CUDA_ARCH__ >= 800

enum {
    WIDEST = 128,
    MOST_ROWS = 64,
    PADDING = 8, /* Puts the eight rows of a matrix in different banks. */
};

#define TILE_ROWS(size) ((size) == 64 ? 64U : 32U) /* As many as the registers allow. */
#define TILE_VALUES(size) (TILE_ROWS(size) * ((size) + PADDING))
#define halves(x) ((ushort *)(x) + x##_place / 2)
#define LOG2_E 1.4426950409f

/* The row, among the warp's 16, and the column of element i of the j-th fragment of a result. */
#define ROW_OF(i) (LANE / 4 + (i) / 2 * 8)
#define COLUMN_OF(j, i) ((j)*8 + LANE % 4 * 2 + (i) % 2)
/* clang-format off */
#define EACH_OF(j, i, columns)                                                                     \
    UNROLL for (uint j = 0; j < (columns) / 8; j++) UNROLL for (uint i = 0; i < 4; i++)
/* clang-format on */

/* The rows of one head of one sample. */
typedef struct {
    ushort *first;
    uint stride, count;
} strip;

FUNCTION strip strip_of(ushort *first, uint stride, uint count) {
    strip rows = {first, stride, count};
    return rows;
}

/* Rows past the end repeat the last. Their scores are masked, and their results dropped. */
FUNCTION const ushort *row_of(strip rows, uint row) {
    return rows.first + (ulong)least(row, rows.count - 1) * rows.stride;
}

FUNCTION void load_own(uint size, uint (*own)[4], strip rows, uint top) {
    UNROLL
    for (uint j = 0; j < size / 16; j++) {
        UNROLL
        for (uint i = 0; i < 4; i++)
            own[j][i] = *(const uint *)(row_of(rows, top + LANE / 4 + i % 2 * 8) + j * 16 +
                                        i / 2 * 8 + LANE % 4 * 2);
    }
}

/* `factors` are for the thread's two rows. */
FUNCTION void store_own(uint size, float (*sums)[4], const float *factors, strip rows, uint top) {
    UNROLL
    for (uint i = 0; i < 4; i += 2)
        if (top + ROW_OF(i) < rows.count) {
            UNROLL
            for (uint j = 0; j < size / 8; j++)
                *(uint *)(rows.first + (ulong)(top + ROW_OF(i)) * rows.stride + COLUMN_OF(j, i)) =
                    pack_pair(factors[i / 2] * sums[j][i], factors[i / 2] * sums[j][i + 1]);
        }
}

/* Starts to fill two tiles in a row. */
FUNCTION void start_tiles(uint size, ushort *tiles, strip a, strip b, uint first) {
    for (uint i = THREAD * 8; i < TILE_ROWS(size) * size; i += RUMOR_GROUP * 8) {
        ushort *to = tiles + i / size * (size + PADDING) + i % size;
        start_copy(to, row_of(a, first + i / size) + i % size);
        start_copy(to + TILE_VALUES(size), row_of(b, first + i / size) + i % size);
    }
}

FUNCTION ushort *tiles_for(uint size, ushort *room, uint turn) {
    return room + turn % 2 * 2 * TILE_VALUES(size);
}

/* Once this turn's pair of tiles is whole, all warps have also left the other pair. */
FUNCTION ushort *await_tiles(uint size, ushort *room, uint turn) {
    await_copies();
    synchronize();
    return tiles_for(size, room, turn);
}

/* scores[16, TILE_ROWS] = own[16, size] tile' */
FUNCTION void score_tile(uint size, float (*scores)[4], uint (*own)[4], const ushort *tile) {
    EACH_OF (j, i, TILE_ROWS(size))
        scores[j][i] = 0;
    tile += (LANE % 8 + LANE / 16 * 8) * (size + PADDING) + LANE / 8 % 2 * 8;
    UNROLL
    for (uint d = 0; d < size / 16; d++) {
        UNROLL
        for (uint j = 0; j < TILE_ROWS(size) / 16; j++) {
            uint b[4];
            load_matrices(b, tile + j * 16 * (size + PADDING) + d * 16, false);
            multiply_add(scores[2 * j], own[d], b[0], b[1]);
            multiply_add(scores[2 * j + 1], own[d], b[2], b[3]);
        }
    }
}

/* sums[16, size] += weights[16, TILE_ROWS] tile. Two results side by side make one operand. */
FUNCTION void add_tile(uint size, float (*sums)[4], float (*weights)[4], const ushort *tile) {
    tile += LANE % 16 * (size + PADDING) + LANE / 16 * 8;
    UNROLL
    for (uint j = 0; j < TILE_ROWS(size) / 16; j++) {
        uint a[4];
        UNROLL
        for (uint i = 0; i < 4; i++)
            a[i] =
                pack_pair(weights[2 * j + i / 2][i % 2 * 2], weights[2 * j + i / 2][i % 2 * 2 + 1]);
        UNROLL
        for (uint d = 0; d < size / 16; d++) {
            uint b[4];
            load_matrices(b, tile + j * 16 * (size + PADDING) + d * 16, true);
            multiply_add(sums[2 * d], a, b[0], b[1]);
            multiply_add(sums[2 * d + 1], a, b[2], b[3]);
        }
    }
}

/* Over the four lanes that share a row. */
FUNCTION float row_reduce(float value, bool largest) {
    UNROLL
    for (uint apart = 1; apart < 4; apart *= 2) {
        float other = __shfl_xor_sync(0xffffffffU, value, apart);
        value = largest ? fmaxf(value, other) : value + other;
    }
    return value;
}

#define Q_STRIP(x, head) strip_of(halves(x) + q_at(s, own.sample, 0, head), s.q_stride, s.length)
#define KV_STRIP(x, head) strip_of(halves(x) + kv_at(s, own.sample, 0, head), s.kv_stride, s.length)
#define Y_STRIP(x, head)                                                                           \
    strip_of(halves(x) + y_at(s, own.sample, 0, head), s.heads * size, s.length)

FUNCTION void forward(uint size, ushort *room, SHAPE, ARRAY(q), ARRAY(k), ARRAY(v), ARRAY(y),
                      ARRAY(log_sums)) {
    const rumor_attention_shape s = SHAPE_AS(rumor_attention_shape);
    const uint rows = TILE_ROWS(size);
    assignment own = assign(s, s.heads, RUMOR_TENSOR_ROWS);
    uint top = own.first + THREAD / RUMOR_TEAM * 16, kv_head = own.head / (s.heads / s.kv_heads);
    uint end = least(own.first + RUMOR_TENSOR_ROWS, s.length), queries[WIDEST / 16][4];
    strip keys = KV_STRIP(k, kv_head), values = KV_STRIP(v, kv_head);
    start_tiles(size, room, keys, values, 0);
    load_own(size, queries, Q_STRIP(q, own.head), top);

    /* The peaks are in powers of two. */
    float sums[WIDEST / 8][4] = {{0}}, peaks[2] = {LOWEST, LOWEST}, totals[2] = {0, 0};
    for (uint first = 0; first < end; first += rows) {
        const ushort *tiles = await_tiles(size, room, first / rows);
        if (first + rows < end)
            start_tiles(size, tiles_for(size, room, first / rows + 1), keys, values, first + rows);
        if (first >= top + 16)
            continue;
        float scores[MOST_ROWS / 8][4], fades[2] = {peaks[0], peaks[1]};
        score_tile(size, scores, queries, tiles);
        EACH_OF (j, i, rows) {
            bool seen = first + COLUMN_OF(j, i) <= top + ROW_OF(i);
            scores[j][i] = seen ? scores[j][i] * (s.scale * LOG2_E) : LOWEST;
            peaks[i / 2] = fmaxf(peaks[i / 2], scores[j][i]);
        }
        UNROLL
        for (uint r = 0; r < 2; r++) {
            peaks[r] = row_reduce(peaks[r], true);
            fades[r] = exp2f(fades[r] - peaks[r]);
            totals[r] *= fades[r];
        }
        EACH_OF (j, i, rows) {
            scores[j][i] = exp2f(scores[j][i] - peaks[i / 2]);
            totals[i / 2] += scores[j][i];
        }
        EACH_OF (j, i, size)
            sums[j][i] *= fades[i / 2];
        add_tile(size, sums, scores, tiles + TILE_VALUES(size));
    }
    UNROLL
    for (uint r = 0; r < 2; r++) {
        float total = row_reduce(totals[r], false);
        uint row = top + ROW_OF(2 * r);
        if (log_sums && LANE % 4 == 0 && row < s.length)
            put(log_sums, sum_at(s, own.sample, row, own.head), peaks[r] / LOG2_E + logf(total));
        totals[r] = 1 / total;
    }
    store_own(size, sums, totals, Y_STRIP(y, own.head), top);
}

FUNCTION void back_to_queries(uint size, ushort *room, SHAPE, BACK_INPUTS, ARRAY(d_q)) {
    const rumor_attention_shape s = SHAPE_AS(rumor_attention_shape);
    const uint rows = TILE_ROWS(size);
    assignment own = assign(s, s.heads, RUMOR_TENSOR_ROWS);
    uint top = own.first + THREAD / RUMOR_TEAM * 16, kv_head = own.head / (s.heads / s.kv_heads);
    uint end = least(own.first + RUMOR_TENSOR_ROWS, s.length);
    uint queries[WIDEST / 16][4], d_outputs[WIDEST / 16][4];
    strip keys = KV_STRIP(k, kv_head), values = KV_STRIP(v, kv_head);
    start_tiles(size, room, keys, values, 0);
    load_own(size, queries, Q_STRIP(q, own.head), top);
    load_own(size, d_outputs, Y_STRIP(d_y, own.head), top);

    float sums[WIDEST / 8][4] = {{0}}, logs[2], own_dots[2], factors[2] = {s.scale, s.scale};
    UNROLL
    for (uint r = 0; r < 2; r++) {
        ulong at = sum_at(s, own.sample, least(top + ROW_OF(2 * r), s.length - 1), own.head);
        logs[r] = get(log_sums, at) * LOG2_E;
        own_dots[r] = get(dots, at);
    }
    for (uint first = 0; first < end; first += rows) {
        const ushort *tiles = await_tiles(size, room, first / rows);
        if (first + rows < end)
            start_tiles(size, tiles_for(size, room, first / rows + 1), keys, values, first + rows);
        if (first >= top + 16)
            continue;
        float scores[MOST_ROWS / 8][4], d_scores[MOST_ROWS / 8][4];
        score_tile(size, scores, queries, tiles);
        score_tile(size, d_scores, d_outputs, tiles + TILE_VALUES(size));
        EACH_OF (j, i, rows) {
            bool seen = first + COLUMN_OF(j, i) <= top + ROW_OF(i);
            float weight = seen ? exp2f(scores[j][i] * (s.scale * LOG2_E) - logs[i / 2]) : 0;
            d_scores[j][i] = weight * (d_scores[j][i] - own_dots[i / 2]);
        }
        add_tile(size, sums, d_scores, tiles);
    }
    store_own(size, sums, factors, Q_STRIP(d_q, own.head), top);
}

/* The warps own keys, so the scores here are transposed. notes[2, 2, MOST_ROWS] holds the log sums
 * and the dots of two turns' queries. */
FUNCTION void back_to_keys(uint size, ushort *room, float *notes, SHAPE, BACK_INPUTS, ARRAY(d_k),
                           ARRAY(d_v)) {
    const rumor_attention_shape s = SHAPE_AS(rumor_attention_shape);
    const uint rows = TILE_ROWS(size);
    assignment own = assign(s, s.kv_heads, RUMOR_TENSOR_ROWS);
    uint top = own.first + THREAD / RUMOR_TEAM * 16, run = s.heads / s.kv_heads;
    uint steps = (s.length - own.first + rows - 1) / rows;
    uint keys[WIDEST / 16][4], values[WIDEST / 16][4];
    start_tiles(size, room, Q_STRIP(q, own.head * run), Y_STRIP(d_y, own.head * run), own.first);
    load_own(size, keys, KV_STRIP(k, own.head), top);
    load_own(size, values, KV_STRIP(v, own.head), top);

    float key_sums[WIDEST / 8][4] = {{0}}, value_sums[WIDEST / 8][4] = {{0}};
    for (uint turn = 0; turn < run * steps; turn++) {
        uint head = own.head * run + turn / steps, first = own.first + turn % steps * rows;
        float *logs = notes + turn % 2 * 2 * MOST_ROWS, *their_dots = logs + MOST_ROWS;
        if (THREAD < rows) {
            ulong at = sum_at(s, own.sample, least(first + THREAD, s.length - 1), head);
            logs[THREAD] = get(log_sums, at) * LOG2_E;
            their_dots[THREAD] = get(dots, at);
        }
        const ushort *tiles = await_tiles(size, room, turn);
        uint next = turn + 1, next_head = own.head * run + next / steps;
        if (next < run * steps)
            start_tiles(size, tiles_for(size, room, next), Q_STRIP(q, next_head),
                        Y_STRIP(d_y, next_head), own.first + next % steps * rows);
        if (first + rows <= top)
            continue;
        float weights[MOST_ROWS / 8][4], d_scores[MOST_ROWS / 8][4];
        score_tile(size, weights, keys, tiles);
        EACH_OF (j, i, rows) {
            uint query = first + COLUMN_OF(j, i);
            float power = weights[j][i] * (s.scale * LOG2_E) - logs[COLUMN_OF(j, i)];
            weights[j][i] = top + ROW_OF(i) <= query && query < s.length ? exp2f(power) : 0;
        }
        add_tile(size, value_sums, weights, tiles + TILE_VALUES(size));
        score_tile(size, d_scores, values, tiles + TILE_VALUES(size));
        EACH_OF (j, i, rows)
            d_scores[j][i] = weights[j][i] * (d_scores[j][i] - their_dots[COLUMN_OF(j, i)]);
        add_tile(size, key_sums, d_scores, tiles);
    }
    float scales[2] = {s.scale, s.scale}, ones[2] = {1, 1};
    store_own(size, key_sums, scales, KV_STRIP(d_k, own.head), top);
    store_own(size, value_sums, ones, KV_STRIP(d_v, own.head), top);
}

#define TILE_ROOM(size) SHARED __align__(16) ushort room[4 * TILE_VALUES(size)]

#define TENSOR_KERNELS(size)                                                                       \
    KERNEL attention_##size(SHAPE, ARRAY(q), ARRAY(k), ARRAY(v), ARRAY(y), ARRAY(log_sums)) {      \
        TILE_ROOM(size);                                                                           \
        forward(size, room, PASS(shape), PASS(q), PASS(k), PASS(v), PASS(y), PASS(log_sums));      \
    }                                                                                              \
    KERNEL attention_queries_##size(SHAPE, BACK_INPUTS, ARRAY(d_q)) {                              \
        TILE_ROOM(size);                                                                           \
        back_to_queries(size, room, PASS(shape), PASS_BACK_INPUTS, PASS(d_q));                     \
    }                                                                                              \
    KERNEL attention_keys_##size(SHAPE, BACK_INPUTS, ARRAY(d_k), ARRAY(d_v)) {                     \
        TILE_ROOM(size);                                                                           \
        SHARED float notes[4 * MOST_ROWS];                                                         \
        back_to_keys(size, room, notes, PASS(shape), PASS_BACK_INPUTS, PASS(d_k), PASS(d_v));      \
    }

TENSOR_KERNELS(32)
TENSOR_KERNELS(64)
TENSOR_KERNELS(128)

#endif
