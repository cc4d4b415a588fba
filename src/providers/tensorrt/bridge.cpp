// The plug-in behind bridge.h. What differs between TensorRT's versions is in versions.h.
#include "providers/tensorrt/bridge.h"
#include "providers/tensorrt/versions.h"

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstring>
#include <iterator>
#include <memory>
#include <new>
#include <string_view>
#include <thread>
#include <tuple>
#include <unordered_map>
#include <vector>

using namespace nvinfer1;

struct Runner {
    std::unique_ptr<ICudaEngine> engine;
    std::unique_ptr<IExecutionContext> context;
    std::vector<std::array<int32_t, MAX_RANK>> narrowed; // for each of the engine's tensors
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

#if HAS_PROGRESS
// Turns the builder's nested phases into one share that never falls.
class Monitor : public IProgressMonitor {
  public:
    explicit Monitor(const BuildOptions &options) : options(options) {
    }

    void watch(IBuilderConfig &config) {
        config.setProgressMonitor(options.progress ? this : nullptr);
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
#else
struct Monitor {
    explicit Monitor(const BuildOptions &) {
    }
    void watch(IBuilderConfig &) {
    }
};
#endif

// ---- Types and shapes

tenon_type type_of(DataType type) {
    for (const auto &[theirs, ours] : version::TYPES) {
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

// ---- The builder

Builder *builder_create(Complaint *complaint) {
    Listener listener(complaint, false);
    void *builder = entries.create_builder(logger(), NV_TENSORRT_VERSION);
    listener.fail("it makes no builder");
    return static_cast<Builder *>(builder);
}

IBuilder &theirs_of(Builder *builder) {
    return *reinterpret_cast<IBuilder *>(builder);
}

void builder_free(Builder *builder) {
    delete &theirs_of(builder);
}

// RTX builds for "the current GPU" even if it will not load the engine there, so it is asked by
// number.
bool takes_gpu(Builder *builder, int capability, bool is_present, Complaint *complaint) {
    Listener listener(complaint, true);
    std::unique_ptr<IBuilderConfig> config(theirs_of(builder).createBuilderConfig());
    int target = is_present && version::is_past_list(capability) ? 0 : capability;
    return (config && version::aim(*config, target)) ||
           listener.fail("it does not know this compute capability");
}

// ---- Parsing

struct Parsed {
    std::unique_ptr<INetworkDefinition> network;
    std::unique_ptr<nvonnxparser::IParser, version::ParserDeleter> parser;
};

// A parser may stop at its first error, so it is also asked about the operators after it.
bool read_model(nvonnxparser::IParser &parser, const Network &source) {
    if (version::parse(parser, source)) {
        return true;
    }
    for (int at = 0; at < parser.getNbErrors(); at++) {
        const nvonnxparser::IParserError *error = parser.getError(at);
        source.refuse(source.user, error->node(), -1, error->desc());
    }
    for (int node = 0; node < source.node_count; node++) {
        if (!parser.supportsOperator(source.operators[node])) {
            source.refuse(source.user, node, -1, "its parser lacks this operator");
        }
    }
    return false;
}

// Only sizes on the host can be narrowed as they are passed. The complaint names the input.
bool check_inputs(const INetworkDefinition &network, const Network &source,
                  const Listener &listener) {
    for (int at = 0; at < network.getNbInputs(); at++) {
        const ITensor *theirs = network.getInput(at);
        const BridgeTensor *ours = find(source.inputs, theirs->getName());
        if (ours && type_of(theirs->getType()) != ours->type &&
            !(ours->host && theirs->isShapeTensor())) {
            char cause[BRIDGE_MESSAGE_BYTES];
            snprintf(cause, sizeof cause, "it would read %s as another type", ours->name);
            return listener.fail(cause);
        }
    }
    return true;
}

// Outputs are allocated by Tenon's types and shapes, so TensorRT's must agree. An intermediate of
// another shape shows that the parser has misread a node. The first that differs is blamed.
bool check_results(const INetworkDefinition &network, const Network &source) {
    const BridgeTensor *const none = source.results.items + source.results.count;
    const BridgeTensor *wrong = none;
    std::unordered_map<std::string_view, const BridgeTensor *> by_name;
    for (const BridgeTensor *ours = source.results.items; ours < none; ours++) {
        by_name[ours->name] = ours;
    }
    auto check = [&](const ITensor *theirs) {
        const BridgeTensor *ours = theirs ? by_name[theirs->getName()] : nullptr;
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

bool parse_into(Parsed &parsed, Builder *builder, const Network &source, Complaint *complaint) {
    Listener listener(complaint, true);
    parsed.network.reset(version::create_network(theirs_of(builder), source.allows_fp16));
    if (parsed.network) {
        parsed.parser.reset(static_cast<nvonnxparser::IParser *>(
            entries.create_parser(parsed.network.get(), logger(), NV_ONNX_PARSER_VERSION)));
    }
    return (parsed.parser && read_model(*parsed.parser, source) &&
            check_inputs(*parsed.network, source, listener) &&
            check_results(*parsed.network, source)) ||
           listener.fail("the parser refuses it");
}

bool parse(Builder *builder, const Network *source, Complaint *complaint) {
    Parsed parsed;
    return parse_into(parsed, builder, *source, complaint);
}

// ---- Building

bool set_range(IOptimizationProfile &profile, const ITensor &theirs, const BridgeTensor &ours) {
    const std::pair<OptProfileSelector, const Shape *> bounds[] = {
        {OptProfileSelector::kMIN, &ours.range->least},
        {OptProfileSelector::kOPT, &ours.range->usual},
        {OptProfileSelector::kMAX, &ours.range->most}};
    return std::all_of(std::begin(bounds), std::end(bounds), [&](const auto &bound) {
        const auto &[which, shape] = bound;
        if (theirs.isShapeTensor()) {
            return ours.host && version::set_shape_values(profile, ours.name, which, *shape);
        }
        return profile.setDimensions(ours.name, which, dims_of(ours.host ? ours.shape : *shape));
    });
}

bool add_profile(IBuilder &builder, const Parsed &parsed, IBuilderConfig &config, Tensors inputs) {
    IOptimizationProfile *profile = builder.createOptimizationProfile();
    for (int at = 0; profile && at < parsed.network->getNbInputs(); at++) {
        const ITensor *theirs = parsed.network->getInput(at);
        const BridgeTensor *ours = find(inputs, theirs->getName());
        if (!ours || !set_range(*profile, *theirs, *ours)) {
            return false;
        }
    }
    return profile && config.addOptimizationProfile(profile) >= 0;
}

void configure(IBuilderConfig &config, const BuildOptions &options) {
    if (options.workspace_bytes) {
        config.setMemoryPoolLimit(MemoryPoolType::kWORKSPACE, options.workspace_bytes);
    }
    if (options.optimization >= 0) {
        config.setBuilderOptimizationLevel(options.optimization);
    }
    if (!options.allows_tf32) {
        config.clearFlag(BuilderFlag::kTF32);
    }
}

bool build(Builder *builder, const Network *source, const BuildOptions *options,
           Complaint *complaint) {
    Monitor monitor(*options);
    Parsed parsed;
    if (!parse_into(parsed, builder, *source, complaint)) {
        return false;
    }
    version::Timings timings; // it must outlive the configuration
    std::unique_ptr<IBuilderConfig> config(theirs_of(builder).createBuilderConfig());
    if (config) {
        timings = version::use_timings(*config, options->timings, options->timings_bytes);
    }
    Listener listener(complaint, false);
    if (!config || !version::aim(*config, options->target)) {
        return listener.fail("it makes no builder for this GPU");
    }
    if (!add_profile(theirs_of(builder), parsed, *config, source->inputs)) {
        return listener.fail("it wants on the host an input that lies on the GPU");
    }
    configure(*config, *options);
    version::choose_types(*parsed.network, *config, *source);
    version::choose_kernels(*parsed.network, *config);
    monitor.watch(*config);
    std::unique_ptr<IHostMemory> engine(
        theirs_of(builder).buildSerializedNetwork(*parsed.network, *config));
    if (!engine) {
        return listener.fail("the builder gives no engine");
    }
    options->keep(options->user, engine->data(), engine->size());
    version::keep_timings(timings.get(), *options);
    return true;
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
        runner->narrowed.resize(static_cast<size_t>(runner->engine->getNbIOTensors()));
    }
    listener.fail("the engine does not load");
    return runner && runner->context ? runner.release() : nullptr;
}

void runner_free(Runner *runner) {
    delete runner;
}

// Sizes lie within the engine's range, so they fit an engine that has no int64.
const void *address_of(Runner &runner, int at, const BridgeTensor &input) {
    if (runner.engine->getTensorLocation(input.name) != TensorLocation::kHOST) {
        return input.address;
    }
    if (!input.host || input.type != TENON_INT64 ||
        runner.engine->getTensorDataType(input.name) != DataType::kINT32) {
        return input.host;
    }
    int32_t *narrowed = runner.narrowed[static_cast<size_t>(at)].data();
    int64_t count = input.shape.rank ? std::min<int64_t>(input.shape.dims[0], MAX_RANK) : 1;
    std::copy_n(static_cast<const int64_t *>(input.host), count, narrowed);
    return narrowed;
}

// An input that the engine has as a weight is not among its own.
bool bind_inputs(Runner &runner, Tensors inputs) {
    for (int at = 0; at < runner.engine->getNbIOTensors(); at++) {
        const char *name = runner.engine->getIOTensorName(at);
        const BridgeTensor *input = find(inputs, name);
        if (input &&
            !(runner.context->setInputShape(name, dims_of(input->shape)) &&
              runner.context->setInputTensorAddress(name, address_of(runner, at, *input)))) {
            return false;
        }
    }
    return true;
}

bool bind_outputs(const Runner &runner, Tensors outputs) {
    return std::all_of(outputs.items, outputs.items + outputs.count, [&](const auto &output) {
        return runner.engine->getTensorLocation(output.name) == TensorLocation::kDEVICE &&
               agrees(runner.context->getTensorShape(output.name), output.shape, false) &&
               runner.context->setTensorAddress(output.name, output.address);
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

// No exception may reach the C that calls us.
template <auto call, typename... Arguments> auto guarded(Arguments... arguments) noexcept {
    try {
        return call(arguments...);
    } catch (const std::exception &error) {
        Complaint *complaint = std::get<Complaint *>(std::tuple(arguments...));
        snprintf(complaint->text, sizeof complaint->text, "an exception: %s", error.what());
        return decltype(call(arguments...)){};
    }
}

const Bridge bridge = {
    BRIDGE_REVISION,
    PRODUCT,
    NV_TENSORRT_MAJOR,
    NV_TENSORRT_MINOR,
    RELEASE,
    CORE_LIBRARY,
    PARSER_LIBRARY,
    TAKES_WEIGHTS_APART,
    HAS_WEAK_TYPING,
    start,
    builder_create,
    builder_free,
    IS_RTX ? takes_gpu : nullptr,
    [](Builder *builder, const Network *source, Complaint *complaint) {
        return guarded<parse>(builder, source, complaint);
    },
    [](Builder *builder, const Network *source, const BuildOptions *options, Complaint *complaint) {
        return guarded<build>(builder, source, options, complaint);
    },
    runtime_create,
    runtime_free,
    [](Runtime *runtime, const void *engine, size_t bytes, Complaint *complaint) {
        return guarded<runner_create>(runtime, engine, bytes, complaint);
    },
    runner_free,
    enqueue};

} // namespace

const Bridge *tenon_tensorrt_bridge() {
    return &bridge;
}
