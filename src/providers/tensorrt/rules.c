// The nodes that TensorRT's parser would accept, and compute otherwise than ONNX says. The rules
// come from the parsers of 8.6 and 10.1. A fault that 10.1 still has is assumed of all later ones.
#include <string.h>

#include "providers/tensorrt/device.h"

enum { TRT_8 = 806, TRT_10 = 1000, TRT_10_8 = 1008, TRT_11 = 1100, TRT_ALL = INT16_MAX };
enum { LEAST_OPSET = 7 }; // older ones have broadcasting rules of their own

typedef struct Asked {
    const OnnxNode *node;
    const PartValue *inputs; // TENON_UNDEFINED for one that is left out; the outputs follow
    const PartValue *outputs;
} Asked;

// Whether a list of words, each followed by a space, has the operator.
static bool names(const char *operators, const OnnxNode *node) {
    size_t length = strlen(node->op_type);
    for (const char *word = operators; *word; word = strchr(word, ' ') + 1) {
        if (strncmp(word, node->op_type, length) == 0 && word[length] == ' ') {
            return true;
        }
    }
    return false;
}

// ---- Opsets

// The parser goes by an operator's name, so it takes a later definition for the one that it knows.
// These gained an input, an attribute or a meaning. One that only gained types is not listed.
static const struct {
    int opset;
    const char *operators;
} REDEFINED[] = {
    {18, "GroupNormalization LpPool Pad ReduceL1 ReduceL2 ReduceLogSum ReduceMax ReduceMean "
         "ReduceMin ReduceProd ReduceSumSquare Resize Split "},
    {20, "GridSample "},
    {21, "DequantizeLinear GroupNormalization QuantizeLinear "},
    {23, "DequantizeLinear QuantizeLinear "},
    {25, "Attention "},
    {27, "Range "},
    {28, "BitShift Mod SpaceToDepth "},
    {29, "CausalConvWithState HammingWindow LinearAttention MeanVarianceNormalization "},
};

static bool is_redefined(int release, const OnnxNode *node) {
    int last_known = release < TRT_10 ? 17 : release < TRT_11 ? 20 : 24;
    for (int at = 0; at < COUNT_OF(REDEFINED); at++) {
        if (REDEFINED[at].opset > last_known && REDEFINED[at].opset <= node->opset &&
            names(REDEFINED[at].operators, node)) {
            return true;
        }
    }
    return false;
}

// ---- Types

// The parser clamps a larger constant, which only a Slice's bounds do not mind.
static bool fits_int32(const Asked *asked, const PartValue *tensor) {
    int64_t count = shape_count(&tensor->shape);
    bool is_bound =
        names("Slice ", asked->node) && tensor > asked->inputs && tensor < asked->outputs;
    bool fits = tensor->data || count == 0;
    for (int64_t at = 0; at < count && fits && !is_bound; at++) {
        int64_t value = scalar_load(TENON_INT64, tensor->data, at).integer;
        fits = value >= INT32_MIN && value <= INT32_MAX;
    }
    return fits;
}

static const char *refusal_of_type(int release, const Asked *asked, const PartValue *tensor) {
    static const char lacking[] = "it lacks the type of one of the tensors";
    bool is_old = release < TRT_10;
    switch (tensor->type) {
    case TENON_UNDEFINED:
    case TENON_FLOAT32:
    case TENON_FLOAT16:
    case TENON_INT32:
    case TENON_BOOL:
        return NULL;
    case TENON_FLOAT64:
        return "it would compute float64 as float32";
    case TENON_INT64:
        return is_old && !fits_int32(asked, tensor) ? "it would compute int64 as int32" : NULL;
    case TENON_INT8:
        return is_old && !names("DequantizeLinear QuantizeLinear ", asked->node)
                   ? "it would take int8 for a scaled float"
                   : NULL;
    case TENON_UINT8:
        return is_old && !(names("Cast ", asked->node) && tensor == asked->inputs) ? lacking : NULL;
    case TENON_BFLOAT16:
    case TENON_FLOAT8E4M3FN:
    case TENON_INT4:
        return is_old ? lacking : NULL;
    case TENON_FLOAT4E2M1:
        return release < TRT_10_8 ? lacking : NULL;
    default:
        return lacking;
    }
}

// ---- Forms of an operator

static int64_t number(const Asked *asked, const char *name, int64_t otherwise) {
    const OnnxAttribute *attribute = onnx_attribute(asked->node, name);
    return attribute && attribute->kind == ATTRIBUTE_INT ? attribute->ints[0] : otherwise;
}

static bool starts_with(const Asked *asked, const char *name, const char *start) {
    const OnnxAttribute *attribute = onnx_attribute(asked->node, name);
    return attribute && attribute->kind == ATTRIBUTE_STRING &&
           strncmp(attribute->strings[0], start, strlen(start)) == 0;
}

// The tests of RULES. Each gets its row's attribute.

static bool always(const Asked *asked, const char *name) {
    (void)asked;
    (void)name;
    return true;
}

static bool has(const Asked *asked, const char *name) {
    return onnx_attribute(asked->node, name) != NULL;
}

static bool lacks(const Asked *asked, const char *name) {
    return !has(asked, name);
}

static bool is_on(const Asked *asked, const char *name) {
    return number(asked, name, 0) != 0;
}

static bool is_off(const Asked *asked, const char *name) {
    return number(asked, name, 1) == 0;
}

static bool is_not_none(const Asked *asked, const char *name) {
    return has(asked, name) && !starts_with(asked, name, "none");
}

static bool is_same(const Asked *asked, const char *name) {
    return starts_with(asked, name, "SAME");
}

static bool is_on_and_rounds_up(const Asked *asked, const char *name) {
    return is_on(asked, name) && is_on(asked, "ceil_mode");
}

static bool is_on_without_axes(const Asked *asked, const char *name) {
    return is_on(asked, name) &&
           (asked->node->input_count < 2 || asked->inputs[1].type == TENON_UNDEFINED ||
            shape_count(&asked->inputs[1].shape) == 0);
}

static bool on_floats(const Asked *asked, const char *name) {
    (void)name;
    return type_is_float(asked->inputs[0].type);
}

static bool on_integers(const Asked *asked, const char *name) {
    return !on_floats(asked, name);
}

static bool gives_mask(const Asked *asked, const char *name) {
    (void)name;
    return asked->node->output_count > 1 && asked->outputs[1].type != TENON_UNDEFINED;
}

// TensorRT derives the coordinates from the sizes, which were rounded down, and not from the
// scales.
static bool scales_unevenly(const Asked *asked, const char *name) {
    (void)name;
    int port = asked->node->opset < 11 ? 1 : 2;
    const OnnxAttribute *listed = onnx_attribute(asked->node, "scales");
    bool is_given = port < asked->node->input_count && asked->inputs[port].data;
    if (!listed && !is_given) {
        return false;
    }
    const float *scales = listed ? listed->floats : asked->inputs[port].data;
    int64_t count = listed ? listed->count : shape_count(&asked->inputs[port].shape);
    double size = (double)shape_count(&asked->inputs[0].shape);
    for (int64_t at = 0; at < count; at++) {
        size *= scales[at];
    }
    return size != (double)shape_count(&asked->outputs[0].shape);
}

typedef struct Rule {
    const char *operators;
    int last_release; // that has the fault
    bool (*applies)(const Asked *asked, const char *attribute);
    const char *attribute;
    const char *reason;
} Rule;

#define IGNORES(attribute) attribute, "its parser ignores the attribute " attribute

static const Rule RULES[] = {
    {"GRU LSTM RNN ", TRT_ALL, is_on, IGNORES("layout")},
    {"BatchNormalization ", TRT_ALL, is_off, IGNORES("spatial")},
    {"Cast CastLike QuantizeLinear ", TRT_ALL, is_off, IGNORES("saturate")},
    {"ScatterElements ScatterND ", TRT_8, is_not_none, IGNORES("reduction")},
    {"Shape ", TRT_8, is_on, IGNORES("start")},
    {"Shape ", TRT_8, has, IGNORES("end")},
    {"ReduceSum ", TRT_8, is_on_without_axes, IGNORES("noop_with_empty_axes")},
    {"ReduceL1 ReduceL2 ReduceLogSum ReduceSumSquare ", TRT_ALL, is_on_without_axes,
     "noop_with_empty_axes", "with no axes, it would skip the operator's function too"},
    {"Trilu ", TRT_ALL, lacks, "upper", "its parser has the wrong default for upper"},
    {"RoiAlign ", TRT_ALL, always, NULL, "it needs a plug-in, whose defaults differ"},
    {"InstanceNormalization ", TRT_8, always, NULL, "it needs a plug-in, and cuDNN 8"},
    {"LogSoftmax ", TRT_ALL, always, NULL, "its logarithm of a softmax would underflow"},
    {"ReduceLogSumExp ", TRT_ALL, always, NULL, "its sum of exponentials would overflow"},
    {"Mod ", TRT_ALL, on_floats, NULL, "it would take a float's remainder from a rounded quotient"},
    {"Range ", TRT_8, on_floats, NULL, "it would round a start or a step to an integer"},
    {"ArgMax ArgMin Pow Shrink TopK ", TRT_ALL, on_integers, NULL,
     "it would compute integers as float32"},
    {"Dropout ", TRT_ALL, gives_mask, NULL, "its mask depends on the data"},
    {"AveragePool ", TRT_ALL, is_on_and_rounds_up, "count_include_pad",
     "it may count the part of a window that lies past the padding"},
    {"ConvTranspose ", TRT_ALL, is_same, "auto_pad", "it may divide the padding otherwise"},
    {"ConvTranspose ", TRT_ALL, has, "output_shape", "it may divide the padding otherwise"},
    {"Resize Upsample ", TRT_ALL, scales_unevenly, NULL,
     "it would round a scale that gives no whole size"},
};

const char *tensorrt_declines(const Device *device, const OnnxNode *node,
                              const PartValue *tensors) {
    int release = ((const TensorrtDevice *)device)->bridge->release;
    Asked asked = {node, tensors, tensors + node->input_count};
    if (*node->domain) {
        return "it is not a standard operator";
    }
    if (node->opset < LEAST_OPSET) {
        return "its opset is older than 7";
    }
    if (is_redefined(release, node)) {
        return "its parser knows only an earlier opset's definition";
    }
    for (int at = 0; at < node->input_count + node->output_count; at++) {
        const char *reason = refusal_of_type(release, &asked, &tensors[at]);
        if (reason) {
            return reason;
        }
    }
    for (const Rule *rule = RULES; rule < RULES + COUNT_OF(RULES); rule++) {
        if (release <= rule->last_release && names(rule->operators, node) &&
            rule->applies(&asked, rule->attribute)) {
            return rule->reason;
        }
    }
    return NULL;
}
