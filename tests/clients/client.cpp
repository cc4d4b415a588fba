// A program on ONNX Runtime's C++ header. It prints what it finds, for test_ort_clients.py.
#include <onnxruntime_cxx_api.h>

#include <fstream>
#include <future>
#include <iostream>
#include <iterator>

namespace {

template <typename Items> void print(const char *label, const Items &items) {
    std::cout << label;
    for (const auto &item : items) {
        std::cout << ' ' << item;
    }
    std::cout << '\n';
}

template <typename T> void print_tensor(const char *label, const Ort::Value &value) {
    const auto info = value.GetTensorTypeAndShapeInfo();
    const T *data = value.GetTensorData<T>();
    print(label, info.GetShape());
    print(label, std::vector<T>(data, data + info.GetElementCount()));
}

Ort::Value ramp(const std::vector<int64_t> &shape) {
    Ort::AllocatorWithDefaultOptions allocator;
    auto value = Ort::Value::CreateTensor<float>(allocator, shape.data(), shape.size());
    for (size_t index = 0; index < value.GetTensorTypeAndShapeInfo().GetElementCount(); index++) {
        value.GetTensorMutableData<float>()[index] = static_cast<float>(index % 17) / 8 - 1;
    }
    return value;
}

void describe(const Ort::Session &session) {
    Ort::AllocatorWithDefaultOptions allocator;
    print("inputs", session.GetInputNames());
    print("outputs", session.GetOutputNames());
    const auto type = session.GetInputTypeInfo(0);
    print("shape", type.GetTensorTypeAndShapeInfo().GetShape());
    std::cout << type.GetTensorTypeAndShapeInfo().GetSymbolicDimensions()[0] << '\n';
    const auto metadata = session.GetModelMetadata();
    std::cout << metadata.GetProducerNameAllocated(allocator).get() << ' '
              << metadata.LookupCustomMetadataMapAllocated("labels", allocator).get() << '\n';
}

void classify(Ort::Session &session) {
    const char *inputs[] = {"image"};
    const char *outputs[] = {"chances", "label"};
    const auto image = ramp({2, 3, 8, 8});
    const auto results = session.Run(Ort::RunOptions{}, inputs, &image, 1, outputs, 2);
    print_tensor<float>("chances", results[0]);
    print_tensor<int64_t>("label", results[1]);

    Ort::IoBinding binding(session);
    binding.BindInput("image", ramp({1, 3, 8, 8}));
    binding.BindOutput("chances", Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault));
    session.Run(Ort::RunOptions{}, binding);
    print("bound", binding.GetOutputNames());
    print_tensor<float>("bound", binding.GetOutputValues()[0]);

    std::promise<size_t> done;
    Ort::Value later{nullptr};
    const Ort::RunOptions options;
    const auto on_done = [](void *user, OrtValue **, size_t count, OrtStatusPtr status) {
        static_cast<std::promise<size_t> *>(user)->set_value(Ort::Status(status).IsOK() ? count
                                                                                        : 0);
    };
    session.RunAsync(options, inputs, &image, 1, outputs, &later, 1, on_done, &done);
    std::cout << "later " << done.get_future().get() << '\n';
    print_tensor<float>("later", later);

    try {
        const auto wrong = ramp({2, 3});
        session.Run(options, inputs, &wrong, 1, outputs, 1);
    } catch (const Ort::Exception &error) {
        std::cout << "error " << error.GetOrtErrorCode() << '\n';
    }
}

void pass_values(const Ort::Env &env) {
    std::ifstream file("values.onnx", std::ios::binary);
    const std::vector<char> bytes(std::istreambuf_iterator<char>(file), {});
    Ort::Session session(env, bytes.data(), bytes.size(), Ort::SessionOptions{});
    Ort::AllocatorWithDefaultOptions allocator;
    const int64_t count = 3;
    const char *words[] = {"oak", "ash", "björk"};
    Ort::Value given[] = {
        Ort::Value::CreateTensor(allocator, &count, 1, ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING),
        ramp({2, 3})};
    given[0].FillStringTensor(words, count);
    const char *inputs[] = {"words", "scores"};
    const char *outputs[] = {"picked", "rows", "ranked"};
    const auto results = session.Run(Ort::RunOptions{}, inputs, given, 2, outputs, 3);
    std::cout << results[0].GetStringTensorElement(0) << ' ' << results[1].GetCount() << '\n';
    print_tensor<float>("row", results[1].GetValue(1, allocator));
    const auto map = results[2].GetValue(1, allocator);
    print_tensor<int64_t>("keys", map.GetValue(0, allocator));
    print_tensor<float>("values", map.GetValue(1, allocator));
}

} // namespace

int main() {
    const Ort::Env env(ORT_LOGGING_LEVEL_ERROR, "client");
    Ort::SessionOptions options;
    options.SetIntraOpNumThreads(2).SetGraphOptimizationLevel(ORT_ENABLE_ALL);
    options.EnableProfiling("profile");
    Ort::Session session(env, "net.onnx", options);
    describe(session);
    classify(session);
    pass_values(env);
}
