/* base/error.h: a code for programs and a message for people. The lowest layer names the cause,
 * each caller adds the place, and only node/ prints. */
#pragma once

/* The values are the program's exit codes. */
typedef enum {
    RUMOR_OK = 0,
    RUMOR_FAILED = 1,    /* Something broke while running. */
    RUMOR_BAD_INPUT = 2, /* The user's flags or files. */
    RUMOR_REFUSED = 3,   /* This node does not fit the cluster. */
} rumor_status;

typedef struct {
    rumor_status status;
    char message[768]; /* One line; cut to fit. */
} rumor_error;

#define RUMOR_PRINTF(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))

void rumor_error_set(rumor_error *err, rumor_status status, const char *format, ...)
    RUMOR_PRINTF(3);

/* Sets the error and yields `status`. A macro, so that analysers see which value comes back. */
#define rumor_fail(err, status, ...)                                                               \
    (rumor_error_set(err, status, __VA_ARGS__), (rumor_status)(status))

#define rumor_out_of_memory(err) rumor_fail(err, RUMOR_FAILED, "out of memory")

/* Puts "place: " before the message and returns the status already set. */
rumor_status rumor_wrap(rumor_error *err, const char *format, ...) RUMOR_PRINTF(2);

/* Returns from the calling function if `call` fails. For callers with nothing to release. */
#define RUMOR_TRY(call)                                                                            \
    do {                                                                                           \
        rumor_status try_status = (call);                                                          \
        if (try_status != RUMOR_OK)                                                                \
            return try_status;                                                                     \
    } while (0)
