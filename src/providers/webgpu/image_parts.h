// What the files that implement image.h share.
#ifndef TENON_PROVIDERS_WEBGPU_IMAGE_PARTS_H
#define TENON_PROVIDERS_WEBGPU_IMAGE_PARTS_H

#include "providers/webgpu/image.h"

enum { MAX_CHANNELS = 4, TILE_SIDE = 16 };

// How a pipeline reaches the texture. The last writes a buffer, which is then copied.
typedef enum Way { WAY_LOAD, WAY_STORE, WAY_DRAW, WAY_COPY } Way;

// As in image.wgsl.
typedef struct Uniforms {
    float mean[MAX_CHANNELS];
    float scale[MAX_CHANNELS];
    float to_channel[MAX_CHANNELS][MAX_CHANNELS]; // by the texel's component
    float to_component[MAX_CHANNELS][MAX_CHANNELS];
    uint32_t starts[MAX_CHANNELS]; // of each channel in the bound buffer; they may wrap around
    GpuRectangle part;             // the pixels of this pass
    GpuRectangle area;
    uint32_t width; // of the tensor
    uint32_t height;
    uint32_t channels;
    uint32_t step;          // in elements, from a pixel to the next
    uint32_t page_elements; // an element beyond these belongs to another page
    uint32_t row_words;     // of the buffer that is copied to the texture
    float opacity;          // added to the alpha that is written
} Uniforms;

// One dispatch or draw.
typedef struct Pass {
    GpuRectangle part; // of the tensor when reading, and of the texture when writing
    uint32_t uniform_offset;
    size_t start;    // a byte of the dense tensor: in the page to bind, or the first to gather
    size_t gathered; // the bytes to gather from each channel, or 0 if a page is bound as it is
} Pass;

typedef LIST(Pass) Passes;

struct Image {
    Uniforms uniforms; // what all passes share
    Type type;
    bool is_antialiased;
    Way way_out;
    const GpuPipeline *reader; // NULL where the texture's usage does not allow it
    const GpuPipeline *writer;
    const char *refusal; // why it cannot be written, or NULL

    Arena arena;
    Passes reads;
    Passes writes;
    Memory *constants; // the uniforms of each pass
    size_t band_bytes; // the most that a pass needs of the stream's `band` and `texels`
    size_t texel_bytes;
};

// A render target is not bound.
static inline int image_binding_count(Way way) {
    return way == WAY_DRAW ? 2 : 3;
}

// Cuts reading and writing into passes that fit the device's bindings (image_passes.c).
Status image_plan_passes(WebDevice *device, Image *image);

#endif
