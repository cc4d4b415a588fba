// The library's entry point, which leads to the tables.
#include "status.h"

#ifdef _WIN32
#include <windows.h>

// The library is never unloaded, since the thread of an asynchronous run may outlast its session.
__attribute__((constructor)) static void pin_library(void) {
    static const wchar_t marker = 0;
    HMODULE library = NULL;
    GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_PIN,
                       &marker, &library);
}
#endif

#define QUOTED(text) #text
#define VERSION_OF(minor) "1." QUOTED(minor) ".0"

// Each version's table is the start of the next one's.
static const OrtApi *get_api(uint32_t version) {
    return version >= 1 && version <= ORT_API_VERSION ? &table_OrtApi : NULL;
}

// Clients compare it with the release that they were built for.
static const char *get_version(void) {
    return VERSION_OF(ORT_API_VERSION);
}

const OrtApiBase *OrtGetApiBase(void) {
    static const OrtApiBase base = {get_api, get_version};
    return &base;
}

const char *ort_GetBuildInfoString(void) {
    return "Tenon " TENON_VERSION ", with the C API of ONNX Runtime " VERSION_OF(ORT_API_VERSION);
}

const OrtCompileApi *ort_GetCompileApi(void) {
    return &table_OrtCompileApi;
}

const OrtEpApi *ort_GetEpApi(void) {
    return &table_OrtEpApi;
}

const OrtInteropApi *ort_GetInteropApi(void) {
    return &table_OrtInteropApi;
}

const OrtModelEditorApi *ort_GetModelEditorApi(void) {
    return &table_OrtModelEditorApi;
}

const OrtModelPackageApi *ort_GetModelPackageApi(void) {
    return &table_OrtModelPackageApi;
}
