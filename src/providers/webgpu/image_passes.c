// Plans and encodes the passes between a texture and a dense tensor, which may lie in pages.
//
// Each layer is read with a pass for each page, which writes only that page's elements. It is
// written with a pass for each band of each plane's rows. If the tensor's rows for a band lie in
// several pages, they are first gathered into one buffer.
#include "providers/webgpu/image_parts.h"

// The bytes from one pass's uniforms to the next's.
enum { UNIFORM_SLOT = 2 * WEBGPU_ALIGNMENT };
_Static_assert(sizeof(Uniforms) <= UNIFORM_SLOT, "the uniforms have outgrown their slot");

static size_t element_bytes(const Image *image) {
    return type_bytes(image->type, 1);
}

// A planar tensor has a strip of rows for each channel, and one with its channels last only one.
static uint32_t strip_count(const Image *image) {
    return image->uniforms.channels / image->uniforms.step;
}

static size_t row_bytes(const Image *image) {
    return element_bytes(image) * image->uniforms.width * image->uniforms.step;
}

static size_t strip_bytes(const Image *image) {
    return row_bytes(image) * image->height;
}

static size_t layer_bytes(const Image *image) {
    return strip_bytes(image) * strip_count(image);
}

size_t image_bytes(const Memory *memory) {
    return layer_bytes(memory->image) * memory->image->batch;
}

// In the buffer that is copied to the plane.
static uint32_t texel_row_bytes(const Plane *plane) {
    return (uint32_t)round_up((int64_t)plane->area.width * texel_formats[plane->info.format].bytes,
                              WEBGPU_ALIGNMENT);
}

// Copies move whole words, so a gathered strip keeps its place within a word.
static size_t gathered_pitch(const Pass *pass) {
    return (pass->gathered / WORD_BYTES + 2) * WORD_BYTES;
}

// ---- Planning

typedef struct Planner {
    Image *image;
    size_t page_bytes;
    Text uniforms;
} Planner;

// `first_row` is the tensor's row at the pass's `start`, if it gathers.
static Status add_pass(Planner *planner, Passes *passes, Pass pass, uint32_t first_row) {
    Image *image = planner->image;
    union {
        char bytes[UNIFORM_SLOT];
        Uniforms uniforms;
    } slot = {{0}};
    slot.uniforms = image->uniforms;
    slot.uniforms.part = pass.part;
    slot.uniforms.row_words = pass.plane ? texel_row_bytes(pass.plane) / WORD_BYTES : 0;
    slot.uniforms.page_elements = (uint32_t)(planner->page_bytes / element_bytes(image));
    for (uint32_t channel = 0; channel < image->uniforms.channels; channel++) {
        uint32_t strip = channel / image->uniforms.step;
        size_t skipped = strip * strip_bytes(image);
        int64_t start = (int64_t)(pass.layer * layer_bytes(image) + skipped) -
                        (int64_t)(pass.start - pass.start % planner->page_bytes);
        if (pass.gathered) {
            start = (int64_t)(strip * gathered_pitch(&pass) + (pass.start + skipped) % WORD_BYTES) -
                    (int64_t)(first_row * row_bytes(image));
        }
        slot.uniforms.starts[channel] =
            (uint32_t)(start / (int64_t)element_bytes(image)) + channel % image->uniforms.step;
    }
    pass.uniform_offset = (uint32_t)planner->uniforms.length;
    text_append(&planner->uniforms, slot.bytes, sizeof slot);
    return LIST_PUSH(&image->arena, passes, pass) ? TENON_OK : fail_memory();
}

// A page within one strip needs only its own rows, and few pages are not within one.
static Status plan_reads(Planner *planner, uint32_t layer) {
    Image *image = planner->image;
    size_t strip = strip_bytes(image);
    size_t end = (layer + 1) * layer_bytes(image);
    for (size_t start = layer * layer_bytes(image), next = 0; start < end; start = next) {
        size_t room = planner->page_bytes - start % planner->page_bytes;
        next = end - start > room ? start + room : end;
        Pass pass = {{0, 0, image->uniforms.width, image->height}, .layer = layer, .start = start};
        if (start / strip == (next - 1) / strip) {
            pass.part.y = (uint32_t)(start % strip / row_bytes(image));
            pass.part.height = (uint32_t)((next - 1) % strip / row_bytes(image)) + 1 - pass.part.y;
        }
        TRY(add_pass(planner, &image->reads, pass, 0));
    }
    return TENON_OK;
}

typedef struct RowRange {
    uint32_t first;
    uint32_t end;
} RowRange;

// The tensor's rows that a pass's part of its plane may depend on, with one to spare for rounding.
static RowRange rows_needed(const Image *image, const Pass *pass) {
    GpuRectangle picture = image->uniforms.picture;
    int64_t resized = image->uniforms.area.height;
    int64_t first = pass->part.y - pass->plane->area.y;
    int64_t count = pass->part.height;
    if (pass->plane->is_chroma) {
        first = 2 * first - 1;
        count = 2 * count + 1;
    }
    first = image->uniforms.flips[1] ? resized - first - count : first;
    int64_t reach =
        (image->filter == TENON_WEBGPU_ANTIALIASED ? ceil_div(picture.height, resized) : 1) + 1;
    int64_t end = ceil_div((first + count) * picture.height, resized) + reach;
    return (RowRange){picture.y + (uint32_t)max_i64(first * picture.height / resized - reach, 0),
                      picture.y + (uint32_t)min_i64(end, picture.height)};
}

// Halves the band until its rows of the tensor, and its texels, each fit in a binding.
static Status plan_band(Planner *planner, Pass pass) {
    Image *image = planner->image;
    RowRange rows = rows_needed(image, &pass);
    pass.start = pass.layer * layer_bytes(image) + rows.first * row_bytes(image);
    size_t bytes = (rows.end - rows.first) * row_bytes(image);
    size_t last = pass.start + (strip_count(image) - 1) * strip_bytes(image) + bytes - 1;
    pass.gathered = pass.start / planner->page_bytes == last / planner->page_bytes ? 0 : bytes;
    uint64_t band = pass.gathered ? (uint64_t)gathered_pitch(&pass) * strip_count(image) : 0;
    uint64_t texels = pass.plane->way_out == WAY_COPY
                          ? (uint64_t)texel_row_bytes(pass.plane) * pass.part.height
                          : 0;
    if (band <= planner->page_bytes && texels <= planner->page_bytes) {
        image->band_bytes = (size_t)max_i64((int64_t)image->band_bytes, (int64_t)band);
        image->texel_bytes = (size_t)max_i64((int64_t)image->texel_bytes, (int64_t)texels);
        return add_pass(planner, &image->writes, pass, rows.first);
    }
    if (pass.part.height == 1) {
        image->refusal = "a texture needs rows that fit this GPU device's bindings to be written";
        return TENON_OK;
    }
    Pass lower = pass;
    pass.part.height /= 2;
    lower.part.y += pass.part.height;
    lower.part.height -= pass.part.height;
    TRY(plan_band(planner, pass));
    return plan_band(planner, lower);
}

static Status plan(WebDevice *device, Planner *planner) {
    Image *image = planner->image;
    for (uint32_t layer = 0; layer < image->batch; layer++) {
        TRY(image->reader ? plan_reads(planner, layer) : TENON_OK);
        for (int index = 0; index < image->plane_count && !image->refusal; index++) {
            const Plane *plane = &image->planes[index];
            TRY(plan_band(planner, (Pass){plane->area, plane, .layer = layer}));
        }
    }
    TRY(planner->uniforms.failed ? fail_memory() : TENON_OK);
    TRY(memory_make(device, "tenon image", GPU_UNIFORM | GPU_COPY_TO, planner->uniforms.length,
                    &image->constants));
    return gpu_buffer_write(device->gpu, image->constants->binding.buffer, 0,
                            text_string(&planner->uniforms), planner->uniforms.length);
}

Status image_plan_passes(WebDevice *device, Image *image) {
    Planner planner = {.image = image, .page_bytes = device->base.limits.buffer_bytes};
    Status status = plan(device, &planner);
    text_free(&planner.uniforms);
    return status;
}

// ---- Encoding

// A thread for each pixel.
static Status get_work(Stream *stream, const GpuPipeline *pipeline, const Pass *pass,
                       Memory *const *memories, int count, GpuWork *work) {
    *work = (GpuWork){.pipeline = pipeline,
                      .uniform_offset = pass->uniform_offset,
                      .grid = {(uint32_t)ceil_div(pass->part.width, TILE_SIDE),
                               (uint32_t)ceil_div(pass->part.height, TILE_SIDE)}};
    stream->has_commands = true;
    return group_get(stream->device, pipeline, memories, NULL, count, 0, UNIFORM_SLOT,
                     &work->group);
}

Status image_read(Stream *stream, Memory *image, Memory *dense) {
    const Image *how = image->image;
    for (int index = 0; index < how->reads.count; index++) {
        const Pass *pass = &how->reads.items[index];
        Memory *memories[] = {how->constants, memory_page(dense, pass->start),
                              how->planes[0].layers.items[pass->layer],
                              how->planes[how->plane_count - 1].layers.items[pass->layer]};
        GpuWork work;
        TRY(get_work(stream, how->reader, pass, memories, image_binding_count(how, WAY_LOAD),
                     &work));
        gpu_dispatch(stream_encoder(stream), &work, 1, NULL, 0);
    }
    return TENON_OK;
}

Status image_reserve(Stream *stream, const Memory *image) {
    const Image *how = image->image;
    if (how->band_bytes) {
        TRY(memory_reserve(stream->device, "tenon band", GPU_STORAGE | GPU_COPY_TO, how->band_bytes,
                           &stream->band));
    }
    return how->texel_bytes
               ? memory_reserve(stream->device, "tenon texels", GPU_STORAGE | GPU_COPY_FROM,
                                how->texel_bytes, &stream->texels)
               : TENON_OK;
}

// The buffer that holds a pass's rows of the tensor.
static Memory *gather(Stream *stream, const Image *how, const Pass *pass, Memory *dense) {
    if (!pass->gathered) {
        return memory_page(dense, pass->start);
    }
    for (uint32_t strip = 0; strip < strip_count(how); strip++) {
        size_t start = pass->start + strip * strip_bytes(how);
        stream_encode_copy(stream, stream->band, strip * gathered_pitch(pass), dense,
                           start - start % WORD_BYTES, pass->gathered + start % WORD_BYTES);
    }
    return stream->band;
}

static Status write_band(Stream *stream, const Image *how, const Pass *pass, Memory *dense) {
    const Plane *plane = pass->plane;
    Way way = plane->way_out;
    Memory *view = plane->layers.items[pass->layer];
    Memory *rows = gather(stream, how, pass, dense);
    Memory *target = way == WAY_COPY ? stream->texels : view;
    Memory *memories[] = {how->constants, way == WAY_DRAW ? rows : target, rows};
    GpuWork work;
    TRY(get_work(stream, plane->writer, pass, memories, image_binding_count(how, way), &work));
    if (way == WAY_DRAW) {
        gpu_draw(stream_encoder(stream), &work, view->binding.texture, pass->part);
    } else {
        gpu_dispatch(stream_encoder(stream), &work, 1, NULL, 0);
    }
    if (way == WAY_COPY) {
        gpu_copy_to_texture(stream_encoder(stream), stream->texels->binding.buffer,
                            texel_row_bytes(plane), view->binding.texture, pass->part);
    }
    return TENON_OK;
}

Status image_write(Stream *stream, Memory *dense, Memory *image) {
    const Passes *writes = &image->image->writes;
    TRY(image_reserve(stream, image));
    for (int index = 0; index < writes->count; index++) {
        TRY(write_band(stream, image->image, &writes->items[index], dense));
    }
    return TENON_OK;
}
