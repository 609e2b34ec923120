/* Sums down columns, and the normalisations. */

#define COLUMN_RESULTS ARRAY(parts), ARRAY(firsts), ARRAY(seconds)
#define PASS_COLUMN_RESULTS PASS(parts), PASS(firsts), PASS(seconds)
#define COLUMN_ROOM SHARED float room[RUMOR_GROUP * RUMOR_RUN]

/* A group takes `across` runs of columns, and its share of the rows. */
typedef struct {
    uint part, edge;  /* The group's, */
    uint row, column; /* and the thread's first. */
    uint step, rows;  /* From one of its rows to the next; and where they end. */
} column_share;

FUNCTION column_share share_columns(rumor_columns_shape s) {
    uint width = s.across * RUMOR_RUN, panels = (s.columns + width - 1) / width;
    uint down = RUMOR_GROUP / s.across;
    column_share own;
    own.part = GROUP / panels;
    own.edge = GROUP % panels * width;
    own.row = own.part * down + THREAD / s.across;
    own.column = own.edge + THREAD % s.across * RUMOR_RUN;
    own.step = s.parts * down;
    own.rows = own.column < s.columns ? s.rows : 0;
    return own;
}

/* Adds up the group's sums into parts[s.parts, kinds, columns], and on to the optional others. */
FUNCTION void end_columns(rumor_columns_shape s, column_share own, uint kind, uint kinds, run sums,
                          IN_SHARED float *room, COLUMN_RESULTS) {
    EACH_IN_RUN (j)
        room[THREAD * RUMOR_RUN + j] = sums.at[j];
    synchronize();
    uint width = s.across * RUMOR_RUN, at = kind * s.columns + own.edge + THREAD;
    float sum = 0;
    EACH_IN_RUN (j)
        sum += room[j * RUMOR_GROUP + THREAD];
    synchronize();
    room[THREAD] = sum;
    synchronize();
    if (THREAD < width && own.edge + THREAD < s.columns) {
        for (uint i = THREAD + width; i < RUMOR_GROUP; i += width)
            sum += room[i];
        put(parts, (ulong)own.part * kinds * s.columns + at, sum);
        if (firsts && at < s.firsts)
            put(firsts, at, get(firsts, at) + sum);
        if (seconds && at >= s.firsts)
            put(seconds, at - s.firsts, get(seconds, at - s.firsts) + sum);
    }
    synchronize();
}

KERNEL sum_columns(SHAPE, ARRAY(g), COLUMN_RESULTS) {
    const rumor_columns_shape s = SHAPE_AS(rumor_columns_shape);
    COLUMN_ROOM;
    column_share own = share_columns(s);
    run sums = {{0}};
    for (uint row = own.row; row < own.rows; row += own.step) {
        if (row + own.step < own.rows)
            expect(g, (ulong)(row + own.step) * s.columns + own.column);
        sums =
            add_runs(sums, get_run(g, (ulong)row * s.columns + own.column, s.columns - own.column));
    }
    end_columns(s, own, 0, 1, sums, room, PASS_COLUMN_RESULTS);
}

KERNEL sum_norm_columns(SHAPE, ARRAY(g), ARRAY(x), ARRAY(y), ARRAY(statistics), COLUMN_RESULTS) {
    const rumor_columns_shape s = SHAPE_AS(rumor_columns_shape);
    COLUMN_ROOM;
    column_share own = share_columns(s);
    uint left = own.rows ? s.columns - own.column : 0;
    run sums = {{0}}, matmuls = {{0}}, means = {{0}};
    /* Moments about a value of the column lose few digits, however far its mean is from zero. */
    if (s.what == RUMOR_SUM_MOMENTS)
        means = get_run(x, own.column, left);
    if (s.what == RUMOR_SUM_BATCH_NORM)
        means = get_run(statistics, own.column, left);
    for (uint row = own.row; row < own.rows; row += own.step) {
        ulong i = (ulong)row * s.columns + own.column;
        if (row + own.step < own.rows) {
            expect(g, i + (ulong)own.step * s.columns);
            expect(x, i + (ulong)own.step * s.columns);
        }
        bool by_row = s.what == RUMOR_SUM_LAYER_NORM;
        float mean = by_row ? get(statistics, 2 * (ulong)row) : 0;
        float scale = by_row ? get(statistics, 2 * (ulong)row + 1) : 1;
        run values = get_run(g, i, left);
        if (y) {
            run gates = get_run(y, i, left);
            EACH_IN_RUN (j)
                values.at[j] = gates.at[j] > 0 ? values.at[j] : 0;
        }
        run inputs = get_run(x, i, left);
        EACH_IN_RUN (j) {
            float normal = (inputs.at[j] - means.at[j] - mean) * scale;
            float value = s.what == RUMOR_SUM_MOMENTS ? normal : values.at[j];
            sums.at[j] += value;
            matmuls.at[j] += value * normal;
        }
    }
    if (s.what == RUMOR_SUM_BATCH_NORM) {
        run scales = get_run(statistics, s.columns + own.column, left);
        EACH_IN_RUN (j)
            matmuls.at[j] *= scales.at[j];
    }
    end_columns(s, own, 0, 2, sums, room, PASS_COLUMN_RESULTS);
    end_columns(s, own, 1, 2, matmuls, room, PASS_COLUMN_RESULTS);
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
    put(d_x, i, get(weight, c) * scale * (s.training ? d - shared_part : d));
}

/* clang-format off */
#define EACH_RUN_OF_LANE(i, width)                                                                 \
    ROLLED for (uint i = LANE * RUMOR_RUN; i < (width); i += RUMOR_TEAM * RUMOR_RUN)
/* clang-format on */

/* A team for each row. Teams past the last row idle, since all must reach the sums. */
KERNEL layer_norm(SHAPE, ARRAY(x), ARRAY(weight), ARRAY(bias), ARRAY(y), ARRAY(statistics)) {
    const rumor_norm_shape s = SHAPE_AS(rumor_norm_shape);
    TEAM_ROOM;
    uint width = TEAM < s.rows ? s.width : 0;
    ulong row = (ulong)TEAM * s.width;
    EACH_RUN_OF_LANE (i, width)
        expect(x, row + i);
    float sum = 0, squares = 0;
    EACH_RUN_OF_LANE (i, s.centred ? width : 0) {
        run values = get_run(x, row + i, width - i);
        EACH_IN_RUN (j)
            sum += values.at[j];
    }
    float mean = team_sum(sum) / (float)s.width;
    EACH_RUN_OF_LANE (i, width) {
        run values = get_run(x, row + i, width - i);
        EACH_IN_RUN (j)
            squares += j < width - i ? (values.at[j] - mean) * (values.at[j] - mean) : 0;
    }
    float scale = 1 / sqrtf(team_sum(squares) / (float)s.width + s.epsilon);
    EACH_RUN_OF_LANE (i, width) {
        run values = get_run(x, row + i, width - i), weights = get_run(weight, i, width - i);
        run biases = get_run(bias, i, width - i);
        EACH_IN_RUN (j)
            values.at[j] = weights.at[j] * (values.at[j] - mean) * scale + biases.at[j];
        put_run(y, row + i, width - i, values);
    }
    if (width && LANE < 2)
        put(statistics, 2 * (ulong)TEAM + LANE, LANE ? scale : mean);
}

KERNEL layer_norm_back(SHAPE, ARRAY(x), ARRAY(weight), ARRAY(statistics), ARRAY(d_y), ARRAY(d_x)) {
    const rumor_norm_shape s = SHAPE_AS(rumor_norm_shape);
    TEAM_ROOM;
    uint width = TEAM < s.rows ? s.width : 0;
    ulong row = (ulong)TEAM * s.width;
    EACH_RUN_OF_LANE (i, width) {
        expect(x, row + i);
        expect(d_y, row + i);
        if (s.adds)
            expect(d_x, row + i);
    }
    float mean = width ? get(statistics, 2 * (ulong)TEAM) : 0;
    float scale = width ? get(statistics, 2 * (ulong)TEAM + 1) : 0;
    float sum = 0, along = 0;
    EACH_RUN_OF_LANE (i, width) {
        run d = get_run(d_y, row + i, width - i), weights = get_run(weight, i, width - i);
        run values = get_run(x, row + i, width - i);
        EACH_IN_RUN (j) {
            sum += d.at[j] * weights.at[j];
            along += d.at[j] * weights.at[j] * (values.at[j] - mean);
        }
    }
    sum = team_sum(s.centred ? sum : 0) / (float)s.width;
    along = team_sum(along) * scale * scale / (float)s.width;
    EACH_RUN_OF_LANE (i, width) {
        run d = get_run(d_y, row + i, width - i), weights = get_run(weight, i, width - i);
        run values = get_run(x, row + i, width - i);
        EACH_IN_RUN (j)
            d.at[j] = scale * (d.at[j] * weights.at[j] - sum - (values.at[j] - mean) * along);
        if (s.adds)
            d = add_runs(d, get_run(d_x, row + i, width - i));
        put_run(d_x, row + i, width - i, d);
    }
}
