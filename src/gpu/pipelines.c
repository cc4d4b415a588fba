// A device's cache of pipelines, and the compiling of those that it lacks.
#include <inttypes.h>

#include "base/batch.h"
#include "gpu/device.h"

typedef struct Compiling {
    ShaderDevice *device;
    Recipe *recipes;
} Compiling;

void *pipeline_find(ShaderDevice *device, Hash key) {
    mutex_lock(&device->mutex);
    void *pipeline = table_find(&device->pipelines, key);
    mutex_unlock(&device->mutex);
    return pipeline;
}

// The file is named after the text, so that the name is the same in every process.
static Status dump(const ShaderDevice *device, const Recipe *recipe) {
    Hash hash = {0};
    Text path = {0};
    hash_string(&hash, text_string(&recipe->source));
    text_print(&path, "%s/%s_%08" PRIx32 "%s", device->dump, recipe->name, (uint32_t)hash.low,
               device->backend->suffix);
    Status status = path.failed ? fail_memory()
                                : file_write(path.data, recipe->source.data, recipe->source.length);
    if (status != TENON_OK) {
        error_prefix("%s", text_string(&path));
    }
    text_free(&path);
    return status;
}

static Status compile_one(void *user, int index) {
    const Compiling *compiling = user;
    ShaderDevice *device = compiling->device;
    return device->backend->compile(&device->base, &compiling->recipes[index]);
}

// Takes the pipeline from the recipe, unless another thread has compiled the same one meanwhile.
static Status keep(ShaderDevice *device, Recipe *recipe) {
    TRY(device->backend->load ? device->backend->load(&device->base, recipe) : TENON_OK);
    mutex_lock(&device->mutex);
    bool is_new = !table_find(&device->pipelines, recipe->key);
    bool is_kept = is_new && table_put(&device->pipelines, recipe->key, recipe->pipeline);
    mutex_unlock(&device->mutex);
    device->counters.pipelines += is_kept;
    recipe->pipeline = is_kept ? NULL : recipe->pipeline;
    if (!recipe->is_cached) {
        log_message(TENON_LOG_DEBUG, "compiled a %s kernel of %zu bytes", recipe->name,
                    recipe->source.length);
    }
    return is_new && !is_kept ? fail_memory() : TENON_OK;
}

Status pipelines_compile(ShaderDevice *device, Recipe *recipes, int count, Progress progress,
                         const Recipe **culprit) {
    *culprit = NULL;
    for (int index = 0; index < count && device->dump; index++) {
        TRY(dump(device, &recipes[index]));
    }
    Batch batch = {compile_one, &(Compiling){device, recipes}, count, progress};
    int failed = -1;
    Status status =
        batch_run(device->compiles_serially ? NULL : device->base.pool, &batch, &failed);
    if (failed >= 0 && (device->compiles_serially || !device->backend->errors_stray)) {
        *culprit = &recipes[failed];
    }
    for (int index = 0; index < count; index++) {
        status = status == TENON_OK ? keep(device, &recipes[index]) : status;
        if (recipes[index].pipeline) {
            device->backend->release(&device->base, recipes[index].pipeline);
        }
        text_free(&recipes[index].binary);
    }
    return status;
}

void pipelines_free(ShaderDevice *device) {
    for (size_t index = 0; index < device->pipelines.capacity; index++) {
        if (device->pipelines.entries[index].value) {
            device->backend->release(&device->base, device->pipelines.entries[index].value);
        }
    }
    table_free(&device->pipelines);
}
