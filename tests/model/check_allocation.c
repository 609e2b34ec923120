/* Steps and evaluations allocate nothing. This program stands in front of glibc's allocator, so it
 * also counts calls from libraries and from other threads. */
#include <errno.h>
#include <malloc.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "tests/model/fixtures.h"

void *glibc_malloc(size_t size) __asm__("__libc_malloc");
void *glibc_calloc(size_t count, size_t size) __asm__("__libc_calloc");
void *glibc_realloc(void *block, size_t size) __asm__("__libc_realloc");
void *glibc_memalign(size_t alignment, size_t size) __asm__("__libc_memalign");

static atomic_size_t allocations;

void *malloc(size_t size) {
    allocations++;
    return glibc_malloc(size);
}

void *calloc(size_t nmemb, size_t size) {
    allocations++;
    return glibc_calloc(nmemb, size);
}

void *realloc(void *ptr, size_t size) {
    allocations++;
    return glibc_realloc(ptr, size);
}

void *memalign(size_t alignment, size_t size) {
    allocations++;
    return glibc_memalign(alignment, size);
}

void *aligned_alloc(size_t alignment, size_t size) {
    return memalign(alignment, size);
}

int posix_memalign(void **memptr, size_t alignment, size_t size) {
    *memptr = memalign(alignment, size);
    return *memptr ? 0 : ENOMEM;
}

static void check(const rumor_data *data, rumor_learner_config config) {
    size_t at_start = allocations;
    rumor_learner *learner = new_learner(data, config);
    size_t when_built = allocations;
    REQUIRE(when_built > at_start); /* Or the counter does not work. */
    train(learner, data, &(rumor_cursor){0}, 5, config.batch);
    train(learner, data, &(rumor_cursor){0}, 1, 1);
    rumor_learner_evaluate(learner, data);
    REQUIRE(allocations == when_built);
    rumor_learner_free(learner);
}

int main(void) {
    enter_scratch();
    write_folder("d", 200, 100, 10);
    rumor_data *data = open_data((rumor_data_config){.path = "d"});
    write_text("t.csv", "size,colour,price\n1,red,2.5\n,blue,4\n3,red,1\n");
    rumor_data *table = open_data((rumor_data_config){.path = "t.csv", .eval_path = "t.csv"});
    write_verse("v.md");
    rumor_data *text = open_data((rumor_data_config){.path = "v.md"});
    leave_scratch();
    check(table, (rumor_learner_config){.model = "mlp:8", .optimizer = "adamw", .batch = 3});
    rumor_data_close(table);
    check(data, (rumor_learner_config){
                    .model = "mlp:256,128", .optimizer = "adamw", .threads = 1, .batch = 64});
    check(data, (rumor_learner_config){
                    .model = "mlp:600,600", .optimizer = "sgd", .threads = 3, .batch = 255});
    check(data, (rumor_learner_config){.model = "cnn:8,8", .optimizer = "muon", .batch = 9});
    check(data, (rumor_learner_config){.model = "resnet:8",
                                       .optimizer = "sgd",
                                       .recipe.augment = RUMOR_AUGMENT_SHIFT,
                                       .batch = 9});
    rumor_data_close(data);
    check(text, (rumor_learner_config){.model = "gpt:dim=32", .optimizer = "muon", .batch = 3});
    check(text, (rumor_learner_config){.model = "llama:dim=32", .optimizer = "adamw", .batch = 3});
    rumor_data_close(text);
    return 0;
}
