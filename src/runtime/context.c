// The list of providers, and the contexts made from them.
#include "runtime/context.h"

#include <stdatomic.h>
#include <string.h>

#include "base/text.h"
#include "providers/cpu/cpu.h"
#include "providers/cuda/cuda_provider.h"
#include "providers/tensorrt/tensorrt_provider.h"
#include "providers/webgpu/webgpu_provider.h"
#include "providers/webnn/webnn_provider.h"
#include "runtime/inherited.h"

static const Provider *const providers[] = {
#ifdef __wasm__
    &webnn_provider, &webgpu_provider,
#else
    &webgpu_provider, &cuda_provider, &tensorrt_provider,
#endif
    &cpu_provider};

// `opening` is held while a default context opens or closes, so that there is never a second one.
static Mutex opening = MUTEX_INITIALIZER;
static Mutex counting = MUTEX_INITIALIZER;
static Context *defaults;

// A GPU's driver stays loaded, and does not work in a child, even once its contexts are closed.
static atomic_int gpus_opened; // so far, with those that are being opened
static bool has_inherited_driver;

static void note_fork(void *unused) {
    (void)unused;
    mutex_init(&opening);
    has_inherited_driver = gpus_opened > 0;
}

__attribute__((constructor)) static void watch_forks(void) {
    static ForkWatcher forks = {.mutex = &counting, .in_child = note_fork};
    fork_watch(&forks);
}

const Provider *provider_at(size_t index) {
    return index < (size_t)COUNT_OF(providers) ? providers[index] : NULL;
}

const Provider *provider_find(const char *name, size_t length) {
    for (int index = 0; index < COUNT_OF(providers); index++) {
        if (strlen(providers[index]->name) == length &&
            memcmp(providers[index]->name, name, length) == 0) {
            return providers[index];
        }
    }
    error_set("there is no provider \"%.*s\"; the providers are", (int)length, name);
    for (int index = 0; index < COUNT_OF(providers); index++) {
        error_set("%s%s %s", tenon_last_error(), index ? "," : "", providers[index]->name);
    }
    return NULL;
}

static Status check_settings(const char *settings) {
    size_t length = 0;
    for (const char *item = NULL; (item = text_next_item(&settings, &length));) {
        size_t prefix = strcspn(item, ".=,");
        if (item[prefix] != '.' || !memchr(item, '=', length) || !provider_find(item, prefix)) {
            return fail(TENON_ERROR_ARGUMENT, "the setting \"%.*s\" is not PROVIDER.NAME=VALUE",
                        (int)length, item);
        }
    }
    return TENON_OK;
}

static void context_free(Context *context) {
    fork_unwatch(&context->forks);
    if (context->reader) {
        context->provider->stream->free(context->reader);
    }
    if (context->device) {
        context->provider->close(context->device);
    }
    context_release(context->base);
    pool_free(context->pool);
    memory_free(context);
}

// Whether a delegate's setting, from its dot on, holds for its base too.
static bool is_shared_setting(const char *setting) {
    return strncmp(setting, ".device=", strlen(".device=")) == 0 ||
           strncmp(setting, ".cache_limit=", strlen(".cache_limit=")) == 0;
}

static Status open_base(const Provider *provider, tenon_context_options options, bool is_shared,
                        Context **base) {
    const char *list = options.settings ? options.settings : "";
    size_t prefix = strlen(provider->name);
    size_t length = 0;
    Text settings = {0};
    text_print(&settings, "%s", list);
    for (const char *item = NULL; (item = text_next_item(&list, &length));) {
        if (strncmp(item, provider->name, prefix) == 0 && is_shared_setting(item + prefix)) {
            text_print(&settings, ",%s%.*s", provider->delegate->base_name, (int)(length - prefix),
                       item + prefix);
        }
    }
    options.settings = text_string(&settings);
    Status status = settings.failed ? fail_memory()
                                    : (is_shared ? context_default : context_create)(
                                          provider->delegate->base_name, &options, base);
    text_free(&settings);
    return status;
}

// An imported device is allowed in a forked child too: the host application vouches for it.
static Status open_device(Context *context, const DeviceOptions *options) {
    const Provider *provider = context->provider;
    if (provider->is_host) {
        return provider->open(options, &context->device);
    }
    if (has_inherited_driver && !options->imported) {
        return fail(TENON_ERROR_UNAVAILABLE,
                    "this process was forked after its parent had opened a GPU (fork "
                    "earlier, or start workers with spawn)");
    }
    gpus_opened++;
    Status status = provider->open(options, &context->device);
    if (status != TENON_OK) {
        context->device = NULL;
        gpus_opened--;
        return status;
    }
    context->forks = (ForkWatcher){.in_child = context_disown_device, .user = context};
    fork_watch(&context->forks);
    return TENON_OK;
}

// How a context opens, beside its options.
typedef struct Opening {
    DeviceOptions device;
    Context *base;    // for a delegate; or NULL to open one
    bool shares_base; // the one that is opened is then the default context
} Opening;

static Status attach_base(Context *context, const tenon_context_options *options,
                          const Opening *how) {
    const Provider *provider = context->provider;
    context->base = how->base;
    context_retain(how->base);
    TRY(how->base ? TENON_OK : open_base(provider, *options, how->shares_base, &context->base));
    return provider->delegate->attach(context->device, context->base->device);
}

static Status open_context(const Provider *provider, const tenon_context_options *options,
                           Opening how, Context **context) {
    how.device.settings = options->settings ? options->settings : "";
    TRY(check_settings(how.device.settings));
    if (options->threads < 0) {
        return fail(TENON_ERROR_ARGUMENT, "the number of threads cannot be negative");
    }
    Context *made = memory_zeroed(1, sizeof *made);
    if (!made) {
        return fail_memory();
    }
    how.device.pool = pool_create(options->threads);
    *made = (Context){.provider = provider, .pool = how.device.pool, .references = 1};
    Status status = made->pool ? open_device(made, &how.device) : fail_memory();
    if (status == TENON_OK && provider->delegate) {
        status = attach_base(made, options, &how);
    }
    if (status != TENON_OK) {
        context_free(made);
        if (status == TENON_ERROR_UNAVAILABLE) {
            error_prefix("provider %s is unavailable", provider->name);
        }
        return status;
    }
    capabilities_print(&made->device->capabilities, made->device->capability_text);
    log_message(TENON_LOG_INFO, "provider %s is on %s", provider->name, made->device->name);
    *context = made;
    return TENON_OK;
}

Status context_import(const Provider *provider, const tenon_context_options *options,
                      const void *imported, Context **context) {
    return open_context(provider, options, (Opening){.device.imported = imported}, context);
}

Status context_open_on(const Provider *provider, const tenon_context_options *options,
                       Context *base, Context **context) {
    TRY(context_check_own(base));
    return open_context(provider, options, (Opening){.base = base, .shares_base = true}, context);
}

static Status open_by_name(const char *name, const tenon_context_options *options, bool is_default,
                           Context **context) {
    const Provider *provider = provider_find(name, strlen(name));
    return provider ? open_context(provider, options, (Opening){.device.is_default = is_default},
                                   context)
                    : TENON_ERROR_ARGUMENT;
}

Status context_create(const char *provider, const tenon_context_options *options,
                      Context **context) {
    return open_by_name(provider, options, false, context);
}

static Context *retain_default(Hash key) {
    mutex_lock(&counting);
    Context *context = defaults;
    while (context && (!hash_equal(context->key, key) || context->device->is_lost)) {
        context = context->next_default;
    }
    if (context) {
        context->references++;
    }
    mutex_unlock(&counting);
    return context;
}

static void keep(Context *context) {
    mutex_lock(&counting);
    context->references += !context->is_kept;
    context->is_kept = true;
    mutex_unlock(&counting);
}

void contexts_release_kept(bool only_lost) {
    for (;;) {
        mutex_lock(&counting);
        Context *context = defaults;
        while (context && (!context->is_kept || (only_lost && !context->device->is_lost))) {
            context = context->next_default;
        }
        if (context) {
            context->is_kept = false;
        }
        mutex_unlock(&counting);
        if (!context) {
            return;
        }
        context_release(context);
    }
}

Status context_default(const char *provider, const tenon_context_options *options,
                       Context **context) {
    Hash key = {0};
    hash_string(&key, provider);
    hash_string(&key, options->settings ? options->settings : "");
    hash_word(&key, (uint64_t)options->threads);

    contexts_release_kept(true);
    mutex_lock(&opening);
    *context = retain_default(key);
    Status status = *context ? TENON_OK : open_by_name(provider, options, true, context);
    if (status == TENON_OK && !hash_equal((*context)->key, key)) {
        mutex_lock(&counting);
        (*context)->key = key;
        (*context)->next_default = defaults;
        defaults = *context;
        mutex_unlock(&counting);
    }
    mutex_unlock(&opening);
    if (status == TENON_OK && options->keep_alive) {
        keep(*context);
    }
    return status;
}

void context_retain(Context *context) {
    if (context) {
        mutex_lock(&counting);
        context->references++;
        mutex_unlock(&counting);
    }
}

void context_release(Context *context) {
    if (!context) {
        return;
    }
    mutex_lock(&counting);
    bool is_last = --context->references == 0;
    bool was_default = false;
    for (Context **link = &defaults; is_last && *link; link = &(*link)->next_default) {
        if (*link == context) {
            was_default = true;
            *link = context->next_default;
            break;
        }
    }
    mutex_unlock(&counting);
    if (was_default) {
        mutex_lock(&opening);
        context_free(context);
        mutex_unlock(&opening);
    } else if (is_last) {
        context_free(context); // a host's callbacks may run in here, and call Tenon
    }
}
