// Turns a session's list of providers into contexts.
#include "base/text.h"
#include "runtime/inherited.h"
#include "api/options.h"
#include "runtime/session.h"

// Takes over the caller's reference.
static Status add_delegate(Session *session, Context *context) {
    if (session->delegate == context) {
        tenon_context_release(context);
        return TENON_OK;
    }
    if (session->delegate || session->context_count > 0) {
        error_set("provider %s takes its nodes before the others do, so it must be listed first",
                  context->provider->name);
        tenon_context_release(context);
        return TENON_ERROR_ARGUMENT;
    }
    session->delegate = context;
    return TENON_OK;
}

// So does this.
static Status add_context(Session *session, Context *context) {
    if (context->base) {
        return add_delegate(session, context);
    }
    for (int index = 0; index < session->context_count; index++) {
        if (session->contexts[index] == context) {
            tenon_context_release(context);
            return TENON_OK;
        }
    }
    if (session->context_count == MAX_DEVICES) {
        tenon_context_release(context);
        return fail(TENON_ERROR_ARGUMENT, "a session has at most %d contexts", MAX_DEVICES);
    }
    int index = session->context_count++;
    session->contexts[index] = context;
    if (!context->provider->is_host) {
        session->buffer_pools[index] = buffer_pool_create(context);
        return session->buffer_pools[index] ? TENON_OK : fail_memory();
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

static Status context_for(const Session *session, const Provider *provider,
                          const tenon_session_options *options, Context **context) {
    Context *base = session->delegate ? session->delegate->base : NULL;
    *context = base && base->provider == provider ? base : given_context(options, provider->name);
    if (*context) {
        tenon_context_retain(*context);
        return TENON_OK;
    }
    if (provider->base_name) {
        return context_open_on(provider, options->context_options,
                               given_context(options, provider->base_name), true, context);
    }
    return tenon_context_default(provider->name, options->context_options, context);
}

static Status open_listed(Session *session, const tenon_session_options *options) {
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
        status = context_for(session, provider_find(name, length), options, &context);
        bool has_some = session->context_count > 0 || session->delegate;
        bool has_others = has_some || list[strspn(list, ", ")] != '\0';
        if (status == TENON_OK) {
            TRY(add_context(session, context));
        } else if (status == TENON_ERROR_UNAVAILABLE && has_others &&
                   (!options->strict || has_some)) {
            log_message(TENON_LOG_WARNING, "%s; skipping it", tenon_last_error());
        } else {
            return status;
        }
    }
    return session->context_count > 0 || session->delegate ? TENON_OK : status;
}

// The first real GPU, and the CPU. Never a delegate, which may take minutes to build.
static Status open_best(Session *session, const tenon_session_options *options) {
    for (size_t index = 0; tenon_provider_name(index); index++) {
        const char *name = tenon_provider_name(index);
        const Provider *provider = provider_find(name, strlen(name));
        if (provider->base_name || (!provider->is_host && session->context_count > 0)) {
            continue;
        }
        Context *context = NULL;
        Status status = context_for(session, provider, options, &context);
        if (status == TENON_ERROR_UNAVAILABLE) {
            log_message(TENON_LOG_INFO, "%s", tenon_last_error());
        } else if (status != TENON_OK) {
            return status;
        } else if (context->device->is_software) {
            log_message(TENON_LOG_INFO,
                        "provider %s has only a software adapter, so it is left out", name);
            tenon_context_release(context);
        } else {
            TRY(add_context(session, context));
        }
    }
    return TENON_OK;
}

Status session_open_contexts(Session *session, const tenon_session_options *options) {
    for (size_t index = 0; index < options->context_count; index++) {
        if (!options->contexts || !options->contexts[index]) {
            return fail(TENON_ERROR_ARGUMENT, "context %zu of the session's options is null",
                        index);
        }
        TRY(context_check_own(options->contexts[index]));
    }
    if (options->providers) {
        TRY(open_listed(session, options));
    } else if (options->context_count == 0) {
        TRY(open_best(session, options));
    }
    for (size_t index = 0; index < options->context_count && !options->providers; index++) {
        tenon_context_retain(options->contexts[index]);
        TRY(add_context(session, options->contexts[index]));
    }
    if (session->delegate) {
        int listed = session->context_count;
        tenon_context_retain(session->delegate->base);
        TRY(add_context(session, session->delegate->base));
        session->hides_base = session->context_count > listed;
    }
    return context_for(session, provider_find("cpu", strlen("cpu")), options, &session->host);
}
