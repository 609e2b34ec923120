/* The operations of base/far_weights.h. gossip/codec.c is the reference, and explains them. */
enum { LANES = RUMOR_TRADE_LANES, ROWS = RUMOR_TRADE_BLOCK / LANES, SCALE_WORDS = LANES / 2 };

#define MAX_WEIGHT 1e15f
#define LEAST_SCALE 8.67361738e-19f /* 2^-60 */

/* One lane of a payload. Lanes are numbered on through the blocks. */
typedef struct {
    GLOBAL ushort *scale;
    GLOBAL uint *word;
    ulong pending;
    uint count, bits;
} bit_string;

FUNCTION bit_string open_lane(GLOBAL uint *payload, uint lane, uint bits) {
    GLOBAL uint *block = payload + lane / LANES * (SCALE_WORDS + RUMOR_TRADE_BLOCK / 32 * bits);
    bit_string string = {(GLOBAL ushort *)block + lane % LANES, block + SCALE_WORDS + lane % LANES, 0, 0, bits};
    return string;
}

FUNCTION float read_scale(const bit_string *string) {
    return as_float((uint)*string->scale << 16);
}

FUNCTION float write_scale(bit_string *string, float scale) {
    *string->scale = (ushort)(as_uint(fmaxf(scale, LEAST_SCALE)) >> 16);
    return read_scale(string);
}

FUNCTION float read_code(bit_string *string) {
    if (string->count < string->bits) {
        string->pending |= (ulong)*string->word << string->count;
        string->word += LANES;
        string->count += 32;
    }
    uint code = (uint)string->pending & ((1U << string->bits) - 1);
    string->pending >>= string->bits;
    string->count -= string->bits;
    return (float)code;
}

FUNCTION void write_code(bit_string *string, uint code) {
    string->pending |= (ulong)code << string->count;
    string->count += string->bits;
    if (string->count >= 32) {
        *string->word = (uint)string->pending;
        string->word += LANES;
        string->pending >>= 32;
        string->count -= 32;
    }
}

FUNCTION float middle(uint bits) {
    return (float)(1U << (bits - 1));
}

FUNCTION float lesser(float a, float b) {
    return a < b ? a : b;
}

FUNCTION uint place_of(uint lane, uint row) {
    return lane / LANES * RUMOR_TRADE_BLOCK + row * LANES + lane % LANES;
}

FUNCTION float weight_at(GLOBAL const float *x, uint count, uint lane, uint row) {
    return place_of(lane, row) < count ? x[place_of(lane, row)] : 0;
}

typedef struct {
    float distance2, norm2, unsound;
} trade_sums;

FUNCTION void offer_lane(rumor_trade_shape s, GLOBAL const float *x, uint lane, bit_string out, trade_sums *sums) {
    float top = 0;
    for (uint i = 0; i < ROWS; i++) {
        float own = weight_at(x, s.count, lane, i);
        top = own == own ? fmaxf(top, copysignf(own, 1.0f)) : -LOWEST;
        sums->norm2 += own * own;
    }
    if (top > MAX_WEIGHT) {
        sums->unsound = 1;
        return;
    }
    float inverse = 1 / write_scale(&out, top * (1.008f / middle(out.bits)));
    for (uint i = 0; i < ROWS; i++)
        write_code(&out, (uint)(weight_at(x, s.count, lane, i) * inverse + middle(out.bits)));
}

FUNCTION float next_gap(bit_string *offer, float step, float own) {
    float gap = (read_code(offer) + 0.5f - middle(offer->bits)) * step - own;
    return copysignf(gap, 1.0f) > 0.5f * step ? gap : 0;
}

FUNCTION void answer_lane(rumor_trade_shape s, GLOBAL const float *x, uint lane, bit_string offer, bit_string out, trade_sums *sums) {
    float step = read_scale(&offer), top = 0, total = 0, squares = 0, norm2 = 0;
    bit_string again = offer;
    for (uint i = 0; i < ROWS; i++) {
        float own = weight_at(x, s.count, lane, i);
        float gap = copysignf(next_gap(&offer, step, own), 1.0f);
        top = fmaxf(top, gap);
        total += gap;
        squares += gap * gap;
        norm2 += own * own;
    }
    sums->distance2 += squares;
    sums->norm2 += norm2;
    if (!(norm2 <= ROWS * MAX_WEIGHT * MAX_WEIGHT)) {
        sums->unsound = 1;
        return;
    }
    float most = middle(out.bits) - 1;
    float inverse = 1 / write_scale(&out, s.part * lesser(top / most, squares / fmaxf(total, LEAST_SCALE)));
    for (uint i = 0; i < ROWS; i++) {
        float gap = next_gap(&again, step, weight_at(x, s.count, lane, i)), size = copysignf(gap, 1.0f);
        float room = fmaxf(size - 0.5f * step, 0.0f) * inverse;
        float level = lesser(lesser(size * (s.part * inverse) + 0.5f, room), most);
        write_code(&out, (uint)((int)copysignf(level, gap) + (int)most));
    }
}

FUNCTION void add_lane(GLOBAL float *x, uint count, uint lane, bit_string delta, float factor) {
    float scale = factor * read_scale(&delta);
    for (uint i = 0; i < ROWS && place_of(lane, i) < count; i++)
        x[place_of(lane, i)] += (read_code(&delta) - (middle(delta.bits) - 1)) * scale;
}

FUNCTION float group_total(float value, IN_SHARED float *room) {
    room[THREAD] = value;
    synchronize();
    value = 0;
    for (uint i = 0; i < RUMOR_GROUP; i++)
        value += room[i];
    synchronize();
    return value;
}

/* One group does it all, since an answer's share depends on its whole distance.
 * notes[4]: the squared distance, the squared norm, whether x was not sound, and the share. */
KERNEL trade(SHAPE, ARRAY(weights), ARRAY(in), ARRAY(out), ARRAY(notes)) {
    const rumor_trade_shape s = SHAPE_AS(rumor_trade_shape);
    TEAM_ROOM;
    GLOBAL float *x = (GLOBAL float *)words(weights);
    uint lanes = (s.count + RUMOR_TRADE_BLOCK - 1) / RUMOR_TRADE_BLOCK * LANES;
    trade_sums sums = {0, 0, 0};
    for (uint lane = THREAD; s.encodes && lane < lanes; lane += RUMOR_GROUP) {
        if (s.decodes)
            answer_lane(s, x, lane, open_lane(words(in), lane, s.offer_bits), open_lane(words(out), lane, s.delta_bits), &sums);
        else
            offer_lane(s, x, lane, open_lane(words(out), lane, s.offer_bits), &sums);
    }
    float distance2 = group_total(sums.distance2, room), norm2 = group_total(sums.norm2, room);
    float unsound = group_total(sums.unsound, room), limit2 = s.limit2 + s.limit_norms * norm2;
    float share = distance2 <= limit2 ? 1 : limit2 / distance2;
    share = !s.encodes ? s.share : unsound == 0 && share >= s.least_share ? share : 0;
    for (uint lane = THREAD; s.decodes && share > 0 && lane < lanes; lane += RUMOR_GROUP)
        add_lane(x, s.count, lane, open_lane(s.encodes ? words(out) : words(in), lane, s.delta_bits), s.encodes ? share : -share);
    if (THREAD < 4)
        put(notes, THREAD, THREAD == 0 ? distance2 : THREAD == 1 ? norm2 : THREAD == 2 ? unsound : share);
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
