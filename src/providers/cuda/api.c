// Finds NVIDIA's libraries, and fills the tables of their functions.
#include "providers/cuda/api.h"

#include <string.h>

#include "base/os/platform.h"

typedef void (*Function)(void);

typedef struct LibrarySpec {
    const char *files[2]; // the newest first
    const char *cure;
    const char *const *symbols; // in the order of the table's fields
    size_t count;
} LibrarySpec;

static Status load(LibrarySpec spec, void *table) {
    void *library = NULL;
    for (int at = 0; at < COUNT_OF(spec.files) && spec.files[at] && !library; at++) {
        library = library_open(spec.files[at]);
        // The loader's message starts with the file that it missed, which may be a further one.
        if (!library && strncmp(tenon_last_error(), spec.files[at], strlen(spec.files[at])) != 0) {
            return fail(TENON_ERROR_UNAVAILABLE, "%s cannot be loaded: %s", spec.files[at],
                        tenon_last_error());
        }
    }
    if (!library) {
        return fail(TENON_ERROR_UNAVAILABLE, "%s was not found (%s)", spec.files[0], spec.cure);
    }
    for (size_t at = 0; at < spec.count; at++) {
        Function function = library_symbol(library, spec.symbols[at]);
        if (!function) {
            return fail(TENON_ERROR_UNAVAILABLE, "%s is too old: it has no %s (%s)", spec.files[0],
                        spec.symbols[at], spec.cure);
        }
        memcpy((char *)table + at * sizeof function, (const void *)&function, sizeof function);
    }
    return TENON_OK;
}

#define X(field, symbol, ...) #symbol,
static const char *const driver_symbols[] = {DRIVER_FUNCTIONS(X)};
static const char *const nvrtc_symbols[] = {NVRTC_FUNCTIONS(X)};
static const char *const blas_symbols[] = {BLAS_FUNCTIONS(X)};
static const char *const dnn_symbols[] = {DNN_FUNCTIONS(X)};
#undef X

#ifdef _WIN32
#define DRIVER_FILES "nvcuda.dll"
#define NVRTC_FILES "nvrtc64_130_0.dll", "nvrtc64_120_0.dll"
#define BLAS_FILES "cublasLt64_13.dll", "cublasLt64_12.dll"
#define DNN_FILES "cudnn64_9.dll"
#define INSTALL(what) "install " what ", or add its folder to PATH"
#else
#define DRIVER_FILES "libcuda.so.1"
#define NVRTC_FILES "libnvrtc.so.13", "libnvrtc.so.12"
#define BLAS_FILES "libcublasLt.so.13", "libcublasLt.so.12"
#define DNN_FILES "libcudnn.so.9"
#define INSTALL(what) "install " what ", or set LD_LIBRARY_PATH"
#endif

Status driver_load(Driver *driver) {
    return load(
        (LibrarySpec){
            {DRIVER_FILES}, "install NVIDIA's driver", driver_symbols, COUNT_OF(driver_symbols)},
        driver);
}

Status nvrtc_load(Nvrtc *nvrtc) {
    return load(
        (LibrarySpec){
            {NVRTC_FILES}, INSTALL("CUDA's NVRTC"), nvrtc_symbols, COUNT_OF(nvrtc_symbols)},
        nvrtc);
}

Status blas_load(Blas *blas) {
    return load(
        (LibrarySpec){{BLAS_FILES}, INSTALL("cuBLAS"), blas_symbols, COUNT_OF(blas_symbols)}, blas);
}

Status dnn_load(Dnn *dnn) {
    return load((LibrarySpec){{DNN_FILES}, INSTALL("cuDNN 9"), dnn_symbols, COUNT_OF(dnn_symbols)},
                dnn);
}
