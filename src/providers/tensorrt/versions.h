// All that differs between TensorRT 8.6, 10, 11 and TensorRT-RTX, for bridge.cpp. The headers that
// it is compiled with decide. What each version's parser computes wrongly is in rules.c.
#ifndef TENON_PROVIDERS_TENSORRT_VERSIONS_H
#define TENON_PROVIDERS_TENSORRT_VERSIONS_H

#include "providers/tensorrt/bridge.h"

#include <NvInfer.h>
#include <NvOnnxParser.h>

#include <algorithm>
#include <memory>
#include <utility>

#define QUOTE(text) #text
#define TEXT_OF(macro) QUOTE(macro)
#define LIBRARY(name) name ".so." TEXT_OF(NV_TENSORRT_MAJOR)

#ifdef TRT_MAJOR_RTX
#define PRODUCT "TensorRT-RTX"
#define CORE_LIBRARY LIBRARY("libtensorrt_rtx")
#define PARSER_LIBRARY LIBRARY("libtensorrt_onnxparser_rtx")
#define RELEASE 1100
#define IS_RTX 1
#else
#define PRODUCT "TensorRT"
#define CORE_LIBRARY LIBRARY("libnvinfer")
#define PARSER_LIBRARY LIBRARY("libnvonnxparser")
#define RELEASE (NV_TENSORRT_MAJOR * 100 + NV_TENSORRT_MINOR)
#define IS_RTX 0
#endif

#if RELEASE != 806 && RELEASE < 1000
#error "Tenon needs TensorRT 8.6, 10 or later, or TensorRT-RTX"
#endif

#define HAS_PROGRESS (RELEASE >= 1000)
#define HAS_WEAK_TYPING (RELEASE < 1100)
#define TAKES_WEIGHTS_APART (RELEASE >= 1013)

// Later versions deprecate calls that are the only ones in earlier versions.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

namespace version {

using namespace nvinfer1;
using nvonnxparser::IParser;

// ---- Types

constexpr std::pair<DataType, tenon_type> TYPES[] = {
    {DataType::kFLOAT, TENON_FLOAT32},    {DataType::kHALF, TENON_FLOAT16},
    {DataType::kINT32, TENON_INT32},      {DataType::kBOOL, TENON_BOOL},
    {DataType::kUINT8, TENON_UINT8},
#if RELEASE >= 1000 // 8.6 takes an int8 at an engine's border for a scaled float
    {DataType::kINT8, TENON_INT8},        {DataType::kINT64, TENON_INT64},
    {DataType::kBF16, TENON_BFLOAT16},    {DataType::kINT4, TENON_INT4},
    {DataType::kFP8, TENON_FLOAT8E4M3FN},
#endif
#if RELEASE >= 1008
    {DataType::kFP4, TENON_FLOAT4E2M1},
#endif
};

// ---- Parsing

// A weakly typed network leaves the choice of float16 to the builder. 8.6 has no other kind.
inline INetworkDefinition *create_network(IBuilder &builder, [[maybe_unused]] bool allows_fp16) {
#if RELEASE < 1000
    return builder.createNetworkV2(1U << int(NetworkDefinitionCreationFlag::kEXPLICIT_BATCH));
#elif HAS_WEAK_TYPING
    return builder.createNetworkV2(
        allows_fp16 ? 0 : 1U << int(NetworkDefinitionCreationFlag::kSTRONGLY_TYPED));
#else
    return builder.createNetworkV2(0);
#endif
}

struct ParserDeleter {
    void operator()(IParser *parser) const {
#if RELEASE < 1000 // the builds of 8.6 differ in the parser's later virtual functions
        parser->destroy();
#else
        delete parser;
#endif
    }
};

inline bool parse(IParser &parser, const Network &source) {
#if TAKES_WEIGHTS_APART
    bool is_read = parser.loadModelProto(source.model, source.model_bytes);
    for (int at = 0; at < source.weights.count && is_read; at++) {
        const BridgeTensor &weight = source.weights.items[at];
        is_read = parser.loadInitializer(weight.name, weight.host, weight.bytes);
    }
    return is_read && parser.parseModelProto();
#else
    return parser.parse(source.model, source.model_bytes);
#endif
}

// ---- Building

// `target` is a compute capability times ten, or 0 for the current GPU.
inline bool aim([[maybe_unused]] IBuilderConfig &config, int target) {
#if IS_RTX
    auto capability = target ? static_cast<ComputeCapability>(target) : ComputeCapability::kCURRENT;
    return config.setNbComputeCapabilities(1) && config.setComputeCapability(capability, 0);
#else
    return !target;
#endif
}

// RTX runs on GPUs that are newer than its list of compute capabilities.
inline bool is_past_list([[maybe_unused]] int capability) {
#if IS_RTX
    return capability > static_cast<int>(ComputeCapability::kSM120);
#else
    return true;
#endif
}

inline bool set_shape_values(IOptimizationProfile &profile, const char *name,
                             OptProfileSelector which, const Shape &values) {
#if RELEASE >= 1013
    return profile.setShapeValuesV2(name, which, values.dims, values.rank);
#else
    int32_t narrow[MAX_RANK] = {};
    std::copy_n(values.dims, values.rank, narrow);
    return std::equal(values.dims, values.dims + values.rank, narrow) &&
           profile.setShapeValues(name, which, narrow, values.rank);
#endif
}

#if RELEASE < 1000
inline bool is_float32(const ITensor *tensor) {
    return tensor && tensor->getType() == DataType::kFLOAT;
}

// Once float16 is allowed at all, the builder would use it wherever that is faster.
inline void keep_float32(const INetworkDefinition &network, IBuilderConfig &config) {
    config.setFlag(BuilderFlag::kOBEY_PRECISION_CONSTRAINTS);
    for (int at = 0; at < network.getNbLayers(); at++) {
        ILayer *layer = network.getLayer(at);
        if (layer->getNbInputs() && layer->getNbOutputs() && is_float32(layer->getOutput(0)) &&
            is_float32(layer->getInput(layer->getType() == LayerType::kSELECT ? 1 : 0)) &&
            layer->getType() != LayerType::kQUANTIZE &&
            layer->getType() != LayerType::kDEQUANTIZE) {
            layer->setPrecision(DataType::kFLOAT);
            layer->setOutputType(0, DataType::kFLOAT);
        }
    }
}
#endif

inline bool has_type(Tensors tensors, tenon_type type) {
    return std::any_of(tensors.items, tensors.items + tensors.count,
                       [&](const auto &tensor) { return tensor.type == type; });
}

inline void choose_types([[maybe_unused]] const INetworkDefinition &network,
                         [[maybe_unused]] IBuilderConfig &config,
                         [[maybe_unused]] const Network &source) {
#if HAS_WEAK_TYPING
    bool is_weak = RELEASE < 1000 || source.allows_fp16;
    bool has_fp16 = has_type(source.results, TENON_FLOAT16);
    if (is_weak && (source.allows_fp16 || has_fp16)) {
        config.setFlag(BuilderFlag::kFP16);
    }
    for (int at = 0; at < network.getNbLayers() && is_weak; at++) {
        if (network.getLayer(at)->getType() == LayerType::kDEQUANTIZE) {
            config.setFlag(BuilderFlag::kINT8); // only for the layers between quantisers
        }
    }
#if RELEASE < 1000
    if (has_fp16 && !source.allows_fp16) {
        keep_float32(network, config);
    }
#endif
#endif
}

inline void choose_kernels([[maybe_unused]] const INetworkDefinition &network,
                           [[maybe_unused]] IBuilderConfig &config) {
#if RELEASE < 1000 // it would load cuBLAS and cuDNN 8, beside the versions that CUDA has loaded
    config.setTacticSources(1U << int(TacticSource::kEDGE_MASK_CONVOLUTIONS) |
                            1U << int(TacticSource::kJIT_CONVOLUTIONS));
#elif RELEASE >= 1014 // an attention that has no fused kernel would fail the whole engine
    for (int at = 0; at < network.getNbLayers(); at++) {
        ILayer *layer = network.getLayer(at);
        if (layer->getType() == LayerType::kATTENTION_INPUT) {
            static_cast<IAttentionInputLayer *>(layer)->getAttention()->setDecomposable(true);
        }
    }
#endif
}

using Timings = std::unique_ptr<ITimingCache>;

// Null for RTX, which times no kernels. Timings that TensorRT refuses give way to an empty cache.
inline Timings use_timings(IBuilderConfig &config, const void *timings, size_t bytes) {
    Timings cache(IS_RTX ? nullptr : config.createTimingCache(timings, bytes));
    if (cache && config.setTimingCache(*cache, false)) {
        return cache;
    }
    return bytes ? use_timings(config, nullptr, 0) : nullptr;
}

inline void keep_timings(const ITimingCache *cache, const BuildOptions &options) {
    std::unique_ptr<IHostMemory> timings(cache ? cache->serialize() : nullptr);
    if (timings) {
        options.keep_timings(options.user, timings->data(), timings->size());
    }
}

} // namespace version

#pragma GCC diagnostic pop

#endif
