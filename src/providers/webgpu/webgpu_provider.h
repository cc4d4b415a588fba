// The WebGPU provider, as the runtime sees it.
#ifndef TENON_PROVIDERS_WEBGPU_PROVIDER_H
#define TENON_PROVIDERS_WEBGPU_PROVIDER_H

#include "backend/provider.h"
#include "tenon/webgpu.h"

extern const Provider webgpu_provider; // it imports a tenon_webgpu_device

tenon_webgpu_device webgpu_handles(const Device *device);

Status webgpu_wrap_buffer(Device *device, const tenon_webgpu_buffer *buffer, size_t bytes,
                          Memory **memory);
Status webgpu_wrap_texture(Device *device, const tenon_webgpu_texture *texture, Type type,
                           const Shape *shape, Memory **memory);
void webgpu_map_boxes(const Memory *memory, float *boxes, size_t count,
                      size_t stride); // an image's
Status webgpu_locate(const Memory *memory, size_t bytes, tenon_webgpu_buffer *buffer);

#endif
