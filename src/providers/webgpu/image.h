// Images: rectangles of a host's textures, which kernels of their own turn into tensors and back.
#ifndef TENON_PROVIDERS_WEBGPU_IMAGE_H
#define TENON_PROVIDERS_WEBGPU_IMAGE_H

#include "providers/webgpu/stream.h"

void image_free(WebDevice *device, Image *image);
size_t image_bytes(const Memory *memory); // as a dense tensor

// Whether its textures' formats and usages allow it to be read, or written.
Status image_check(const Memory *memory, bool is_written);
Status image_check_usable(const Image *image); // see memory_check_usable

// Gives the stream the scratch buffers that writing needs, ahead of a run's first command.
Status image_reserve(Stream *stream, const Memory *image);

// `dense` may lie in pages.
Status image_read(Stream *stream, Memory *image, Memory *dense);
Status image_write(Stream *stream, Memory *dense, Memory *image);

#endif
