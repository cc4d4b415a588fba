// The device's one builder. It may take seconds and gigabytes, so it is made only when an answer is
// not in the cache.
#include "providers/tensorrt/device.h"

Hash builder_key(const TensorrtDevice *device, const char *kind) {
    Hash key = {0};
    hash_string(&key, kind);
    hash_word(&key, BRIDGE_REVISION);
    hash_string(&key, device->bridge->product);
    hash_bytes(&key, device->version, sizeof device->version);
    hash_string(&key, device->base->name);
    hash_word(&key, (uint64_t)device->gpu.capability);
    return key;
}

typedef struct Use {
    TensorrtDevice *device;
    BuilderCallback callback;
    void *user;
} Use;

static Status use_entered(void *user, void *queue) {
    (void)queue;
    const Use *use = user;
    TensorrtDevice *device = use->device;
    if (!device->builder) {
        Complaint complaint;
        uint64_t start = clock_ns();
        device->builder = device->bridge->builder_create(&complaint);
        if (!device->builder) {
            return fail(TENON_ERROR_UNAVAILABLE, "%s", plain_words(complaint.text).text);
        }
        log_message(TENON_LOG_INFO, "made a builder in %.0f ms",
                    (double)(clock_ns() - start) / 1e6);
    }
    return use->callback(use->user, device->builder);
}

Status builder_use(TensorrtDevice *device, BuilderCallback callback, void *user) {
    mutex_lock(&device->building);
    Status status =
        device->interop->enter(device->base, use_entered, &(Use){device, callback, user});
    mutex_unlock(&device->building);
    return status;
}

static Status ask_about_gpu(void *user, Builder *builder) {
    const TensorrtDevice *device = user;
    Complaint complaint;
    return device->bridge->takes_gpu(builder, device->gpu.capability, !device->gpu.is_absent,
                                     &complaint)
               ? TENON_OK
               : fail(TENON_ERROR_UNAVAILABLE, "%s refuses compute capability %d.%d: %s",
                      device->bridge->product, device->gpu.capability / 10,
                      device->gpu.capability % 10, plain_words(complaint.text).text);
}

Status builder_check_gpu(TensorrtDevice *device) {
    if (!device->bridge->takes_gpu) {
        return device->gpu.is_absent
                   ? fail(TENON_ERROR_UNAVAILABLE, "only TensorRT-RTX builds without a GPU")
                   : TENON_OK;
    }
    Hash key = builder_key(device, "GPU");
    Text entry = {0};
    bool was_taken = cache_read(&device->settings.cache, key, &entry);
    text_free(&entry);
    if (!was_taken) {
        TRY(builder_use(device, ask_about_gpu, device));
        cache_write(&device->settings.cache, key, "taken", sizeof "taken");
    }
    return TENON_OK;
}
