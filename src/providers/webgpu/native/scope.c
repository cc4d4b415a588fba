// Turns WebGPU's errors into statuses.
#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "providers/webgpu/native/native.h"

// wgpu-native panics at the third filter, Internal, and reports such errors as validation.
static const WGPUErrorFilter filters[] = {WGPUErrorFilter_Validation, WGPUErrorFilter_OutOfMemory};

// Errors of the host's other threads may land in our scopes, so one failed probe proves nothing.
enum { PROBES = 3 };

typedef struct Catch {
    atomic_int popped;
    WGPUErrorType type;
    char message[ERROR_CAPACITY];
} Catch;

static void on_popped(WGPUPopErrorScopeStatus status, WGPUErrorType type, WGPUStringView message,
                      void *user, void *unused) {
    (void)unused;
    Catch *caught = user;
    if (status == WGPUPopErrorScopeStatus_Success && type != WGPUErrorType_NoError) {
        caught->type = type;
        snprintf(caught->message, sizeof caught->message, "%.*s", STRING_VIEW_ARGUMENTS(message));
    }
    caught->popped++;
}

// The messages come as indented trees.
static void squeeze_spaces(char *text) {
    char *end = text;
    for (const char *at = text; *at; at++) {
        if (!isspace((unsigned char)*at)) {
            *end++ = *at;
        } else if (end > text && at[1] && !isspace((unsigned char)at[1])) {
            *end++ = ' ';
        }
    }
    *end = '\0';
}

void scope_open(Gpu *gpu) {
    mutex_lock(&gpu->scopes);
    for (int index = 0; index < COUNT_OF(filters); index++) {
        gpu->api.DevicePushErrorScope(gpu->handles.device, filters[index]);
    }
}

// Closes the scope, and says whether it caught an error.
static bool pop(Gpu *gpu, Catch *caught) {
    atomic_init(&caught->popped, 0);
    caught->type = WGPUErrorType_NoError;
    caught->message[0] = '\0';
    for (int index = 0; index < COUNT_OF(filters); index++) {
        gpu->api.DevicePopErrorScope(
            gpu->handles.device,
            (WGPUPopErrorScopeCallbackInfo){.mode = WGPUCallbackMode_AllowSpontaneous,
                                            .callback = on_popped,
                                            .userdata1 = caught});
    }
    mutex_unlock(&gpu->scopes);
    while (caught->popped < COUNT_OF(filters)) {
        native_pump(gpu);
    }
    squeeze_spaces(caught->message);
    return caught->type != WGPUErrorType_NoError;
}

// ---- Lost devices. By the standard, and on Dawn, one reports no errors at all, and completes a
// future. On wgpu-native every call fails, even an empty write.

static bool refuses_empty_write(Gpu *gpu) {
    Catch caught;
    scope_open(gpu);
    gpu->api.QueueWriteBuffer(gpu->handles.queue, (WGPUBuffer)gpu->probe, 0, "", 0);
    return pop(gpu, &caught);
}

static bool has_completed(const Gpu *gpu, WGPUFuture future) {
    WGPUFutureWaitInfo wait = {.future = future};
    return gpu->api.InstanceWaitAny(gpu->handles.instance, 1, &wait, 0) == WGPUWaitStatus_Success;
}

void look_for_loss(Gpu *gpu) {
    int refusals = 0;
    while (!gpu->loss.id && gpu->probe && refusals < PROBES && refuses_empty_write(gpu)) {
        refusals++;
    }
    if (refusals == PROBES || (gpu->loss.id && has_completed(gpu, gpu->loss))) {
        *gpu->is_lost = true;
    }
}

Status check_not_lost(Gpu *gpu) {
    if (gpu->loss.id) {
        look_for_loss(gpu);
    }
    return *gpu->is_lost
               ? fail(TENON_ERROR_DEVICE,
                      "the GPU device was lost (create the session again, on a new device)")
               : TENON_OK;
}

Status native_probe(Gpu *gpu) {
    look_for_loss(gpu);
    return *gpu->is_lost ? check_not_lost(gpu) : TENON_OK;
}

// ---- Statuses

Status scope_close(Gpu *gpu, Status status, const char *action) {
    Catch caught;
    if (!pop(gpu, &caught)) {
        return check_not_lost(gpu);
    }
    if (!gpu->probe && strstr(caught.message, "is lost")) {
        *gpu->is_lost = true; // before there is a probe, only the message tells
    }
    TRY(native_probe(gpu));
    return fail(caught.type == WGPUErrorType_OutOfMemory ? TENON_ERROR_MEMORY : status, "%s: %s",
                action, caught.message);
}

void scope_close_refused(Gpu *gpu, char message[ERROR_CAPACITY]) {
    Catch caught;
    pop(gpu, &caught);
    memcpy(message, caught.message, strlen(caught.message) + 1);
}
