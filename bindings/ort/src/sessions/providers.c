// Turns the providers that a client appends, or TENON_PROVIDERS, into a session's contexts.
#include "sessions/providers.h"

#include <stdio.h>

#include "tenon/cuda.h"
#include "tenon/ort.h"

enum { DECIMAL = 10 };

static const char STREAM_KEY[] = "user_compute_stream";

static const char *list_from_environment(void) {
    const char *list = getenv("TENON_PROVIDERS");
    return list && *list ? list : NULL;
}

void *user_stream(const OrtKeyValuePairs *options) {
    const char *text = ort_GetKeyValue(options, STREAM_KEY);
    // NOLINTNEXTLINE(performance-no-int-to-ptr): ONNX Runtime passes the address as text
    return text ? (void *)(uintptr_t)strtoull(text, NULL, DECIMAL) : NULL;
}

static OrtStatus *translate(Provider *provider, const OrtKeyValuePairs *options) {
    tenon_ort_option *items = calloc(options->count + 1, sizeof *items);
    if (!items) {
        return fail_memory();
    }
    size_t count = 0;
    for (size_t index = 0; index < options->count; index++) {
        if (strcmp(options->keys[index], STREAM_KEY) != 0) {
            items[count++] = (tenon_ort_option){options->keys[index], options->values[index]};
        }
    }
    size_t length = 0;
    OrtStatus *status = check(tenon_ort_settings(provider->name, items, count, NULL, 0, &length));
    if (!status) {
        provider->settings = malloc(length + 1);
        status = provider->settings
                     ? check(tenon_ort_settings(provider->name, items, count, provider->settings,
                                                length + 1, &length))
                     : fail_memory();
    }
    free(items);
    return status;
}

static OrtStatus *open_device(Provider *provider, void *stream) {
    tenon_context_options options = {.size = sizeof options, .settings = provider->settings};
    if (stream) {
        tenon_cuda_device device = {.size = sizeof device, .stream = stream};
        return check(tenon_cuda_import(&device, &options, &provider->context));
    }
    TRY(check(tenon_context_default(provider->name, &options, &provider->context)));
    if (strcmp(provider->name, "tensorrt") == 0) { // the session opens it on its own CUDA context
        tenon_context_release(provider->context);
        provider->context = NULL;
    }
    return NULL;
}

// TENON_PROVIDERS replaces the client's list, but a provider that is in both keeps its options.
static bool is_wanted(const Providers *providers, const char *name) {
    const char *list = list_from_environment();
    for (size_t index = 0; index < providers->count; index++) {
        if (strcmp(providers->items[index].name, name) == 0) {
            return false;
        }
    }
    return strcmp(name, "cpu") != 0 && (!list || strstr(list, name));
}

OrtStatus *providers_append(Providers *providers, const char *name,
                            const OrtKeyValuePairs *options) {
    Provider provider = {.name = tenon_ort_find_provider(name)};
    if (!provider.name && !list_from_environment()) {
        return fail(ORT_INVALID_ARGUMENT, "Tenon has no provider named \"%s\"", name);
    }
    if (!provider.name || !is_wanted(providers, provider.name)) {
        return NULL;
    }
    bool is_on_cuda = strcmp(provider.name, "webgpu") != 0;
    OrtStatus *status = translate(&provider, options);
    status = status ? status : open_device(&provider, is_on_cuda ? user_stream(options) : NULL);
    if (status) {
        free(provider.settings);
        return status;
    }
    const char *device = ort_GetKeyValue(options, "device_id");
    if (device && is_on_cuda) {
        providers->cuda_device = (int)strtol(device, NULL, DECIMAL);
    }
    providers->items[providers->count++] = provider;
    return NULL;
}

OrtStatus *providers_copy(Providers *copy, const Providers *providers) {
    *copy = *providers;
    for (copy->count = 0; copy->count < providers->count; copy->count++) {
        Provider *provider = &copy->items[copy->count];
        if (!(provider->settings = strdup(provider->settings))) {
            return fail_memory();
        }
        tenon_context_retain(provider->context);
    }
    return NULL;
}

void providers_clear(Providers *providers) {
    while (providers->count > 0) {
        Provider *provider = &providers->items[--providers->count];
        free(provider->settings);
        tenon_context_release(provider->context);
    }
}

// As in ONNX Runtime, the CPU ends the list. TensorRT's tensors are CUDA's, so CUDA follows it.
static const char *list_names(const Providers *providers, char *names, size_t size) {
    if (providers->count == 0 && providers->prefers_gpu) {
        return NULL;
    }
    size_t length = 0;
    for (size_t index = 0; index < providers->count; index++) {
        const char *name = providers->items[index].name;
        length += (size_t)snprintf(names + length, size - length, "%s,%s", name,
                                   strcmp(name, "tensorrt") == 0 ? "cuda," : "");
    }
    snprintf(names + length, size - length, "cpu");
    return names;
}

void providers_place(const Providers *providers, int threads, Placement *placement,
                     tenon_session_options *options) {
    const char *settings = NULL;
    for (const Provider *provider = providers->items;
         provider < providers->items + providers->count; provider++) {
        if (provider->context) {
            placement->contexts[options->context_count++] = provider->context;
        }
        if (strcmp(provider->name, "tensorrt") == 0) {
            settings = provider->settings;
        }
    }
    placement->context_options = (tenon_context_options){.size = sizeof(tenon_context_options),
                                                         .threads = threads > 0 ? threads : 0,
                                                         .settings = settings};
    const char *list = list_from_environment();
    options->providers =
        list ? list : list_names(providers, placement->names, sizeof placement->names);
    options->contexts = placement->contexts;
    options->context_options = &placement->context_options;
}

// As in ONNX Runtime, these are the build's. Appending one tells whether it has a device.
OrtStatus *ort_GetAvailableProviders(char ***out, int *count) {
    REQUIRE(out && count);
    *count = 0;
    while (tenon_ort_provider_name((size_t)*count)) {
        ++*count;
    }
    if (!(*out = (char **)calloc((size_t)*count + 1, sizeof **out))) {
        return fail_memory();
    }
    for (int index = 0; index < *count; index++) {
        (*out)[index] = (char *)tenon_ort_provider_name((size_t)index);
    }
    return NULL;
}

OrtStatus *ort_ReleaseAvailableProviders(char **names, int count) {
    (void)count;
    free((void *)names);
    return NULL;
}
