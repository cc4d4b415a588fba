// The tables of primitives and element-wise functions.
#include "ir/primitives.h"

const MapInfo *map_info(MapFunction function) {
    static const MapInfo table[] = {
#define X(NAME, name, inputs, is_costly) {#name, inputs, is_costly},
        MAP_FUNCTIONS(X)
#undef X
    };
    return &table[function];
}

const char *primitive_name(Primitive primitive) {
    static const char *const names[PRIMITIVE_COUNT] = {
        [PRIM_INPUT] = "input",         [PRIM_SEQUENCE] = "sequence",
        [PRIM_NOTHING] = "nothing",     [PRIM_CONSTANT] = "constant",
        [PRIM_IOTA] = "iota",           [PRIM_VIEW] = "view",
        [PRIM_COPY] = "copy",           [PRIM_MAP] = "map",
        [PRIM_TAKE] = "take",           [PRIM_CHECK] = "check",
        [PRIM_CONCAT] = "concat",       [PRIM_APPEND] = "append",
        [PRIM_REDUCE] = "reduce",       [PRIM_SOFTMAX] = "softmax",
        [PRIM_NORMALISE] = "normalise", [PRIM_SCAN] = "scan",
        [PRIM_TOP_K] = "top_k",         [PRIM_SCATTER] = "scatter",
        [PRIM_MATMUL] = "matmul",       [PRIM_GROUPED_MATMUL] = "grouped_matmul",
        [PRIM_CONV] = "conv",           [PRIM_POOL] = "pool",
        [PRIM_ATTENTION] = "attention", [PRIM_RECURRENCE] = "recurrence",
        [PRIM_TREES] = "trees",         [PRIM_COUPLE] = "couple",
        [PRIM_SUPPRESS] = "suppress",
    };
    return names[primitive];
}

const char *reduction_name(Reduction reduction) {
    static const char *const names[] = {"sum",     "product", "min", "max",
                                        "arg_min", "arg_max", "last"};
    return names[reduction];
}

const ActivationInfo *activation_info(ActivationKind kind) {
    static const ActivationInfo table[] = {
#define X(NAME, name, alpha, beta, parameters) {name, alpha, beta, parameters},
        ACTIVATIONS(X)
#undef X
    };
    return &table[kind];
}
