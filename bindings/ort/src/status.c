// OrtStatus, and ONNX Runtime's code for each of Tenon's errors.
#include "status.h"

#include <stdarg.h>
#include <stdio.h>

struct OrtStatus {
    OrtErrorCode code;
    const char *message; // in the same allocation
};

static OrtStatus out_of_memory = {ORT_FAIL, "out of memory"};

static const OrtErrorCode CODES[] = {[TENON_ERROR_ARGUMENT] = ORT_INVALID_ARGUMENT,
                                     [TENON_ERROR_FILE] = ORT_NO_SUCHFILE,
                                     [TENON_ERROR_MODEL] = ORT_INVALID_PROTOBUF,
                                     [TENON_ERROR_UNSUPPORTED] = ORT_NOT_IMPLEMENTED,
                                     [TENON_ERROR_UNAVAILABLE] = ORT_FAIL,
                                     [TENON_ERROR_MEMORY] = ORT_FAIL,
                                     [TENON_ERROR_DEVICE] = ORT_EP_FAIL,
                                     [TENON_ERROR_CANCELLED] = ORT_FAIL};

OrtStatus *fail(OrtErrorCode code, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    size_t size = (size_t)vsnprintf(NULL, 0, format, arguments) + 1;
    va_end(arguments);
    OrtStatus *status = size ? malloc(sizeof *status + size) : NULL;
    if (!status) {
        return &out_of_memory;
    }
    char *message = (char *)(status + 1);
    va_start(arguments, format);
    vsnprintf(message, size, format, arguments);
    va_end(arguments);
    *status = (OrtStatus){code, message};
    return status;
}

OrtStatus *fail_requirement(const char *function, const char *condition) {
    const char *entry = function + (strncmp(function, "ort_", 4) == 0 ? 4 : 0);
    return fail(ORT_INVALID_ARGUMENT, "%s needs `%s`", entry, condition);
}

OrtStatus *fail_memory(void) {
    return &out_of_memory;
}

OrtStatus *refuse(const char *entry) {
    return fail(ORT_NOT_IMPLEMENTED, "Tenon does not implement %s", entry);
}

OrtStatus *check(tenon_status status) {
    return status == TENON_OK ? NULL : fail(CODES[status], "%s", tenon_last_error());
}

OrtStatus *ort_CreateStatus(OrtErrorCode code, const char *message) {
    return fail(code, "%s", message ? message : "");
}

OrtErrorCode ort_GetErrorCode(const OrtStatus *status) {
    return status ? status->code : ORT_OK;
}

const char *ort_GetErrorMessage(const OrtStatus *status) {
    return status ? status->message : "";
}

void ort_ReleaseStatus(OrtStatus *status) {
    if (status != &out_of_memory) {
        free(status);
    }
}
