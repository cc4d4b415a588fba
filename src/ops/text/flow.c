// Says which operators take strings, and which give them.
//
// A lowering sees a string as its number. That is right for an operator that only moves elements or
// tests them for equality, and wrong for one that computes with them or sorts them.
#include <string.h>

#include "ops/op.h"

enum { FIRST = 1, SECOND = 2, THIRD = 4, ALL = -1 };

typedef struct Flow {
    const char *name;
    int inputs;  // a bit for each that may hold strings, in an operator that has a lowering
    int outputs; // a bit for each that holds strings if an input does
} Flow;

static const Flow flows[] = {
    {"ArrayFeatureExtractor", FIRST, FIRST},
    {"CastLike", 0, FIRST},
    {"CategoryMapper", FIRST, 0},
    {"CenterCropPad", FIRST, FIRST},
    {"Compress", FIRST, FIRST},
    {"Concat", ALL, FIRST},
    {"ConcatFromSequence", FIRST, FIRST},
    {"DepthToSpace", FIRST, FIRST},
    {"DictVectorizer", 0, FIRST},
    {"Equal", ALL, 0},
    {"Expand", FIRST, FIRST},
    {"Flatten", FIRST, FIRST},
    {"Gather", FIRST, FIRST},
    {"GatherElements", FIRST, FIRST},
    {"GatherND", FIRST, FIRST},
    {"Identity", FIRST, FIRST},
    {"LabelEncoder", FIRST, 0},
    {"OneHotEncoder", FIRST, 0},
    {"Optional", FIRST, FIRST},
    {"OptionalGetElement", FIRST, FIRST},
    {"OptionalHasElement", FIRST, 0},
    {"Pad", FIRST | THIRD, FIRST},
    {"Reshape", FIRST, FIRST},
    {"ReverseSequence", FIRST, FIRST},
    {"ScatterElements", FIRST | THIRD, FIRST},
    {"ScatterND", FIRST | THIRD, FIRST},
    {"SequenceAt", FIRST, FIRST},
    {"SequenceConstruct", ALL, FIRST},
    {"SequenceErase", FIRST, FIRST},
    {"SequenceInsert", FIRST | SECOND, FIRST},
    {"SequenceLength", FIRST, 0},
    {"Shape", FIRST, 0},
    {"Size", FIRST, 0},
    {"Slice", FIRST, FIRST},
    {"SpaceToDepth", FIRST, FIRST},
    {"Split", FIRST, ALL},
    {"SplitToSequence", FIRST, FIRST},
    {"Squeeze", FIRST, FIRST},
    {"StringConcat", 0, FIRST},
    {"StringNormalizer", 0, FIRST},
    {"StringSplit", 0, FIRST},
    {"Tile", FIRST, FIRST},
    {"Tokenizer", 0, FIRST},
    {"Transpose", FIRST, FIRST},
    {"Trilu", FIRST, FIRST},
    {"Unique", 0, FIRST},
    {"Unsqueeze", FIRST, FIRST},
    {"Where", SECOND | THIRD, FIRST},
};

static Flow flow_of(const OnnxNode *node) {
    for (int at = 0; at < COUNT_OF(flows); at++) {
        if (strcmp(flows[at].name, node->op_type) == 0) {
            return flows[at];
        }
    }
    return (Flow){0};
}

static bool has_bit(int bits, int index) {
    return bits == ALL || (index < THIRD && ((unsigned)bits >> (unsigned)index & 1U));
}

static bool is_text(const OnnxNode *node, const char *name, const char *text) {
    const OnnxAttribute *attribute = onnx_attribute(node, name);
    return attribute && attribute->kind == ATTRIBUTE_STRING &&
           strcmp(attribute->strings[0], text) == 0;
}

bool operator_takes_strings(const OnnxNode *node, int input) {
    bool combines = onnx_attribute(node, "reduction") && !is_text(node, "reduction", "none");
    return has_bit(flow_of(node).inputs, input) && !combines;
}

// Whether an attribute says that the first output holds strings.
static bool names_strings(const OnnxAttribute *attribute, bool reads_strings) {
    const char *name = attribute->name;
    switch (attribute->kind) {
    case ATTRIBUTE_INT:
        return attribute->ints[0] == TENON_STRING && strcmp(name, "to") == 0;
    case ATTRIBUTE_STRING:
        return strcmp(attribute->strings[0], "TO_STRING") == 0 && strcmp(name, "cast_to") == 0;
    case ATTRIBUTE_TENSOR:
        return attribute->tensor->type == TENON_STRING && strcmp(name, "values_tensor") == 0;
    case ATTRIBUTE_STRINGS:
        return attribute->count > 0 &&
               (strcmp(name, "classlabels_strings") == 0 || strcmp(name, "values_strings") == 0 ||
                (!reads_strings && strcmp(name, "classes_strings") == 0));
    default:
        return false;
    }
}

bool operator_gives_strings(const OnnxNode *node, int output, bool reads_strings) {
    bool gives = reads_strings && has_bit(flow_of(node).outputs, output);
    for (int at = 0; at < node->attribute_count && output == 0 && !gives; at++) {
        gives = names_strings(&node->attributes[at], reads_strings);
    }
    return gives || (!reads_strings && onnx_attribute(node, "cats_strings") &&
                     strcmp(node->op_type, "CategoryMapper") == 0);
}
