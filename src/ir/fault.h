// Faults in a run's data, such as an index out of range. A kernel that meets one stays in bounds
// and raises an error code, which says what was wrong and at which of the model's nodes.
#ifndef TENON_IR_FAULT_H
#define TENON_IR_FAULT_H

#include "base/error.h"

typedef enum Fault {
    FAULT_INDEX,
    FAULT_LENGTH,
    FAULT_CACHE,
    FAULT_DIVISOR,
    FAULT_THRESHOLD,
    FAULT_CATEGORY,
    FAULT_COUNT
} Fault;

// Never 0. Earlier nodes have larger codes, so the maximum of several names the first.
static inline int32_t error_code(int origin, Fault fault) {
    return INT32_MAX - (((origin + 1) * FAULT_COUNT) + (int)fault);
}

static inline int error_code_origin(int32_t code) {
    return ((INT32_MAX - code) / FAULT_COUNT) - 1;
}

static inline Fault error_code_fault(int32_t code) {
    return (Fault)((INT32_MAX - code) % FAULT_COUNT);
}

// Sets this thread's message. The caller puts the node's name before it.
Status fail_fault(int32_t code);

#endif
