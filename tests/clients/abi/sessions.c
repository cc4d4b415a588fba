// Loading models, and what a session says about its own.
#include "support.h"

static int64_t first_dimension(OrtTypeInfo *type, const char *name) {
    const OrtTensorTypeAndShapeInfo *tensor = NULL;
    const char *found = NULL;
    int64_t size = 0;
    OK(CastTypeInfoToTensorInfo(type, &tensor));
    OK(GetDimensions(tensor, &size, 1));
    OK(GetSymbolicDimensions(tensor, &found, 1));
    EQUAL(found, name);
    api->ReleaseTypeInfo(type);
    return size;
}

TEST(inputs_and_outputs_are_described) {
    OrtSession *session = load("affine.onnx");
    size_t inputs = 0;
    size_t outputs = 0;
    char *name = NULL;
    OrtTypeInfo *type = NULL;
    const OrtMemoryInfo *places[2] = {0};
    OK(SessionGetInputCount(session, &inputs));
    OK(SessionGetOutputCount(session, &outputs));
    CHECK(inputs == 1 && outputs == 1);
    OK(SessionGetInputName(session, 0, allocator, &name));
    check_text(name, "x");
    OK(SessionGetOutputName(session, 0, allocator, &name));
    check_text(name, "y");
    OK(SessionGetInputTypeInfo(session, 0, &type));
    CHECK(first_dimension(type, "N") == -1);
    OK(SessionGetMemoryInfoForInputs(session, &places[0], 1));
    OK(SessionGetMemoryInfoForOutputs(session, &places[1], 1));
    CHECK(api->MemoryInfoGetVendorId(places[0]) == 0 && places[1]);
    FAILS(ANY_ERROR, "", SessionGetInputName(session, 1, allocator, &name));
    FAILS(ANY_ERROR, "", SessionGetOutputTypeInfo(session, 1, &type));
    OK(SessionGetOutputTypeInfo(session, 0, &type));
    api->ReleaseSession(session);
    const char *denotation = NULL;
    OK(GetDenotationFromTypeInfo(type, &denotation, &outputs));
    CHECK(outputs == 0 && first_dimension(type, "N") == -1);
}

TEST(sequences_maps_and_optionals_are_described) {
    OrtSession *session = load("values.onnx");
    OrtTypeInfo *outer = NULL;
    OrtTypeInfo *item = NULL;
    OrtTypeInfo *inner = NULL;
    const OrtTensorTypeAndShapeInfo *tensor = NULL;
    const OrtSequenceTypeInfo *sequence = NULL;
    const OrtMapTypeInfo *map = NULL;
    ONNXTensorElementDataType key_type = 0;
    ONNXTensorElementDataType value_type = 0;
    OK(SessionGetOutputTypeInfo(session, 2, &outer));
    OK(CastTypeInfoToTensorInfo(outer, &tensor));
    OK(CastTypeInfoToMapTypeInfo(outer, &map));
    CHECK(!tensor && !map);
    OK(CastTypeInfoToSequenceTypeInfo(outer, &sequence));
    OK(GetSequenceElementType(sequence, &item));
    api->ReleaseTypeInfo(outer);
    OK(CastTypeInfoToMapTypeInfo(item, &map));
    OK(GetMapKeyType(map, &key_type));
    OK(GetMapValueType(map, &inner));
    OK(CastTypeInfoToTensorInfo(inner, &tensor));
    OK(GetTensorElementType(tensor, &value_type));
    CHECK(key_type == INT64 && value_type == FLOAT);
    api->ReleaseTypeInfo(item);
    api->ReleaseTypeInfo(inner);
    api->ReleaseSession(session);

    session = load("optional.onnx");
    const OrtOptionalTypeInfo *optional = NULL;
    OK(SessionGetInputTypeInfo(session, 0, &outer));
    OK(CastTypeInfoToOptionalTypeInfo(outer, &optional));
    OK(GetOptionalContainedTypeInfo(optional, &inner));
    api->ReleaseTypeInfo(outer);
    CHECK(first_dimension(inner, "N") == -1);
    api->ReleaseSession(session);
}

TEST(metadata_outlive_their_session) {
    OrtSession *session = load("affine.onnx");
    OrtModelMetadata *metadata = NULL;
    OK(SessionGetModelMetadata(session, &metadata));
    api->ReleaseSession(session);
    char *text = NULL;
    OK(ModelMetadataGetProducerName(metadata, allocator, &text));
    check_text(text, "joiner");
    OK(ModelMetadataGetGraphName(metadata, allocator, &text));
    check_text(text, "g");
    OK(ModelMetadataGetDomain(metadata, allocator, &text));
    check_text(text, "org.example");
    OK(ModelMetadataGetDescription(metadata, allocator, &text));
    check_text(text, "a model");
    OK(ModelMetadataGetGraphDescription(metadata, allocator, &text));
    check_text(text, "a graph");
    OK(ModelMetadataLookupCustomMetadataMap(metadata, allocator, "labels", &text));
    check_text(text, "oak,ash");
    OK(ModelMetadataLookupCustomMetadataMap(metadata, allocator, "other", &text));
    char **keys = NULL;
    int64_t count = 0;
    int64_t version = 0;
    OK(ModelMetadataGetVersion(metadata, &version));
    OK(ModelMetadataGetCustomMetadataMapKeys(metadata, allocator, &keys, &count));
    CHECK(!text && version == 7 && count == 1);
    check_text(keys[0], "labels");
    OK(AllocatorFree(allocator, (void *)keys));
    api->ReleaseModelMetadata(metadata);
}

TEST(a_model_and_its_data_come_from_memory_that_is_then_freed) {
    size_t sizes[2] = {0};
    char *model = read_file("external.onnx", &sizes[0]);
    char *data = read_file("external.bin", &sizes[1]);
    OrtSessionOptions *clone = NULL;
    OrtSession *session = NULL;
    OK(AddExternalInitializersFromFilesInMemory(options, NAMES("external.bin"), &data, &sizes[1],
                                                1));
    OK(CloneSessionOptions(options, &clone));
    OK(CreateSessionFromArray(env, model, sizes[0], clone, &session));
    api->ReleaseSessionOptions(clone);
    free(memset(model, 0, sizes[0]));
    free(memset(data, 0, sizes[1]));
    run_affine(session, NULL, 3);
    api->ReleaseSession(session);
}

TEST(a_model_from_memory_finds_its_data_in_a_folder) {
    size_t size = 0;
    char *model = read_file("external.onnx", &size);
    OrtSession *session = NULL;
    OK(AddSessionConfigEntry(options, "session.model_external_initializers_file_folder_path", "."));
    OK(CreateSessionFromArray(env, model, size, options, &session));
    free(model);
    run_affine(session, NULL, 3);
    api->ReleaseSession(session);
}

// With b = (0, 1) in place of (1, 1).
static void check_replaced_bias(const char *path, const OrtSessionOptions *with_bias) {
    OrtSessionOptions *clone = NULL;
    OrtSession *session = NULL;
    OrtValue *x = ramp(SHAPE(1, 2));
    OrtValue *y = NULL;
    OK(CloneSessionOptions(with_bias, &clone));
    OK(CreateSession(env, path, clone, &session));
    api->ReleaseSessionOptions(clone);
    OK(Run(session, NULL, NAMES("x"), VALUES(x), 1, NAMES("y"), 1, &y));
    CHECK(floats_of(y)[0] == 0 && floats_of(y)[1] == 3);
    api->ReleaseValue(x);
    api->ReleaseValue(y);
    api->ReleaseSession(session);
}

TEST(the_clients_initializers_replace_the_models) {
    float bias[] = {0, 1};
    OrtValue *b = NULL;
    OrtSessionOptions *external = NULL;
    OK(CreateTensorWithDataAsOrtValue(host, bias, sizeof bias, SHAPE(2), FLOAT, &b));
    OK(AddInitializer(options, "b", b));
    FAILS(ORT_INVALID_ARGUMENT, "already", AddInitializer(options, "b", b));
    check_replaced_bias("affine.onnx", options);
    OK(CreateSessionOptions(&external));
    OK(AddExternalInitializers(external, NAMES("b"), VALUES(b), 1));
    check_replaced_bias("external.onnx", external);
    api->ReleaseSessionOptions(external);
    api->ReleaseValue(b);
}

TEST(prepacked_weights_are_accepted) {
    OrtPrepackedWeightsContainer *weights = NULL;
    OrtSession *sessions[2] = {0};
    size_t size = 0;
    char *model = read_file("affine.onnx", &size);
    OK(CreatePrepackedWeightsContainer(&weights));
    OK(CreateSessionWithPrepackedWeightsContainer(env, "external.onnx", options, weights,
                                                  &sessions[0]));
    OK(CreateSessionFromArrayWithPrepackedWeightsContainer(env, model, size, options, weights,
                                                           &sessions[1]));
    for (int index = 0; index < 2; index++) {
        run_affine(sessions[index], NULL, 1);
        api->ReleaseSession(sessions[index]);
    }
    api->ReleasePrepackedWeightsContainer(weights);
    free(model);
}

TEST(a_bad_model_has_its_code) {
    OrtSession *session = NULL;
    FAILS(ORT_NO_SUCHFILE, "absent.onnx", CreateSession(env, "absent.onnx", NULL, &session));
    FAILS(ORT_INVALID_PROTOBUF, "", CreateSessionFromArray(env, "\xff\xff", 2, NULL, &session));
    OK(SessionOptionsSetLoadCancellationFlag(options, true));
    FAILS(ORT_MODEL_LOAD_CANCELED, "", CreateSession(env, "affine.onnx", options, &session));
    CHECK(!session);
}

TEST(a_free_dimension_is_fixed) {
    OK(AddFreeDimensionOverrideByName(options, "N", 3));
    OK(AddFreeDimensionOverrideByName(options, "unused", 5));
    OrtSession *session = load("affine.onnx");
    OrtTypeInfo *type = NULL;
    OK(SessionGetInputTypeInfo(session, 0, &type));
    CHECK(first_dimension(type, "") == 3);
    run_affine(session, NULL, 3);
    api->ReleaseSession(session);
}

TEST(an_initializer_is_overridden) {
    OrtSession *session = load("overridable.onnx");
    size_t count = 0;
    char *name = NULL;
    OrtTypeInfo *type = NULL;
    OK(SessionGetOverridableInitializerCount(session, &count));
    OK(SessionGetOverridableInitializerName(session, 0, allocator, &name));
    OK(SessionGetOverridableInitializerTypeInfo(session, 0, &type));
    CHECK(count == 1 && first_dimension(type, "") == 2);
    check_text(name, "b");
    run_affine(session, NULL, 1);
    OrtValue *x = ramp(SHAPE(1, 2));
    OrtValue *b = ramp(SHAPE(2));
    OrtValue *y = NULL;
    OK(Run(session, NULL, NAMES("b", "x"), VALUES(b, x), 2, NAMES("y"), 1, &y));
    CHECK(floats_of(y)[0] == 0 && floats_of(y)[1] == 3);
    api->ReleaseValue(x);
    api->ReleaseValue(b);
    api->ReleaseValue(y);
    api->ReleaseSession(session);
}
