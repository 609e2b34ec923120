/* Sums down columns, and the normalisations. */

/* parts[2, columns, s.parts]: a thread sums every s.parts-th row of one column. */
KERNEL sum_columns(SHAPE, ARRAY(g), ARRAY(x), ARRAY(y), ARRAY(statistics), ARRAY(parts)) {
    const rumor_columns_shape s = SHAPE_AS(rumor_columns_shape);
    uint column = ITEM % s.columns, part = ITEM / s.columns;
    if (part >= s.parts)
        return;
    /* Moments about a value of the column lose few digits, however far its mean is from zero. */
    float origin = s.what == RUMOR_SUM_MOMENTS ? get(g, column) : 0, first = 0, second = 0;
    bool by_row = s.what == RUMOR_SUM_LAYER_NORM;
    for (ulong row = part; row < s.rows; row += s.parts) {
        ulong i = row * s.columns + column;
        float value = y && !(get(y, i) > 0) ? 0 : get(g, i) - origin, factor = value;
        if (x)
            factor = (get(x, i) - get(statistics, by_row ? 2 * row : column)) *
                     get(statistics, by_row ? 2 * row + 1 : s.columns + column);
        first += value;
        second += value * factor;
    }
    put(parts, (ulong)column * s.parts + part, first);
    put(parts, ((ulong)s.columns + column) * s.parts + part, second);
}

/* A team for each of totals[2, columns], whose rows are also added to `firsts` and `seconds`. All
 * three are optional. */
KERNEL add_parts(SHAPE, ARRAY(parts), ARRAY(totals), ARRAY(firsts), ARRAY(seconds)) {
    const rumor_columns_shape s = SHAPE_AS(rumor_columns_shape);
    TEAM_ROOM;
    uint i = TEAM, count = i < 2 * s.columns ? s.parts : 0;
    float sum = 0;
    for (uint part = LANE; part < count; part += RUMOR_TEAM)
        sum += get(parts, (ulong)i * s.parts + part);
    sum = team_sum(sum);
    if (count && LANE == 0) {
        if (totals)
            put(totals, i, sum);
        if (firsts && i < s.columns)
            put(firsts, i, get(firsts, i) + sum);
        if (seconds && i >= s.columns)
            put(seconds, i - s.columns, get(seconds, i - s.columns) + sum);
    }
}

KERNEL batch_statistics(SHAPE, ARRAY(x), ARRAY(totals), ARRAY(running_mean),
                        ARRAY(running_variance), ARRAY(statistics)) {
    const rumor_norm_shape s = SHAPE_AS(rumor_norm_shape);
    uint i = ITEM;
    if (i >= s.width)
        return;
    float mean = get(running_mean, i), variance = rectified(get(running_variance, i));
    if (s.training) {
        float rows = (float)s.rows, shift = get(totals, i) / rows, own_mean = get(x, i) + shift;
        float own_variance = rectified(get(totals, s.width + i) / rows - shift * shift);
        float unbiased = own_variance * rows / fmaxf(rows - 1, 1.0f);
        put(running_mean, i, mean + s.momentum * (own_mean - mean));
        put(running_variance, i, variance + s.momentum * (unbiased - variance));
        mean = own_mean;
        variance = own_variance;
    }
    put(statistics, i, mean);
    put(statistics, s.width + i, 1 / sqrtf(variance + s.epsilon));
}

KERNEL batch_norm(SHAPE, ARRAY(x), ARRAY(statistics), ARRAY(weight), ARRAY(bias), ARRAY(addend),
                  ARRAY(y)) {
    const rumor_norm_shape s = SHAPE_AS(rumor_norm_shape);
    uint i = ITEM, c = i % s.width;
    if (i / s.width >= s.rows)
        return;
    float normal = (get(x, i) - get(statistics, c)) * get(statistics, s.width + c);
    float value = get(weight, c) * normal + get(bias, c) + (addend ? get(addend, i) : 0);
    put(y, i, s.relu ? rectified(value) : value);
}

KERNEL batch_norm_back(SHAPE, ARRAY(x), ARRAY(statistics), ARRAY(weight), ARRAY(y), ARRAY(totals),
                       ARRAY(d_y), ARRAY(d_x)) {
    const rumor_norm_shape s = SHAPE_AS(rumor_norm_shape);
    uint i = ITEM, c = i % s.width;
    if (i / s.width >= s.rows)
        return;
    float scale = get(statistics, s.width + c), normal = (get(x, i) - get(statistics, c)) * scale;
    float d = s.relu && !(get(y, i) > 0) ? 0 : get(d_y, i);
    float shared_part = (get(totals, c) + normal * get(totals, s.width + c)) / (float)s.rows;
    put(d_y, i, d);
    put(d_x, i, get(weight, c) * scale * (d - shared_part));
}

/* A team for each row. Teams past the last row idle, since all must reach the sums. */
KERNEL layer_norm(SHAPE, ARRAY(x), ARRAY(weight), ARRAY(bias), ARRAY(y), ARRAY(statistics)) {
    const rumor_norm_shape s = SHAPE_AS(rumor_norm_shape);
    TEAM_ROOM;
    uint width = TEAM < s.rows ? s.width : 0;
    ulong row = (ulong)TEAM * s.width;
    float sum = 0, squares = 0;
    for (uint i = LANE; i < (s.centred ? width : 0); i += RUMOR_TEAM)
        sum += get(x, row + i);
    float mean = team_sum(sum) / (float)s.width;
    for (uint i = LANE; i < width; i += RUMOR_TEAM)
        squares += (get(x, row + i) - mean) * (get(x, row + i) - mean);
    float scale = 1 / sqrtf(team_sum(squares) / (float)s.width + s.epsilon);
    for (uint i = LANE; i < width; i += RUMOR_TEAM)
        put(y, row + i,
            get(weight, i) * (get(x, row + i) - mean) * scale + (bias ? get(bias, i) : 0));
    if (width && LANE < 2)
        put(statistics, 2 * (ulong)TEAM + LANE, LANE ? scale : mean);
}

KERNEL layer_norm_back(SHAPE, ARRAY(x), ARRAY(weight), ARRAY(statistics), ARRAY(d_y), ARRAY(d_x)) {
    const rumor_norm_shape s = SHAPE_AS(rumor_norm_shape);
    TEAM_ROOM;
    uint width = TEAM < s.rows ? s.width : 0;
    ulong row = (ulong)TEAM * s.width;
    float mean = width ? get(statistics, 2 * (ulong)TEAM) : 0;
    float scale = width ? get(statistics, 2 * (ulong)TEAM + 1) : 0;
    float sum = 0, along = 0;
    for (uint i = LANE; i < width; i += RUMOR_TEAM) {
        float d = get(d_y, row + i) * get(weight, i);
        sum += d;
        along += d * (get(x, row + i) - mean) * scale;
    }
    sum = team_sum(s.centred ? sum : 0) / (float)s.width;
    along = team_sum(along) / (float)s.width;
    for (uint i = LANE; i < width; i += RUMOR_TEAM) {
        float normal = (get(x, row + i) - mean) * scale;
        float d = scale * (get(d_y, row + i) * get(weight, i) - sum - normal * along);
        put(d_x, row + i, d + (s.adds ? get(d_x, row + i) : 0));
    }
}
