// Builds a shader's form and uniforms from a kernel's operands and expressions.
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
    memset(&shader->form, 0, offsetof(Form, variables));
    shader->form.name = name;
    shader->form.source = source;
    shader->form.has_checks = kernel && kernel->has_checks;
    shader->form.binding_count = 1 + shader->form.has_checks;
    shader->buffers[1] = ERROR_WORD; // unless an input takes its place
    shader->schedule = schedule;
    shader->kernel = kernel;
}

void shader_grid(Shader *shader, int64_t groups, int threads) {
    shader->groups = groups;
    shader->threads = threads;
    shader_uniform(shader, "groups", groups);
    shader_constant(shader, "THREADS", threads);
}

// ---- Constants and uniforms

void shader_constant(Shader *shader, const char *name, int64_t value) {
    shader->form.variables[shader->form.variable_count++] = (Variable){name, value, NULL};
}

void shader_text(Shader *shader, const char *name, const char *text) {
    shader->form.variables[shader->form.variable_count++] = (Variable){name, 0, text};
}

static int add_word(Shader *shader, int64_t value) {
    shader->words[shader->form.word_count] = (uint32_t)value;
    return shader->form.word_count++;
}

static uint32_t bits_of(float value) {
    uint32_t bits = 0;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

void shader_uniform(Shader *shader, const char *name, int64_t value) {
    shader->form.named[shader->form.named_count++] =
        (NamedWord){name, add_word(shader, value), false};
}

void shader_real(Shader *shader, const char *name, float value) {
    shader->form.named[shader->form.named_count++] =
        (NamedWord){name, add_word(shader, bits_of(value)), true};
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
    if (walk->lanes == 1 || run % QUAD != 0) {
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
    bool is_vector = stride == 1 && view->offset % QUAD == 0 && type_bits(operand->type) <= 32;
    for (int axis = 0; axis < view->shape.rank; axis++) {
        is_vector = is_vector && (in_run & axis_bit(axis) || view->strides[axis] % QUAD == 0);
    }
    return is_vector ? SPREAD_VECTOR : SPREAD_APART;
}

static Access *add_access(Shader *shader, const char *name, Role role, const Operand *operand,
                          const Walk *walk) {
    Form *form = &shader->form;
    Access *access = &form->accesses[form->access_count++];
    memset(access, 0, sizeof *access);
    access->name = name;
    access->number = -1;
    access->role = role;
    access->type = operand->type;
    access->lanes = walk->lanes;
    int64_t offset = operand->view.offset;
    if (role != ROLE_ADDRESS) {
        access->binding = role >= ROLE_WRITE ? 0 : form->binding_count++;
        shader->buffers[access->binding] = operand->buffer;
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
    // A vector of less than a word would share that word with another thread's.
    if (role == ROLE_READ || (role == ROLE_WRITE && type_bits(operand->type) * QUAD >= 32)) {
        access->spread = find_spread(operand, walk, &loops);
    }
    return access;
}

const Access *shader_input(Shader *shader, const char *name, const Operand *operand,
                           const Walk *walk) {
    return add_access(shader, name, ROLE_READ, operand, walk);
}

void shader_output(Shader *shader, Role role, const Operand *operand, const Walk *walk) {
    add_access(shader, "output", role, operand, walk);
}

// ---- Formulas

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

static Line make_line(Shader *shader, Formula *formula, const Step *step, const Operand *operands,
                      const Walk *walk) {
    static const Role roles[] = {
        [STEP_LOAD] = ROLE_READ, [STEP_IOTA] = ROLE_ADDRESS, [STEP_TAKE] = ROLE_TABLE};
    Line line = {.kind = step->kind,
                 .type = step->type,
                 .function = step->function,
                 .counts_back = step->counts_back,
                 .error_word = step->error_code ? add_word(shader, step->error_code) : NO_WORD};
    memcpy(line.arguments, step->arguments, sizeof line.arguments);
    if (step->kind == STEP_IMMEDIATE) {
        line.word = add_immediate(shader, step->type, step->immediate);
    } else if (step->kind == STEP_OFFSET) {
        line.word = add_word(shader, step->extent);
        add_word(shader, step->stride);
    } else if (step->kind == STEP_RESULT) {
        line.access = step->operand;
        formula->has_twin |= step->operand;
    } else if (step->kind != STEP_MAP && step->kind != STEP_CHECK) {
        line.access = formula->access_count++;
        add_access(shader, formula->name, roles[step->kind], &operands[step->operand], walk)
            ->number = line.access;
    }
    return line;
}

void shader_formula(Shader *shader, const char *name, const Expression *expression, Type result,
                    const Walk *walk) {
    Formula *formula = &shader->form.formulas[shader->form.formula_count++];
    memset(formula, 0, offsetof(Formula, lines));
    formula->name = name;
    formula->result = result;
    formula->lanes = walk->lanes;
    formula->first_access = shader->form.access_count;
    formula->line_count = expression->step_count;
    for (int at = 0; at < expression->step_count; at++) {
        formula->lines[at] =
            make_line(shader, formula, &expression->steps[at], expression->operands, walk);
    }
}

void shader_finish(Shader *shader, const Kernel *kernel, const Walk *walk) {
    Type result = kernel->primitive == PRIM_MAP ? TENON_UNDEFINED : kernel->type;
    shader_formula(shader, "epilogue", &kernel->epilogue, result, walk);
    shader_output(shader, ROLE_WRITE, &kernel->output, walk);
}

// Every part is cleared before it is filled, or has no padding, so its bytes stand for it.
Hash form_hash(const Form *form) {
    Hash hash = {0};
    hash_bytes(&hash, form, offsetof(Form, variables));
    hash_bytes(&hash, form->variables, (size_t)form->variable_count * sizeof(Variable));
    hash_bytes(&hash, form->named, (size_t)form->named_count * sizeof(NamedWord));
    hash_bytes(&hash, form->accesses, (size_t)form->access_count * sizeof(Access));
    for (int index = 0; index < form->formula_count; index++) {
        const Formula *formula = &form->formulas[index];
        hash_bytes(&hash, formula,
                   offsetof(Formula, lines) + (size_t)formula->line_count * sizeof(Line));
    }
    return hash;
}

// ---- For the printers

uint32_t form_types(const Form *form) {
    uint32_t types = 0;
    for (int index = 0; index < form->access_count; index++) {
        types |= 1U << (unsigned)form->accesses[index].type;
    }
    for (int index = 0; index < form->formula_count; index++) {
        for (int at = 0; at < form->formulas[index].line_count; at++) {
            types |= 1U << (unsigned)form->formulas[index].lines[at].type;
        }
    }
    return types;
}

AccessName access_name(const Access *access) {
    AccessName name;
    snprintf(name.text, sizeof name.text, access->number < 0 ? "%s" : "%s%d", access->name,
             access->number);
    return name;
}

void access_print_address(const Access *access, Text *text) {
    static const char coordinate_names[COORDINATES] = {'x', 'y', 'z'};
    text_print(text, "u.w%d", access->offset);
    for (int at = 0; at < access->term_count; at++) {
        const Term *term = &access->terms[at];
        if (!term->moves) {
            continue;
        }
        text_print(text, " + %c", coordinate_names[term->coordinate]);
        for (int inner = 0; inner < at; inner++) {
            if (access->terms[inner].coordinate == term->coordinate) {
                text_print(text, " / u.w%d", access->terms[inner].size);
            }
        }
        if (term->size != NO_WORD) {
            text_print(text, " %% u.w%d", term->size);
        }
        if (term->stride != NO_WORD) {
            text_print(text, " * u.w%d", term->stride);
        }
    }
}

Type access_gives(const Access *access) {
    return access->role == ROLE_ADDRESS || access->role == ROLE_TABLE ? TENON_UINT32 : access->type;
}

static bool needs_wrapping(const Line *line) {
    if (type_bits(line->type) >= 32 || (line->kind != STEP_MAP && line->kind != STEP_RESULT)) {
        return false;
    }
    return !type_is_float(line->type) || (line->kind == STEP_MAP && line->function == MAP_CAST);
}

// A store wraps too, so an epilogue's last value need not be.
bool formula_wraps(const Formula *formula, int line) {
    return needs_wrapping(&formula->lines[line]) &&
           line < formula->line_count - 1 + !formula->result;
}
