/* Attention on any device. A group owns TILE rows of one head and meets the others a tile at a
 * time, so the scores are never stored. A thread first finds one score of the tile, then adds the
 * tile's share to every TILE-th value of its own row. */
enum { TILE = RUMOR_ATTENTION_TILE, SLOTS = RUMOR_MAX_HEAD_SIZE / TILE };

#define OWN (THREAD / TILE)
#define OTHER (THREAD % TILE)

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

/* In log_sums and in the dots. */
FUNCTION ulong sum_at(rumor_attention_shape s, uint sample, uint row, uint head) {
    return ((ulong)sample * s.heads + head) * s.length + row;
}

typedef struct {
    uint sample, head, first;
} assignment;

FUNCTION assignment assign(rumor_attention_shape s, uint heads, uint rows) {
    uint tiles = (s.length + rows - 1) / rows;
    assignment own = {GROUP / tiles / heads, GROUP / tiles % heads, GROUP % tiles * rows};
    return own;
}

FUNCTION float head_dot(rumor_attention_shape s, ARRAY(a), ulong a_at, ARRAY(b), ulong b_at) {
    float sum = 0;
    for (uint i = 0; i < s.head_size; i++)
        sum += get(a, a_at + i) * get(b, b_at + i);
    return sum;
}

/* slots += weights[rows] times that many rows of x, which lie `stride` apart. */
FUNCTION void gather(rumor_attention_shape s, float *slots, IN_SHARED const float *weights,
                     uint rows, ARRAY(x), ulong at, uint stride) {
    for (uint row = 0; row < rows; row++, at += stride) {
        UNROLL
        for (uint i = 0; i < SLOTS; i++)
            if (i * TILE + OTHER < s.head_size)
                slots[i] += weights[row] * get(x, at + i * TILE + OTHER);
    }
}

FUNCTION void scatter(rumor_attention_shape s, const float *slots, float factor, ARRAY(x),
                      ulong at) {
    UNROLL
    for (uint i = 0; i < SLOTS; i++)
        if (i * TILE + OTHER < s.head_size)
            put(x, at + i * TILE + OTHER, factor * slots[i]);
}

KERNEL attention(SHAPE, ARRAY(q), ARRAY(k), ARRAY(v), ARRAY(y), ARRAY(log_sums)) {
    const rumor_attention_shape s = SHAPE_AS(rumor_attention_shape);
    SHARED float scores[RUMOR_GROUP], weights[RUMOR_GROUP];
    assignment own = assign(s, s.heads, TILE);
    uint row = least(own.first + OWN, s.length - 1), kv_head = own.head / (s.heads / s.kv_heads);
    uint keys = s.past + least(own.first + TILE, s.length);
    float slots[SLOTS] = {0}, top = LOWEST, sum = 0;
    for (uint first = 0; first < keys; first += TILE) {
        float score = LOWEST;
        if (first + OTHER <= s.past + row)
            score = s.scale * head_dot(s, PASS(q), q_at(s, own.sample, row, own.head), PASS(k),
                                       kv_at(s, own.sample, first + OTHER, kv_head));
        scores[THREAD] = score;
        synchronize();
        float old_top = top;
        UNROLL
        for (uint i = 0; i < TILE; i++)
            top = fmaxf(top, scores[OWN * TILE + i]);
        weights[THREAD] = expf(score - top);
        synchronize();
        float fade = expf(old_top - top);
        sum *= fade;
        UNROLL
        for (uint i = 0; i < TILE; i++)
            sum += weights[OWN * TILE + i];
        UNROLL
        for (uint i = 0; i < SLOTS; i++)
            slots[i] *= fade;
        gather(s, slots, weights + OWN * TILE, least(TILE, keys - first), PASS(v),
               kv_at(s, own.sample, first, kv_head), s.kv_stride);
        synchronize();
    }
    if (own.first + OWN < s.length) {
        scatter(s, slots, 1 / sum, PASS(y), y_at(s, own.sample, row, own.head));
        if (log_sums && OTHER == 0)
            put(log_sums, sum_at(s, own.sample, row, own.head), top + logf(sum));
    }
}

typedef struct {
    float weight, d_weight;
} meeting;

/* What one query and one key are to each other on the way back. */
FUNCTION meeting meet(rumor_attention_shape s, uint sample, uint head, uint query, uint key,
                      ARRAY(q), ARRAY(k), ARRAY(v), ARRAY(d_y), ARRAY(log_sums)) {
    meeting met = {0, 0};
    if (key <= query && query < s.length) {
        ulong kv = kv_at(s, sample, key, head / (s.heads / s.kv_heads));
        ulong at = sum_at(s, sample, query, head);
        float score = s.scale * head_dot(s, PASS(q), q_at(s, sample, query, head), PASS(k), kv);
        met.d_weight = head_dot(s, PASS(d_y), y_at(s, sample, query, head), PASS(v), kv);
        met.weight = expf(score - get(log_sums, at));
    }
    return met;
}

#define BACK_INPUTS ARRAY(q), ARRAY(k), ARRAY(v), ARRAY(d_y), ARRAY(log_sums)
#define PASS_BACK_INPUTS PASS(q), PASS(k), PASS(v), PASS(d_y), PASS(log_sums)

/* Also leaves each query's y . d_y in `dots`, for the keys. */
KERNEL attention_queries(SHAPE, BACK_INPUTS, ARRAY(dots), ARRAY(y), ARRAY(d_q)) {
    const rumor_attention_shape s = SHAPE_AS(rumor_attention_shape);
    SHARED float d_scores[RUMOR_GROUP];
    assignment own = assign(s, s.heads, TILE);
    uint row = own.first + OWN;
    ulong at = y_at(s, own.sample, least(row, s.length - 1), own.head);
    float slots[SLOTS] = {0}, own_dot = head_dot(s, PASS(y), at, PASS(d_y), at);
    if (row < s.length && OTHER == 0)
        put(dots, sum_at(s, own.sample, row, own.head), own_dot);
    for (uint first = 0; first <= own.first; first += TILE) {
        meeting met = meet(s, own.sample, own.head, row, first + OTHER, PASS_BACK_INPUTS);
        d_scores[THREAD] = met.weight * (met.d_weight - own_dot);
        synchronize();
        gather(s, slots, d_scores + OWN * TILE, least(TILE, s.length - first), PASS(k),
               kv_at(s, own.sample, first, own.head / (s.heads / s.kv_heads)), s.kv_stride);
        synchronize();
    }
    if (row < s.length)
        scatter(s, slots, s.scale, PASS(d_q), q_at(s, own.sample, row, own.head));
}

KERNEL attention_keys(SHAPE, BACK_INPUTS, ARRAY(dots), ARRAY(d_k), ARRAY(d_v)) {
    const rumor_attention_shape s = SHAPE_AS(rumor_attention_shape);
    SHARED float d_scores[RUMOR_GROUP], weights[RUMOR_GROUP];
    assignment own = assign(s, s.kv_heads, TILE);
    uint sharers = s.heads / s.kv_heads, tiles = (s.length - own.first + TILE - 1) / TILE;
    float key_slots[SLOTS] = {0}, value_slots[SLOTS] = {0};
    for (uint turn = 0; turn < sharers * tiles; turn++) {
        uint head = own.head * sharers + turn / tiles, first = own.first + turn % tiles * TILE;
        meeting met = meet(s, own.sample, head, first + OTHER, own.first + OWN, PASS_BACK_INPUTS);
        float their_dot =
            get(dots, sum_at(s, own.sample, least(first + OTHER, s.length - 1), head));
        d_scores[THREAD] = met.weight * (met.d_weight - their_dot);
        weights[THREAD] = met.weight;
        synchronize();
        uint rows = least(TILE, s.length - first);
        gather(s, key_slots, d_scores + OWN * TILE, rows, PASS(q), q_at(s, own.sample, first, head),
               s.q_stride);
        gather(s, value_slots, weights + OWN * TILE, rows, PASS(d_y),
               y_at(s, own.sample, first, head), s.heads * s.head_size);
        synchronize();
    }
    if (own.first + OWN < s.length) {
        ulong at = kv_at(s, own.sample, own.first + OWN, own.head);
        scatter(s, key_slots, s.scale, PASS(d_k), at);
        scatter(s, value_slots, 1, PASS(d_v), at);
    }
}
