#include "node/system/descriptors.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/util.h"

/* Saving needs two. But the network's thread may take one in the moment between its release and its
 * use, and then the next is tried. */
enum { RESERVE = 6, AMPLE_LIMIT = 16384 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int spares[RESERVE];
static size_t held, wanted;

static void hold(size_t count) {
    for (size_t i = count; i < RESERVE && i < held; i++)
        close(spares[i]);
    for (held = rumor_min(held, count); held < count; held++)
        if ((spares[held] = open("/", O_PATH | O_CLOEXEC)) < 0)
            return;
}

static void set_wanted(size_t count) {
    pthread_mutex_lock(&lock);
    hold(wanted = count);
    pthread_mutex_unlock(&lock);
}

void rumor_descriptors_reserve(void) {
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = rumor_max(files.rlim_cur, rumor_min(files.rlim_max, AMPLE_LIMIT));
        setrlimit(RLIMIT_NOFILE, &files);
    }
    set_wanted(RESERVE);
}

void rumor_descriptors_free_some(void) {
    set_wanted(RESERVE / 2);
}

int rumor_descriptors_open(const char *path, int flags, mode_t mode) {
    int descriptor, cause;
    pthread_mutex_lock(&lock);
    while ((descriptor = open(path, flags, mode)) < 0 && errno == EMFILE && held)
        hold(held - 1);
    cause = errno;
    pthread_mutex_unlock(&lock);
    errno = cause;
    return descriptor;
}

void rumor_descriptors_refill(void) {
    pthread_mutex_lock(&lock);
    hold(wanted);
    pthread_mutex_unlock(&lock);
}
