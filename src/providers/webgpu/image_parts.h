// What the files that implement image.h share.
#ifndef TENON_PROVIDERS_WEBGPU_IMAGE_PARTS_H
#define TENON_PROVIDERS_WEBGPU_IMAGE_PARTS_H

#include "providers/webgpu/image.h"

enum { MAX_CHANNELS = 4, COLOURS = 3, TILE_SIDE = 16 };

// How a pipeline reaches the texture. The last writes a buffer, which is then copied.
typedef enum Way { WAY_LOAD, WAY_STORE, WAY_DRAW, WAY_COPY } Way;

// What a texel's components hold.
typedef enum Coding { CODING_UNORM, CODING_SRGB, CODING_UINT, CODING_FLOAT, CODING_DEPTH } Coding;

typedef struct TexelFormat {
    char name[14];  // in WGSL, if it can be a storage texture's
    uint8_t coding; // a Coding
    uint8_t components;
    uint8_t bits; // of each component, of which the last has only those that are left
    uint8_t bytes;
} TexelFormat;

extern const TexelFormat texel_formats[GPU_FORMAT_COUNT];

// As in image.wgsl.
typedef struct Uniforms {
    float mean[MAX_CHANNELS];
    float scale[MAX_CHANNELS];
    float fill[MAX_CHANNELS];
    float to_channel[MAX_CHANNELS][MAX_CHANNELS]; // by the texel's component
    float to_component[MAX_CHANNELS][MAX_CHANNELS];
    uint32_t starts[MAX_CHANNELS]; // of each channel in the bound buffer; they may wrap around
    GpuRectangle part;             // the pixels of this pass
    GpuRectangle area;             // in the texture
    GpuRectangle picture;          // in the tensor: all of it but a letterbox's bars

    // Video. A code is the number that a frame stores for Y, Cb or Cr.
    float luma[COLOURS];  // the weights of red, green and blue
    float code_unit;      // one code, as a shader reads it
    float zeros[COLOURS]; // the codes of black
    float largest_code;
    float spans[COLOURS]; // the codes from the least nominal value to the greatest
    float opacity;        // added to the alpha that is written
    float siting[2];      // where the first chroma sample lies, in pixels from the first luma

    uint32_t flips[2];
    uint32_t width; // of the tensor
    uint32_t channels;
    uint32_t step;          // in elements, from a pixel to the next
    uint32_t page_elements; // an element beyond these belongs to another page
    uint32_t row_words;     // of the buffer that is copied to the texture
} Uniforms;

// A texture. Video has one for its luma and one for its chroma, and any other image only one.
typedef struct Plane {
    Memories layers; // a view for each image of the batch
    GpuTextureInfo info;
    GpuRectangle area;
    bool is_chroma;
    Way way_out;
    const GpuPipeline *writer;
} Plane;

// One dispatch or draw.
typedef struct Pass {
    GpuRectangle part;  // of the tensor when reading, and of the plane when writing
    const Plane *plane; // that it writes
    uint32_t layer;     // counted from the batch's first
    uint32_t uniform_offset;
    size_t start;    // a byte of the dense tensor: in the page to bind, or the first to gather
    size_t gathered; // the bytes to gather from each channel, or 0 if a page is bound as it is
} Pass;

typedef LIST(Pass) Passes;

struct Image {
    Uniforms uniforms; // what all passes share
    Type type;
    uint32_t height; // of the tensor
    uint32_t batch;
    tenon_webgpu_filter filter;
    bool is_linear;
    bool is_grey;
    bool keeps_alpha;
    Plane planes[2];
    int plane_count;
    const GpuPipeline *reader; // NULL where a texture's usage does not allow it
    const char *refusal;       // why it cannot be written, or NULL

    Arena arena;
    Passes reads;
    Passes writes;
    Memory *constants; // the uniforms of each pass
    size_t band_bytes; // the most that a pass needs of the stream's `band` and `texels`
    size_t texel_bytes;
};

// The uniforms, the tensor, and the textures. A render target is not bound.
static inline int image_binding_count(const Image *image, Way way) {
    return 2 + (way == WAY_LOAD ? image->plane_count : way != WAY_DRAW);
}

// Fills in the uniforms that turn texels into elements and back (image_colours.c).
Status image_set_colours(Image *image, const tenon_webgpu_texture *texture);

// Chooses the way to each plane, and compiles what the usages allow (image_pipelines.c).
Status image_get_pipelines(WebDevice *device, Image *image);

// Cuts reading and writing into passes that fit the device's bindings (image_passes.c).
Status image_plan_passes(WebDevice *device, Image *image);

#endif
