// Errors. Each function that returns an OrtStatus gives NULL for success.
#ifndef TENON_ORT_STATUS_H
#define TENON_ORT_STATUS_H

#include "entries.h"
#include "tenon/tenon.h"

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

#define TRY(call)                                                                                  \
    do {                                                                                           \
        OrtStatus *failure = (call);                                                               \
        if (failure) {                                                                             \
            return failure;                                                                        \
        }                                                                                          \
    } while (0)

// For the arguments of an entry, whose name the message gives.
#define REQUIRE(condition)                                                                         \
    do {                                                                                           \
        if (!(condition)) {                                                                        \
            return fail_requirement(__func__, #condition);                                         \
        }                                                                                          \
    } while (0)

__attribute__((format(printf, 2, 3), returns_nonnull)) OrtStatus *fail(OrtErrorCode code,
                                                                       const char *format, ...);
__attribute__((returns_nonnull)) OrtStatus *fail_requirement(const char *function,
                                                             const char *condition);
__attribute__((returns_nonnull)) OrtStatus *fail_memory(void);
__attribute__((returns_nonnull)) OrtStatus *refuse(const char *entry);

// The result of the Tenon call that this thread has just made, with its message.
OrtStatus *check(tenon_status status);

#endif
