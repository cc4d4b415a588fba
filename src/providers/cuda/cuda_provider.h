// The CUDA provider, as the runtime sees it.
#ifndef TENON_PROVIDERS_CUDA_PROVIDER_H
#define TENON_PROVIDERS_CUDA_PROVIDER_H

#include "backend/cuda_interop.h"
#include "backend/provider.h"
#include "tenon/cuda.h"

extern const Provider cuda_provider; // it imports a tenon_cuda_device
extern const CudaInterop cuda_interop;

tenon_cuda_device cuda_handles(const Device *device);
Status cuda_synchronize(Device *device);
Status cuda_wrap(Device *device, void *pointer, size_t bytes, Memory **memory);
void *cuda_locate(const Memory *memory);

#endif
