// Tensors, strings, sequences and maps.
#include "support.h"

static ONNXType kind_of(const OrtValue *value) {
    ONNXType kind = ONNX_TYPE_UNKNOWN;
    ONNXType described = ONNX_TYPE_UNKNOWN;
    OrtTypeInfo *info = NULL;
    OK(GetValueType(value, &kind));
    OK(GetTypeInfo(value, &info));
    OK(GetOnnxTypeFromTypeInfo(info, &described));
    api->ReleaseTypeInfo(info);
    CHECK(kind == described);
    return kind;
}

TEST(a_tensor_lies_in_the_clients_memory) {
    float data[6] = {0};
    OrtValue *value = NULL;
    OK(CreateTensorWithDataAsOrtValue(host, data, sizeof data, SHAPE(2, 3), FLOAT, &value));
    int is_tensor = 0;
    int is_sparse = 1;
    int has_value = 0;
    void *element = NULL;
    const OrtMemoryInfo *memory = NULL;
    const char *name = NULL;
    OK(IsTensor(value, &is_tensor));
    OK(IsSparseTensor(value, &is_sparse));
    OK(HasValue(value, &has_value));
    OK(TensorAt(value, SHAPE(1, 1), &element));
    OK(GetTensorMemoryInfo(value, &memory));
    OK(MemoryInfoGetName(memory, &name));
    CHECK(is_tensor && !is_sparse && has_value && kind_of(value) == ONNX_TYPE_TENSOR);
    CHECK(floats_of(value) == data && element == &data[4]);
    EQUAL(name, "Cpu");
    FAILS(ORT_INVALID_ARGUMENT, "TensorAt", TensorAt(value, SHAPE(2, 0), &element));
    FAILS(ORT_INVALID_ARGUMENT, "TensorAt", TensorAt(value, SHAPE(0), &element));
    size_t count = 0;
    FAILS(ORT_FAIL, "sequence", GetValueCount(value, &count));
    FAILS(ANY_ERROR, "has_strings", GetStringTensorDataLength(value, &count));
    api->ReleaseValue(value);
    FAILS(ORT_INVALID_ARGUMENT, "28 bytes",
          CreateTensorWithDataAsOrtValue(host, data, sizeof data, SHAPE(7), FLOAT, &value));
    FAILS(ORT_INVALID_ARGUMENT, "",
          CreateTensorWithDataAsOrtValue(host, data, sizeof data, SHAPE(-1), FLOAT, &value));
    FAILS(ANY_ERROR, "", CreateTensorAsOrtValue(allocator, SHAPE(1), 99, &value));
    FAILS(ANY_ERROR, "", CreateTensorAsOrtValue(allocator, SHAPE(INT64_MAX, 4), FLOAT, &value));
}

TEST(each_type_has_its_size) {
    static const size_t bytes_of_eight[] = {[FLOAT] = 32,
                                            [ONNX_TENSOR_ELEMENT_DATA_TYPE_BOOL] = 8,
                                            [ONNX_TENSOR_ELEMENT_DATA_TYPE_BFLOAT16] = 16,
                                            [ONNX_TENSOR_ELEMENT_DATA_TYPE_INT4] = 4,
                                            [ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT2] = 2,
                                            [ONNX_TENSOR_ELEMENT_DATA_TYPE_INT2] = 2,
                                            [ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT8E8M0] = 8};
    for (size_t type = 0; type < sizeof bytes_of_eight / sizeof *bytes_of_eight; type++) {
        if (!bytes_of_eight[type]) {
            continue;
        }
        OrtValue *value = NULL;
        OrtTensorTypeAndShapeInfo *info = NULL;
        ONNXTensorElementDataType found = 0;
        size_t size = 0;
        OK(CreateTensorAsOrtValue(allocator, SHAPE(8), (ONNXTensorElementDataType)type, &value));
        OK(GetTensorSizeInBytes(value, &size));
        OK(GetTensorTypeAndShape(value, &info));
        OK(GetTensorElementType(info, &found));
        CHECK(size == bytes_of_eight[type] && found == type);
        api->ReleaseTensorTypeAndShapeInfo(info);
        api->ReleaseValue(value);
    }
}

static int blocks_held;

static void *count_allocation(OrtAllocator *self, size_t size) {
    (void)self;
    blocks_held++;
    return malloc(size);
}

static void count_free(OrtAllocator *self, void *memory) {
    (void)self;
    blocks_held--;
    free(memory);
}

static const OrtMemoryInfo *host_info(const OrtAllocator *self) {
    (void)self;
    return host;
}

TEST(the_clients_allocator_is_used) {
    OrtAllocator counting = {1, count_allocation, count_free, .Info = host_info};
    OrtValue *made = NULL;
    OrtValue *adopted = NULL;
    OK(CreateTensorAsOrtValue(&counting, SHAPE(2, 2), FLOAT, &made));
    OK(CreateTensorWithDataAndDeleterAsOrtValue(&counting, count_allocation(NULL, 8), 8, SHAPE(2),
                                                FLOAT, &adopted));
    CHECK(blocks_held == 2);
    api->ReleaseValue(made);
    api->ReleaseValue(adopted);
    CHECK(blocks_held == 0);
}

TEST(strings_are_written_and_read) {
    OrtValue *value = NULL;
    char *buffer = NULL;
    OK(CreateTensorAsOrtValue(allocator, SHAPE(4), STRING, &value));
    OK(FillStringTensor(value, NAMES("a", "", "cde", "f"), 4));
    OK(FillStringTensorElement(value, "xy", 0));
    OK(GetResizedStringTensorElementBuffer(value, 3, 3, &buffer));
    buffer[2] = 'h';
    char text[8] = {0};
    size_t offsets[4] = {0};
    size_t length = 0;
    OK(GetStringTensorDataLength(value, &length));
    OK(GetStringTensorContent(value, text, length, offsets, 4));
    CHECK(length == 8 && memcmp(text, "xycdef\0h", 8) == 0 && offsets[2] == 2 && offsets[3] == 5);
    OK(GetStringTensorElementLength(value, 2, &length));
    OK(GetStringTensorElement(value, length, 2, text));
    CHECK(length == 3 && memcmp(text, "cde", 3) == 0);
    FAILS(ANY_ERROR, "room", GetStringTensorContent(value, text, 7, offsets, 4));
    FAILS(ANY_ERROR, "count", GetStringTensorContent(value, text, 8, offsets, 3));
    FAILS(ANY_ERROR, "room", GetStringTensorElement(value, 2, 2, text));
    FAILS(ANY_ERROR, "index", GetStringTensorElementLength(value, 4, &length));
    FAILS(ANY_ERROR, "index", FillStringTensorElement(value, "a", 4));
    FAILS(ANY_ERROR, "count", FillStringTensor(value, NAMES("a"), 1));
    FAILS(ANY_ERROR, "strings", GetTensorSizeInBytes(value, &length));
    api->ReleaseValue(value);
    FAILS(ANY_ERROR, "", CreateTensorWithDataAsOrtValue(host, text, 8, SHAPE(1), STRING, &value));
}

TEST(strings_are_written_in_place_by_clients_and_by_runs) {
    OrtSession *session = load("values.onnx");
    OrtValue *words = NULL;
    OrtValue *picked = NULL;
    OrtValue *scores = ramp(SHAPE(1, 3));
    char *buffers[2] = {0};
    char text[3] = {0};
    OK(CreateTensorAsOrtValue(allocator, SHAPE(3), STRING, &words));
    OK(FillStringTensor(words, NAMES("oak", "ash", "elm"), 3));
    OK(Run(session, NULL, NAMES("words", "scores"), VALUES(words, scores), 2, NAMES("picked"), 1,
           &picked));
    OK(GetResizedStringTensorElementBuffer(picked, 1, 3, &buffers[0]));
    OK(GetResizedStringTensorElementBuffer(picked, 1, 3, &buffers[1]));
    CHECK(buffers[0] == buffers[1] && memcmp(buffers[0], "oak", 3) == 0);
    buffers[0][0] = 'y';
    OK(GetStringTensorElement(words, sizeof text, 0, text));
    CHECK(text[0] == 'o');

    const char *inputs[] = {"words", "scores"};
    OrtValue *given = picked;
    OK(Run(session, NULL, inputs, VALUES(words, scores), 2, NAMES("picked"), 1, &picked));
    OK(GetStringTensorElement(picked, sizeof text, 1, text));
    CHECK(picked == given && text[0] == 'o');
    FAILS(ANY_ERROR, "shape",
          Run(session, NULL, inputs, VALUES(words, scores), 2, NAMES("picked"), 1, &words));
    api->ReleaseValue(words);
    api->ReleaseValue(picked);
    api->ReleaseValue(scores);
    api->ReleaseSession(session);
}

TEST(a_sequence_outlives_its_items) {
    OrtValue *items[] = {ramp(SHAPE(1)), ramp(SHAPE(3))};
    OrtValue *sequence = NULL;
    OrtValue *item = NULL;
    size_t count = 0;
    OK(CreateValue((const OrtValue *const *)items, 2, ONNX_TYPE_SEQUENCE, &sequence));
    FAILS(ANY_ERROR, "kind", CreateValue(VALUES(items[0]), 1, ONNX_TYPE_TENSOR, &item));
    api->ReleaseValue(items[0]);
    api->ReleaseValue(items[1]);
    OK(GetValueCount(sequence, &count));
    CHECK(count == 2 && kind_of(sequence) == ONNX_TYPE_SEQUENCE);
    OrtTensorTypeAndShapeInfo *info = NULL;
    FAILS(ANY_ERROR, "is_tensor", GetTensorTypeAndShape(sequence, &info));
    FAILS(ANY_ERROR, "index", GetValue(sequence, 2, allocator, &item));
    OK(GetValue(sequence, 1, allocator, &item));
    api->ReleaseValue(sequence);
    CHECK(floats_of(item)[2] == 2);
    api->ReleaseValue(item);
}

TEST(maps_go_into_a_sequence) {
    OrtValue *keys = NULL;
    OrtValue *values = ramp(SHAPE(2));
    OrtValue *map = NULL;
    OrtValue *sequence = NULL;
    OK(CreateTensorAsOrtValue(allocator, SHAPE(2), STRING, &keys));
    OK(FillStringTensor(keys, NAMES("a", "b"), 2));
    FAILS(ANY_ERROR, "", CreateValue(VALUES(values, keys), 2, ONNX_TYPE_MAP, &map));
    OK(CreateValue(VALUES(keys, values), 2, ONNX_TYPE_MAP, &map));
    OK(CreateValue(VALUES(map), 1, ONNX_TYPE_SEQUENCE, &sequence));
    api->ReleaseValue(keys);
    api->ReleaseValue(values);
    api->ReleaseValue(map);
    OK(GetValue(sequence, 0, allocator, &map));
    OK(GetValue(map, 0, allocator, &keys));
    OK(GetValue(map, 1, allocator, &values));
    char key = 0;
    OK(GetStringTensorElement(keys, 1, 1, &key));
    CHECK(kind_of(map) == ONNX_TYPE_MAP && key == 'b' && floats_of(values)[1] == 1);
    api->ReleaseValue(keys);
    api->ReleaseValue(values);
    api->ReleaseValue(map);
    api->ReleaseValue(sequence);
}
