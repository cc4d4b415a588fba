// The WebGPU provider, as the runtime sees it.
#ifndef TENON_PROVIDERS_WEBGPU_PROVIDER_H
#define TENON_PROVIDERS_WEBGPU_PROVIDER_H

#include "backend/provider.h"
#include "tenon/webgpu.h"

extern const Provider webgpu_provider;

// `host` is a tenon_webgpu_device, or NULL to open a device of our own.
Status webgpu_open(const void *host, const char *settings, Pool *pool, Device **device);

// For a default context, whose device is the plug-in's where there is one.
Status webgpu_open_default(const void *unused, const char *settings, Pool *pool, Device **device);

tenon_webgpu_wishes webgpu_wishes(void);
tenon_webgpu_device webgpu_handles(const Device *device);

Status webgpu_wrap_buffer(Device *device, const tenon_webgpu_buffer *buffer, size_t bytes,
                          Memory **memory);
Status webgpu_wrap_texture(Device *device, const tenon_webgpu_texture *texture, Type type,
                           const Shape *shape, Memory **memory);
Status webgpu_locate(const Memory *memory, tenon_webgpu_buffer *buffer);

#endif
