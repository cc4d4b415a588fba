// Kernel times, from timestamp queries.
#include "providers/webgpu/stream.h"

_Static_assert(sizeof(KernelTime) == 2 * sizeof(uint64_t),
               "a pair of queries is resolved into one");

Status timing_begin(Stream *stream) {
    if (!stream->queries) {
        TRY(gpu_queries_create(stream->device->gpu, 2 * KERNELS_PER_QUERY_SET, &stream->queries));
    }
    stream->first_tick_ns = stream->first_tick_ns ? stream->first_tick_ns : clock_ns();
    return memory_reserve(stream->device, "tenon times", GPU_QUERY_RESOLVE | GPU_COPY_FROM,
                          KERNELS_PER_QUERY_SET * sizeof(KernelTime), &stream->ticks);
}

Status timing_collect(Stream *stream, KernelTime *times, int count) {
    if (!LIST_PUSH(&stream->arena, &stream->stamps, (Stamps){times, count})) {
        return fail_memory();
    }
    gpu_resolve(stream_encoder(stream), stream->queries, 2 * (uint32_t)count,
                stream->ticks->binding.buffer);
    return staging_download(stream, stream->ticks, times, (size_t)count * sizeof *times);
}

// WebGPU does not relate its clock to the host's, so the run's first tick is taken to be the moment
// at which its first kernel was encoded.
static uint64_t nanoseconds(const Stream *stream, uint64_t tick) {
    double ticks = tick > stream->first_tick ? (double)(tick - stream->first_tick) : 0;
    return stream->first_tick_ns + (uint64_t)(ticks * gpu_info(stream->device->gpu)->tick_ns);
}

void timing_finish(Stream *stream) {
    for (int index = 0; index < stream->stamps.count; index++) {
        const Stamps *stamps = &stream->stamps.items[index];
        stream->first_tick = stream->first_tick ? stream->first_tick : stamps->times[0].start_ns;
        for (KernelTime *time = stamps->times; time < stamps->times + stamps->count; time++) {
            uint64_t end = time->end_ns > time->start_ns ? time->end_ns : time->start_ns;
            *time = (KernelTime){nanoseconds(stream, time->start_ns), nanoseconds(stream, end)};
        }
    }
    stream->stamps.count = 0;
}
