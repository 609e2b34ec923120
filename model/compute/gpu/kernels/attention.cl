/* Attention on any device, from the tiled matmul of matmul.cl. A group owns SIDE rows of one head
 * and meets the others SIDE at a time, so the scores are never stored. It makes SIDE columns of its
 * rows' results. A wider head takes several groups, which each find the scores anew; that keeps a
 * thread's sums in registers. */

/* Where a head of a row starts: in q and d_q; in k, v and their gradients; and in y and d_y. */
FUNCTION ulong q_at(rumor_attention_shape s, uint sample, uint row, uint head) {
    return ((ulong)sample * s.length + row) * s.q_stride + head * s.head_size;
}

FUNCTION ulong kv_at(rumor_attention_shape s, uint sample, uint row, uint kv_head) {
    return ((ulong)sample * (s.past + s.length) + row) * s.kv_stride + kv_head * s.head_size;
}

FUNCTION ulong y_at(rumor_attention_shape s, uint sample, uint row, uint head) {
    return (((ulong)sample * s.length + row) * s.heads + head) * s.head_size;
}

FUNCTION bool sees(rumor_attention_shape s, uint query, uint key) {
    return key <= query && (!s.window || query - key < s.window);
}

/* In log_sums and in the dots. */
FUNCTION ulong sum_at(rumor_attention_shape s, uint sample, uint row, uint head) {
    return ((ulong)sample * s.heads + head) * s.length + row;
}

typedef struct {
    uint sample, head, first;
} assignment;

#define SLICES ((s.head_size + SIDE - 1) / SIDE)
#define FIRST_COLUMN (GROUP % SLICES * SIDE)

FUNCTION assignment assign(rumor_attention_shape s, uint heads) {
    uint tiles = (s.length + SIDE - 1) / SIDE, group = GROUP / SLICES;
    assignment own = {group / tiles / heads, group / tiles % heads, group % tiles * SIDE};
    return own;
}

#define Q_HEAD(head) matrix_of(q_at(s, own.sample, 0, head), s.length, s.head_size, s.q_stride)
#define KV_HEAD(head)                                                                              \
    matrix_of(kv_at(s, own.sample, 0, head), s.past + s.length, s.head_size, s.kv_stride)
#define Y_HEAD(head)                                                                               \
    matrix_of(y_at(s, own.sample, 0, head), s.length, s.head_size, s.heads *s.head_size)
/* clang-format off */
#define EACH_SUM(i) UNROLL for (uint i = 0; i < EACH * EACH; i++)
#define EACH_ROW(r) UNROLL for (uint r = 0; r < EACH; r++)
/* clang-format on */
/* A whole tile, and then a slab. */
#define ATTENTION_ROOM SHARED float room[SIDE * (SIDE + 1) + SLAB]

/* dots[SIDE, SIDE] = those of the rows of a from `a_first` on with those of b. */
FUNCTION void find_dots(float *dots, IN_SHARED float *room, ARRAY(a), matrix in_a, uint a_first,
                        ARRAY(b), matrix in_b, uint b_first) {
    EACH_SUM(i)
    dots[i] = 0;
    for (uint depth = 0; depth < in_a.columns; depth += DEPTH) {
        fetch_slab(room, PASS(a), in_a, false, a_first, depth);
        fetch_slab(room + SLAB, PASS(b), in_b, false, b_first, depth);
        multiply_slabs(dots, room, room + SLAB);
    }
}

/* sums[SIDE, SIDE] += weights[SIDE, SIDE] times the tile of x at that row and column. */
FUNCTION void add_weighted(float *sums, IN_SHARED float *room, const float *weights, ARRAY(x),
                           matrix in_x, uint row, uint column) {
    IN_SHARED float *slab = room + SIDE * (SIDE + 1);
    EACH_SUM(i)
    room[TILE_COLUMN(i) * (SIDE + 1) + TILE_ROW(i)] = weights[i];
    for (uint depth = 0; depth < least(SIDE, in_x.rows - row); depth += DEPTH) {
        fetch_slab(slab, PASS(x), in_x, true, column, row + depth);
        multiply_slabs(sums, room + depth * (SIDE + 1), slab);
    }
}

/* Gives each of a thread's rows the sum, or the largest, of the values of all that share it. */
FUNCTION void reduce_rows(float *values, bool largest, IN_SHARED float *room) {
    EACH_ROW(r)
    room[r * RUMOR_GROUP + THREAD] = values[r];
    synchronize();
    EACH_ROW(r) {
        IN_SHARED const float *all = room + r * RUMOR_GROUP + THREAD / SPREAD * SPREAD;
        values[r] = all[0];
        for (uint i = 1; i < SPREAD; i++)
            values[r] = largest ? fmaxf(values[r], all[i]) : values[r] + all[i];
    }
    synchronize();
}

FUNCTION void store_tile(const float *sums, float factor, ARRAY(x), matrix in_x, uint top,
                         uint edge) {
    EACH_SUM(i) {
        uint row = top + TILE_ROW(i), column = edge + TILE_COLUMN(i);
        if (row < in_x.rows && column < in_x.columns)
            put(x, in_x.start + (ulong)row * in_x.stride + column, factor * sums[i]);
    }
}

/* Whether this thread is the one that stores a row's sum. */
#define SPEAKS_FOR(row) (FIRST_COLUMN == 0 && THREAD % SPREAD == 0 && (row) < s.length)

KERNEL attention(SHAPE, ARRAY(q), ARRAY(k), ARRAY(v), ARRAY(y), ARRAY(log_sums)) {
    const rumor_attention_shape s = SHAPE_AS(rumor_attention_shape);
    ATTENTION_ROOM;
    assignment own = assign(s, s.heads);
    matrix keys = KV_HEAD(own.head / (s.heads / s.kv_heads));
    float sums[EACH * EACH] = {0}, totals[EACH] = {0}, peaks[EACH];
    EACH_ROW(r)
    peaks[r] = LOWEST;
    for (uint first = 0; first < s.past + least(own.first + SIDE, s.length); first += SIDE) {
        float scores[EACH * EACH], fades[EACH];
        find_dots(scores, room, PASS(q), Q_HEAD(own.head), own.first, PASS(k), keys, first);
        EACH_ROW(r)
        fades[r] = peaks[r];
        EACH_SUM(i) {
            bool is_seen = sees(s, s.past + own.first + TILE_ROW(i), first + TILE_COLUMN(i));
            scores[i] = is_seen ? s.scale * scores[i] : LOWEST;
            peaks[i / EACH] = fmaxf(peaks[i / EACH], scores[i]);
        }
        reduce_rows(peaks, true, room);
        EACH_ROW(r) {
            fades[r] = expf(fades[r] - peaks[r]);
            totals[r] *= fades[r];
        }
        EACH_SUM(i) {
            scores[i] = expf(scores[i] - peaks[i / EACH]);
            totals[i / EACH] += scores[i];
            sums[i] *= fades[i / EACH];
        }
        add_weighted(sums, room, scores, PASS(v), keys, first, FIRST_COLUMN);
    }
    reduce_rows(totals, false, room);
    EACH_SUM(i)
    sums[i] /= totals[i / EACH];
    store_tile(sums, 1, PASS(y), Y_HEAD(own.head), own.first, FIRST_COLUMN);
    EACH_ROW(r) {
        uint row = own.first + TILE_ROW(r * EACH);
        if (log_sums && SPEAKS_FOR(row))
            put(log_sums, sum_at(s, own.sample, row, own.head), peaks[r] + logf(totals[r]));
    }
}

#define BACK_INPUTS ARRAY(q), ARRAY(k), ARRAY(v), ARRAY(d_y), ARRAY(log_sums)
#define PASS_BACK_INPUTS PASS(q), PASS(k), PASS(v), PASS(d_y), PASS(log_sums)

/* Also leaves each query's y . d_y in `dots`, for the keys. */
KERNEL attention_queries(SHAPE, BACK_INPUTS, ARRAY(dots), ARRAY(y), ARRAY(d_q)) {
    const rumor_attention_shape s = SHAPE_AS(rumor_attention_shape);
    ATTENTION_ROOM;
    assignment own = assign(s, s.heads);
    matrix keys = KV_HEAD(own.head / (s.heads / s.kv_heads));
    float sums[EACH * EACH] = {0}, own_dots[EACH] = {0}, logs[EACH];
    EACH_ROW(r) {
        uint row = least(own.first + TILE_ROW(r * EACH), s.length - 1);
        ulong at = y_at(s, own.sample, row, own.head);
        logs[r] = get(log_sums, sum_at(s, own.sample, row, own.head));
        for (uint i = THREAD % SPREAD; i < s.head_size; i += SPREAD)
            own_dots[r] += get(y, at + i) * get(d_y, at + i);
    }
    reduce_rows(own_dots, false, room);
    EACH_ROW(r) {
        uint row = own.first + TILE_ROW(r * EACH);
        if (SPEAKS_FOR(row))
            put(dots, sum_at(s, own.sample, row, own.head), own_dots[r]);
    }
    for (uint first = 0; first <= own.first; first += SIDE) {
        float scores[EACH * EACH], d_scores[EACH * EACH];
        find_dots(scores, room, PASS(q), Q_HEAD(own.head), own.first, PASS(k), keys, first);
        find_dots(d_scores, room, PASS(d_y), Y_HEAD(own.head), own.first, PASS(v), keys, first);
        EACH_SUM(i) {
            bool is_seen = sees(s, own.first + TILE_ROW(i), first + TILE_COLUMN(i));
            float weight = is_seen ? expf(s.scale * scores[i] - logs[i / EACH]) : 0;
            d_scores[i] = weight * (d_scores[i] - own_dots[i / EACH]);
        }
        add_weighted(sums, room, d_scores, PASS(k), keys, first, FIRST_COLUMN);
    }
    store_tile(sums, s.scale, PASS(d_q), Q_HEAD(own.head), own.first, FIRST_COLUMN);
}

/* The rows of its tiles are keys, and the columns queries. */
KERNEL attention_keys(SHAPE, BACK_INPUTS, ARRAY(dots), ARRAY(d_k), ARRAY(d_v)) {
    const rumor_attention_shape s = SHAPE_AS(rumor_attention_shape);
    ATTENTION_ROOM;
    assignment own = assign(s, s.kv_heads);
    matrix keys = KV_HEAD(own.head);
    uint sharers = s.heads / s.kv_heads, tiles = (s.length - own.first + SIDE - 1) / SIDE;
    float key_sums[EACH * EACH] = {0}, value_sums[EACH * EACH] = {0};
    for (uint turn = 0; turn < sharers * tiles; turn++) {
        uint head = own.head * sharers + turn / tiles, first = own.first + turn % tiles * SIDE;
        float weights[EACH * EACH], d_scores[EACH * EACH];
        find_dots(weights, room, PASS(k), keys, own.first, PASS(q), Q_HEAD(head), first);
        find_dots(d_scores, room, PASS(v), keys, own.first, PASS(d_y), Y_HEAD(head), first);
        EACH_SUM(i) {
            uint query = first + TILE_COLUMN(i);
            ulong at = sum_at(s, own.sample, least(query, s.length - 1), head);
            bool is_seen = sees(s, query, own.first + TILE_ROW(i)) && query < s.length;
            weights[i] = is_seen ? expf(s.scale * weights[i] - get(log_sums, at)) : 0;
            d_scores[i] = weights[i] * (d_scores[i] - get(dots, at));
        }
        add_weighted(value_sums, room, weights, PASS(d_y), Y_HEAD(head), first, FIRST_COLUMN);
        add_weighted(key_sums, room, d_scores, PASS(q), Q_HEAD(head), first, FIRST_COLUMN);
    }
    store_tile(key_sums, s.scale, PASS(d_k), keys, own.first, FIRST_COLUMN);
    store_tile(value_sums, 1, PASS(d_v), keys, own.first, FIRST_COLUMN);
}
