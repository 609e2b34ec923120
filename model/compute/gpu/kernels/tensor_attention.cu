/* Attention in bf16 on tensor cores, after FlashAttention-2 (arXiv 2307.08691). Each warp keeps 16
 * rows in registers, and the group streams the rows that they meet through shared memory, copying
 * one tile while it works on another. The arguments are those of attention.cl; all but the sums
 * must be bf16, with rows aligned to 16 bytes, and there is no past.
 *
 * Where warpgroups multiply, a matmul runs beside the softmax of the one before it.
 *
 * `size`, the head size, and `by_warpgroup` are constants wherever these functions are inlined, so
 * their loops unroll and the unused parts of their arrays vanish. */
#if __CUDA_ARCH__ >= 800

enum {
    WIDEST = 128,
    MOST_ROWS = 64,
    HEADS_AT_ONCE = 32,
    PADDING = 8, /* Puts the eight rows of a matrix in different banks. */
};

#define TILE_ROWS(size) ((size) == 64 ? 64U : 32U) /* As many as the registers allow. */
#define TILE_VALUES(size) (TILE_ROWS(size) * ((size) + PADDING))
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
FUNCTION ushort *row_of(strip rows, uint row) {
    return rows.first + (ulong)least(row, rows.count - 1) * rows.stride;
}

/* Word i of lane t swaps with word t of lane i, among the four lanes that share a row. So a lane
 * can move 16 bytes of memory at once, though a fragment gives it only 4 of them. */
FUNCTION void swap_words(uint *four) {
    UNROLL
    for (uint turn = 0; turn < 4; turn++) {
        uint apart = 1 + turn / 2, low = turn % 2 * (3 - apart), high = low + apart;
        bool upper = LANE & apart;
        float given = as_float(upper ? four[low] : four[high]);
        uint taken = as_uint(__shfl_xor_sync(0xffffffffU, given, apart));
        four[low] = upper ? taken : four[low];
        four[high] = upper ? four[high] : taken;
    }
}

FUNCTION void load_own(uint size, uint (*own)[4], strip rows, uint top) {
    UNROLL
    for (uint part = 0; part < size / 16; part++) {
        uint r = part % 2, j = part - r;
        uint4 piece = ((const uint4 *)row_of(rows, top + ROW_OF(2 * r)))[2 * j + LANE % 4];
        uint four[4] = {piece.x, piece.y, piece.z, piece.w};
        swap_words(four);
        UNROLL
        for (uint i = 0; i < 4; i++)
            own[j + i / 2][i % 2 * 2 + r] = four[i];
    }
}

/* `factors` are for the thread's two rows. */
FUNCTION void store_own(uint size, float (*sums)[4], const float *factors, strip rows, uint top) {
    UNROLL
    for (uint part = 0; part < size / 16; part++) {
        uint r = part % 2, j = part - r, row = top + ROW_OF(2 * r), four[4];
        UNROLL
        for (uint i = 0; i < 4; i++)
            four[i] = pack_pair(factors[r] * sums[2 * j + i][2 * r],
                                factors[r] * sums[2 * j + i][2 * r + 1]);
        swap_words(four);
        uint4 piece = {four[0], four[1], four[2], four[3]};
        if (row < rows.count)
            ((uint4 *)row_of(rows, row))[2 * j + LANE % 4] = piece;
    }
}

/* Starts to fill two tiles in a row. */
FUNCTION void start_tiles(uint size, bool by_warpgroup, ushort *tiles, strip a, strip b,
                          uint first) {
    const uint at_once = RUMOR_GROUP * 8 / size;
    uint column = THREAD * 8 % size;
    UNROLL
    for (uint done = 0; done < TILE_ROWS(size); done += at_once) {
        uint row = done + THREAD * 8 / size;
        ushort *to = tiles + (by_warpgroup ? row * size + (column ^ row % 8 * 8)
                                           : row * (size + PADDING) + column);
        if (at_once <= TILE_ROWS(size) || row < TILE_ROWS(size)) {
            start_copy(to, row_of(a, first + row) + column);
            start_copy(to + TILE_VALUES(size), row_of(b, first + row) + column);
        }
    }
}

FUNCTION ushort *tiles_for(uint size, ushort *room, uint turn) {
    return room + turn % 2 * 2 * TILE_VALUES(size);
}

/* Once this turn's pair of tiles is whole, all warps have also left the other pair. */
FUNCTION ushort *await_tiles(uint size, bool by_warpgroup, ushort *room, uint turn) {
    await_copies();
    if (by_warpgroup)
        publish_copies();
    synchronize();
    return tiles_for(size, room, turn);
}

/* Starts scores[16, TILE_ROWS] = own[16, size] tile'. `first` is the tile's first row. */
FUNCTION void score_tile(uint size, bool by_warpgroup, float (*scores)[4], uint (*own)[4],
                         const ushort *tile, uint first) {
    if (by_warpgroup) {
        /* NVRTC 12.4 to 13.0 reuses the registers of a wgmma's operand, even if the next turn of
         * the loop needs it. So each turn makes a copy, by a 0 that the compiler cannot see
         * through. */
        uint copy[4][4], zero = first >> 31;
        EACH_OF (j, i, 32)
            copy[j][i] = own[j][i] ^ zero;
        start_matmul(scores, copy, tile, false);
        return;
    }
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

/* Starts sums[16, size] += weights[16, TILE_ROWS] tile. Two results side by side make an operand.
 */
FUNCTION void add_tile(uint size, bool by_warpgroup, float (*sums)[4], float (*weights)[4],
                       const ushort *tile) {
    uint a[MOST_ROWS / 16][4];
    EACH_OF (j, i, TILE_ROWS(size) / 2) {
        const float *pair = weights[2 * j + i / 2] + i % 2 * 2;
        a[j][i] = pack_pair(pair[0], pair[1]);
    }
    if (by_warpgroup) {
        start_matmul(sums, a, tile, true);
        return;
    }
    tile += LANE % 16 * (size + PADDING) + LANE / 16 * 8;
    UNROLL
    for (uint j = 0; j < TILE_ROWS(size) / 16; j++) {
        UNROLL
        for (uint d = 0; d < size / 16; d++) {
            uint b[4];
            load_matrices(b, tile + j * 16 * (size + PADDING) + d * 16, true);
            multiply_add(sums[2 * d], a[j], b[0], b[1]);
            multiply_add(sums[2 * d + 1], a[j], b[2], b[3]);
        }
    }
}

/* A warp's own matmuls are done at once. */
FUNCTION void await_result(uint size, bool by_warpgroup, float (*result)[4], bool is_latest) {
    if (by_warpgroup)
        await_matmul(result, is_latest);
}

/* Hides the keys that come after their query. Most tiles have none. */
FUNCTION void mask(uint size, float (*scores)[4], uint top, uint first, bool owns_keys) {
    if (owns_keys ? first >= top + 16 : first + TILE_ROWS(size) <= top)
        return;
    EACH_OF (j, i, TILE_ROWS(size)) {
        int ahead = (int)(first + COLUMN_OF(j, i)) - (int)(top + ROW_OF(i));
        scores[j][i] = (owns_keys ? ahead < 0 : ahead > 0) ? LOWEST : scores[j][i];
    }
}

/* The groups with the most to do start first, among as many heads as stay in the cache. */
FUNCTION assignment assign_longest_first(rumor_attention_shape s, uint heads, bool owns_keys) {
    uint tiles = (s.length + RUMOR_TENSOR_ROWS - 1) / RUMOR_TENSOR_ROWS;
    uint before = GROUP / (tiles * HEADS_AT_ONCE) * HEADS_AT_ONCE, rank = GROUP - before * tiles;
    uint together = least(HEADS_AT_ONCE, s.samples * heads - before);
    uint head = before + rank % together, tile = rank / together;
    assignment own = {head / heads, head % heads,
                      (owns_keys ? tile : tiles - 1 - tile) * RUMOR_TENSOR_ROWS};
    return own;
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

FUNCTION void forward(uint size, bool by_warpgroup, ushort *room, SHAPE, ARRAY(q), ARRAY(k),
                      ARRAY(v), ARRAY(y), ARRAY(log_sums)) {
    const rumor_attention_shape s = SHAPE_AS(rumor_attention_shape);
    const uint rows = TILE_ROWS(size);
    assignment own = assign_longest_first(s, s.heads, false);
    uint top = own.first + THREAD / RUMOR_TEAM * 16, kv_head = own.head / (s.heads / s.kv_heads);
    uint end = least(own.first + RUMOR_TENSOR_ROWS, s.length), queries[WIDEST / 16][4];
    strip keys = KV_STRIP(k, kv_head), values = KV_STRIP(v, kv_head);
    start_tiles(size, by_warpgroup, room, keys, values, 0);
    load_own(size, queries, Q_STRIP(q, own.head), top);

    float to_power = s.scale * LOG2_E; /* Of two, from a score. */
    float sums[WIDEST / 8][4] = {{0}}, peaks[2] = {LOWEST, LOWEST}, totals[2] = {0, 0};
    for (uint first = 0; first < end; first += rows) {
        const ushort *tiles = await_tiles(size, by_warpgroup, room, first / rows);
        if (first + rows < end)
            start_tiles(size, by_warpgroup, tiles_for(size, room, first / rows + 1), keys, values,
                        first + rows);
        if (first >= top + 16)
            continue;
        float scores[MOST_ROWS / 8][4], fades[2] = {peaks[0], peaks[1]};
        score_tile(size, by_warpgroup, scores, queries, tiles, first);
        await_result(size, by_warpgroup, scores, true);
        mask(size, scores, top, first, false);
        EACH_OF (j, i, rows)
            peaks[i / 2] = fmaxf(peaks[i / 2], scores[j][i]);
        UNROLL
        for (uint r = 0; r < 2; r++) {
            peaks[r] = row_reduce(peaks[r], true);
            fades[r] = exp2f((fades[r] - peaks[r]) * to_power);
            totals[r] *= fades[r];
        }
        EACH_OF (j, i, rows) {
            scores[j][i] = exp2f(fmaf(scores[j][i], to_power, -peaks[i / 2] * to_power));
            totals[i / 2] += scores[j][i];
        }
        EACH_OF (j, i, size)
            sums[j][i] *= fades[i / 2];
        add_tile(size, by_warpgroup, sums, scores, tiles + TILE_VALUES(size));
        await_result(size, by_warpgroup, sums, true);
    }
    UNROLL
    for (uint r = 0; r < 2; r++) {
        float total = row_reduce(totals[r], false);
        uint row = top + ROW_OF(2 * r);
        if (log_sums && LANE % 4 == 0 && row < s.length)
            put(log_sums, sum_at(s, own.sample, row, own.head), peaks[r] * s.scale + logf(total));
        totals[r] = 1 / total;
    }
    store_own(size, sums, totals, Y_STRIP(y, own.head), top);
}

FUNCTION void back_to_queries(uint size, bool by_warpgroup, ushort *room, SHAPE, BACK_INPUTS,
                              ARRAY(dots), ARRAY(y), ARRAY(d_q)) {
    const rumor_attention_shape s = SHAPE_AS(rumor_attention_shape);
    const uint rows = TILE_ROWS(size);
    assignment own = assign_longest_first(s, s.heads, false);
    uint top = own.first + THREAD / RUMOR_TEAM * 16, kv_head = own.head / (s.heads / s.kv_heads);
    uint end = least(own.first + RUMOR_TENSOR_ROWS, s.length);
    uint queries[WIDEST / 16][4], outputs[WIDEST / 16][4], d_outputs[WIDEST / 16][4];
    strip keys = KV_STRIP(k, kv_head), values = KV_STRIP(v, kv_head);
    start_tiles(size, by_warpgroup, room, keys, values, 0);
    load_own(size, queries, Q_STRIP(q, own.head), top);
    load_own(size, d_outputs, Y_STRIP(d_y, own.head), top);
    load_own(size, outputs, Y_STRIP(y, own.head), top);

    float sums[WIDEST / 8][4] = {{0}}, logs[2], own_dots[2] = {0, 0};
    EACH_OF (j, i, size / 2)
        own_dots[i % 2] += low_half(outputs[j][i]) * low_half(d_outputs[j][i]) +
                           high_half(outputs[j][i]) * high_half(d_outputs[j][i]);
    UNROLL
    for (uint r = 0; r < 2; r++) {
        uint row = top + ROW_OF(2 * r);
        ulong at = sum_at(s, own.sample, least(row, s.length - 1), own.head);
        logs[r] = get(log_sums, at) * LOG2_E;
        own_dots[r] = row_reduce(own_dots[r], false);
        if (LANE % 4 == 0 && row < s.length)
            put(dots, at, own_dots[r]);
    }
    for (uint first = 0; first < end; first += rows) {
        const ushort *tiles = await_tiles(size, by_warpgroup, room, first / rows);
        if (first + rows < end)
            start_tiles(size, by_warpgroup, tiles_for(size, room, first / rows + 1), keys, values,
                        first + rows);
        if (first >= top + 16)
            continue;
        float scores[MOST_ROWS / 8][4], d_scores[MOST_ROWS / 8][4];
        score_tile(size, by_warpgroup, scores, queries, tiles, first);
        score_tile(size, by_warpgroup, d_scores, d_outputs, tiles + TILE_VALUES(size), first);
        await_result(size, by_warpgroup, scores, false);
        mask(size, scores, top, first, false);
        EACH_OF (j, i, rows)
            scores[j][i] = exp2f(scores[j][i] * (s.scale * LOG2_E) - logs[i / 2]);
        await_result(size, by_warpgroup, d_scores, true);
        EACH_OF (j, i, rows)
            scores[j][i] *= d_scores[j][i] - own_dots[i / 2];
        add_tile(size, by_warpgroup, sums, scores, tiles);
        await_result(size, by_warpgroup, sums, true);
    }
    float factors[2] = {s.scale, s.scale};
    store_own(size, sums, factors, Q_STRIP(d_q, own.head), top);
}

/* What this thread notes for a tile of queries: the first threads a log sum, and the next a dot. A
 * query past the end has such a large sum that its weights are 0. */
FUNCTION float note_for(uint size, rumor_attention_shape s, uint sample, uint head, uint first,
                        ARRAY(log_sums), ARRAY(dots)) {
    uint query = first + THREAD % TILE_ROWS(size);
    bool is_sum = THREAD < TILE_ROWS(size);
    if (query >= s.length || THREAD >= 2 * TILE_ROWS(size))
        return is_sum ? 1e30f : 0;
    return as_float((is_sum ? words(log_sums) : words(dots))[sum_at(s, sample, query, head)]);
}

/* The warps own keys, so the scores here are transposed. notes[2, 2, MOST_ROWS] holds the log sums
 * and the dots of two turns' queries. */
FUNCTION void back_to_keys(uint size, bool by_warpgroup, ushort *room, float *notes, SHAPE,
                           BACK_INPUTS, ARRAY(dots), ARRAY(d_k), ARRAY(d_v)) {
    const rumor_attention_shape s = SHAPE_AS(rumor_attention_shape);
    const uint rows = TILE_ROWS(size);
    assignment own = assign_longest_first(s, s.kv_heads, true);
    uint top = own.first + THREAD / RUMOR_TEAM * 16, sharers = s.heads / s.kv_heads;
    uint head = own.head * sharers, next = own.first, keys[WIDEST / 16][4], values[WIDEST / 16][4];
    start_tiles(size, by_warpgroup, room, Q_STRIP(q, head), Y_STRIP(d_y, head), next);
    float note = note_for(size, s, own.sample, head, next, PASS(log_sums), PASS(dots));
    load_own(size, keys, KV_STRIP(k, own.head), top);
    load_own(size, values, KV_STRIP(v, own.head), top);

    float key_sums[WIDEST / 8][4] = {{0}}, value_sums[WIDEST / 8][4] = {{0}};
    for (uint turn = 0, end = head + sharers; head < end; turn++) {
        float *logs = notes + turn % 2 * 2 * MOST_ROWS, *their_dots = logs + rows;
        if (THREAD < 2 * rows)
            logs[THREAD] = THREAD < rows ? note * LOG2_E : note;
        const ushort *tiles = await_tiles(size, by_warpgroup, room, turn);
        uint first = next;
        next += rows;
        if (next >= s.length)
            next = own.first, head++;
        if (head < end) {
            start_tiles(size, by_warpgroup, tiles_for(size, room, turn + 1), Q_STRIP(q, head),
                        Y_STRIP(d_y, head), next);
            note = note_for(size, s, own.sample, head, next, PASS(log_sums), PASS(dots));
        }
        if (first + rows <= top)
            continue;
        float weights[MOST_ROWS / 8][4], d_scores[MOST_ROWS / 8][4];
        score_tile(size, by_warpgroup, weights, keys, tiles, first);
        score_tile(size, by_warpgroup, d_scores, values, tiles + TILE_VALUES(size), first);
        await_result(size, by_warpgroup, weights, false);
        mask(size, weights, top, first, true);
        EACH_OF (j, i, rows)
            weights[j][i] = exp2f(weights[j][i] * (s.scale * LOG2_E) - logs[COLUMN_OF(j, i)]);
        add_tile(size, by_warpgroup, value_sums, weights, tiles + TILE_VALUES(size));
        await_result(size, by_warpgroup, d_scores, false);
        EACH_OF (j, i, rows)
            weights[j][i] *= d_scores[j][i] - their_dots[COLUMN_OF(j, i)];
        add_tile(size, by_warpgroup, key_sums, weights, tiles);
        await_result(size, by_warpgroup, key_sums, true);
        await_result(size, by_warpgroup, value_sums, true);
    }
    float scales[2] = {s.scale, s.scale}, ones[2] = {1, 1};
    store_own(size, key_sums, scales, KV_STRIP(d_k, own.head), top);
    store_own(size, value_sums, ones, KV_STRIP(d_v, own.head), top);
}

#define TILE_ROOM(size) SHARED __align__(1024) ushort room[4 * TILE_VALUES(size)]

#define TENSOR_KERNELS(name, size, by_warpgroup)                                                   \
    KERNEL attention_##name(SHAPE, ARRAY(q), ARRAY(k), ARRAY(v), ARRAY(y), ARRAY(log_sums)) {      \
        TILE_ROOM(size);                                                                           \
        forward(size, by_warpgroup, room, PASS(shape), PASS(q), PASS(k), PASS(v), PASS(y),         \
                PASS(log_sums));                                                                   \
    }                                                                                              \
    KERNEL attention_queries_##name(SHAPE, BACK_INPUTS, ARRAY(dots), ARRAY(y), ARRAY(d_q)) {       \
        TILE_ROOM(size);                                                                           \
        back_to_queries(size, by_warpgroup, room, PASS(shape), PASS_BACK_INPUTS, PASS(dots),       \
                        PASS(y), PASS(d_q));                                                       \
    }                                                                                              \
    KERNEL attention_keys_##name(SHAPE, BACK_INPUTS, ARRAY(dots), ARRAY(d_k), ARRAY(d_v)) {        \
        TILE_ROOM(size);                                                                           \
        SHARED __align__(8) float notes[4 * MOST_ROWS];                                            \
        back_to_keys(size, by_warpgroup, room, notes, PASS(shape), PASS_BACK_INPUTS, PASS(dots),   \
                     PASS(d_k), PASS(d_v));                                                        \
    }

TENSOR_KERNELS(32, 32, false)
TENSOR_KERNELS(64, 64, false)
TENSOR_KERNELS(128, 128, false)
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
TENSOR_KERNELS(warpgroup, 64, true)
#endif

#endif
