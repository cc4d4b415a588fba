// Providers, and the contexts made from them.
#include "runtime/context.h"

#include "api/options.h"

const char *tenon_provider_name(size_t index) {
    return provider_at(index) ? provider_at(index)->name : NULL;
}

tenon_status tenon_context_create(const char *provider, const tenon_context_options *options,
                                  tenon_context **context) {
    REQUIRE(provider && context);
    *context = NULL;
    tenon_context_options ours;
    TRY(sized_read(&ours, sizeof ours, options));
    return context_create(provider, &ours, context);
}

tenon_status tenon_context_default(const char *provider, const tenon_context_options *options,
                                   tenon_context **context) {
    REQUIRE(provider && context);
    *context = NULL;
    tenon_context_options ours;
    TRY(sized_read(&ours, sizeof ours, options));
    return context_default(provider, &ours, context);
}

void tenon_context_retain(tenon_context *context) {
    context_retain(context);
}

void tenon_context_release(tenon_context *context) {
    context_release(context);
}

void tenon_release_kept_contexts(void) {
    contexts_release_kept(false);
}

tenon_status tenon_context_get_info(tenon_context *context, tenon_context_info *info) {
    REQUIRE(context && info);
    tenon_context_info ours = {.provider = context->provider->name,
                               .device = context->device->name,
                               .is_software = context->device->is_software,
                               .capabilities = context->device->capability_text};
    if (context->provider->describe) {
        context->provider->describe(context->device, &ours);
    }
    return sized_write(info, &ours, sizeof ours);
}
