// The plug-in behind bridge.h, for TensorRT 11 and for TensorRT-RTX.
#include "providers/tensorrt/bridge.h"

#include <NvInfer.h>
#include <NvOnnxParser.h>

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <iterator>
#include <memory>
#include <new>
#include <thread>

#define QUOTE(text) #text
#define TEXT_OF(macro) QUOTE(macro)
#define LIBRARY(name) name ".so." TEXT_OF(NV_TENSORRT_MAJOR)

using namespace nvinfer1;

struct Runner {
    std::unique_ptr<ICudaEngine> engine;
    std::unique_ptr<IExecutionContext> context;
};

namespace {

Entries entries;

// ---- Messages

// While a Listener lives, it keeps the first error that TensorRT logs on its thread.
class Listener {
  public:
    Listener(Complaint *complaint, bool is_asking) : complaint(complaint), is_asking(is_asking) {
        complaint->text[0] = '\0';
        current = this;
    }
    ~Listener() {
        current = nullptr;
    }

    bool fail(const char *cause) const {
        if (!complaint->text[0]) {
            snprintf(complaint->text, sizeof complaint->text, "%s", cause);
        }
        return false;
    }

    static inline thread_local Listener *current;
    Complaint *const complaint;
    const bool is_asking; // we only ask what it supports, so a refusal is not worth a warning
};

// An error of TensorRT's is a warning of ours, since the nodes may yet go elsewhere.
class Logger : public ILogger {
    void log(Severity severity, const char *message) noexcept override {
        const Listener *listener = Listener::current;
        if (listener && severity <= Severity::kERROR) {
            listener->fail(message);
        }
        bool is_detail = severity == Severity::kVERBOSE || (listener && listener->is_asking);
        entries.log(is_detail                     ? TENON_LOG_DEBUG
                    : severity == Severity::kINFO ? TENON_LOG_INFO
                                                  : TENON_LOG_WARNING,
                    message);
    }
};

// TensorRT keeps the first logger that it is given, and may use it while the process ends.
ILogger *logger() {
    alignas(Logger) static char storage[sizeof(Logger)];
    static ILogger *const only = new (storage) Logger;
    return only;
}

// Turns the builder's nested phases into one share that never falls.
class Monitor : public IProgressMonitor {
  public:
    explicit Monitor(const BuildOptions &options) : options(options) {
    }

  private:
    static constexpr int DEPTH = 4;
    static constexpr size_t TOTAL = 1000;
    struct Phase {
        double start;
        double step;
        int done;
    };

    bool is_builder() const {
        return std::this_thread::get_id() == builder;
    }

    static double reached(const Phase &phase) {
        return phase.start + phase.step * phase.done;
    }

    void phaseStart(const char *, const char *, int32_t steps) noexcept override {
        if (is_builder() && ++depth <= DEPTH) {
            const Phase &outer = phases[depth - 1];
            phases[depth] = {reached(outer), outer.step / std::max(steps, 1), 0};
        }
    }

    bool stepComplete(const char *, int32_t step) noexcept override {
        if (is_builder() && depth > 0 && depth <= DEPTH) {
            phases[depth].done = step + 1;
            told = std::clamp(static_cast<size_t>(reached(phases[depth]) * TOTAL), told, TOTAL);
            options.progress(options.progress_user, told, TOTAL);
        }
        return true;
    }

    void phaseFinish(const char *) noexcept override {
        if (is_builder() && depth > 0) {
            depth--;
        }
    }

    const BuildOptions &options;
    const std::thread::id builder = std::this_thread::get_id();
    Phase phases[DEPTH + 1] = {{0, 1, 0}};
    int depth = 0;
    size_t told = 0;
};

// ---- Types and shapes

tenon_type type_of(DataType type) {
    static const std::pair<DataType, tenon_type> types[] = {
        {DataType::kFLOAT, TENON_FLOAT32},    {DataType::kHALF, TENON_FLOAT16},
        {DataType::kBF16, TENON_BFLOAT16},    {DataType::kINT8, TENON_INT8},
        {DataType::kUINT8, TENON_UINT8},      {DataType::kINT32, TENON_INT32},
        {DataType::kINT64, TENON_INT64},      {DataType::kBOOL, TENON_BOOL},
        {DataType::kFP8, TENON_FLOAT8E4M3FN}, {DataType::kINT4, TENON_INT4},
        {DataType::kFP4, TENON_FLOAT4E2M1}};
    for (const auto &[theirs, ours] : types) {
        if (theirs == type) {
            return ours;
        }
    }
    return TENON_UNDEFINED;
}

Dims dims_of(const Shape &shape) {
    Dims dims{};
    dims.nbDims = shape.rank;
    std::copy_n(shape.dims, shape.rank, dims.d);
    return dims;
}

bool agrees(const Dims &dims, const Shape &shape, bool may_be_free) {
    return dims.nbDims == shape.rank &&
           std::equal(shape.dims, shape.dims + shape.rank, dims.d, [&](auto ours, auto theirs) {
               return ours == theirs || (may_be_free && theirs < 0);
           });
}

const BridgeTensor *find(Tensors tensors, const char *name) {
    const BridgeTensor *end = tensors.items + tensors.count;
    const BridgeTensor *found = std::find_if(
        tensors.items, end, [&](const auto &tensor) { return strcmp(tensor.name, name) == 0; });
    return found == end ? nullptr : found;
}

// ---- Parsing

std::unique_ptr<IBuilder> create_builder() {
    return std::unique_ptr<IBuilder>(
        static_cast<IBuilder *>(entries.create_builder(logger(), NV_TENSORRT_VERSION)));
}

struct Parsed {
    std::unique_ptr<IBuilder> builder;
    std::unique_ptr<INetworkDefinition> network;
    std::unique_ptr<nvonnxparser::IParser> parser;
};

bool read_model(nvonnxparser::IParser &parser, const Network &source) {
    bool is_read = parser.loadModelProto(source.model, source.model_bytes);
    for (int at = 0; at < source.weights.count && is_read; at++) {
        const BridgeTensor &weight = source.weights.items[at];
        is_read = parser.loadInitializer(weight.name, weight.host, weight.bytes);
    }
    is_read = is_read && parser.parseModelProto();
    for (int at = 0; at < parser.getNbErrors() && !is_read; at++) {
        const nvonnxparser::IParserError *error = parser.getError(at);
        source.refuse(source.user, error->node(), -1, error->desc());
    }
    return is_read;
}

// Outputs are allocated by Tenon's types and shapes, so TensorRT's must agree. An intermediate of
// another shape shows that the parser has misread a node. The first that differs is blamed.
bool check_results(const INetworkDefinition &network, const Network &source) {
    const BridgeTensor *const none = source.results.items + source.results.count;
    const BridgeTensor *wrong = none;
    auto check = [&](const ITensor *theirs) {
        const BridgeTensor *ours = theirs ? find(source.results, theirs->getName()) : nullptr;
        if (ours && ours < wrong &&
            (!agrees(theirs->getDimensions(), ours->shape, true) ||
             (theirs->isNetworkOutput() && type_of(theirs->getType()) != ours->type))) {
            wrong = ours;
        }
    };
    for (int index = 0; index < network.getNbLayers(); index++) {
        const ILayer *layer = network.getLayer(index);
        for (int at = 0; at < layer->getNbOutputs(); at++) {
            check(layer->getOutput(at));
        }
    }
    if (wrong != none) {
        source.refuse(source.user, -1, static_cast<int>(wrong - source.results.items),
                      "it would give another type or shape than the standard's");
    }
    return wrong == none && network.getNbOutputs() == source.outputs.count;
}

bool parse_into(Parsed &parsed, const Network &source, Complaint *complaint) {
    Listener listener(complaint, true);
    parsed.builder = create_builder();
    if (parsed.builder) {
        parsed.network.reset(parsed.builder->createNetworkV2(0)); // always strongly typed
    }
    if (parsed.network) {
        parsed.parser.reset(static_cast<nvonnxparser::IParser *>(
            entries.create_parser(parsed.network.get(), logger(), NV_ONNX_PARSER_VERSION)));
    }
    return (parsed.parser && read_model(*parsed.parser, source) &&
            check_results(*parsed.network, source)) ||
           listener.fail("the parser refuses it");
}

bool parse(const Network *source, Complaint *complaint) {
    Parsed parsed;
    return parse_into(parsed, *source, complaint);
}

// ---- Building

bool aim([[maybe_unused]] IBuilderConfig &config, int target, const Listener &listener) {
#ifdef TRT_MAJOR_RTX
    auto capability = target ? static_cast<ComputeCapability>(target) : ComputeCapability::kCURRENT;
    return (config.setNbComputeCapabilities(1) && config.setComputeCapability(capability, 0)) ||
           listener.fail("it does not know this compute capability");
#else
    return !target || listener.fail("only TensorRT-RTX builds without a GPU");
#endif
}

// RTX builds for "the current GPU" even if it will not load the engine there, so it is asked by
// number. It runs on GPUs that are newer than its list, though.
bool takes_gpu(int capability, bool is_present, Complaint *complaint) {
#ifdef TRT_MAJOR_RTX
    bool is_listed = capability <= static_cast<int>(ComputeCapability::kSM120);
    int target = is_present && !is_listed ? 0 : capability;
#else
    int target = is_present ? 0 : capability;
#endif
    Listener listener(complaint, true);
    std::unique_ptr<IBuilder> builder = create_builder();
    std::unique_ptr<IBuilderConfig> config(builder ? builder->createBuilderConfig() : nullptr);
    return config ? aim(*config, target, listener) : listener.fail("it makes no builder");
}

bool set_range(IOptimizationProfile &profile, const ITensor &theirs, const BridgeTensor &ours) {
    const std::pair<OptProfileSelector, const Shape *> bounds[] = {
        {OptProfileSelector::kMIN, &ours.range->least},
        {OptProfileSelector::kOPT, &ours.range->usual},
        {OptProfileSelector::kMAX, &ours.range->most}};
    return std::all_of(std::begin(bounds), std::end(bounds), [&](const auto &bound) {
        const auto &[which, shape] = bound;
        if (theirs.isShapeTensor()) {
            return ours.host &&
                   profile.setShapeValuesV2(ours.name, which, shape->dims, shape->rank);
        }
        return profile.setDimensions(ours.name, which, dims_of(ours.host ? ours.shape : *shape));
    });
}

bool add_profile(const Parsed &parsed, IBuilderConfig &config, Tensors inputs) {
    IOptimizationProfile *profile = parsed.builder->createOptimizationProfile();
    for (int at = 0; profile && at < parsed.network->getNbInputs(); at++) {
        const ITensor *theirs = parsed.network->getInput(at);
        const BridgeTensor *ours = find(inputs, theirs->getName());
        if (!ours || !set_range(*profile, *theirs, *ours)) {
            return false;
        }
    }
    return profile && config.addOptimizationProfile(profile) >= 0;
}

// Otherwise an attention for which there is no fused kernel fails the whole engine.
void let_attention_decompose(const INetworkDefinition &network) {
    for (int at = 0; at < network.getNbLayers(); at++) {
        ILayer *layer = network.getLayer(at);
        if (layer->getType() == LayerType::kATTENTION_INPUT) {
            static_cast<IAttentionInputLayer *>(layer)->getAttention()->setDecomposable(true);
        }
    }
}

bool build(const Network *source, const BuildOptions *options, Complaint *complaint) {
    Monitor monitor(*options);
    Parsed parsed;
    if (!parse_into(parsed, *source, complaint)) {
        return false;
    }
    Listener listener(complaint, false);
    std::unique_ptr<IBuilderConfig> config(parsed.builder->createBuilderConfig());
    if (!config || !aim(*config, options->target, listener)) {
        return listener.fail("it makes no builder");
    }
    if (!add_profile(parsed, *config, source->inputs)) {
        return listener.fail("it wants on the host an input that lies on the GPU");
    }
    let_attention_decompose(*parsed.network);
    if (options->workspace_bytes) {
        config->setMemoryPoolLimit(MemoryPoolType::kWORKSPACE, options->workspace_bytes);
    }
    if (!options->allows_tf32) {
        config->clearFlag(BuilderFlag::kTF32);
    }
    if (options->progress) {
        config->setProgressMonitor(&monitor);
    }
    std::unique_ptr<IHostMemory> engine(
        parsed.builder->buildSerializedNetwork(*parsed.network, *config));
    if (engine) {
        options->keep(options->user, engine->data(), engine->size());
    }
    return engine || listener.fail("the builder gives no engine");
}

// ---- Running

Runtime *runtime_create(Complaint *complaint) {
    Listener listener(complaint, true);
    void *runtime = entries.create_runtime(logger(), NV_TENSORRT_VERSION);
    listener.fail("it makes no runtime");
    return static_cast<Runtime *>(runtime);
}

void runtime_free(Runtime *runtime) {
    delete reinterpret_cast<IRuntime *>(runtime);
}

Runner *runner_create(Runtime *runtime, const void *engine, size_t bytes, Complaint *complaint) {
    Listener listener(complaint, false);
    std::unique_ptr<Runner> runner(new (std::nothrow) Runner);
    if (runner) {
        runner->engine.reset(
            reinterpret_cast<IRuntime *>(runtime)->deserializeCudaEngine(engine, bytes));
    }
    if (runner && runner->engine) {
        runner->context.reset(runner->engine->createExecutionContext());
    }
    listener.fail("the engine does not load");
    return runner && runner->context ? runner.release() : nullptr;
}

void runner_free(Runner *runner) {
    delete runner;
}

// An input that the engine has as a weight is not among its own.
bool bind_inputs(const Runner &runner, Tensors inputs) {
    for (int at = 0; at < runner.engine->getNbIOTensors(); at++) {
        const char *name = runner.engine->getIOTensorName(at);
        const BridgeTensor *input = find(inputs, name);
        bool is_on_host = runner.engine->getTensorLocation(name) == TensorLocation::kHOST;
        if (input && !(runner.context->setInputShape(name, dims_of(input->shape)) &&
                       runner.context->setInputTensorAddress(name, is_on_host ? input->host
                                                                              : input->address))) {
            return false;
        }
    }
    return true;
}

bool bind_outputs(const Runner &runner, Tensors outputs) {
    return std::all_of(outputs.items, outputs.items + outputs.count, [&](const auto &output) {
        return runner.engine->getTensorLocation(output.name) == TensorLocation::kDEVICE &&
               agrees(runner.context->getTensorShape(output.name), output.shape, false) &&
               runner.context->setOutputTensorAddress(output.name, output.address);
    });
}

bool enqueue(Runner *runner, Tensors inputs, Tensors outputs, void *stream, Complaint *complaint) {
    Listener listener(complaint, false);
    if (!bind_inputs(*runner, inputs) || !bind_outputs(*runner, outputs)) {
        return listener.fail("its engine disagrees about a tensor's shape or place");
    }
    return runner->context->enqueueV3(static_cast<cudaStream_t>(stream)) ||
           listener.fail("its engine does not start");
}

bool start(const Entries *given) {
    if (!entries.log) {
        entries = *given;
    }
    return entries.create_builder == given->create_builder;
}

const Bridge bridge = {BRIDGE_REVISION,
#ifdef TRT_MAJOR_RTX
                       "TensorRT-RTX",
                       NV_TENSORRT_VERSION,
                       LIBRARY("libtensorrt_rtx"),
                       LIBRARY("libtensorrt_onnxparser_rtx"),
#else
                       "TensorRT",
                       NV_TENSORRT_VERSION,
                       LIBRARY("libnvinfer"),
                       LIBRARY("libnvonnxparser"),
#endif
                       start,
                       takes_gpu,
                       parse,
                       build,
                       runtime_create,
                       runtime_free,
                       runner_create,
                       runner_free,
                       enqueue};

} // namespace

const Bridge *tenon_tensorrt_bridge() {
    return &bridge;
}
