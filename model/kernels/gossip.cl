/* The operations of base/far_weights.h. gossip/codec.c is the reference, and explains them. */
enum { LANES = RUMOR_TRADE_LANES, ROWS = RUMOR_TRADE_BLOCK / LANES, HEAD_WORDS = LANES / 2 + 1 };

#define MAX_WEIGHT 1e15f
#define LEAST_SCALE 8.67361738e-19f /* 2^-60 */

/* One lane of a payload. Lanes are numbered on through the blocks. */
typedef struct {
    GLOBAL ushort *scale;
    GLOBAL float *stiffness; /* The block's. */
    GLOBAL uint *word;
    ulong pending;
    uint count, bits;
} bit_string;

FUNCTION bit_string open_lane(GLOBAL uint *payload, uint lane, uint bits) {
    GLOBAL uint *block = payload + lane / LANES * (HEAD_WORDS + RUMOR_TRADE_BLOCK / 32 * bits);
    bit_string string = {(GLOBAL ushort *)block + lane % LANES,
                         (GLOBAL float *)block + HEAD_WORDS - 1,
                         block + HEAD_WORDS + lane % LANES,
                         0,
                         0,
                         bits};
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

/* The lane's weights from `row` on. They are asked for together, since each takes long to come. */
FUNCTION run weights_from(GLOBAL const float *x, uint count, uint lane, uint row) {
    run own;
    EACH_IN_RUN (j)
        own.at[j] = place_of(lane, row + j) < count ? x[place_of(lane, row + j)] : 0;
    return own;
}

/* clang-format off */
#define EACH_RUN_OF_ROWS(i) ROLLED for (uint i = 0; i < ROWS; i += RUMOR_RUN)
/* clang-format on */

/* From the fragment's first weight on. Those after x are for the steered weights alone. */
typedef struct {
    GLOBAL float *x, *lagging, *pull, *squares;
} fragment;

FUNCTION float stiffness_of(rumor_trade_shape s, GLOBAL const float *squares, uint start) {
    uint end = least(start + RUMOR_TRADE_BLOCK, s.steered);
    float roots = 0, count = 0;
    for (uint i = start; squares && i < end; i += RUMOR_TRADE_STRIDE, count++)
        roots += sqrtf(squares[i]);
    float stiffness = s.stiffness + roots / fmaxf(count, 1.0f);
    return start < end && stiffness <= MAX_WEIGHT ? stiffness : 0;
}

FUNCTION void offer_lane(rumor_trade_shape s, GLOBAL const float *x, uint lane, bit_string out,
                         rumor_trade_note *sums) {
    float top = 0;
    EACH_RUN_OF_ROWS (i) {
        run own = weights_from(x, s.count, lane, i);
        EACH_IN_RUN (j) {
            top = own.at[j] == own.at[j] ? fmaxf(top, copysignf(own.at[j], 1.0f)) : -LOWEST;
            sums->norm2 += own.at[j] * own.at[j];
        }
    }
    if (top > MAX_WEIGHT) {
        sums->unsound = 1;
        return;
    }
    float inverse = 1 / write_scale(&out, top * (1.008f / middle(out.bits)));
    EACH_RUN_OF_ROWS (i) {
        run own = weights_from(x, s.count, lane, i);
        EACH_IN_RUN (j)
            write_code(&out, (uint)(own.at[j] * inverse + middle(out.bits)));
    }
}

FUNCTION float next_gap(bit_string *offer, float step, float own) {
    float gap = (read_code(offer) + 0.5f - middle(offer->bits)) * step - own;
    return copysignf(gap, 1.0f) > 0.5f * step ? gap : 0;
}

FUNCTION void answer_lane(rumor_trade_shape s, GLOBAL const float *x, uint lane, bit_string offer,
                          bit_string out, rumor_trade_note *sums) {
    float step = read_scale(&offer), top = 0, total = 0, squares = 0, norm2 = 0;
    bit_string again = offer;
    EACH_RUN_OF_ROWS (i) {
        run own = weights_from(x, s.count, lane, i);
        EACH_IN_RUN (j) {
            float gap = copysignf(next_gap(&offer, step, own.at[j]), 1.0f);
            top = fmaxf(top, gap);
            total += gap;
            squares += gap * gap;
            norm2 += own.at[j] * own.at[j];
        }
    }
    sums->distance2 += squares;
    sums->norm2 += norm2;
    if (!(norm2 <= ROWS * MAX_WEIGHT * MAX_WEIGHT)) {
        sums->unsound = 1;
        return;
    }
    float most = middle(out.bits) - 1;
    float inverse =
        1 / write_scale(&out, s.part * lesser(top / most, squares / fmaxf(total, LEAST_SCALE)));
    EACH_RUN_OF_ROWS (i) {
        run own = weights_from(x, s.count, lane, i);
        EACH_IN_RUN (j) {
            float gap = next_gap(&again, step, own.at[j]), size = copysignf(gap, 1.0f);
            float room = fmaxf(size - 0.5f * step, 0.0f) * inverse;
            float level = lesser(lesser(size * (s.part * inverse) + 0.5f, room), most);
            write_code(&out, (uint)((int)copysignf(level, gap) + (int)most));
        }
    }
}

FUNCTION void add_lane(rumor_trade_shape s, fragment f, uint lane, bit_string delta, float factor,
                       float stiffness, rumor_trade_note *sums) {
    float scale = factor * read_scale(&delta);
    EACH_RUN_OF_ROWS (i) {
        run own = weights_from(f.x, s.count, lane, i);
        run lagging = weights_from(f.lagging, s.steered, lane, i),
            pull = weights_from(f.pull, s.steered, lane, i);
        EACH_IN_RUN (j) {
            uint place = place_of(lane, i + j);
            float move = (read_code(&delta) - (middle(delta.bits) - 1)) * scale;
            if (place < s.steered) {
                move *= s.stretch;
                f.lagging[place] = lagging.at[j] + move;
                f.pull[place] = pull.at[j] + s.gain * stiffness * move;
                sums->pull2 += pull.at[j] * pull.at[j];
                sums->stiffness2 += stiffness * stiffness;
            }
            if (place < s.count)
                f.x[place] = own.at[j] + move;
        }
    }
}

/* Sends for all that the group will read, a line of the cache at a time. */
FUNCTION void foresee_all(GLOBAL const uint *first, uint count) {
    for (uint i = THREAD * 32; i < count; i += RUMOR_GROUP * 32)
        foresee(first + i);
}

/* One group does it all, since an answer's share depends on its whole distance. */
FUNCTION void trade_fragment(rumor_trade_shape s, GLOBAL uint *box, fragment f,
                             IN_SHARED float *room) {
    GLOBAL rumor_trade_note *note = (GLOBAL rumor_trade_note *)(box + s.out);
    GLOBAL uint *in = box + s.in, *out = (GLOBAL uint *)(note + 1);
    uint lanes = (s.count + RUMOR_TRADE_BLOCK - 1) / RUMOR_TRADE_BLOCK * LANES;
    uint in_bits = s.encodes ? s.offer_bits : s.delta_bits,
         out_bits = s.decodes ? s.delta_bits : s.offer_bits;
    foresee_all((GLOBAL const uint *)f.x, s.count);
    if (s.decodes)
        foresee_all(in, lanes * ROWS / 32 * in_bits);
    rumor_trade_note sums = {0};
    for (uint lane = THREAD; s.encodes && lane < lanes; lane += RUMOR_GROUP) {
        bit_string given = open_lane(in, lane, in_bits), made = open_lane(out, lane, out_bits);
        if (lane % LANES == 0)
            *made.stiffness =
                s.decodes ? *given.stiffness : stiffness_of(s, f.squares, place_of(lane, 0));
        if (s.decodes)
            answer_lane(s, f.x, lane, given, made, &sums);
        else
            offer_lane(s, f.x, lane, made, &sums);
    }
    sums.distance2 = group_sum(sums.distance2);
    sums.norm2 = group_sum(sums.norm2);
    sums.unsound = group_sum(sums.unsound);
    float limit2 = s.limit2 + s.limit_norms * sums.norm2;
    float share = sums.distance2 <= limit2 ? 1 : limit2 / sums.distance2;
    sums.share = !s.encodes ? s.share : sums.unsound == 0 && share >= s.least_share ? share : 0;
    for (uint lane = THREAD; s.decodes && sums.share > 0 && lane < lanes; lane += RUMOR_GROUP)
        add_lane(s, f, lane, open_lane(s.encodes ? out : in, lane, s.delta_bits),
                 s.encodes ? sums.share : -sums.share, *open_lane(in, lane, in_bits).stiffness,
                 &sums);
    sums.pull2 = group_sum(sums.pull2);
    sums.stiffness2 = group_sum(sums.stiffness2);
    if (THREAD == 0)
        *note = sums;
}

#define FLOATS_FROM(x, i) ((x) ? (GLOBAL float *)words(x) + (i) : 0)

/* The group of a fragment's first trade does the later ones too. Each thread keeps to its own
 * lanes, so it sees what the trade before has written. */
KERNEL trade(ARRAY(box), ARRAY(x), ARRAY(lagging), ARRAY(pull), ARRAY(squares)) {
    TEAM_ROOM;
    GLOBAL const rumor_trade_shape *table = (GLOBAL const rumor_trade_shape *)words(box);
    if (table[GROUP].follows)
        return;
    uint i = GROUP;
    do {
        uint at = table[i].offset;
        fragment f = {FLOATS_FROM(x, at), FLOATS_FROM(lagging, at), FLOATS_FROM(pull, at),
                      FLOATS_FROM(squares, at)};
        trade_fragment(table[i], words(box), f, room);
        i = table[i].next;
    } while (i);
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
