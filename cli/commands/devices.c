/* `tenon devices`: each provider and its device, or why it is unavailable. */
#include "commands.h"
#include "failure.h"
#include "session.h"
#include "terminal.h"

typedef struct Device {
    const char *provider;
    const char *name;           /* NULL if it is unavailable */
    const char *reason;         /* and why */
    const char *implementation; /* of WebGPU, or NULL */
    Strings capabilities;
    bool is_software;
    bool is_default;
} Device;

static Strings provider_names(const Options *options) {
    if (options->providers) {
        return strings_split(options->providers, ',');
    }
    Strings names = {0};
    while (tenon_provider_name(names.count)) {
        strings_add(&names, tenon_provider_name(names.count));
    }
    return names;
}

/* An unavailable provider is an answer. Only a wrong name or setting is a failure. */
static bool probe(const char *provider, const Options *options, Device *device) {
    tenon_context_options wanted = context_options(options);
    tenon_context *context = NULL;
    tenon_status status = tenon_context_default(provider, &wanted, &context);
    *device = (Device){.provider = provider};
    if (!succeeded(status)) {
        device->reason = failure_message();
        return status != TENON_ERROR_ARGUMENT;
    }
    tenon_context_info info = context_info(context);
    device->name = format("%s", info.device);
    device->implementation = info.implementation ? format("%s", info.implementation) : NULL;
    device->capabilities =
        *info.capabilities ? strings_split(info.capabilities, ',') : (Strings){0};
    device->is_software = info.is_software;
    tenon_context_release(context);
    return true;
}

static void print_device(const Device *device) {
    const char *remark = device->is_software ? " (a software adapter, used only when named)" : "";
    const char *through =
        device->implementation ? format(", through %s", device->implementation) : "";
    const char *offers = "";
    for (size_t i = 0; i < device->capabilities.count; i++) {
        offers = format("%s%s%s", offers, i ? ", " : "; has ", device->capabilities.items[i]);
    }
    say("%-9s %s%s%s%s%s", device->provider, device->name ? device->name : device->reason, through,
        remark, device->is_default ? " (default)" : "", offers);
}

static void write_json(const Device *devices, size_t count) {
    Json *json = stdout_json();
    json_open_object(json, NULL);
    json_open_array(json, "providers");
    for (const Device *device = devices; device < devices + count; device++) {
        json_open_object(json, NULL);
        json_string(json, "provider", device->provider);
        json_bool(json, "available", device->name != NULL);
        json_string(json, "device", device->name);
        json_string(json, "implementation", device->implementation);
        json_bool(json, "software", device->is_software);
        json_bool(json, "default", device->is_default);
        json_open_array(json, "capabilities");
        for (size_t i = 0; i < device->capabilities.count; i++) {
            json_string(json, NULL, device->capabilities.items[i]);
        }
        json_close_array(json);
        json_string(json, "reason", device->reason);
        json_close_object(json);
    }
    json_close_array(json);
    json_close_object(json);
}

Verdict command_devices(const Options *options) {
    Strings names = provider_names(options);
    Device *devices = allocate_lasting(names.count, sizeof *devices);
    bool seeks_default = !options->providers;
    for (size_t i = 0; i < names.count; i++) {
        Device *device = &devices[i];
        bool is_required = i == 0 && options->strict && options->providers;
        if (!probe(names.items[i], options, device) || (is_required && !device->name)) {
            return VERDICT_FAILED;
        }
        device->is_default = seeks_default && device->name && !device->is_software;
        seeks_default = seeks_default && !device->is_default;
    }
    if (options->json) {
        write_json(devices, names.count);
    } else {
        for (size_t i = 0; i < names.count; i++) {
            print_device(&devices[i]);
        }
    }
    return VERDICT_GOOD;
}
