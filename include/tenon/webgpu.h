/* Tenon on a host's WebGPU device, with its buffers, textures and command encoders.
 *
 * The handles are those of the standard webgpu.h, which this header does not need: a
 * `struct WGPUDeviceImpl *` is a WGPUDevice. docs/embedding.md shows the calls in use.
 */
#ifndef TENON_WEBGPU_H
#define TENON_WEBGPU_H

#include "tenon/tenon.h"

#ifdef __cplusplus
extern "C" {
#endif

struct WGPUAdapterImpl;
struct WGPUBufferImpl;
struct WGPUCommandEncoderImpl;
struct WGPUDeviceImpl;
struct WGPUInstanceImpl;
struct WGPUQueueImpl;
struct WGPUTextureImpl;

/* ---- Devices -------------------------------------------------------------------------------- */

/* What makes Tenon faster or lets it profile. Ask for as much of it as the adapter has. A device
 * with no features and the default limits works too. */
typedef struct tenon_webgpu_wishes {
    size_t size;
    const uint32_t *features; /* WGPUFeatureName values; some are wgpu-native's own */
    size_t feature_count;
    uint32_t max_storage_buffers_per_shader_stage;
    uint32_t max_compute_workgroup_storage_size;
    uint64_t max_storage_buffer_binding_size;
    uint64_t max_buffer_size;
} tenon_webgpu_wishes;

TENON_API tenon_status tenon_webgpu_get_wishes(tenon_webgpu_wishes *wishes);

typedef void (*tenon_webgpu_function)(void);

typedef struct tenon_webgpu_device {
    size_t size;
    struct WGPUInstanceImpl *instance;
    struct WGPUAdapterImpl *adapter;
    struct WGPUDeviceImpl *device;
    struct WGPUQueueImpl *queue;
    /* Gives the function with a name such as "wgpuDeviceCreateBuffer", from the implementation
     * that made the handles, or NULL if it has none. Only the import calls it. */
    tenon_webgpu_function (*lookup)(void *user, const char *name);
    void *user;
} tenon_webgpu_device;

/* A context on the host's device, to list in tenon_session_options.contexts. It adds one reference
 * to each handle and gives it back at the end. The device's callbacks stay the host's. */
TENON_API tenon_status tenon_webgpu_import(const tenon_webgpu_device *device,
                                           const tenon_context_options *options,
                                           tenon_context **context);

/* The handles of a WebGPU context, with no reference added. A default context is on Tenon's plug-in
 * where there is one, and then this call and all below refuse it. They take an imported context,
 * one from tenon_context_create, and any with the setting webgpu.implementation=native. */
TENON_API tenon_status tenon_webgpu_get_device(tenon_context *context, tenon_webgpu_device *device);

/* ---- Buffers and textures ------------------------------------------------------------------- */

/* Dense, row-major elements in a buffer. It needs the usage Storage; also CopySrc to be read by
 * the host or by another provider, and CopyDst to be written by one. */
typedef struct tenon_webgpu_buffer {
    size_t size;
    struct WGPUBufferImpl *buffer;
    uint64_t offset; /* a multiple of the device's minStorageBufferOffsetAlignment */
    uint64_t bytes;  /* at least the tensor's, rounded up to 4; 0 for the rest of the buffer */
} tenon_webgpu_buffer;

/* A tensor over a host's buffer, as an input or an output. It holds a reference to the buffer,
 * and a run fails if that is mapped or destroyed. Keep the tensor between runs: its bind groups go
 * with it. */
TENON_API tenon_status tenon_webgpu_wrap_buffer(tenon_context *context,
                                                const tenon_webgpu_buffer *buffer, tenon_type type,
                                                const int64_t *shape, size_t rank,
                                                tenon_tensor **tensor);

/* Where a tensor on a WebGPU device lies, with no reference added. Once the tensor is released,
 * later runs may write there. */
TENON_API tenon_status tenon_webgpu_get_buffer(const tenon_tensor *tensor,
                                               tenon_webgpu_buffer *buffer);

/* The same for any tensor in a buffer, also a cache with gaps to grow into, which the call above
 * refuses. Its bytes lie in `count` stretches of `buffer->bytes`, each `pitch` after the last. */
TENON_API tenon_status tenon_webgpu_get_stretches(const tenon_tensor *tensor,
                                                  tenon_webgpu_buffer *buffer, uint64_t *count,
                                                  uint64_t *pitch);

typedef enum tenon_webgpu_filter {
    TENON_WEBGPU_BILINEAR = 0,
    TENON_WEBGPU_NEAREST = 1,
    TENON_WEBGPU_ANTIALIASED = 2 /* bilinear, but wider when it shrinks, so that all pixels count */
} tenon_webgpu_filter;

/* How a rectangle is resized to a tensor of another aspect ratio. */
typedef enum tenon_webgpu_fit {
    TENON_WEBGPU_STRETCH = 0,
    TENON_WEBGPU_LETTERBOX = 1,         /* it keeps its ratio, between two bars */
    TENON_WEBGPU_LETTERBOX_TOP_LEFT = 2 /* the same, with one bar below it or to its right */
} tenon_webgpu_fit;

/* The matrix between a video's Y, Cb and Cr, and its red, green and blue. */
typedef enum tenon_webgpu_matrix {
    TENON_WEBGPU_BT709 = 0,
    TENON_WEBGPU_BT601 = 1,
    TENON_WEBGPU_BT2020 = 2 /* with non-constant luminance */
} tenon_webgpu_matrix;

/* Where a chroma sample lies among its four pixels. */
typedef enum tenon_webgpu_siting {
    TENON_WEBGPU_CHROMA_LEFT = 0,    /* between the left two, as is usual in H.264 and HEVC */
    TENON_WEBGPU_CHROMA_CENTER = 1,  /* as in JPEG */
    TENON_WEBGPU_CHROMA_TOP_LEFT = 2 /* as is usual with BT.2020 */
} tenon_webgpu_siting;

/* A rectangle of a 2D texture, seen as an image tensor:
 *
 *     element = (texel - mean) * scale
 *
 * A texel is as a shader reads it: from 0 to 1 in the unorm formats and in video, and a whole
 * number in the uint formats. docs/textures.md lists the formats. An input needs the usage
 * TextureBinding. An output needs StorageBinding, RenderAttachment or CopyDst; the rest of its
 * texture is left as it is, and channels that the tensor lacks become 0, or 1 for alpha. */
typedef struct tenon_webgpu_texture {
    size_t size;
    struct WGPUTextureImpl *texture;
    uint32_t mip_level;
    uint32_t layer; /* of the batch's first image */
    uint32_t x;     /* the rectangle, which is resized to or from the tensor's height and width */
    uint32_t y;
    uint32_t width; /* 0 for as far as the texture goes */
    uint32_t height;
    /* A letter from "rgba" for each of the tensor's channels, such as "bgr", or "y" alone for
     * grey. NULL is the first letters of "rgba". Swapped formats need no swapping here. */
    const char *channels;
    bool channels_last; /* the shape ends in [height, width, channels], not [channels, ...] */
    bool linear;        /* for an sRGB format: texels are linear light, not the stored values */
    tenon_webgpu_filter filter;
    float mean[4];  /* for each of the tensor's channels */
    float scale[4]; /* 0 stands for 1 */

    /* With this, the image is video: `texture` has its luma, and this its chroma at half the width
     * and height, rounded up. NV12 is r8unorm and rg8unorm. P010 is r16unorm and rg16unorm, or
     * r16uint and rg16uint. The texel is then red, green and blue, and the channel "y" the luma. */
    struct WGPUTextureImpl *chroma;
    tenon_webgpu_matrix matrix;
    tenon_webgpu_siting siting;

    /* An input's bars hold `fill`. An output's are dropped, and the rest fills the rectangle. */
    tenon_webgpu_fit fit;
    float fill[4]; /* a texel's value, for each of the tensor's channels */

    bool full_range; /* of video: 0 to 255, not 16 to 235, or their like in 10 bits */
    bool flip_x;     /* the tensor's first column is the rectangle's last */
    bool flip_y;
    bool keep_alpha; /* writing leaves the texture's alpha alone; that needs RenderAttachment */
} tenon_webgpu_texture;

/* A tensor over a host's texture, as an input or an output. Its type is float32, float16 or uint8.
 * Its shape is [height, width] for one channel, or ends in [channels, height, width]. Any axes
 * before those are a batch, with an image in each layer. As with a buffer, keep it between runs.
 * It may be both an input of a run and that run's only output. */
TENON_API tenon_status tenon_webgpu_wrap_texture(tenon_context *context,
                                                 const tenon_webgpu_texture *texture,
                                                 tenon_type type, const int64_t *shape, size_t rank,
                                                 tenon_tensor **tensor);

/* Maps a detector's boxes, in place, from the pixels of a tensor that the call above made to those
 * of its texture, and clips them to the rectangle. Each box starts with its left, top, right and
 * bottom, and is `stride` floats after the last. */
TENON_API tenon_status tenon_webgpu_map_boxes(const tenon_tensor *tensor, float *boxes,
                                              size_t count, size_t stride);

/* ---- Recording ------------------------------------------------------------------------------ */

/* Like tenon_run_start, but the commands go into `encoder`, which must have no pass open, and
 * nothing waits for the device. The session's first WebGPU context must run the whole model, with
 * no read-back midway. A call that is refused, for that or for its tensors, records nothing. Only
 * when memory runs out or the device fails may a part of the commands stay behind. Outputs on the
 * device can be had at once from tenon_run_output, for the host's later commands.
 *
 * After submitting, call tenon_webgpu_submitted; then poll the run, or just release it. If the
 * commands are thrown away instead, only release it. Until either, keep the run: it holds the
 * memory that the commands write. */
TENON_API tenon_status tenon_webgpu_record(tenon_session *session,
                                           struct WGPUCommandEncoderImpl *encoder,
                                           const tenon_run_options *options, tenon_run **run);

TENON_API tenon_status tenon_webgpu_submitted(tenon_run *run);

#ifdef __cplusplus
}
#endif

#endif
