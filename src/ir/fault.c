// What each fault in a run's data tells the user.
#include "ir/fault.h"

Status fail_fault(int32_t code) {
    static const char *const messages[FAULT_COUNT] = {
        [FAULT_INDEX] =
            "an index is out of range (check the indices or token ids among the inputs)",
        [FAULT_LENGTH] = "a sequence length is out of range",
        [FAULT_CACHE] = "a position or a length is out of range for the KV cache (is it full?)",
        [FAULT_DIVISOR] = "an integer is divided by zero",
        [FAULT_THRESHOLD] = "a threshold is out of range",
        [FAULT_CATEGORY] = "a value is none of the known categories"};
    return fail(TENON_ERROR_ARGUMENT, "%s", messages[error_code_fault(code)]);
}
