// The cache of kernels, and the compiling of those that neither it nor the disk has.
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/batch.h"
#include "base/cache.h"
#include "providers/cuda/device.h"

typedef struct Compiling {
    CudaDevice *device;
    Recipe *recipes;
} Compiling;

const Module *module_find(CudaDevice *device, Hash key) {
    mutex_lock(&device->mutex);
    const Module *module = table_find(&device->modules, key);
    mutex_unlock(&device->mutex);
    return module;
}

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
    } else if (!fetch(program, rtc->code_size, rtc->code, &recipe->code)) {
        status = fail_memory();
    }
    rtc->destroy(&program);
    return status;
}

static Status make_code(CudaDevice *device, Recipe *recipe) {
    Settings *settings = &device->settings;
    Hash key = device->identity;
    hash_string(&key, recipe->source.data);
    if (settings->dump) {
        Text path = {0};
        text_print(&path, "%s/%s_%08" PRIx32 ".cu", settings->dump, recipe->name,
                   (uint32_t)key.low);
        Status status = path.failed
                            ? fail_memory()
                            : file_write(path.data, recipe->source.data, recipe->source.length);
        if (status != TENON_OK) {
            error_prefix("%s", text_string(&path));
        }
        text_free(&path);
        TRY(status);
    }
    if (cache_read(&settings->cache, key, &recipe->code)) {
        return TENON_OK;
    }
    TRY(run_nvrtc(device, recipe));
    log_message(TENON_LOG_DEBUG, "compiled a %s kernel of %zu bytes", recipe->name,
                recipe->source.length);
    cache_write(&settings->cache, key, recipe->code.data, recipe->code.length);
    return TENON_OK;
}

static Status compile_one(void *user, int index) {
    const Compiling *compiling = user;
    return make_code(compiling->device, &compiling->recipes[index]);
}

static void module_free(const CudaDevice *device, Module *module) {
    if (module && module->handle) {
        device->cu.module_unload(module->handle);
    }
    memory_free(module);
}

static Status load(CudaDevice *device, const Recipe *recipe, Module *module) {
    void *handle = NULL;
    if (device->settings.target) {
        return TENON_OK;
    }
    TRY(cuda_check(device, device->cu.module_load(&handle, recipe->code.data), "load a kernel"));
    module->handle = handle;
    return cuda_check(device, device->cu.module_function(&module->function, handle, "run"),
                      "find a kernel");
}

static Status keep(CudaDevice *device, const Recipe *recipe) {
    Module *module = memory_zeroed(1, sizeof *module);
    Status status = module ? load(device, recipe, module) : fail_memory();
    mutex_lock(&device->mutex);
    if (status == TENON_OK && !table_find(&device->modules, recipe->key)) {
        status = table_put(&device->modules, recipe->key, module) ? TENON_OK : fail_memory();
        module = status == TENON_OK ? NULL : module;
        device->kernels++;
    }
    mutex_unlock(&device->mutex);
    module_free(device, module);
    return status;
}

Status modules_compile(CudaDevice *device, Recipe *recipes, int count, tenon_progress progress,
                       void *user, const Recipe **culprit) {
    Batch batch = {compile_one, &(Compiling){device, recipes}, count, progress, user};
    int failed = -1;
    Status status = batch_run(device->base.pool, &batch, &failed);
    *culprit = failed < 0 ? NULL : &recipes[failed];
    TRY(status);
    for (int index = 0; index < count; index++) {
        TRY(keep(device, &recipes[index]));
    }
    return TENON_OK;
}

void modules_free(CudaDevice *device) {
    for (size_t index = 0; index < device->modules.capacity; index++) {
        module_free(device, device->modules.entries[index].value);
    }
    table_free(&device->modules);
}
