// Builds a shader's kernel key and uniforms from a kernel's operands and expressions.
#include "gpu/codegen/shader.h"

#include <stdio.h>
#include <string.h>

int64_t walk_extent(const Walk *walk, int coordinate, const Shape *shape) {
    int64_t extent = 1;
    for (int at = 0; at < walk->counts[coordinate]; at++) {
        extent *= shape->dims[walk->axes[coordinate][at]];
    }
    return extent;
}

void shader_begin(Shader *shader, const Schedule *schedule, const Kernel *kernel, const char *name,
                  const char *source) {
    memset(&shader->key, 0, offsetof(KernelKey, variables));
    shader->key.name = name;
    shader->key.source = source;
    shader->key.has_checks = kernel && kernel->has_checks;
    shader->key.binding_count = 1 + shader->key.has_checks;
    shader->key.writable = shader->key.has_checks ? 3 : 1;
    shader->buffers[0] = NO_BUFFER;
    shader->buffers[1] = ERROR_WORD; // unless an input takes its place
    shader->schedule = schedule;
    shader->kernel = kernel;
}

void shader_preface(Shader *shader, const char *source) {
    const char **slot = shader->key.prefaces;
    while (*slot) {
        slot++;
    }
    *slot = source;
}

void shader_grid(Shader *shader, int64_t groups, int threads) {
    shader->groups = groups;
    shader->threads = threads;
    shader_uniform(shader, "groups", groups);
    shader_constant(shader, "THREADS", threads);
}

// ---- Constants and uniforms

void shader_constant(Shader *shader, const char *name, int64_t value) {
    shader->key.variables[shader->key.variable_count++] = (Variable){name, value, NULL};
}

void shader_text(Shader *shader, const char *name, const char *text) {
    shader->key.variables[shader->key.variable_count++] = (Variable){name, 0, text};
}

static int add_word(Shader *shader, int64_t value) {
    shader->words[shader->key.word_count] = (uint32_t)value;
    return shader->key.word_count++;
}

static uint32_t bits_of(float value) {
    uint32_t bits = 0;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

void shader_uniform(Shader *shader, const char *name, int64_t value) {
    shader->key.named[shader->key.named_count++] =
        (NamedWord){name, add_word(shader, value), false, false};
}

void shader_argument(Shader *shader, const char *name, int64_t value) {
    shader_uniform(shader, name, value);
    shader->key.named[shader->key.named_count - 1].is_argument = true;
}

void shader_real(Shader *shader, const char *name, float value) {
    shader->key.named[shader->key.named_count++] =
        (NamedWord){name, add_word(shader, bits_of(value)), true, true};
}

// ---- Accesses

static void add_terms(Shader *shader, Access *access, int coordinate, const Loops *loops) {
    int outermost = 0;
    while (outermost < loops->count && loops->strides[0][outermost] == 0) {
        outermost++;
    }
    for (int loop = loops->count - 1; loop >= outermost; loop--) {
        int64_t stride = loops->strides[0][loop];
        Term *term = &access->terms[access->term_count++];
        term->coordinate = (int8_t)coordinate;
        term->moves = stride != 0;
        term->size = (int16_t)(loop == 0 ? NO_WORD : add_word(shader, loops->sizes[loop]));
        term->stride = (int16_t)(stride == 0 || stride == 1 ? NO_WORD : add_word(shader, stride));
    }
}

// `loops` are z's.
static Spread find_spread(const Operand *operand, const Walk *walk, const Loops *loops) {
    const View *view = &operand->view;
    int64_t stride = loops->strides[0][loops->count - 1];
    int64_t run = loops->sizes[loops->count - 1];
    if (walk->lanes == 1 || run % VEC4 != 0) {
        return SPREAD_APART;
    }
    if (stride == 0) {
        return SPREAD_SAME;
    }
    Axes in_run = 0;
    for (int at = walk->counts[COORDINATES - 1] - 1; run > 1; at--) {
        int axis = walk->axes[COORDINATES - 1][at];
        in_run |= axis_bit(axis);
        run /= view->shape.dims[axis];
    }
    bool is_vec4 = stride == 1 && view->offset % VEC4 == 0 && type_bits(operand->type) <= 32;
    for (int axis = 0; axis < view->shape.rank; axis++) {
        is_vec4 = is_vec4 && (in_run & axis_bit(axis) || view->strides[axis] % VEC4 == 0);
    }
    return is_vec4 ? SPREAD_VEC4 : SPREAD_APART;
}

// The first buffer that is written gets binding 0. WebGPU cannot bind a written one twice.
// Siblings bind each buffer once, so that more of them fit.
static void bind(Shader *shader, Access *access, int buffer) {
    KernelKey *key = &shader->key;
    bool is_written = access->role >= ROLE_WRITE;
    for (const Access *other = key->accesses;
         other < access && (is_written || shader->kernel->sibling); other++) {
        if (other->role != ROLE_ADDRESS && (other->role >= ROLE_WRITE) == is_written &&
            shader->buffers[other->binding] == buffer) {
            access->binding = other->binding;
            access->shares_binding = true;
            return;
        }
    }
    access->binding = is_written && shader->buffers[0] == NO_BUFFER ? 0 : key->binding_count++;
    key->writable |= (uint32_t)is_written << (unsigned)access->binding;
    shader->buffers[access->binding] = buffer;
}

static Access *add_access(Shader *shader, const char *name, Role role, const Operand *operand,
                          const Walk *walk) {
    KernelKey *key = &shader->key;
    Access *access = &key->accesses[key->access_count++];
    memset(access, 0, sizeof *access);
    access->name = name;
    access->number = -1;
    access->slack_stride = NO_WORD;
    access->role = role;
    access->type = operand->type;
    access->lanes = walk->lanes;
    int64_t offset = operand->view.offset;
    if (role != ROLE_ADDRESS) {
        bind(shader, access, operand->buffer);
        offset +=
            (int64_t)schedule_buffer(shader->schedule, shader->kernel, operand->buffer)->offset *
            8 / type_bits(operand->type);
    }
    access->offset = add_word(shader, offset);
    const View *view = &operand->view;
    Loops loops;
    for (int coordinate = 0; coordinate < COORDINATES; coordinate++) {
        loops_make(&loops, &view->shape, walk->axes[coordinate], walk->counts[coordinate], &view,
                   1);
        add_terms(shader, access, coordinate, &loops);
    }
    // A vec4 of less than a word would share that word with another thread's.
    if (role == ROLE_READ || (role == ROLE_WRITE && type_bits(operand->type) * VEC4 >= 32)) {
        access->spread = find_spread(operand, walk, &loops);
    }
    return access;
}

const Access *shader_input(Shader *shader, const char *name, const Operand *operand,
                           const Walk *walk) {
    return add_access(shader, name, ROLE_READ, operand, walk);
}

const Access *shader_wide_input(Shader *shader, const char *name, const Operand *operand,
                                const Walk *walk, int64_t run) {
    Access *access = add_access(shader, name, ROLE_READ, operand, walk);
    const View *view = &operand->view;
    int bits = type_bits(operand->type);
    int64_t count = WIDE_BITS / bits;
    bool is_wide = access->spread == SPREAD_VEC4 && (bits == 8 || bits == 16) && run % count == 0 &&
                   shader->words[access->offset] % count == 0;
    for (int axis = 0; axis < view->shape.rank; axis++) {
        is_wide &= view->strides[axis] % count == 0 ||
                   (view->strides[axis] == 1 && view->shape.dims[axis] % count == 0);
    }
    access->spread = is_wide ? SPREAD_WIDE : access->spread;
    return access;
}

void shader_output(Shader *shader, Role role, const Operand *operand, const Walk *walk) {
    add_access(shader, "output", role, operand, walk);
}

void shader_modified(Shader *shader, const char *name, const Operand *operand, const Walk *walk) {
    add_access(shader, name, ROLE_MODIFY, operand, walk);
}

void shader_slack(Shader *shader, const Operand *slack) {
    if (!shader->key.has_slack) {
        shader->key.has_slack = true;
        add_access(shader, "slack", ROLE_READ, slack, &(Walk){.lanes = 1});
    }
}

// A binding has one type of word, so its accesses all take vec4s, or none does.
static void settle_word_types(KernelKey *key) {
    uint32_t has_single_elements = 0;
    for (const Access *access = key->accesses; access < key->accesses + key->access_count;
         access++) {
        has_single_elements |=
            (uint32_t)(access->role != ROLE_ADDRESS && access->spread != SPREAD_VEC4)
            << (unsigned)access->binding;
    }
    for (Access *access = key->accesses; access < key->accesses + key->access_count; access++) {
        if (access->spread == SPREAD_VEC4 &&
            has_single_elements >> (unsigned)access->binding & 1U) {
            access->spread = SPREAD_APART;
        }
    }
}

void shader_map_output(Shader *shader, const char *name, const Kernel *map, const Walk *walk) {
    Access *access = add_access(shader, name, ROLE_WRITE, &map->output, walk);
    if (map->slack_stride) {
        access->slack_stride = add_word(shader, map->slack_stride);
        access->spread = map->slack_stride % VEC4 == 0 ? access->spread : SPREAD_APART;
        shader_slack(shader, &map->inputs[0]);
    }
    settle_word_types(&shader->key);
}

// ---- Fused expressions

static int add_immediate(Shader *shader, Type type, Scalar value) {
    if (type_class(type) == CLASS_F32) {
        return add_word(shader, bits_of((float)value.real));
    }
    int word = add_word(shader, value.integer);
    if (type_bits(type) > 32) {
        add_word(shader, (int64_t)((uint64_t)value.integer >> 32));
    }
    return word;
}

static Instruction make_instruction(Shader *shader, FusedExpression *fused, const Step *step,
                                    const Operand *operands, const Walk *walk) {
    static const Role roles[] = {[STEP_LOAD] = ROLE_READ,
                                 [STEP_IOTA] = ROLE_ADDRESS,
                                 [STEP_TAKE] = ROLE_TABLE,
                                 [STEP_STORE] = ROLE_WRITE};
    Instruction instruction = {.kind = step->kind,
                               .type = step->type,
                               .function = step->function,
                               .counts_back = step->counts_back,
                               .error_word =
                                   step->error_code ? add_word(shader, step->error_code) : NO_WORD};
    memcpy(instruction.arguments, step->arguments, sizeof instruction.arguments);
    if (step->kind == STEP_IMMEDIATE) {
        instruction.word = add_immediate(shader, step->type, step->immediate);
    } else if (step->kind == STEP_OFFSET) {
        instruction.word = add_word(shader, step->extent);
        add_word(shader, step->stride);
    } else if (step->kind == STEP_RESULT) {
        instruction.access = step->operand;
    } else if (step->kind != STEP_MAP && step->kind != STEP_CHECK) {
        const View *view = &operands[step->operand].view;
        instruction.word = step->kind == STEP_STORE &&
                           view_equal(view, &(View){.shape = view->shape, .offset = view->offset});
        instruction.access = fused->access_count++;
        add_access(shader, fused->name, roles[step->kind], &operands[step->operand], walk)->number =
            instruction.access;
    }
    return instruction;
}

void shader_expression(Shader *shader, const char *name, const Expression *expression, Type result,
                       const Walk *walk) {
    FusedExpression *fused = &shader->key.expressions[shader->key.expression_count++];
    memset(fused, 0, offsetof(FusedExpression, instructions));
    fused->name = name;
    fused->result = result;
    fused->result_count = result == TENON_UNDEFINED ? 0 : shader->kernel->anchor_count;
    fused->lanes = walk->lanes;
    fused->first_access = shader->key.access_count;
    fused->instruction_count = expression->step_count;
    for (int at = 0; at < expression->step_count; at++) {
        fused->instructions[at] =
            make_instruction(shader, fused, &expression->steps[at], expression->operands, walk);
    }
}

void shader_finish(Shader *shader, const Kernel *kernel, const Walk *walk) {
    Type result = kernel->primitive == PRIM_MAP ? TENON_UNDEFINED : kernel->type;
    shader_expression(shader, "epilogue", &kernel->epilogue, result, walk);
    shader_output(shader, ROLE_WRITE, &kernel->output, walk);
}

// Every part is cleared before it is filled, or has no padding, so its bytes stand for it.
Hash kernel_key_hash(const KernelKey *key) {
    Hash hash = {0};
    hash_bytes(&hash, key, offsetof(KernelKey, variables));
    hash_bytes(&hash, key->variables, (size_t)key->variable_count * sizeof(Variable));
    hash_bytes(&hash, key->named, (size_t)key->named_count * sizeof(NamedWord));
    hash_bytes(&hash, key->accesses, (size_t)key->access_count * sizeof(Access));
    for (int index = 0; index < key->expression_count; index++) {
        const FusedExpression *fused = &key->expressions[index];
        hash_bytes(&hash, fused,
                   offsetof(FusedExpression, instructions) +
                       (size_t)fused->instruction_count * sizeof(Instruction));
    }
    return hash;
}
