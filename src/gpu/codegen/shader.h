// One launch of a kernel, in no language yet: a kernel key, which alone decides the source text,
// and the uniforms and buffers that fit that text to these sizes.
//
// A template addresses every tensor by three coordinates (x, y, z), each of which counts through
// some of the tensor's axes. With four lanes, one call covers z to z + 3.
#ifndef TENON_GPU_CODEGEN_SHADER_H
#define TENON_GPU_CODEGEN_SHADER_H

#include "gpu/codegen/template.h"
#include "ir/schedule.h"

enum {
    COORDINATES = 3,
    VEC4 = 4,
    WIDE_BITS = 128,
    MAX_VARIABLES = 56,
    MAX_NAMED_WORDS = 64,
    MAX_ACCESSES = 2 * MAX_OPERANDS + 4,
    MAX_WORDS = MAX_NAMED_WORDS + MAX_ACCESSES * (2 * MAX_RANK + 2) + 6 * MAX_STEPS,
    NO_WORD = -1
};

// The axes that each coordinate counts through, the outermost first.
typedef struct Walk {
    int axes[COORDINATES][MAX_RANK];
    int counts[COORDINATES];
    int lanes; // 1 or VEC4; with VEC4, z's extent is a multiple of it
} Walk;

static inline void walk_add(Walk *walk, int coordinate, int axis) {
    walk->axes[coordinate][walk->counts[coordinate]++] = axis;
}

int64_t walk_extent(const Walk *walk, int coordinate, const Shape *shape);

typedef enum Role {
    ROLE_READ,
    ROLE_ADDRESS, // no buffer: the address is the value
    ROLE_TABLE,   // a take adds its offset to the address
    ROLE_WRITE,
    ROLE_MODIFY, // read and written, one element of 32 bits at a time
    ROLE_UPDATE  // read and written, by threads that may meet
} Role;

// How the lanes lie in memory.
typedef enum Spread {
    SPREAD_APART,
    SPREAD_VEC4, // side by side, and aligned
    SPREAD_SAME,
    SPREAD_WIDE // 16 bytes of a narrow type side by side, which only NAME_raw reads
} Spread;

// One loop of an address: coordinate % size * stride. The coordinate is then divided by size.
typedef struct Term {
    int16_t size;   // a word; NO_WORD for a coordinate's outermost loop
    int16_t stride; // a word; NO_WORD if it is 0 or 1
    int8_t coordinate;
    bool moves; // its stride is not 0
} Term;

typedef struct Access {
    const char *name;
    int number; // follows the name, if not negative
    Role role;
    Type type;
    int lanes;
    Spread spread;
    int binding;
    int shares_binding; // with an earlier access, which has declared it
    int offset;         // a word
    int slack_stride;   // a word, or NO_WORD; see Kernel
    int term_count;
    Term terms[MAX_RANK]; // each coordinate's innermost first
} Access;

// A step of an Expression, with its numbers moved into uniforms.
typedef struct Instruction {
    StepKind kind;
    Type type;
    MapFunction function;
    int arguments[3];
    int access; // of a result: which anchor's
    int word; // an immediate's first; an offset's extent, then its stride; for a store, whether it
              // is broadcast
    int counts_back;
    int error_word; // the uniform that holds the error code, or NO_WORD if it raises none
} Instruction;

typedef struct FusedExpression {
    const char *name;
    Type result;      // of the anchor's element that it is given, or TENON_UNDEFINED
    int result_count; // how many such elements
    int lanes;
    int first_access;
    int access_count;
    int instruction_count;
    Instruction instructions[MAX_STEPS];
} FusedExpression;

typedef struct NamedWord {
    const char *name;
    int word;
    int16_t is_real;
    int16_t is_argument; // it is never printed as a constant
} NamedWord;

typedef struct KernelKey {
    const char *name;
    const char *source;      // the template
    const char *prefaces[5]; // templates that it shares with others, or NULL
    // WGSL that turns on float16 and matrix units, or NULL. With it, a vec4 of float16 is read in
    // that type, and `run` also gets the subgroup's number.
    const char *directives;
    int rounds_natively; // with those: it also writes such vec4s by the device's own conversion
    int variable_count;
    int named_count;
    int word_count;
    int access_count;
    int expression_count;
    int binding_count; // the output is the first
    int has_checks;    // then the error word is the second
    uint32_t writable; // a bit for each binding
    int has_slack;     // the access `slack` reads it, and the function run_slack() gives it
    Variable variables[MAX_VARIABLES];
    NamedWord named[MAX_NAMED_WORDS];
    Access accesses[MAX_ACCESSES];
    FusedExpression expressions[MAX_SIBLINGS];
} KernelKey;

typedef struct Shader {
    KernelKey key;
    const Schedule *schedule;
    const Kernel *kernel;
    int64_t groups;
    int threads;
    uint32_t words[MAX_WORDS];
    int buffers[MAX_ACCESSES]; // by binding
} Shader;

// Names and texts must be string literals: kernel keys are told apart by their addresses.
void shader_begin(Shader *shader, const Schedule *schedule, const Kernel *kernel, const char *name,
                  const char *source);
void shader_preface(Shader *shader, const char *source);
void shader_grid(Shader *shader, int64_t groups, int threads);

// The template sees these as constants...
void shader_constant(Shader *shader, const char *name, int64_t value);
void shader_text(Shader *shader, const char *name, const char *text);

// ...and these as `u.NAME`. Integers wrap to 32 bits.
void shader_uniform(Shader *shader, const char *name, int64_t value);
void shader_real(Shader *shader, const char *name, float value);

// An integer uniform that differs among launches which are to share their compiled code.
void shader_argument(Shader *shader, const char *name, int64_t value);

// Defines NAME(x, y, z) and its relatives; see access.wgsl.
const Access *shader_input(Shader *shader, const char *name, const Operand *operand,
                           const Walk *walk);

// The same, but SPREAD_WIDE if that suits the view and z's runs, which have `run` elements.
const Access *shader_wide_input(Shader *shader, const char *name, const Operand *operand,
                                const Walk *walk, int64_t run);

// Defines output_store(x, y, z, value).
void shader_output(Shader *shader, Role role, const Operand *operand, const Walk *walk);

// Defines NAME_store(x, y, z, value), and NAME_load(NAME_at(x, y, z)), for ROLE_MODIFY.
void shader_modified(Shader *shader, const char *name, const Operand *operand, const Walk *walk);

// Defines NAME_store, which follows the slack if the map does.
void shader_map_output(Shader *shader, const char *name, const Kernel *map, const Walk *walk);

// Defines run_slack(), unless it is there already.
void shader_slack(Shader *shader, const Operand *slack);

// Defines NAME(x, y, z), with the anchor's element as a fourth argument if `result` is a type,
// and the second anchor's as a fifth if there is one. It stores its side outputs itself.
void shader_expression(Shader *shader, const char *name, const Expression *expression, Type result,
                       const Walk *walk);

// The kernel's epilogue and its output.
void shader_finish(Shader *shader, const Kernel *kernel, const Walk *walk);

Hash kernel_key_hash(const KernelKey *key);

#endif
