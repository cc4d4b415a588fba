// A context: one provider on one device, counted.
#ifndef TENON_RUNTIME_CONTEXT_H
#define TENON_RUNTIME_CONTEXT_H

#include "backend/provider.h"
#include "base/os/fork.h"

typedef tenon_context Context;

struct tenon_context {
    Device *device;
    const Provider *provider;
    Pool *pool;
    int references; // under the lock of the list of defaults
    Hash key;       // of a default context: its provider and options
    bool is_kept;   // one of the references is `keep_alive`'s; under the same lock
    Context *next_default;
    _Atomic(Stream *) reader; // kept between the reads of tensors
    Context *base;            // held by a delegate's context, whose tensors are the base's
    ForkWatcher forks;
    Provider stand_in; // for `provider` in the child of a fork; see inherited.h
};

const Provider *provider_at(size_t index);                      // best first; NULL past the last
const Provider *provider_find(const char *name, size_t length); // NULL with the message set

// All `options` here are of this version's size, and never NULL.
Status context_create(const char *provider, const tenon_context_options *options,
                      Context **context);
Status context_default(const char *provider, const tenon_context_options *options,
                       Context **context);
void context_retain(Context *context); // these two take NULL too
void context_release(Context *context);
void contexts_release_kept(bool only_lost); // the default ones that `keep_alive` holds

// A context on a device of the host application's; see DeviceOptions.imported.
Status context_import(const Provider *provider, const tenon_context_options *options,
                      const void *imported, Context **context);

// A delegate's context on `base`, or if that is NULL on its base's default context.
Status context_open_on(const Provider *provider, const tenon_context_options *options,
                       Context *base, Context **context);

#endif
