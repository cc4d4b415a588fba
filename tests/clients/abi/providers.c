// Choosing providers, and memory on their devices. The real library here has only the CPU.
#include "support.h"

// Whether a profile of the model names the provider.
static bool runs_on(const char *provider) {
    OK(EnableProfiling(options, "where"));
    OrtSession *session = load("affine.onnx");
    run_affine(session, NULL, 2);
    char *path = NULL;
    size_t size = 0;
    OK(SessionEndProfiling(session, allocator, &path));
    char *trace = read_file(path, &size);
    bool is_named = strstr(trace, provider);
    free(trace);
    OK(AllocatorFree(allocator, path));
    api->ReleaseSession(session);
    return is_named;
}

static OrtStatus *append_by_symbol(const char *symbol, int number) {
    return ((OrtStatus * (*)(OrtSessionOptions *, int)) library_symbol(symbol))(options, number);
}

TEST(the_cpu_is_the_default_and_the_last) {
    char **names = NULL;
    int count = 0;
    OK(GetAvailableProviders(&names, &count));
    EQUAL(names[count - 1], "CPUExecutionProvider");
    OK(ReleaseAvailableProviders(names, count));
    CHECK(runs_on("CPUExecutionProvider"));
    CHECK(!append_by_symbol("OrtSessionOptionsAppendExecutionProvider_CPU", 1));
    CHECK(runs_on("CPUExecutionProvider"));
    FAILS(ORT_INVALID_ARGUMENT, "Abacus",
          SessionOptionsAppendExecutionProvider(options, "Abacus", NULL, NULL, 0));
}

static const OrtEpDevice *find_device(const char *provider) {
    const OrtEpDevice *const *devices = NULL;
    size_t count = 0;
    OK(GetEpDevices(env, &devices, &count));
    while (count > 0 && strcmp(api->EpDevice_EpName(devices[count - 1]), provider) != 0) {
        count--;
    }
    CHECK(count > 0);
    return devices[count - 1];
}

TEST(the_cpu_is_among_the_devices) {
    const OrtEpDevice *cpu = find_device("CPUExecutionProvider");
    const OrtHardwareDevice *hardware = api->EpDevice_Device(cpu);
    CHECK(api->HardwareDevice_Type(hardware) == OrtHardwareDeviceType_CPU);
    CHECK(api->HardwareDevice_Vendor(hardware) && api->HardwareDevice_Metadata(hardware));
    CHECK(api->HardwareDevice_VendorId(hardware) != 0x10DE);
    CHECK(api->EpDevice_EpVendor(cpu) && api->EpDevice_EpOptions(cpu));
    CHECK(api->GetKeyValue(api->EpDevice_EpMetadata(cpu), "version"));
    OK(SessionOptionsAppendExecutionProvider_V2(options, env, &cpu, 1, NULL, NULL, 0));
    CHECK(runs_on("CPUExecutionProvider"));
}

TEST(tenon_appends_a_device_from_its_list) {
    const OrtEpDevice *gpu = find_device("WebGpuExecutionProvider");
    const OrtMemoryInfo *memory = api->EpDevice_MemoryInfo(gpu, OrtDeviceMemoryType_DEFAULT);
    OK(SessionOptionsAppendExecutionProvider_V2(options, env, &gpu, 1, NULL, NULL, 0));
    CHECK(runs_on("WebGpuExecutionProvider"));
    OrtSession *session = load("affine.onnx");
    OrtAllocator *on_device = NULL;
    OK(CreateAllocator(session, memory, &on_device));
    api->ReleaseAllocator(on_device);
    api->ReleaseSession(session);
}

TEST(tenon_appends_webgpu) {
    FAILS(ORT_INVALID_ARGUMENT, "colour",
          SessionOptionsAppendExecutionProvider(options, "WebGPU", NAMES("colour"), NAMES("1"), 1));
    OK(SessionOptionsAppendExecutionProvider(options, "WebGPU", NULL, NULL, 0));
    OK(SessionOptionsAppendExecutionProvider(options, "WebGpuExecutionProvider", NULL, NULL, 0));
    OK(AddSessionConfigEntry(options, "session.disable_cpu_ep_fallback", "1"));
    OrtSessionOptions *original = options;
    OK(CloneSessionOptions(original, &options));
    api->ReleaseSessionOptions(original);
    CHECK(runs_on("WebGpuExecutionProvider"));
}

TEST(tenon_takes_its_providers_from_the_environment) {
    OrtSession *session = NULL;
    setenv("TENON_PROVIDERS", "webgpu,cpu", 1);
    OK(SessionOptionsAppendExecutionProvider(options, "XNNPACK", NULL, NULL, 0));
    CHECK(!append_by_symbol("OrtSessionOptionsAppendExecutionProvider_CUDA", 99));
    CHECK(!append_by_symbol("OrtSessionOptionsAppendExecutionProvider_Tensorrt", 99));
    CHECK(runs_on("WebGpuExecutionProvider"));
    setenv("TENON_PROVIDERS", "abacus", 1);
    FAILS(ORT_INVALID_ARGUMENT, "abacus", CreateSession(env, "affine.onnx", options, &session));
    setenv("TENON_PROVIDERS", "", 1);
    CHECK(runs_on("CPUExecutionProvider"));
    unsetenv("TENON_PROVIDERS");
}

TEST(tenon_reports_a_missing_gpu_as_it_is_appended) {
    OrtCUDAProviderOptions cuda = {.device_id = 99};
    OrtTensorRTProviderOptions tensorrt = {.device_id = 99};
    FAILS(ANY_ERROR, "cuda", SessionOptionsAppendExecutionProvider_CUDA(options, &cuda));
    FAILS(ANY_ERROR, "", SessionOptionsAppendExecutionProvider_TensorRT(options, &tensorrt));
    tensorrt.trt_int8_enable = 1;
    FAILS(ORT_NOT_IMPLEMENTED, "trt_int8_enable",
          SessionOptionsAppendExecutionProvider_TensorRT(options, &tensorrt));
    CHECK(runs_on("CPUExecutionProvider"));
}

TEST(tenon_keeps_the_options_of_cuda_and_tensorrt) {
    OrtCUDAProviderOptionsV2 *cuda = NULL;
    OrtTensorRTProviderOptionsV2 *tensorrt = NULL;
    const char *key = "user_compute_stream";
    void *streams[2] = {0};
    char *text = NULL;
    OK(CreateCUDAProviderOptions(&cuda));
    OK(CreateTensorRTProviderOptions(&tensorrt));
    OK(UpdateCUDAProviderOptions(cuda, NAMES("device_id", "use_tf32"), NAMES("99", "0"), 2));
    OK(UpdateTensorRTProviderOptions(tensorrt, NAMES("device_id"), NAMES("99"), 1));
    OK(GetCUDAProviderOptionsAsString(cuda, allocator, &text));
    check_text(text, "device_id=99;use_tf32=0");
    OK(GetTensorRTProviderOptionsAsString(tensorrt, allocator, &text));
    check_text(text, "device_id=99");
    FAILS(ANY_ERROR, "cuda", SessionOptionsAppendExecutionProvider_CUDA_V2(options, cuda));
    FAILS(ANY_ERROR, "", SessionOptionsAppendExecutionProvider_TensorRT_V2(options, tensorrt));
    OK(UpdateCUDAProviderOptionsWithValue(cuda, key, &streams[0]));
    OK(UpdateTensorRTProviderOptionsWithValue(tensorrt, key, &streams[1]));
    OK(GetCUDAProviderOptionsByName(cuda, key, &streams[0]));
    OK(GetTensorRTProviderOptionsByName(tensorrt, key, &streams[1]));
    CHECK(streams[0] == (void *)&streams[0] && streams[1] == (void *)&streams[1]);
    FAILS(ORT_INVALID_ARGUMENT, key, UpdateCUDAProviderOptionsWithValue(cuda, "other", NULL));
    api->ReleaseCUDAProviderOptions(cuda);
    api->ReleaseTensorRTProviderOptions(tensorrt);
}

// x goes to the device, y stays there, and a copy of y comes back.
static void run_in_device_memory(OrtSession *session, const OrtMemoryInfo *device, OrtValue *x) {
    OrtValue *elements = ramp(SHAPE(3, 2));
    OrtIoBinding *binding = NULL;
    OK(CopyTensors(env, VALUES(elements), &x, NULL, 1));
    OK(CreateIoBinding(session, &binding));
    OK(BindInput(binding, "x", x));
    OK(BindOutputToDevice(binding, "y", device));
    OK(SynchronizeBoundInputs(binding));
    OK(RunWithBinding(session, NULL, binding));
    OrtValue **y = NULL;
    size_t count = 0;
    const OrtMemoryInfo *place = NULL;
    int order = -1;
    OK(GetBoundOutputValues(binding, allocator, &y, &count));
    api->ReleaseIoBinding(binding);
    OK(GetTensorMemoryInfo(y[0], &place));
    OK(CompareMemoryInfo(place, device, &order));
    CHECK(order == 0);
    OK(CopyTensors(env, VALUES(y[0]), &x, NULL, 1));
    OK(CopyTensors(env, VALUES(x), &elements, NULL, 1));
    check_affine(elements, 3);
    api->ReleaseValue(y[0]);
    OK(AllocatorFree(allocator, (void *)y));
    api->ReleaseValue(elements);
}

TEST(tenon_keeps_values_on_webgpu) {
    OK(SessionOptionsAppendExecutionProvider(options, "WebGPU", NULL, NULL, 0));
    OrtSession *session = load("affine.onnx");
    OrtMemoryInfo *device = NULL;
    OrtAllocator *on_device = NULL;
    OrtValue *x = NULL;
    OrtValue *other = ramp(SHAPE(5));
    void *data = NULL;
    OK(CreateMemoryInfo("WebGPU_Buffer", OrtDeviceAllocator, 0, OrtMemTypeDefault, &device));
    OK(CreateAllocator(session, device, &on_device));
    OK(CreateTensorAsOrtValue(on_device, SHAPE(3, 2), FLOAT, &x));
    run_in_device_memory(session, device, x);
    FAILS(ORT_INVALID_ARGUMENT, "alike", CopyTensors(env, VALUES(x), &other, NULL, 1));
    FAILS(ORT_NOT_IMPLEMENTED, "CopyTensors", GetTensorMutableData(x, &data));
    FAILS(ORT_FAIL, "4 bytes", AllocatorAlloc(on_device, 4, &data));
    FAILS(ORT_NOT_IMPLEMENTED, "CopyTensors",
          CreateTensorWithDataAsOrtValue(device, (void *)&data, 4, SHAPE(1), FLOAT, &other));
    api->ReleaseSession(session);
    api->ReleaseAllocator(on_device);
    api->ReleaseMemoryInfo(device);
    api->ReleaseValue(x);
    api->ReleaseValue(other);
}

TEST(cuda_runs_on_the_clients_pointer) {
    CHECK(!append_by_symbol("OrtSessionOptionsAppendExecutionProvider_CUDA", 0));
    CHECK(runs_on("CUDAExecutionProvider"));
    OrtSession *session = load("affine.onnx");
    OrtMemoryInfo *device = NULL;
    OrtAllocator *on_device = NULL;
    OrtValue *x = NULL;
    void *pointer = NULL;
    OK(CreateMemoryInfo("Cuda", OrtDeviceAllocator, 0, OrtMemTypeDefault, &device));
    OK(CreateAllocator(session, device, &on_device));
    OK(AllocatorAlloc(on_device, 24, &pointer));
    OK(CreateTensorWithDataAsOrtValue(device, pointer, 24, SHAPE(3, 2), FLOAT, &x));
    CHECK(floats_of(x) == pointer);
    run_in_device_memory(session, device, x);
    api->ReleaseValue(x);
    OK(AllocatorFree(on_device, pointer));
    api->ReleaseAllocator(on_device);
    api->ReleaseMemoryInfo(device);
    api->ReleaseSession(session);
}
