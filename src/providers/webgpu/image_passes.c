// Plans and encodes the passes between a texture and a dense tensor, which may lie in pages.
//
// Reading takes a pass for each page, which writes only that page's elements. Writing takes a pass
// for each band of the texture's rows. If the tensor's rows for a band lie in several pages, they
// are first gathered into one buffer.
#include "providers/webgpu/image_parts.h"

// The bytes from one pass's uniforms to the next's.
enum { UNIFORM_SLOT = WEBGPU_ALIGNMENT };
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
    return row_bytes(image) * image->uniforms.height;
}

size_t image_bytes(const Memory *memory) {
    return strip_bytes(memory->image) * strip_count(memory->image);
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
    slot.uniforms.page_elements = (uint32_t)(planner->page_bytes / element_bytes(image));
    for (uint32_t channel = 0; channel < image->uniforms.channels; channel++) {
        uint32_t strip = channel / image->uniforms.step;
        size_t skipped = strip * strip_bytes(image);
        int64_t start = (int64_t)skipped - (int64_t)(pass.start - pass.start % planner->page_bytes);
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
static Status plan_reads(Planner *planner) {
    Image *image = planner->image;
    size_t strip = strip_bytes(image);
    size_t end = strip * strip_count(image);
    for (size_t start = 0, next = 0; start < end; start = next) {
        next = end - start > planner->page_bytes ? start + planner->page_bytes : end;
        Pass pass = {{0, 0, image->uniforms.width, image->uniforms.height}, .start = start};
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

// The tensor's rows that a part of the texture may depend on, with one to spare for rounding.
static RowRange rows_needed(const Image *image, GpuRectangle part) {
    int64_t source = image->uniforms.height;
    int64_t resized = image->uniforms.area.height;
    int64_t first = part.y - image->uniforms.area.y;
    int64_t reach = (image->is_antialiased ? ceil_div(source, resized) : 1) + 1;
    return (RowRange){
        (uint32_t)max_i64(first * source / resized - reach, 0),
        (uint32_t)min_i64(ceil_div((first + part.height) * source, resized) + reach, source)};
}

// Halves the band until its rows of the tensor, and its texels, each fit in a binding.
static Status plan_band(Planner *planner, GpuRectangle part) {
    Image *image = planner->image;
    RowRange rows = rows_needed(image, part);
    Pass pass = {part, .start = rows.first * row_bytes(image)};
    size_t bytes = (rows.end - rows.first) * row_bytes(image);
    size_t last = pass.start + (strip_count(image) - 1) * strip_bytes(image) + bytes - 1;
    pass.gathered = pass.start / planner->page_bytes == last / planner->page_bytes ? 0 : bytes;
    uint64_t band = pass.gathered ? (uint64_t)gathered_pitch(&pass) * strip_count(image) : 0;
    uint64_t texels = image->way_out == WAY_COPY
                          ? (uint64_t)image->uniforms.row_words * WORD_BYTES * part.height
                          : 0;
    if (band <= planner->page_bytes && texels <= planner->page_bytes) {
        image->band_bytes = (size_t)max_i64((int64_t)image->band_bytes, (int64_t)band);
        image->texel_bytes = (size_t)max_i64((int64_t)image->texel_bytes, (int64_t)texels);
        return add_pass(planner, &image->writes, pass, rows.first);
    }
    if (part.height == 1) {
        image->refusal = "one row of the texture needs more than this GPU device can bind";
        return TENON_OK;
    }
    uint32_t half = part.height / 2;
    TRY(plan_band(planner, (GpuRectangle){part.x, part.y, part.width, half}));
    return plan_band(planner,
                     (GpuRectangle){part.x, part.y + half, part.width, part.height - half});
}

static Status plan(WebDevice *device, Planner *planner) {
    Image *image = planner->image;
    TRY(image->reader ? plan_reads(planner) : TENON_OK);
    TRY(image->writer ? plan_band(planner, image->uniforms.area) : TENON_OK);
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
        Memory *memories[] = {how->constants, memory_page(dense, pass->start), image};
        GpuWork work;
        TRY(get_work(stream, how->reader, pass, memories, COUNT_OF(memories), &work));
        gpu_dispatch(stream->encoder, &work, 1, NULL, 0);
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

static Status write_band(Stream *stream, const Pass *pass, Memory *dense, Memory *image) {
    const Image *how = image->image;
    Way way = how->way_out;
    Memory *rows = gather(stream, how, pass, dense);
    Memory *target = way == WAY_COPY ? stream->texels : image;
    Memory *memories[] = {how->constants, way == WAY_DRAW ? rows : target, rows};
    GpuWork work;
    TRY(get_work(stream, how->writer, pass, memories, image_binding_count(way), &work));
    if (way == WAY_DRAW) {
        gpu_draw(stream->encoder, &work, image->binding.texture, pass->part);
    } else {
        gpu_dispatch(stream->encoder, &work, 1, NULL, 0);
    }
    if (way == WAY_COPY) {
        gpu_copy_to_texture(stream->encoder, stream->texels->binding.buffer,
                            how->uniforms.row_words * WORD_BYTES, image->binding.texture,
                            pass->part);
    }
    return TENON_OK;
}

Status image_write(Stream *stream, Memory *dense, Memory *image) {
    const Passes *writes = &image->image->writes;
    TRY(image_reserve(stream, image));
    for (int index = 0; index < writes->count; index++) {
        TRY(write_band(stream, &writes->items[index], dense, image));
    }
    return TENON_OK;
}
