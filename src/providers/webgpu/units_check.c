// Checks a device's matrix units once, with a small matmul whose exact result the host knows. The
// feature is experimental, and drivers differ.
#include "providers/webgpu/kernels/tiles.h"
#include "providers/webgpu/stream.h"

// More than one tile in each direction, and no multiple of a fragment.
enum { ROWS = 70, COLUMNS = 72, DEPTH = 136 };
enum { LEFT, RIGHT, RESULT, MATRICES };

struct UnitsCheck {
    Hardware hardware; // forced onto the units
    Operand operands[MATRICES];
    Buffer buffers[MATRICES];
    Step step;
    Kernel kernel;
    Schedule schedule;
    Program *program;
    Memory *memories[MATRICES];
    Stream *stream;                     // once the work has been started
    uint16_t elements[DEPTH * COLUMNS]; // of each matrix in turn
};

// Integers in no order, so that all sums are exact in float32, and most need rounding to float16.
// The left matrix's first row is scaled down to subnormal numbers.
static double element_at(int matrix, int index) {
    int integer = (int)((uint32_t)(2 * index + matrix + 1) * 2654435761U >> 27U) - 11;
    return matrix == LEFT && index < DEPTH ? integer * 0x1p-24 : integer;
}

static Status force_units(void *user, Program *program, Job *job, Routine *routine) {
    (void)program;
    (void)routine;
    job->hardware = user;
    return TENON_OK;
}

static UnitsCheck *describe_matmul(const WebDevice *device) {
    UnitsCheck *check = memory_zeroed(1, sizeof *check);
    if (!check) {
        return NULL;
    }
    const Shape shapes[] = {SHAPE(ROWS, DEPTH), SHAPE(DEPTH, COLUMNS), SHAPE(ROWS, COLUMNS)};
    for (int at = 0; at < MATRICES; at++) {
        check->operands[at] = (Operand){at, TENON_FLOAT16, view_dense(&shapes[at]), false};
        check->buffers[at] = (Buffer){.kind = at == RESULT ? BUFFER_OUTPUT : BUFFER_INPUT,
                                      .index = at % RESULT,
                                      .bytes = type_bytes(TENON_FLOAT16, shape_count(&shapes[at]))};
    }
    check->step = (Step){STEP_RESULT, TENON_FLOAT16, .arguments = {NO_STEP, NO_STEP, NO_STEP}};
    check->kernel =
        (Kernel){.primitive = PRIM_MATMUL,
                 .type = TENON_FLOAT16,
                 .accumulator = TENON_FLOAT32,
                 .inputs = check->operands,
                 .input_count = RESULT,
                 .epilogue = {.domain = shapes[RESULT], .steps = &check->step, .step_count = 1},
                 .output = check->operands[RESULT],
                 .anchor_count = 1};
    check->schedule =
        (Schedule){&check->kernel, 1, check->buffers, MATRICES, RESULT, .output_count = 1};
    const Hardware *own = &device->shared.hardware;
    check->hardware = (Hardware){.dialect = own->dialect,
                                 .capabilities = own->capabilities,
                                 .cores = own->cores,
                                 .shared_bytes = own->shared_bytes,
                                 .forced_tile = tile_first_on_units(),
                                 .unit_use = own->unit_use,
                                 .is_naga = own->is_naga,
                                 .unit = own->unit};
    return check;
}

static void add_matmul(void *user, const Program *program, Job *job) {
    const UnitsCheck *check = user;
    if (check && program->unit_use != UNITS_UNUSED) {
        *job = (Job){&check->hardware, &check->schedule, &check->kernel, job->next_shader};
    }
}

Status units_check_compile_beside(WebDevice *device, const Schedule *schedule, Progress progress,
                                  Program **program) {
    bool is_due = units_are_on(&device->shared.hardware) && !device->units_are_checked;
    UnitsCheck *check = is_due ? describe_matmul(device) : NULL;
    Status status =
        program_compile(&device->base, schedule,
                        &(Offload){.user = check, .add_companion = add_matmul}, progress, program);
    memory_free(check);
    return status;
}

static Status start(WebDevice *device, UnitsCheck *check) {
    for (int matrix = 0; matrix < MATRICES; matrix++) {
        for (int at = 0; at < COUNT_OF(check->elements); at++) {
            scalar_store(TENON_FLOAT16, check->elements, at,
                         (Scalar){.real = element_at(matrix, at)});
        }
        TRY(web_memory_create(&device->base, check->buffers[matrix].bytes, check->elements,
                              &check->memories[matrix]));
    }
    TRY(stream_create(&device->base, &check->stream));
    TRY(stream_execute(check->stream, &(Execution){.program = check->program,
                                                   .inputs = check->memories,
                                                   .outputs = check->memories + RESULT,
                                                   .interrupt = &(Interrupt){0}}));
    return stream_download(check->stream, check->memories[RESULT], check->elements,
                           check->buffers[RESULT].bytes);
}

static Status compare(const UnitsCheck *check) {
    for (int at = 0; at < ROWS * COLUMNS; at++) {
        double sum = 0;
        for (int k = 0; k < DEPTH; k++) {
            sum += element_at(LEFT, at / COLUMNS * DEPTH + k) *
                   element_at(RIGHT, k * COLUMNS + at % COLUMNS);
        }
        uint16_t rounded = 0;
        scalar_store(TENON_FLOAT16, &rounded, 0, (Scalar){.real = sum});
        if (scalar_load(TENON_FLOAT16, check->elements, at).real !=
            scalar_load(TENON_FLOAT16, &rounded, 0).real) {
            return fail(TENON_ERROR_DEVICE, "they give wrong numbers");
        }
    }
    return TENON_OK;
}

static Status advance(WebDevice *device) {
    if (!device->units_check) {
        UnitsCheck *made = device->units_check = describe_matmul(device);
        TRY(made ? program_compile(&device->base, &made->schedule,
                                   &(Offload){.offer = force_units, .user = &made->hardware},
                                   (Progress){0}, &made->program)
                 : fail_memory());
    }
    UnitsCheck *check = device->units_check;
    TRY(program_pipelines_status(check->program));
    TRY(check->stream ? TENON_OK : start(device, check));
    TRY(stream_poll(check->stream, false));
    return compare(check);
}

Status units_check(WebDevice *device) {
    Status status = device->units_are_checked ? TENON_OK : advance(device);
    device->units_are_checked = status == TENON_OK;
    if (status != TENON_PENDING) {
        units_check_end(device);
    }
    return status;
}

void units_check_end(WebDevice *device) {
    UnitsCheck *check = device->units_check;
    if (!check) {
        return;
    }
    if (check->stream) {
        stream_free(check->stream);
    }
    for (int matrix = 0; matrix < MATRICES; matrix++) {
        web_memory_free(&device->base, check->memories[matrix]);
    }
    if (check->program) {
        program_free(&device->base, check->program);
    }
    memory_free(check);
    device->units_check = NULL;
}
