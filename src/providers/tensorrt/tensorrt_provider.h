// The TensorRT provider, as the runtime sees it.
#ifndef TENON_PROVIDERS_TENSORRT_PROVIDER_H
#define TENON_PROVIDERS_TENSORRT_PROVIDER_H

#include "backend/provider.h"

extern const Provider tensorrt_provider;

#endif
