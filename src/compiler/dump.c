// Writes a graph or a schedule as text, one line at a time.
#include "compiler/dump.h"

#include <string.h>

#include "base/text.h"
#include "compiler/rewrite/rewrite.h"
#include "ir/quantisation.h"

Status dump_choose_stage(Dump *dump, const char *stage) {
    Text known = {0};
    const char *name = STAGE_LOWER;
    for (int pass = 0; name && strcmp(name, stage) != 0; name = pass_name(pass++)) {
        text_print(&known, "%s, ", name);
    }
    dump->stage = name || strcmp(stage, STAGE_SCHEDULE) != 0 ? name : STAGE_SCHEDULE;
    Status status = dump->stage ? TENON_OK
                                : fail(TENON_ERROR_ARGUMENT,
                                       "there is no stage \"%s\"; the stages are %s" STAGE_SCHEDULE,
                                       stage, text_string(&known));
    text_free(&known);
    return status;
}

// Hands the line to the caller, and frees it.
static Status end_line(const Dump *dump, Text *line) {
    bool has_failed = line->failed;
    if (!has_failed) {
        dump->write(dump->user, text_string(line));
    }
    text_free(line);
    return has_failed ? fail_memory() : TENON_OK;
}

Status dump_heading(const Dump *dump, const Plan *plan) {
    if (!dump->stage) {
        return TENON_OK;
    }
    Text line = {0};
    text_print(&line, "plan for nodes %d to %d%s", plan->start, plan->end - 1,
               plan->piece.is_layer ? ", which every layer shares" : "");
    return end_line(dump, &line);
}

// ---- What graphs and schedules share

static void print_origin(Text *line, const Dump *dump, int origin) {
    if (origin != NO_ORIGIN && origin < dump->flat->nodes.count) {
        const OnnxNode *node = dump->flat->nodes.items[origin].onnx;
        text_print(line, "  # %s ", node->op_type); // a known operator's, so it needs no quotes
        text_json_string(line, node->name);
    }
}

static void print_scalar(Text *line, Type type, Scalar value) {
    text_print(line, " %.9g", scalar_to_double(type, value));
}

static void print_view(Text *line, const View *view) {
    Shape strides = {.rank = view->shape.rank};
    memcpy(strides.dims, view->strides, sizeof strides.dims);
    text_print(line, " strides=%s", shape_text(&strides).text);
    if (view->offset) {
        text_print(line, " offset=%lld", (long long)view->offset);
    }
}

static void print_list(Text *line, const char *name, const int *items, int count) {
    Shape list = {.rank = count};
    for (int index = 0; index < count; index++) {
        list.dims[index] = items[index];
    }
    text_print(line, " %s=%s", name, shape_text(&list).text);
}

static void print_axes(Text *line, Axes axes) {
    int list[MAX_RANK];
    int count = 0;
    for (int axis = 0; axis < MAX_RANK; axis++) {
        if (axes & axis_bit(axis)) {
            list[count++] = axis;
        }
    }
    print_list(line, "axes", list, count);
}

static void print_window(Text *line, const Window *window) {
    print_list(line, "size", window->size, window->rank);
    print_list(line, "stride", window->stride, window->rank);
    print_list(line, "dilation", window->dilation, window->rank);
    print_list(line, "pad", window->pad, window->rank);
}

static void print_anchor_attributes(Text *line, Primitive primitive, const Attributes *attributes) {
    const Rows *rows = &attributes->rows;
    switch (primitive) {
    case PRIM_REDUCE:
    case PRIM_SCAN:
    case PRIM_TOP_K:
        text_print(line, " %s", reduction_name(rows->reduction));
        print_axes(line, rows->axes);
        break;
    case PRIM_SOFTMAX:
        text_print(line, "%s", rows->is_log ? " log" : "");
        print_axes(line, rows->axes);
        break;
    case PRIM_NORMALISE:
        text_print(line, "%s epsilon=%g", rows->is_centred ? "" : " rms", rows->epsilon);
        print_axes(line, rows->axes);
        break;
    case PRIM_SCATTER:
        text_print(line, " %s", reduction_name(attributes->scatter.reduction));
        break;
    case PRIM_MATMUL:
    case PRIM_GROUPED_MATMUL:
        text_print(line, "%s", attributes->matmul.may_round ? " may_round" : "");
        break;
    case PRIM_SUPPRESS:
        text_print(line, "%s%s", attributes->suppress.is_centred ? " centred" : "",
                   attributes->suppress.has_score_threshold ? " score_threshold" : "");
        break;
    case PRIM_TREES:
        text_print(line, " %s", reduction_name(attributes->trees.reduction));
        break;
    case PRIM_CONV:
        text_print(line, " groups=%d", attributes->window.groups);
        print_window(line, &attributes->window);
        break;
    case PRIM_POOL:
        text_print(line, " %s", reduction_name(attributes->window.reduction));
        print_window(line, &attributes->window);
        break;
    case PRIM_ATTENTION:
        text_print(line, " scale=%g", attributes->attention.scale);
        break;
    default:
        break;
    }
}

static void print_blocks(Text *line, const BlockFormat *format) {
    text_print(line, " bits=%d block=%lld%s", format->bits, (long long)format->block,
               format->has_zero_points ? " zero_points" : "");
}

// ---- Graphs

// Each node's note is its place in `sorted`.
static void print_reference(Text *line, const Values *sorted, Value node) {
    text_print(line, " %%%d", (int)((const Value *)node->note - sorted->items));
}

static void print_node_attributes(Text *line, Value node) {
    const Attributes *attributes = &node->attributes;
    Scalar splat;
    if (node->primitive == PRIM_INPUT) {
        text_print(line, " %d", attributes->input);
    } else if (node->primitive == PRIM_CONSTANT && node_is_splat(node, &splat)) {
        print_scalar(line, node->type, splat);
    } else if (node->primitive == PRIM_VIEW) {
        print_view(line, &attributes->view);
    } else if (node->primitive == PRIM_CONCAT || node->primitive == PRIM_APPEND) {
        text_print(line, " axis=%d", attributes->axis);
    } else {
        print_anchor_attributes(line, node->primitive, attributes);
    }
    text_print(line, "%s", node_int8_gemm(node) ? " int8" : "");
    if (node_block_weights(node)) {
        print_blocks(line, &node_block_weights(node)->format);
    }
}

Status dump_graph(const Dump *dump, const Values *sorted, const Values *roots) {
    Text line = {0};
    for (int at = 0; at < sorted->count; at++) {
        Value node = sorted->items[at];
        node->note = (void *)&sorted->items[at];
        bool hides_inputs = node->is_folded && node->input_count > 0;
        text_print(&line, "  %%%d: %s%s = %s%s", at, type_name(node->type),
                   shape_text(&node->shape).text, hides_inputs ? "folded " : "",
                   node->primitive == PRIM_MAP ? map_info(node->attributes.function)->name
                                               : primitive_name(node->primitive));
        for (int index = 0; index < node->input_count && !hides_inputs; index++) {
            print_reference(&line, sorted, node->inputs[index]);
        }
        print_node_attributes(&line, node);
        print_origin(&line, dump, node->origin);
        TRY(end_line(dump, &line));
    }
    text_print(&line, "  results");
    for (int index = 0; index < roots->count; index++) {
        print_reference(&line, sorted, roots->items[index]);
    }
    return end_line(dump, &line);
}

// ---- Schedules

static Status write_buffer(const Dump *dump, const Buffer *buffer, int number) {
    static const char *const kinds[] = {
        [BUFFER_INPUT] = "input",     [BUFFER_OUTPUT] = "output",
        [BUFFER_WEIGHT] = "weight",   [BUFFER_LITERAL] = "literal",
        [BUFFER_SCRATCH] = "scratch", [BUFFER_ERROR_WORD] = "error word"};
    Text line = {0};
    text_print(&line, "  b%d: %zu bytes, %s", number, buffer->bytes, kinds[buffer->kind]);
    if (buffer->kind != BUFFER_WEIGHT && buffer->kind != BUFFER_LITERAL) {
        text_print(&line, " %d", buffer->index);
    }
    if (buffer->kind == BUFFER_SCRATCH || buffer->kind == BUFFER_LITERAL) {
        text_print(&line, " at %zu", buffer->offset);
    }
    return end_line(dump, &line);
}

static void print_operand(Text *line, const Operand *operand) {
    if (operand->buffer != NO_BUFFER) {
        text_print(line, " b%d", operand->buffer);
    }
    text_print(line, " %s%s", type_name(operand->type), shape_text(&operand->view.shape).text);
    if (!view_is_dense(&operand->view)) {
        print_view(line, &operand->view);
    }
}

static Status write_operand(const Dump *dump, const char *role, const Operand *operand) {
    Text line = {0};
    text_print(&line, "    %s", role);
    print_operand(&line, operand);
    return end_line(dump, &line);
}

static void print_step(Text *line, const Expression *expression, const Step *step) {
    static const char *const kinds[] = {
        [STEP_LOAD] = "load",     [STEP_IOTA] = "iota",     [STEP_IMMEDIATE] = "immediate",
        [STEP_RESULT] = "result", [STEP_OFFSET] = "offset", [STEP_TAKE] = "take",
        [STEP_CHECK] = "check",   [STEP_STORE] = "store",   [STEP_MAP] = "map"};
    text_print(line, "%s",
               step->kind == STEP_MAP ? map_info(step->function)->name : kinds[step->kind]);
    for (int at = 0; at < COUNT_OF(step->arguments) && step->arguments[at] != NO_STEP; at++) {
        text_print(line, " $%d", step->arguments[at]);
    }
    if (step->kind == STEP_LOAD || step->kind == STEP_IOTA || step->kind == STEP_TAKE ||
        step->kind == STEP_STORE) {
        print_operand(line, &expression->operands[step->operand]);
    } else if (step->kind == STEP_IMMEDIATE) {
        print_scalar(line, step->type, step->immediate);
    } else if (step->kind == STEP_RESULT) {
        text_print(line, " %d", step->operand);
    } else if (step->kind == STEP_OFFSET) {
        text_print(line, " extent=%lld stride=%lld", (long long)step->extent,
                   (long long)step->stride);
    }
}

static Status write_expression(const Dump *dump, const char *role, const Expression *expression) {
    for (int at = 0; at < expression->step_count; at++) {
        Text line = {0};
        text_print(&line, "    %s $%d: %s = ", role, at, type_name(expression->steps[at].type));
        print_step(&line, expression, &expression->steps[at]);
        TRY(end_line(dump, &line));
    }
    return TENON_OK;
}

static void print_gemm_form(Text *line, const Kernel *kernel) {
    static const char *const kinds[] = {
        [GEMM_PLAIN] = "plain",       [GEMM_PACKED] = "packed",
        [GEMM_WINOGRAD] = "winograd", [GEMM_DECODING] = "decoding",
        [GEMM_INT8] = "int8",         [GEMM_BLOCK_QUANTISED] = "block_quantised"};
    text_print(line, "%s %s", kernel_is_gemv(kernel) ? " gemv" : "", kinds[kernel->kind]);
    if (kernel->kind == GEMM_BLOCK_QUANTISED) {
        print_blocks(line, &kernel->blocks);
    }
    text_print(line, " accumulator=%s", type_name(kernel->accumulator));
}

static Status write_kernel(const Dump *dump, const Kernel *kernel, int number) {
    Text line = {0};
    text_print(&line, "  kernel %d: %s", number, primitive_name(kernel->primitive));
    print_anchor_attributes(&line, kernel->primitive, &kernel->attributes);
    if (kernel->primitive >= PRIM_MATMUL && kernel->primitive <= PRIM_CONV) {
        print_gemm_form(&line, kernel);
    }
    if (kernel->workspace.bytes) {
        text_print(&line, " workspace=%zu", kernel->workspace.bytes);
    }
    for (int index = 0; index < kernel->origin_count; index++) {
        print_origin(&line, dump, kernel->origins[index]);
    }
    TRY(end_line(dump, &line));
    for (; kernel; kernel = kernel->sibling) {
        for (int index = 0; index < kernel->input_count; index++) {
            TRY(write_operand(dump, kernel->slack_stride ? "slack" : "input",
                              &kernel->inputs[index]));
        }
        TRY(write_expression(dump, "prologue", &kernel->prologue));
        TRY(write_expression(dump, "epilogue", &kernel->epilogue));
        TRY(write_operand(dump, "output", &kernel->output));
    }
    return TENON_OK;
}

Status dump_schedule(const Dump *dump, const Stage *stage) {
    const Schedule *schedule = &stage->schedule;
    const Provider *provider = stage->owner->provider;
    Text line = {0};
    text_print(&line, "partition on %s", provider->name);
    TRY(end_line(dump, &line));
    for (int number = 0; number < schedule->buffer_count; number++) {
        TRY(write_buffer(dump, &schedule->buffers[number], number));
    }
    // A provider that takes whole graphs makes its own kernels.
    for (int number = 0; provider->kernel_compiler && number < schedule->kernel_count; number++) {
        TRY(write_kernel(dump, &schedule->kernels[number], number));
    }
    return TENON_OK;
}
