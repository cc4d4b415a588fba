// The provider for a browser's WebNN. It exists only in the WebAssembly module.
#ifndef TENON_PROVIDERS_WEBNN_WEBNN_PROVIDER_H
#define TENON_PROVIDERS_WEBNN_WEBNN_PROVIDER_H

#include "backend/provider.h"

extern const Provider webnn_provider; // it imports a WebnnHost

typedef struct MlContext MlContext; // JavaScript's, as are this provider's memory and programs

typedef struct WebnnHost {
    MlContext *context; // the device closes it, once it has opened
    const char *name;
    size_t tensor_bytes; // the most that one may have
} WebnnHost;

#endif
