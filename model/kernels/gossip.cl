/* The operations of base/far_weights.h. The bytes are those of gossip/codec.c: each block of
 * weights is a float scale, then a signed byte for each. */
enum {
    LEVELS = 127,
    BLOCK_WORDS = 1 + RUMOR_TRADE_BLOCK / 4,
    SHARE = RUMOR_TRADE_BLOCK / RUMOR_TEAM
};

#define MAX_WEIGHT 1e15f

/* A team for each block. An offer encodes, applying decodes, and an answer does both.
 * notes[blocks, 3]: the squared distance, the squared norm, and whether x was not sound. */
KERNEL trade(SHAPE, ARRAY(x), ARRAY(in), ARRAY(out), ARRAY(notes)) {
    const rumor_trade_shape s = SHAPE_AS(rumor_trade_shape);
    TEAM_ROOM;
    uint first = TEAM * RUMOR_TRADE_BLOCK + LANE, block = TEAM * BLOCK_WORDS;
    float values[SHARE], distance2 = 0, norm2 = 0, top = 0;
    UNROLL
    for (uint j = 0; j < SHARE; j++) {
        uint i = first + j * RUMOR_TEAM;
        float value = 0;
        if (i < s.count) {
            float own = get(x, i);
            value = own;
            if (s.decodes) {
                GLOBAL const signed char *levels =
                    (GLOBAL const signed char *)(words(in) + block + 1);
                value = get(in, block) * (float)levels[j * RUMOR_TEAM + LANE];
                if (s.encodes)
                    value = 0.5f * value - 0.5f * own;
                else
                    put(x, i, own - value);
            }
            distance2 += 4 * value * value;
            norm2 += own * own;
        }
        values[j] = value;
        top = value == value ? fmaxf(top, copysignf(value, 1.0f)) : -LOWEST;
    }
    top = team_max(top);
    distance2 = team_sum(distance2);
    norm2 = team_sum(norm2);

    bool sound = top <= MAX_WEIGHT;
    float scale = sound ? top / LEVELS : 0, inverse = top > 1e-30f ? LEVELS / top : 0;
    UNROLL
    for (uint j = 0; j < SHARE; j++) {
        uint i = first + j * RUMOR_TEAM;
        if (s.encodes && i < s.count) {
            int level = sound ? (int)(values[j] * inverse + copysignf(0.5f, values[j])) : 0;
            ((GLOBAL signed char *)(words(out) + block + 1))[j * RUMOR_TEAM + LANE] =
                (signed char)level;
            /* Both sides move by the decoded delta, so their sum survives the rounding. */
            if (s.decodes)
                put(x, i, get(x, i) + scale * (float)level);
        }
    }
    if (LANE == 0 && first < s.count) {
        if (s.encodes)
            put(out, block, scale);
        put(notes, 3 * TEAM, distance2);
        put(notes, 3 * TEAM + 1, norm2);
        put(notes, 3 * TEAM + 2, s.encodes && !sound ? 1 : 0);
    }
}

/* The shape's a is the rate, and b the push. */
KERNEL lag(SHAPE, ARRAY(x), ARRAY(lagging)) {
    const rumor_blend_shape s = SHAPE_AS(rumor_blend_shape);
    uint i = ITEM;
    if (i >= s.count)
        return;
    float own = get(x, i), old = s.a == 1 ? own : get(lagging, i), move = s.a * (own - old);
    put(lagging, i, old + move);
    put(x, i, own + s.b * move);
}
