// Versions, statuses, pairs, memory and allocators.
#include "support.h"

TEST(older_versions_are_served) {
    for (uint32_t version = 1; version <= ORT_API_VERSION; version++) {
        CHECK(base->GetApi(version) == api);
    }
    CHECK(!base->GetApi(1000));
    CHECK(strncmp(base->GetVersionString(), "1.", 2) == 0);
    CHECK(api->GetCompileApi() && api->GetEpApi() && api->GetInteropApi());
    CHECK(api->GetModelEditorApi() && api->GetModelPackageApi());
}

TEST(a_status_keeps_its_code_and_text) {
    OrtStatus *status = api->CreateStatus(ORT_NO_MODEL, "100%s");
    CHECK(api->GetErrorCode(status) == ORT_NO_MODEL);
    EQUAL(api->GetErrorMessage(status), "100%s");
    api->ReleaseStatus(status);
}

TEST(pairs_are_set_replaced_and_removed) {
    OrtKeyValuePairs *pairs = NULL;
    api->CreateKeyValuePairs(&pairs);
    api->AddKeyValuePair(pairs, "a", "1");
    api->AddKeyValuePair(pairs, "b", "2");
    api->AddKeyValuePair(pairs, "b", "3");
    api->RemoveKeyValuePair(pairs, "a");
    api->RemoveKeyValuePair(pairs, "c");
    const char *const *keys = NULL;
    const char *const *values = NULL;
    size_t count = 0;
    api->GetKeyValuePairs(pairs, &keys, &values, &count);
    CHECK(count == 1 && !api->GetKeyValue(pairs, "a"));
    EQUAL(keys[0], "b");
    EQUAL(values[0], "3");
    api->ReleaseKeyValuePairs(pairs);
}

TEST(memory_is_described) {
    OrtMemoryInfo *cuda = NULL;
    OK(CreateMemoryInfo("Cuda", OrtArenaAllocator, 1, OrtMemTypeDefault, &cuda));
    const char *name = NULL;
    int id = 0;
    int order = 0;
    OrtMemType memory_type = OrtMemTypeCPU;
    OrtAllocatorType allocator_type = OrtInvalidAllocator;
    OrtMemoryInfoDeviceType device = OrtMemoryInfoDeviceType_CPU;
    OK(MemoryInfoGetName(cuda, &name));
    OK(MemoryInfoGetId(cuda, &id));
    OK(MemoryInfoGetMemType(cuda, &memory_type));
    OK(MemoryInfoGetType(cuda, &allocator_type));
    api->MemoryInfoGetDeviceType(cuda, &device);
    EQUAL(name, "Cuda");
    CHECK(id == 1 && memory_type == OrtMemTypeDefault && allocator_type == OrtArenaAllocator);
    CHECK(device == OrtMemoryInfoDeviceType_GPU && api->MemoryInfoGetVendorId(cuda) == 0x10DE);
    CHECK(api->MemoryInfoGetDeviceMemType(cuda) == OrtDeviceMemoryType_DEFAULT);
    OK(CompareMemoryInfo(cuda, host, &order));
    CHECK(order == -1);
    api->ReleaseMemoryInfo(cuda);

    const OrtMemoryInfo *own = NULL;
    OK(AllocatorGetInfo(allocator, &own));
    OK(CompareMemoryInfo(own, host, &order));
    CHECK(order == 0);

    OrtMemoryInfo *pinned = NULL;
    OK(CreateMemoryInfo_V2("Pinned", OrtMemoryInfoDeviceType_GPU, 0x10DE, 0,
                           OrtDeviceMemoryType_HOST_ACCESSIBLE, 0, OrtDeviceAllocator, &pinned));
    CHECK(api->MemoryInfoGetDeviceMemType(pinned) == OrtDeviceMemoryType_HOST_ACCESSIBLE);
    api->ReleaseMemoryInfo(pinned);
    FAILS(ORT_INVALID_ARGUMENT, "Tape",
          CreateMemoryInfo("Tape", OrtArenaAllocator, 0, OrtMemTypeDefault, &cuda));
}

TEST(allocators_give_aligned_memory) {
    OrtSession *session = load("affine.onnx");
    OrtAllocator *own = NULL;
    OrtAllocator *shared = NULL;
    OK(CreateAllocator(session, host, &own));
    OK(GetSharedAllocator(env, host, &shared));
    OrtAllocator *both[] = {own, shared};
    for (int index = 0; index < 2; index++) {
        void *memory = NULL;
        OrtKeyValuePairs *statistics = NULL;
        OK(AllocatorAlloc(both[index], 100, &memory));
        CHECK((uintptr_t)memset(memory, 1, 100) % 64 == 0);
        OK(AllocatorFree(both[index], memory));
        OK(AllocatorGetStats(both[index], &statistics));
        api->ReleaseKeyValuePairs(statistics);
    }
    api->ReleaseAllocator(own);
    OrtMemoryInfo *cuda = NULL;
    OK(CreateMemoryInfo("Cuda", OrtArenaAllocator, 0, OrtMemTypeDefault, &cuda));
    FAILS(ORT_INVALID_ARGUMENT, "cuda:0", CreateAllocator(session, cuda, &own));
    api->ReleaseMemoryInfo(cuda);
    api->ReleaseSession(session);
}

TEST(a_shape_is_built_by_hand) {
    OrtTensorTypeAndShapeInfo *info = NULL;
    OK(CreateTensorTypeAndShapeInfo(&info));
    CHECK(!api->TensorTypeAndShape_HasShape(info));
    OK(SetTensorElementType(info, INT64));
    OK(SetDimensions(info, SHAPE(2, 0, 3)));
    OK(SetSymbolicDimensions(info, NAMES("a", "", "c"), 3));
    ONNXTensorElementDataType type = 0;
    size_t rank = 0;
    size_t count = 1;
    int64_t dims[2] = {0};
    const char *names[3] = {0};
    OK(GetTensorElementType(info, &type));
    OK(GetDimensionsCount(info, &rank));
    OK(GetDimensions(info, dims, 2));
    OK(GetSymbolicDimensions(info, names, 3));
    OK(GetTensorShapeElementCount(info, &count));
    CHECK(type == INT64 && rank == 3 && dims[0] == 2 && count == 0);
    EQUAL(names[2], "c");
    OK(SetDimensions(info, SHAPE(INT64_MAX, 3)));
    FAILS(ANY_ERROR, "too many", GetTensorShapeElementCount(info, &count));
    api->ReleaseTensorTypeAndShapeInfo(info);
}
