// The provider that runs every primitive, in every type, on the host's own cores.
#ifndef TENON_PROVIDERS_CPU_CPU_H
#define TENON_PROVIDERS_CPU_CPU_H

#include "backend/provider.h"

extern const Provider cpu_provider;

#endif
