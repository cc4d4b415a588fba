// Load, plan and run on the CPU. The input is a model with more fields, which ONNX readers skip.
#include "fuzz.h"

#include <stdlib.h>

#include "onnx/wire.h"
#include "providers/cpu/cpu.h"
#include "runtime/context.h"

enum {
    FIELD_VALUE = 100,   // one for each of the model's inputs, and then again for each further run
    FIELD_FAILING = 101, // the number of an allocation that is to fail
    MEMORY_LIMIT = 8 << 20,
    LOOP_LIMIT = 40,
    MOST_RUNS = 4,
    MOST_STEPS = 1 << 22
};

// ---- A model may ask for hours of arithmetic on little memory, which is no fault.

static double count_of(const Shape *shape) {
    return (double)shape_count(shape);
}

// Roughly, and never far too few.
static double steps_of(const Kernel *kernel) {
    double results = count_of(&kernel->epilogue.domain) + count_of(&kernel->output.view.shape);
    double reads = count_of(&kernel->prologue.domain);
    for (int index = 0; index < kernel->input_count; index++) {
        reads += count_of(&kernel->inputs[index].view.shape);
    }
    const Window *window = &kernel->attributes.window;
    bool has_window = kernel->primitive == PRIM_POOL || kernel->primitive == PRIM_CONV;
    for (int axis = 0; has_window && axis < window->rank; axis++) {
        results *= window->size[axis];
    }
    return (results + reads) * (kernel->primitive >= PRIM_MATMUL ? 4 : 16);
}

static Status compile_if_short(Device *device, const Schedule *schedule, Progress progress,
                               Program **program) {
    TRY(cpu_provider.kernel_compiler->compile(device, schedule, progress, program));
    double steps = 0;
    for (int index = 0; index < schedule->kernel_count; index++) {
        steps += steps_of(&schedule->kernels[index]);
    }
    if (steps > MOST_STEPS) {
        cpu_provider.program->free(device, *program);
        *program = NULL;
        return fail(TENON_ERROR_UNSUPPORTED, "it would take too long");
    }
    return TENON_OK;
}

// The input's length picks the instruction set, where this processor has a choice.
static tenon_context *open_context(size_t size) {
    static const char *const settings[] = {"", "cpu.isa=baseline", "cpu.isa=avx2", "cpu.isa=avx2"};
    static Provider brief;
    static KernelCompiler compiler;
    tenon_context_options options = {sizeof options, 1, settings[size % COUNT_OF(settings)], false};
    tenon_context *context = NULL;
    if (tenon_context_create("cpu", &options, &context) == TENON_ERROR_UNAVAILABLE) {
        return open_context(0);
    }
    brief = cpu_provider;
    compiler = *cpu_provider.kernel_compiler;
    compiler.compile = compile_if_short;
    brief.kernel_compiler = &compiler;
    if (context) {
        context->provider = context->device->provider = &brief;
    }
    return context;
}

// ---- Runs

static tenon_status run_once(tenon_session *session, const tenon_binding *inputs, size_t count) {
    tenon_run_options options = {.size = sizeof options, .inputs = inputs, .input_count = count};
    tenon_run *run = NULL;
    tenon_status status = tenon_run_start(session, &options, &run);
    status = status == TENON_OK ? tenon_run_wait(run) : status;
    for (size_t at = 0; fuzz_succeeded(status) && at < tenon_session_output_count(session); at++) {
        fuzz_touch_tensor(tenon_run_output(run, at));
    }
    tenon_run_release(run);
    return status;
}

// A map is two values in a row: its keys, and its values.
static void read_value(Items *values, const tenon_value_info *declared, tenon_tensor **value) {
    if (!declared->key_type) {
        fuzz_succeeded(tenon_value_parse(values->item.data, values->item.size, declared, value));
        return;
    }
    tenon_tensor *parts[2] = {0};
    for (int at = 0; at < 2 && (at == 0 || wire_next(values)); at++) {
        fuzz_succeeded(tenon_value_parse(values->item.data, values->item.size, NULL, &parts[at]));
    }
    fuzz_succeeded(tenon_map_create(parts[0], parts[1], value));
    tenon_tensor_release(parts[0]);
    tenon_tensor_release(parts[1]);
}

// A run that an allocation has cut short is made again, on the same session.
static void run_with(tenon_session *session, Items *values) {
    size_t count = tenon_session_input_count(session);
    tenon_binding *inputs = calloc(count + 1, sizeof *inputs);
    tenon_value_info declared = {.size = sizeof declared};
    CHECK(inputs);
    for (size_t index = 0; index < count && wire_next(values); index++) {
        CHECK(tenon_session_get_input(session, index, &declared) == TENON_OK);
        read_value(values, &declared, &inputs[index].tensor);
    }
    bool may_be_cut = fuzz_heap.made < fuzz_heap.failing;
    tenon_status status = run_once(session, inputs, count);
    if (may_be_cut && fuzz_heap.made >= fuzz_heap.failing) {
        tenon_status again = run_once(session, inputs, count);
        CHECK(again != TENON_OK || status == TENON_OK || status == TENON_ERROR_MEMORY);
    }
    for (size_t index = 0; index < count; index++) {
        tenon_tensor_release(inputs[index].tensor);
    }
    free(inputs);
}

static void load_and_run(Bytes input, tenon_context *context) {
    tenon_session_options options = {.size = sizeof options,
                                     .contexts = &context,
                                     .context_count = 1,
                                     .memory_limit = MEMORY_LIMIT,
                                     .loop_limit = LOOP_LIMIT};
    tenon_session *session = NULL;
    if (!fuzz_succeeded(
            tenon_session_create_from_bytes(input.data, input.size, &options, &session))) {
        return;
    }
    Wire wire = {0};
    Items values = wire_items(&wire, input, FIELD_VALUE);
    Items rest = values;
    int runs = 0;
    do {
        run_with(session, &values);
        rest = values;
    } while (++runs < MOST_RUNS && wire_next(&rest));
    tenon_session_release(session);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    Bytes input = {data, size};
    size_t told = fuzz_heap.failing;
    fuzz_begin();
    fuzz_heap.failing = told ? told : (size_t)wire_integer(&(Wire){0}, input, FIELD_FAILING, 0);
    tenon_context *context = open_context(size);
    if (context) {
        load_and_run(input, context);
    }
    tenon_context_release(context);
    fuzz_heap.failing = told;
    fuzz_end();
    return 0;
}
