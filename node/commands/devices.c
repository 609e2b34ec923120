/* `rumor devices`: what this machine can compute on, and with --check whether it does so rightly.
 */
#include <stdlib.h>
#include <string.h>

#include "model/compute/cpu/limits.h"
#include "model/compute/gpu/devices.h"
#include "node/commands/commands.h"

static void print_list(const rumor_device_list *list) {
    printf("%-10s %u usable\n", "cpu", rumor_usable_cpus());
    for (const rumor_device_info *item = list->items; item < list->items + list->count; item++)
        printf("%-10s %s, %.1f GB%s\n", item->name, item->details, (double)item->memory / 1e9,
               item->is_gpu ? "" : "; not a GPU, so auto does not take it");
    for (size_t i = 0; i < list->absent_count; i++)
        puts(list->absent[i]);
}

static void print_comparison(void *context, const rumor_comparison *comparison) {
    (void)context;
    printf("  %-14s %-52s %8.1e %8.1e  %s\n", comparison->operation, comparison->shape,
           comparison->error, comparison->limit, comparison->passed ? "ok" : "FAILED");
    fflush(stdout);
}

static rumor_status check(const char *name, rumor_error *err) {
    printf("\n%-16s %-52s %8s %8s\n", name, "shape", "error", "limit");
    return rumor_device_check(name, false, print_comparison, NULL, err);
}

/* A name without a number means any device of its kind. */
static bool is_listed(const rumor_device_list *list, const char *name) {
    size_t kind = strcspn(name, ":");
    for (const rumor_device_info *item = list->items; item < list->items + list->count; item++)
        if (!strncmp(item->name, name, kind) &&
            (!name[kind] ||
             strtoul(name + kind + 1, NULL, 10) == strtoul(item->name + kind + 1, NULL, 10)))
            return true;
    return !strcmp(name, "auto") || !strcmp(name, "cpu");
}

rumor_status rumor_show_devices(const rumor_flags *flags, rumor_error *err) {
    const char *name = flags->values[RUMOR_FLAG_DEVICE] ? flags->values[RUMOR_FLAG_DEVICE] : "auto";
    if (rumor_device_check_name(name, err) != RUMOR_OK)
        return rumor_flag_blame(flags, RUMOR_FLAG_DEVICE, err);
    rumor_device_list list;
    rumor_devices_list(false, &list);
    print_list(&list);
    if (!flags->values[RUMOR_FLAG_CHECK])
        return is_listed(&list, name)
                   ? RUMOR_OK
                   : rumor_fail(err, RUMOR_BAD_INPUT, "%s: no such device", name);
    bool checks_all = !strcmp(name, "auto");
    if (!strcmp(name, "cpu") || (checks_all && !list.count)) {
        puts("\nnothing to check: the CPU is what other devices are compared with");
        return RUMOR_OK;
    }
    if (!checks_all)
        return check(name, err);
    size_t failures = 0;
    for (size_t i = 0; i < list.count; i++) {
        if (check(list.items[i].name, err) != RUMOR_OK) {
            printf("%s\n", err->message);
            failures++;
        }
    }
    return failures
               ? rumor_fail(err, RUMOR_FAILED, "%zu of %zu devices failed", failures, list.count)
               : RUMOR_OK;
}
