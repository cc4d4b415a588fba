// Compiles kernels with NVRTC, or takes them from the disk, and loads them as modules.
#include <stdio.h>

#include "providers/cuda/device.h"

// NVRTC hands out its log and its code in the same two steps.
static bool fetch(void *program, int (*size_of)(void *, size_t *), int (*copy)(void *, char *),
                  Text *text) {
    size_t size = 0;
    char *bytes = size_of(program, &size) == 0 ? memory_allocate(size) : NULL;
    bool is_whole = bytes && copy(program, bytes) == 0;
    text_append(text, bytes ? bytes : "", is_whole ? size : 0);
    memory_free(bytes);
    return is_whole && !text->failed;
}

static Status run_nvrtc(const CudaDevice *device, Recipe *recipe) {
    const Nvrtc *rtc = &device->rtc;
    char architecture[32];
    snprintf(architecture, sizeof architecture, "--gpu-architecture=sm_%d", device->capability);
    const char *const options[] = {architecture, "--std=c++17",
                                   "--device-as-default-execution-space", "--disable-warnings"};
    void *program = NULL;
    if (rtc->create(&program, recipe->source.data, recipe->name, 0, NULL, NULL) != 0) {
        return fail_memory();
    }
    Status status = TENON_OK;
    if (rtc->compile(program, COUNT_OF(options), options) != 0) {
        Text log = {0};
        fetch(program, rtc->log_size, rtc->log, &log);
        status =
            fail(TENON_ERROR_DEVICE, "NVRTC does not compile its kernel: %s", text_string(&log));
        text_free(&log);
    } else if (!fetch(program, rtc->code_size, rtc->code, &recipe->binary)) {
        status = fail_memory();
    }
    rtc->destroy(&program);
    return status;
}

static Status compile(Device *base, Recipe *recipe) {
    CudaDevice *device = cuda_device(base);
    Hash key = device->identity;
    hash_string(&key, recipe->source.data);
    recipe->is_cached = cache_read(&device->settings.cache, key, &recipe->binary);
    if (!recipe->is_cached) {
        TRY(run_nvrtc(device, recipe));
        cache_write(&device->settings.cache, key, recipe->binary.data, recipe->binary.length);
    }
    return TENON_OK;
}

static Status load(Device *base, Recipe *recipe) {
    CudaDevice *device = cuda_device(base);
    Module *module = memory_zeroed(1, sizeof *module);
    void *handle = NULL;
    recipe->pipeline = module;
    if (!module || device->settings.target) {
        return module ? TENON_OK : fail_memory();
    }
    TRY(cuda_check(device, device->cu.module_load(&handle, recipe->binary.data), "load a kernel"));
    module->handle = handle;
    return cuda_check(device, device->cu.module_function(&module->function, handle, "run"),
                      "find a kernel");
}

static void release(Device *base, void *pipeline) {
    Module *module = pipeline;
    if (module->handle) {
        cuda_device(base)->cu.module_unload(module->handle);
    }
    memory_free(module);
}

const ShaderBackend cuda_backend = {.suffix = ".cu",
                                    .word_alignment = WORD_BYTES,
                                    .most_groups = INT32_MAX,
                                    .choose_arguments = cuda_choose_arguments,
                                    .compile = compile,
                                    .load = load,
                                    .release = release};
