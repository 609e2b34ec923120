#include "node/store/ledger.h"

#include <jansson.h>
#include <stdlib.h>

#include "model/privacy/accountant.h"
#include "node/system/files.h"

enum { LEDGER_FORMAT = 1, LARGEST_FILE = 4096 };

/* Of epsilon. At epsilon 3 the count is then off by about 17 rows. It is part of the format. */
static const double COUNT_SHARE = 0.02;

double rumor_ledger_count_epsilon(const rumor_ledger *ledger) {
    return COUNT_SHARE * ledger->epsilon;
}

double rumor_ledger_spent_epsilon(const rumor_ledger *ledger) {
    return rumor_ledger_count_epsilon(ledger) +
           (ledger->cost > 0 ? rumor_rdp_epsilon(ledger->order, ledger->cost, ledger->delta) : 0);
}

double rumor_ledger_most_cost(const rumor_ledger *ledger) {
    return ledger->epsilon - rumor_ledger_count_epsilon(ledger) -
           rumor_rdp_epsilon(ledger->order, 0, ledger->delta);
}

static rumor_status unpack(json_t *json, rumor_ledger *out, rumor_error *err) {
    json_int_t format = json_integer_value(json_object_get(json, "version")), site, rows, order;
    if (format > LEDGER_FORMAT)
        return rumor_fail(err, RUMOR_BAD_INPUT, "it has format %lld and this rumor reads format %d",
                          format, LEDGER_FORMAT);
    if (format < 1 || json_unpack(json, "{sF sF sI sI sI sF sF}", "epsilon", &out->epsilon, "delta",
                                  &out->delta, "site", &site, "rows", &rows, "order", &order,
                                  "cost", &out->cost, "least_cost", &out->least_cost))
        return rumor_fail(err, RUMOR_BAD_INPUT, "it is damaged");
    bool steps_fit = order ? order >= RUMOR_LEAST_ORDER && order <= RUMOR_MOST_ORDER &&
                                 out->cost >= 0 && out->least_cost > 0
                           : out->cost == 0;
    if (out->epsilon <= 0 || out->delta <= 0 || out->delta >= 1 || site < 1 || rows < 1 ||
        rows > UINT32_MAX || !steps_fit)
        return rumor_fail(err, RUMOR_BAD_INPUT, "it has a field out of range");
    out->site = (uint64_t)site;
    out->rows = (uint64_t)rows;
    out->order = (unsigned)order;
    return RUMOR_OK;
}

rumor_status rumor_ledger_read(const char *dir, rumor_ledger *out, rumor_error *err) {
    rumor_path path = rumor_path_in(dir, RUMOR_LEDGER_NAME);
    *out = (rumor_ledger){0};
    if (!rumor_path_exists(path.text))
        return RUMOR_OK;
    char *bytes;
    size_t size;
    RUMOR_TRY(rumor_file_read(path.text, LARGEST_FILE, &bytes, &size, err));
    json_t *json = json_loadb(bytes, size, JSON_REJECT_DUPLICATES, NULL);
    rumor_status status = unpack(json, out, err);
    json_decref(json);
    free(bytes);
    return status == RUMOR_OK
               ? RUMOR_OK
               : rumor_wrap(err, "%s cannot say how much privacy is spent", path.text);
}

static rumor_status write_file(FILE *file, const void *context, rumor_error *err) {
    const rumor_ledger *ledger = context;
    // clang-format off
    json_t *json = json_pack("{si sf sf sI sI sI sf sf}",
        "version", LEDGER_FORMAT,
        "epsilon", ledger->epsilon,
        "delta", ledger->delta,
        "site", (json_int_t)ledger->site,
        "rows", (json_int_t)ledger->rows,
        "order", (json_int_t)ledger->order,
        "cost", ledger->cost,
        "least_cost", ledger->least_cost);
    // clang-format on
    char *text = json_dumps(json, JSON_INDENT(1));
    json_decref(json);
    if (!text)
        return rumor_out_of_memory(err);
    fprintf(file, "%s\n", text);
    free(text);
    return RUMOR_OK;
}

rumor_status rumor_ledger_write(const char *dir, const rumor_ledger *ledger, rumor_error *err) {
    return rumor_file_replace(rumor_path_in(dir, RUMOR_LEDGER_NAME).text, NULL, 0666, write_file,
                              ledger, err);
}
