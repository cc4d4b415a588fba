// A GPU context in the child of a fork. Its driver's threads have stayed in the parent, so any call
// of the device could hang, even one that frees something.
#ifndef TENON_RUNTIME_INHERITED_H
#define TENON_RUNTIME_INHERITED_H

#include "runtime/context.h"

// Gives the context a provider that refuses all work and frees nothing.
void context_disown_device(void *user); // a ForkWatcher's callback, given the Context

// Fails for a context whose device has been disowned. NULL, which stands for the host, passes.
Status context_check_own(const Context *context);

#endif
