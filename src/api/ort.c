// The one table of ONNX Runtime's names for providers and their options.
#include "tenon/ort.h"

#include <stdlib.h>

#include "api/options.h"
#include "base/memory.h"
#include "base/text.h"

typedef struct Alias {
    const char *theirs;
    const char *ours;
} Alias;

static const Alias PROVIDERS[] = {{"TensorrtExecutionProvider", "tensorrt"},
                                  {"CUDAExecutionProvider", "cuda"},
                                  {"WebGpuExecutionProvider", "webgpu"},
                                  {"CPUExecutionProvider", "cpu"}};

// An option with no setting only tunes ONNX Runtime.
static const Alias OPTIONS[] = {{"arena_extend_strategy", NULL},
                                {"cudnn_conv1d_pad_to_nc1d", NULL},
                                {"cudnn_conv_algo_search", NULL},
                                {"cudnn_conv_use_max_workspace", NULL},
                                {"defaultBufferCacheMode", NULL},
                                {"device_id", "device"},
                                {"do_copy_in_default_stream", NULL},
                                {"enableGraphCapture", NULL},
                                {"enable_cuda_graph", NULL},
                                {"forceCpuNodeNames", NULL},
                                {"gpu_mem_limit", NULL},
                                {"has_user_compute_stream", NULL},
                                {"prefer_nhwc", NULL},
                                {"preferredLayout", NULL},
                                {"queryResolveBufferCacheMode", NULL},
                                {"storageBufferCacheMode", NULL},
                                {"trt_auxiliary_streams", NULL},
                                {"trt_builder_optimization_level", "optimization"},
                                {"trt_cuda_graph_enable", NULL},
                                {"trt_engine_cache_enable", NULL},
                                {"trt_engine_cache_path", "cache"},
                                {"trt_engine_cache_prefix", NULL},
                                {"trt_fp16_enable", "fp16"},
                                {"trt_max_partition_iterations", NULL},
                                {"trt_max_workspace_size", "workspace_bytes"},
                                {"trt_min_subgraph_size", NULL},
                                {"trt_profile_max_shapes", "max_shapes"},
                                {"trt_profile_min_shapes", "min_shapes"},
                                {"trt_profile_opt_shapes", "opt_shapes"},
                                {"trt_timing_cache_enable", NULL},
                                {"trt_timing_cache_path", NULL},
                                {"tunable_op_enable", NULL},
                                {"tunable_op_tuning_enable", NULL},
                                {"uniformBufferCacheMode", NULL},
                                {"use_arena", NULL},
                                {"use_ep_level_unified_stream", NULL},
                                {"use_tf32", "tf32"},
                                {"validationMode", NULL}};

// Not tolower, which depends on the host's locale.
static int ascii_lower(char letter) {
    return letter >= 'A' && letter <= 'Z' ? letter - 'A' + 'a' : letter;
}

static bool equal_in_any_case(const char *a, const char *b) {
    while (*a && ascii_lower(*a) == ascii_lower(*b)) {
        a++;
        b++;
    }
    return *a == *b;
}

const char *tenon_ort_provider_name(size_t index) {
    return index < (size_t)COUNT_OF(PROVIDERS) ? PROVIDERS[index].theirs : NULL;
}

const char *tenon_ort_find_provider(const char *name) {
    for (int index = 0; name && index < COUNT_OF(PROVIDERS); index++) {
        Alias provider = PROVIDERS[index];
        if (equal_in_any_case(name, provider.theirs) || equal_in_any_case(name, provider.ours)) {
            return provider.ours;
        }
    }
    return NULL;
}

// Without `provider`'s own prefix, or NULL for an option that is dropped.
static const char *setting_name(const char *provider, const char *key) {
    size_t prefix = strlen(provider);
    key += strncmp(key, provider, prefix) == 0 && key[prefix] == '.' ? prefix + 1 : 0;
    for (int index = 0; index < COUNT_OF(OPTIONS); index++) {
        if (strcmp(key, OPTIONS[index].theirs) == 0) {
            return OPTIONS[index].ours;
        }
    }
    return key;
}

// ONNX Runtime separates these by commas, which become semicolons.
static bool is_list_of_shapes(const char *name) {
    return strcmp(name, "min_shapes") == 0 || strcmp(name, "opt_shapes") == 0 ||
           strcmp(name, "max_shapes") == 0;
}

// Adds the option to `settings`, or replaces an earlier one with the same name.
static Status add_setting(const char *provider, tenon_ort_option option, tenon_ort_option *settings,
                          size_t *count) {
    const char *name = setting_name(provider, option.key);
    if (!name) {
        return TENON_OK;
    }
    if (!option.value || (strchr(option.value, ',') && !is_list_of_shapes(name)) ||
        strpbrk(name, ",=")) {
        return fail(TENON_ERROR_ARGUMENT, "the option \"%s\" needs a value, and no commas",
                    option.key);
    }
    size_t at = 0;
    while (at < *count && strcmp(settings[at].key, name) != 0) {
        at++;
    }
    *count += at == *count;
    const char *value = equal_in_any_case(option.value, "true") ? "1" : option.value;
    settings[at] = (tenon_ort_option){name, equal_in_any_case(value, "false") ? "0" : value};
    return TENON_OK;
}

static int compare_keys(const void *a, const void *b) {
    return strcmp(((const tenon_ort_option *)a)->key, ((const tenon_ort_option *)b)->key);
}

static void print_settings(Text *text, const char *provider, tenon_ort_option *settings,
                           size_t count) {
    qsort(settings, count, sizeof *settings, compare_keys);
    for (const tenon_ort_option *setting = settings; setting < settings + count; setting++) {
        if (strcmp(setting->key, "device") == 0 && strcmp(setting->value, "0") == 0) {
            continue;
        }
        bool has_prefix = strchr(setting->key, '.') != NULL;
        text_print(text, "%s%s%s%s=", text->length ? "," : "", has_prefix ? "" : provider,
                   has_prefix ? "" : ".", setting->key);
        for (const char *letter = setting->value; *letter; letter++) {
            text_append(text, *letter == ',' ? ";" : letter, 1);
        }
    }
}

tenon_status tenon_ort_settings(const char *provider, const tenon_ort_option *options, size_t count,
                                char *buffer, size_t size, size_t *length) {
    REQUIRE(provider && (options || count == 0) && length);
    for (size_t index = 0; index < count; index++) {
        REQUIRE(options[index].key);
    }
    tenon_ort_option *settings = memory_zeroed(count, sizeof *settings);
    size_t setting_count = 0;
    Status status = settings ? TENON_OK : fail_memory();
    for (size_t index = 0; index < count && status == TENON_OK; index++) {
        status = add_setting(provider, options[index], settings, &setting_count);
    }
    Text text = {0};
    if (status == TENON_OK) {
        print_settings(&text, provider, settings, setting_count);
        status = text.failed ? fail_memory() : TENON_OK;
    }
    *length = text_hand_over(&text, buffer, size);
    memory_free(settings);
    return status;
}
