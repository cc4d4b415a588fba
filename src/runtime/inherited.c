// The provider that stands in for a GPU's own in the child of a fork.
#include "runtime/inherited.h"

static Status refuse(void) {
    return fail(TENON_ERROR_DEVICE,
                "the GPU was opened before this process was forked, and only the parent can use it "
                "(make a new session here, or start workers with spawn)");
}

static Status refuse_memory(Device *device, size_t bytes, const void *contents, Memory **memory) {
    (void)device, (void)bytes, (void)contents, (void)memory;
    return refuse();
}

static Status refuse_pinned(Device *device, size_t bytes, void **memory) {
    (void)device, (void)bytes, (void)memory;
    return refuse();
}

static Status refuse_stream(Device *device, Stream **stream) {
    (void)device, (void)stream;
    return refuse();
}

static Status refuse_recording(Stream *stream, void *encoder) {
    (void)stream, (void)encoder;
    return refuse();
}

static void leave_device(Device *device) {
    (void)device;
}

static void leave_program(Device *device, Program *program) {
    (void)device, (void)program;
}

static void leave_memory(Device *device, Memory *memory) {
    (void)device, (void)memory;
}

static void leave_pinned(Device *device, void *memory) {
    (void)device, (void)memory;
}

static void leave_stream(Stream *stream) {
    (void)stream;
}

// Nothing is planned or run on such a context, so the calls for those are left out.
static const ProgramCalls program_calls = {.free = leave_program};
static const MemoryCalls memory_calls = {.create = refuse_memory,
                                         .free = leave_memory,
                                         .pinned_create = refuse_pinned,
                                         .pinned_free = leave_pinned};
static const StreamCalls stream_calls = {
    .create = refuse_stream, .free = leave_stream, .abandon = leave_stream};
static const RecordCalls record_calls = {.record = refuse_recording};

void context_disown_device(void *user) {
    Context *context = user;
    context->stand_in = (Provider){.name = context->provider->name,
                                   .close = leave_device,
                                   .program = &program_calls,
                                   .memory = &memory_calls,
                                   .stream = &stream_calls,
                                   .recorder = &record_calls};
    context->provider = &context->stand_in;
    context->device->provider = &context->stand_in;
    context->device->is_lost = true; // so that no new session takes it as a default
}

Status context_check_own(const Context *context) {
    return context && context->provider == &context->stand_in ? refuse() : TENON_OK;
}
