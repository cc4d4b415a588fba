// Turns a fused kernel into launches of a GPU provider's templates. What is here holds for any
// language: how the work is cut up, and which constants, uniforms and tensors a template gets.
#ifndef TENON_GPU_KERNELS_KERNELS_H
#define TENON_GPU_KERNELS_KERNELS_H

#include "backend/provider.h"
#include "gpu/codegen/printer.h"

enum { X, Y, Z };
enum { GEMV_ROWS = 16 }; // for Limits
enum { MAX_THREADS = 256, WORD_BYTES = 4, VEC4_BYTES = 16 };

typedef struct Job Job;

// A provider's language, and the kernels that it writes itself. The others are portable.
typedef struct Dialect {
    const Language *language;
    bool is_k_last;    // in its packed weights; see kernels_pack
    bool has_shuffles; // with which its GEMV and decode attention add up within a warp
    // Kernels that it also cuts up itself.
    void (*translate_gemm)(Job *job);
    void (*translate_attention)(Job *job);
    // Templates for kernels that are cut up here.
    const char *rows;
    const char *gemv;
    const char *decode_attention;
} Dialect;

// With the last, the kernels also leave the rounding of float16 results to the device. That is
// faster, but WGSL does not promise that it is to nearest.
typedef enum UnitUse { UNITS_UNUSED, UNITS_USED, UNITS_USED_AND_ROUNDING } UnitUse;

// What the cutting depends on.
typedef struct Hardware {
    const Dialect *dialect;
    const Capabilities *capabilities;
    bool allows_tf32;
    bool has_fast_tf32; // three products in TF32 take less time than one in float32
    int cores;
    int64_t shared_bytes;
    const Limits *limits;
    int forced_tile;   // from 1, else 0
    int forced_splits; // likewise
    // WebGPU's matrix units.
    _Atomic UnitUse unit_use; // it is lowered if their check fails
    bool is_naga;             // compiles the WGSL, rather than Dawn
    MatrixUnit unit;
} Hardware;

// One kernel's translation, into any number of launches.
struct Job {
    const Hardware *hardware;
    const Schedule *schedule;
    const Kernel *kernel;
    Shader *(*next_shader)(Job *job); // see job_launch
};

// What no GPU's templates take, as in Provider.declines.
const char *kernels_decline(const Hardware *hardware, const Node *node);

bool node_has_float64(const Node *node);

// As KernelCompiler.pack. A dense matmul's weights become [..., K, N], or with Dialect.is_k_last
// [..., N, K]. A convolution's K runs over its window and then its channels. Depthwise weights
// become [window, N], and quantised ones a map in the order [..., K, N].
Packing kernels_pack(const Device *device, const Node *node);

// A row-major copy, whose rows are padded with zeros to a multiple of 4.
Value with_whole_vec4s(Value matrix);

// The inputs of GEMM_BLOCK_QUANTISED after the left matrix: the integers [N / 4, words of K, 4, a
// word's bytes], the scales [N / 4, blocks, 4], and maybe zero points like them.
enum { INPUT_QUANTS = 1, INPUT_SCALES, INPUT_ZERO_POINTS };

bool kernel_is_gemm(const Kernel *kernel);

void translate_kernel(Job *job);

// As KernelCompiler.workspace_bytes, for any kernel but a GEMM.
size_t kernel_workspace(const Hardware *hardware, const Kernel *kernel, size_t budget);

// ---- For the families

// Begins the next launch. The one before must be complete, since both use the same Shader.
Shader *job_launch(Job *job, const char *name, const char *source);

// Gives the template SCALAR, which holds one value of the type, and CLASS, the prefix of its
// functions. The second adds a reduction's IDENTITY and the name of its function, COMBINE.
void shader_class(const Job *job, Shader *shader, Type type);
void shader_reduction(const Job *job, Shader *shader, Type type, Reduction reduction);

// The last two of those, under other names.
void shader_combiner(const Job *job, Shader *shader, const char *function, const char *identity,
                     Type type, Reduction reduction);

// After shader_grid: divides a workgroup into GROUPS thread groups of GROUP_SIZE threads. A thread
// is member thread / MEMBER_STEP % GROUP_SIZE of thread group thread / GROUP_STEP % GROUPS. With
// `is_across`, neighbouring threads are in different thread groups.
void shader_thread_groups(Shader *shader, int group_size, bool is_across);

// The kernel's workspace as a row-major tensor.
Operand workspace_operand(Type type, Shape shape);

// Lets a template read and write the whole workspace, through word_at(place) and
// set_word(place, word). No word that one workgroup writes may be used by another of that launch.
void shader_workspace_words(Shader *shader);

// Coordinate i counts through axis i, for up to three axes that end at z.
Walk walk_plain(int rank, int lanes);

// Adds the axes among `axes`, in the order in which the view's memory runs.
void walk_add_ordered(Walk *walk, int coordinate, const View *view, Axes axes);

// Up to this many elements, launching a kernel takes longer than running it. If sizes vary, such a
// kernel takes its most general form, so that a mask that grows with each token compiles only once.
enum { FEW_ELEMENTS = 1 << 15 };

// As many lanes as an extent allows.
static inline int lanes_for(int64_t extent) {
    return extent % VEC4 == 0 ? VEC4 : 1;
}

void translate_map(Job *job);
void translate_scatter(Job *job);
void translate_rows(Job *job);
void translate_scan(Job *job);
void translate_top_k(Job *job);
void translate_suppress(Job *job);
void translate_window(Job *job);
void translate_recurrence(Job *job);
void translate_trees(Job *job);
void translate_couple(Job *job);

// (batch, row, column) of each of attention's matrices.
Walk attention_walk(int rank);

// The first gives the template NAN_IS_ZERO, BIAS_HIDES (with u.hiding), u.queries, u.keys and
// u.scale; the second query, key, value and bias, with MAY_HIDE unless the bias is 0; and the
// third all those, the epilogue and the output.
void shader_attention_sizes(Shader *shader, const Kernel *kernel);
void shader_attention_inputs(Shader *shader, const Kernel *kernel);
void shader_attention(Shader *shader, const Kernel *kernel);

bool is_decode_attention(const Hardware *hardware, const Kernel *kernel);
void translate_decode_attention(Job *job);
size_t decode_attention_workspace(const Hardware *hardware, const Kernel *kernel, size_t budget);

size_t recurrence_workspace(const Kernel *kernel);

// Y counts the rows of a kernel with a prologue, and Z the positions in one.
Walk rows_walk(const Kernel *kernel);

size_t scan_workspace(const Hardware *hardware, const Kernel *kernel, size_t budget);
size_t rows_workspace(const Hardware *hardware, const Kernel *kernel, size_t budget);

// Whether each result channel reads one input channel, which the window template serves.
bool conv_is_depthwise(const Window *window, int64_t channels);

// Gives the template RANK, and u.positionsI, extentI, stepI, strideI, dilationI and padI for each
// spatial axis I of a convolution or a pooling.
void shader_window(Shader *shader, const Kernel *kernel);

// Whether any window reaches outside the image.
bool window_is_padded(const Kernel *kernel);

#endif
