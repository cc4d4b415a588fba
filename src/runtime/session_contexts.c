// Turns a session's list of providers into contexts.
#include <string.h>

#include "base/text.h"
#include "runtime/inherited.h"
#include "runtime/session.h"

// Takes over the caller's reference.
static Status add_delegate(Contexts *contexts, Context *context) {
    if (contexts->delegate == context) {
        context_release(context);
        return TENON_OK;
    }
    if (contexts->delegate || contexts->count > 0) {
        error_set("provider %s takes its nodes before the others do, so it must be listed first",
                  context->provider->name);
        context_release(context);
        return TENON_ERROR_ARGUMENT;
    }
    contexts->delegate = context;
    return TENON_OK;
}

// So does this.
static Status add_context(Contexts *contexts, Context *context) {
    if (context->base) {
        return add_delegate(contexts, context);
    }
    for (int index = 0; index < contexts->count; index++) {
        if (contexts->items[index] == context) {
            context_release(context);
            return TENON_OK;
        }
    }
    if (contexts->count == MAX_DEVICES) {
        context_release(context);
        return fail(TENON_ERROR_ARGUMENT, "a session has at most %d contexts", MAX_DEVICES);
    }
    int index = contexts->count++;
    contexts->items[index] = context;
    if (!context->provider->is_host) {
        contexts->pools[index] = buffer_pool_create(context);
        return contexts->pools[index] ? TENON_OK : fail_memory();
    }
    return TENON_OK;
}

static Context *given_context(const tenon_session_options *options, const char *name) {
    for (size_t index = 0; index < options->context_count; index++) {
        if (strcmp(options->contexts[index]->provider->name, name) == 0) {
            return options->contexts[index];
        }
    }
    return NULL;
}

static Status context_for(const Contexts *contexts, const Provider *provider,
                          const tenon_session_options *options, Context **context) {
    Context *base = contexts->delegate ? contexts->delegate->base : NULL;
    *context = base && base->provider == provider ? base : given_context(options, provider->name);
    if (*context) {
        context_retain(*context);
        return TENON_OK;
    }
    if (provider->delegate) {
        return context_open_on(provider, options->context_options,
                               given_context(options, provider->delegate->base_name), context);
    }
    return context_default(provider->name, options->context_options, context);
}

static Status open_listed(Contexts *contexts, const tenon_session_options *options) {
    size_t length = 0;
    const char *list = options->providers;
    for (const char *name = NULL; (name = text_next_item(&list, &length));) {
        if (!provider_find(name, length)) {
            return TENON_ERROR_ARGUMENT;
        }
    }
    Status status = fail(TENON_ERROR_ARGUMENT, "the list of providers is empty");
    list = options->providers;
    for (const char *name = NULL; (name = text_next_item(&list, &length));) {
        Context *context = NULL;
        status = context_for(contexts, provider_find(name, length), options, &context);
        bool has_some = contexts->count > 0 || contexts->delegate;
        bool has_others = has_some || list[strspn(list, ", ")] != '\0';
        if (status == TENON_OK) {
            TRY(add_context(contexts, context));
        } else if (status == TENON_ERROR_UNAVAILABLE && has_others &&
                   (!options->strict || has_some)) {
            log_message(TENON_LOG_WARNING, "%s; skipping it", tenon_last_error());
        } else {
            return status;
        }
    }
    return contexts->count > 0 || contexts->delegate ? TENON_OK : status;
}

// The first real GPU, and the CPU. Never a delegate, which may take minutes to build.
static Status open_best(Contexts *contexts, const tenon_session_options *options) {
    for (size_t index = 0; provider_at(index); index++) {
        const Provider *provider = provider_at(index);
        if (provider->delegate || (!provider->is_host && contexts->count > 0)) {
            continue;
        }
        Context *context = NULL;
        Status status = context_for(contexts, provider, options, &context);
        if (status == TENON_ERROR_UNAVAILABLE) {
            log_message(TENON_LOG_INFO, "%s", tenon_last_error());
        } else if (status != TENON_OK) {
            return status;
        } else if (context->device->is_software) {
            log_message(TENON_LOG_INFO,
                        "provider %s has only a software adapter, so it is left out",
                        provider->name);
            context_release(context);
        } else {
            TRY(add_context(contexts, context));
        }
    }
    return TENON_OK;
}

Status contexts_open(Contexts *contexts, const tenon_session_options *options) {
    for (size_t index = 0; index < options->context_count; index++) {
        if (!options->contexts || !options->contexts[index]) {
            return fail(TENON_ERROR_ARGUMENT, "context %zu of the session's options is null",
                        index);
        }
        TRY(context_check_own(options->contexts[index]));
    }
    if (options->providers) {
        TRY(open_listed(contexts, options));
    } else if (options->context_count == 0) {
        TRY(open_best(contexts, options));
    }
    for (size_t index = 0; index < options->context_count && !options->providers; index++) {
        context_retain(options->contexts[index]);
        TRY(add_context(contexts, options->contexts[index]));
    }
    if (contexts->delegate) {
        int listed = contexts->count;
        context_retain(contexts->delegate->base);
        TRY(add_context(contexts, contexts->delegate->base));
        contexts->hides_base = contexts->count > listed;
    }
    return context_for(contexts, provider_find("cpu", strlen("cpu")), options, &contexts->host);
}

void contexts_close(Contexts *contexts) {
    context_release(contexts->delegate);
    for (int index = 0; index < contexts->count; index++) {
        buffer_pool_close(contexts->pools[index]);
        context_release(contexts->items[index]);
    }
    context_release(contexts->host);
}

Target contexts_target(const Contexts *contexts, bool is_strict) {
    Target target = {.device_count = contexts->count,
                     .host = contexts->host->device,
                     .hides_base = contexts->hides_base,
                     .is_strict = is_strict};
    for (int index = 0; index < contexts->count; index++) {
        target.devices[index] = contexts->items[index]->device;
        if (contexts->delegate && contexts->delegate->base == contexts->items[index]) {
            target.delegate = contexts->delegate->device;
            target.delegate_base = index;
        }
    }
    return target;
}
