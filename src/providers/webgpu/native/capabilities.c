// Finds what a webgpu.h device was opened with.
#include "providers/webgpu/native/native.h"

// NOLINTBEGIN(clang-analyzer-optin.core.EnumCastOutOfRange): implementations extend the enums.

// Dawn's WGPUAdapterPropertiesSubgroupMatrixConfigs, which is not in the standard header.
enum { DAWN_MATRIX_CONFIGS = 0x0005003B };

typedef struct DawnMatrixConfig {
    uint32_t operands;
    uint32_t sums;
    uint32_t m;
    uint32_t n;
    uint32_t k;
    uint32_t min_subgroup;
    uint32_t max_subgroup;
} DawnMatrixConfig;

typedef struct DawnMatrixConfigs {
    WGPUChainedStruct chain;
    size_t count;
    const DawnMatrixConfig *items;
} DawnMatrixConfigs;

static Type dawn_type(uint32_t number) {
    static const Type types[] = {TENON_UNDEFINED, TENON_FLOAT32, TENON_FLOAT16, TENON_UINT32,
                                 TENON_INT32,     TENON_UINT8,   TENON_INT8};
    return number < COUNT_OF(types) ? types[number] : TENON_UNDEFINED;
}

static void find_dawn_matrix_units(const Gpu *gpu, Capabilities *capabilities) {
    void (*free_configs)(DawnMatrixConfigs) = (void (*)(DawnMatrixConfigs))gpu->handles.lookup(
        gpu->handles.user, "wgpuAdapterPropertiesSubgroupMatrixConfigsFreeMembers");
    DawnMatrixConfigs configs = {.chain.sType = (WGPUSType)DAWN_MATRIX_CONFIGS};
    WGPUAdapterInfo adapter = {.nextInChain = &configs.chain,
                               .adapterType = WGPUAdapterType_Unknown};
    if (!free_configs ||
        gpu->api.AdapterGetInfo(gpu->handles.adapter, &adapter) != WGPUStatus_Success) {
        return;
    }
    for (size_t index = 0; index < configs.count; index++) {
        const DawnMatrixConfig *config = &configs.items[index];
        // The feature is experimental. Rows of another layout give subgroup sizes that cannot be.
        if (config->min_subgroup < capabilities->min_subgroup ||
            config->min_subgroup > config->max_subgroup ||
            config->max_subgroup > capabilities->max_subgroup) {
            break;
        }
        add_matrix_unit(capabilities,
                        (MatrixUnit){dawn_type(config->operands), dawn_type(config->sums),
                                     (uint16_t)config->m, (uint16_t)config->n, (uint16_t)config->k,
                                     false});
    }
    free_configs(configs);
    gpu->api.AdapterInfoFreeMembers(adapter);
}

static bool has_feature(const Gpu *gpu, uint32_t feature) {
    return gpu->api.DeviceHasFeature(gpu->handles.device, (WGPUFeatureName)feature);
}

void native_find_capabilities(const Gpu *gpu, Capabilities *capabilities) {
    const Api *api = &gpu->api;
    WGPUAdapterInfo adapter = {.adapterType = WGPUAdapterType_Unknown};
    capabilities->has_float16 = has_feature(gpu, WGPUFeatureName_ShaderF16);
    // Only Dawn is asked. wgpu-native aborts at the question, also where a host's `lookup` hides
    // what it is, but its WGSL has had packed dot products since before version 29.
    bool is_dawn = api->InstanceHasWGSLLanguageFeature &&
                   gpu->handles.lookup(gpu->handles.user, "wgpuDeviceTick");
    capabilities->has_int8_dot =
        !gpu->is_plain && (is_dawn ? api->InstanceHasWGSLLanguageFeature(
                                         gpu->handles.instance,
                                         WGPUWGSLLanguageFeatureName_Packed4x8IntegerDotProduct)
                                   : is_wgpu_native(gpu));
    if ((has_feature(gpu, WGPUFeatureName_Subgroups) ||
         has_feature(gpu, WGPUNativeFeature_Subgroup)) &&
        api->AdapterGetInfo(gpu->handles.adapter, &adapter) == WGPUStatus_Success) {
        // wgpu-native leaves the sizes 0, so only the standard's bounds are known.
        capabilities->min_subgroup =
            adapter.subgroupMaxSize ? (uint16_t)adapter.subgroupMinSize : 4;
        capabilities->max_subgroup =
            adapter.subgroupMaxSize ? (uint16_t)adapter.subgroupMaxSize : 128;
        api->AdapterInfoFreeMembers(adapter);
    }
    if (has_feature(gpu, DAWN_SUBGROUP_MATRIX)) {
        find_dawn_matrix_units(gpu, capabilities);
    }
}

// NOLINTEND(clang-analyzer-optin.core.EnumCastOutOfRange)
