// The CPU provider's table, its settings, and its ways of packing weights.
#include "providers/cpu/cpu.h"

#include <stdio.h>
#include <string.h>

#include "base/settings.h"
#include "ir/build.h"
#include "providers/cpu/device.h"
#include "providers/cpu/simd/isa.h"

enum { OPERAND_LIMIT = 16 };

// What a value of cpu.winograd allows, or -1. The value 1 means "on".
static int largest_tile(const char *value) {
    static const int sides[] = {0, SMALL_TILE, SMALL_TILE, -1, LARGE_TILE};
    int number = value[0] - '0';
    return number >= 0 && number < COUNT_OF(sides) && value[1] == '\0' ? sides[number] : -1;
}

static Status read_settings(CpuDevice *cpu, const char *settings, Arena *arena) {
    const char *isa = NULL;
    Setting found;
    Status status = TENON_OK;
    while (settings_next(&settings, "cpu.", arena, &found, &status)) {
        if (strcmp(found.name, "isa") == 0) {
            isa = found.value;
        } else if (strcmp(found.name, "winograd") == 0 && largest_tile(found.value) >= 0) {
            cpu->largest_tile = largest_tile(found.value);
        } else {
            return fail(
                TENON_ERROR_ARGUMENT,
                "unknown setting \"%.*s\" (the CPU has cpu.isa=NAME and cpu.winograd=0, 2 or 4)",
                found.length, found.item);
        }
    }
    TRY(status);
    return isa_choose(isa, &cpu->isa, &cpu->device.capabilities);
}

static Status cpu_open(const DeviceOptions *options, Device **device) {
    Pool *pool = options->pool;
    CpuDevice made = {.device = {.provider = &cpu_provider,
                                 .pool = pool,
                                 .limits = {.operands = OPERAND_LIMIT,
                                            .buffer_bytes = SIZE_MAX / 4,
                                            .has_int8_gemm = true,
                                            .minds_layouts = true,
                                            .packs_recurrences = true,
                                            .optional = PRIMITIVE_BIT(PRIM_GROUPED_MATMUL) |
                                                        PRIMITIVE_BIT(PRIM_SUPPRESS)},
                                 .has_timestamps = true},
                      .largest_tile = SMALL_TILE};
    Arena arena = {0};
    Status status = read_settings(&made, options->settings, &arena);
    arena_free(&arena);
    TRY(status);
    snprintf(made.device.name, sizeof made.device.name, "this processor (%s, %d thread%s)",
             made.isa.name, pool_size(pool), pool_size(pool) == 1 ? "" : "s");
    CpuDevice *cpu = memory_allocate(sizeof *cpu);
    if (!cpu) {
        return fail_memory();
    }
    memcpy(cpu, &made, sizeof made);
    *device = &cpu->device;
    return TENON_OK;
}

static void cpu_close(Device *device) {
    memory_free(device);
}

static const char *cpu_declines(const Device *device, const Node *node) {
    (void)device;
    (void)node;
    return NULL;
}

static Packing pack_operands(const Device *device, const Node *node) {
    const Isa *isa = device_isa(device);
    if (HAS_RARE_PATHS && node->primitive == PRIM_RECURRENCE) {
        return pack_recurrence(isa, node, device->capabilities.has_int8_dot);
    }
    if (node_int8_gemm(node)) {
        return pack_int8(isa, node, node_int8_gemm(node));
    }
    if (node_block_weights(node)) {
        return pack_block_quantised(isa, node, node_block_weights(node));
    }
    bool is_conv = node->primitive == PRIM_CONV;
    Value transformed =
        is_conv ? pack_winograd(isa, node, ((const CpuDevice *)device)->largest_tile) : NULL;
    Value packed = transformed ? transformed : (is_conv ? pack_conv : pack_matmul)(isa, node);
    return packing_of_weights(transformed ? GEMM_WINOGRAD : GEMM_PACKED, node,
                              packed ? contiguous(packed) : NULL);
}

static Packing cpu_pack(const Device *device, const Node *node) {
    Packing packing = pack_operands(device, node);
    if (node->primitive == PRIM_GROUPED_MATMUL) {
        packing.inputs[packing.kind == GEMM_BLOCK_QUANTISED ? 3 : 2] =
            node->inputs[GROUPED_CHOICES];
    }
    return packing;
}

static bool cpu_reads_planes(const Device *device, const Node *conv) {
    return HAS_RARE_PATHS && conv->kind <= GEMM_PACKED && has_few_outputs(device_isa(device), conv);
}

static const char *cpu_kernel_name(const Program *program, int kernel) {
    return program->jobs[kernel].name;
}

static int cpu_dispatch_count(const Program *program) {
    return program->schedule->kernel_count;
}

static const KernelCompiler kernel_compiler = {
    .pack = cpu_pack, .reads_planes = cpu_reads_planes, .compile = cpu_compile};
static const ProgramCalls program_calls = {
    .free = cpu_program_free, .kernel_name = cpu_kernel_name, .dispatch_count = cpu_dispatch_count};
static const StreamCalls stream_calls = {
    .create = cpu_stream_create, .free = cpu_stream_free, .execute = cpu_execute};

const Provider cpu_provider = {
    .name = "cpu",
    .is_host = true,
    .shares_layers = true,
    .open = cpu_open,
    .close = cpu_close,
    .declines = cpu_declines,
    .kernel_compiler = &kernel_compiler,
    .program = &program_calls,
    .stream = &stream_calls,
};
