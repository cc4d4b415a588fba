// Finds a set of NVIDIA's libraries that belongs together, and fills the tables of their functions.
#include "providers/cuda/api.h"

#include <stdio.h>
#include <string.h>

#include "base/os/platform.h"
#include "base/text.h"

enum { OLDEST_RELEASE = 12, NEWEST_RELEASE = 13, NAME_CAPACITY = 64 };
enum { VERSION_UNIT = 1000 };              // CUDA 12.4 is version 12040
enum { LEAST_CAPABILITY_OF_CUDA_13 = 75 }; // it dropped Volta

// The files' names are formats for a release of CUDA, and for NVRTC's built-ins also its minor one.
#ifdef _WIN32
#define DRIVER_FILE "nvcuda.dll"
#define NVRTC_FILE "nvrtc64_%d0_0.dll"
#define BUILTINS_FILE "nvrtc-builtins64_%d%d.dll"
#define BLAS_FILE "cublasLt64_%d.dll"
#define DNN_FILE "cudnn64_9.dll"
#define MORE_FOLDERS NULL // library_open reads PATH each time
#define INSTALL(what) "install " what ", or add its folder to PATH"
#else
#define DRIVER_FILE "libcuda.so.1"
#define NVRTC_FILE "libnvrtc.so.%d"
#define BUILTINS_FILE "libnvrtc-builtins.so.%d.%d"
#define BLAS_FILE "libcublasLt.so.%d"
#define DNN_FILE "libcudnn.so.9"
#define MORE_FOLDERS environment_get("TENON_CUDA_PATH")
#define INSTALL(what) "install " what ", or add its folder to LD_LIBRARY_PATH or TENON_CUDA_PATH"
#endif

typedef void (*Function)(void);

typedef struct LibrarySpec {
    const char *cure;
    const char *const *symbols; // in the order of the table's fields
    size_t count;
} LibrarySpec;

#define X(field, symbol, ...) #symbol,
static const char *const driver_symbols[] = {DRIVER_FUNCTIONS(X)};
static const char *const nvrtc_symbols[] = {NVRTC_FUNCTIONS(X)};
static const char *const blas_symbols[] = {BLAS_FUNCTIONS(X)};
static const char *const dnn_symbols[] = {DNN_FUNCTIONS(X)};
#undef X

static const LibrarySpec DRIVER = {"install NVIDIA's driver", driver_symbols,
                                   COUNT_OF(driver_symbols)};
static const LibrarySpec NVRTC = {INSTALL("CUDA's NVRTC"), nvrtc_symbols, COUNT_OF(nvrtc_symbols)};
static const LibrarySpec BLAS = {INSTALL("cuBLAS"), blas_symbols, COUNT_OF(blas_symbols)};
static const LibrarySpec DNN = {INSTALL("cuDNN 9"), dnn_symbols, COUNT_OF(dnn_symbols)};

// ---- One library

// It is no failure if the file is absent.
static Status open_if_present(const char *path, void **library) {
    *library = library_open(path);
    // The loader's message starts with the file that it missed, which may be a further one.
    if (!*library && strncmp(tenon_last_error(), path, strlen(path)) != 0) {
        return fail(TENON_ERROR_UNAVAILABLE, "%s cannot be loaded: %s", path, tenon_last_error());
    }
    return TENON_OK;
}

// The system's loader goes first, so that a copy which the process has already is the only one.
static Status search(const char *file, void **library) {
    Status status = open_if_present(file, library);
    for (const char *folder = MORE_FOLDERS; folder && *folder && !*library && status == TENON_OK;) {
        int length = (int)strcspn(folder, ":");
        Text path = {0};
        text_print(&path, "%.*s/%s", length, folder, file);
        if (length > 0) {
            status = path.failed ? fail_memory() : open_if_present(path.data, library);
        }
        text_free(&path);
        folder += length + (folder[length] == ':');
    }
    return status;
}

static Status load(const char *file, const LibrarySpec *spec, void *table) {
    void *library = NULL;
    TRY(search(file, &library));
    if (!library) {
        return fail(TENON_ERROR_UNAVAILABLE, "%s was not found (%s)", file, spec->cure);
    }
    for (size_t at = 0; at < spec->count; at++) {
        Function function = library_symbol(library, spec->symbols[at]);
        if (!function) {
            return fail(TENON_ERROR_UNAVAILABLE, "%s is too old: it has no %s (%s)", file,
                        spec->symbols[at], spec->cure);
        }
        memcpy((char *)table + at * sizeof function, (const void *)&function, sizeof function);
    }
    return TENON_OK;
}

Status driver_load(Driver *driver) {
    return load(DRIVER_FILE, &DRIVER, driver);
}

static Status nvrtc_load(int release, Nvrtc *nvrtc) {
    char file[NAME_CAPACITY];
    snprintf(file, sizeof file, NVRTC_FILE, release);
    TRY(load(file, &NVRTC, nvrtc));
    // NVRTC opens this file by its bare name, and not every version looks in its own folder.
    int major = 0;
    int minor = 0;
    void *builtins = NULL;
    nvrtc->version(&major, &minor);
    snprintf(file, sizeof file, BUILTINS_FILE, major, minor);
    return search(file, &builtins);
}

// ---- A set

static Status load_newest_nvrtc(int newest, Nvrtc *nvrtc) {
    for (int release = newest; release >= OLDEST_RELEASE; release--) {
        char file[NAME_CAPACITY];
        void *library = NULL;
        snprintf(file, sizeof file, NVRTC_FILE, release);
        TRY(search(file, &library));
        if (library) {
            return nvrtc_load(release, nvrtc);
        }
    }
    return nvrtc_load(newest, nvrtc); // which says what is missing
}

// cuDNN's file has one name for all releases of CUDA, and calls the other two libraries of its own.
static Status load_with_dnn(int newest, const char *limiter, Nvrtc *nvrtc, Blas *blas, Dnn *dnn) {
    TRY(load(DNN_FILE, &DNN, dnn));
    int release = dnn->cuda_version() / VERSION_UNIT;
    if (release < OLDEST_RELEASE || release > newest) {
        return fail(TENON_ERROR_UNAVAILABLE,
                    DNN_FILE " is built for CUDA %d, which %s does not take (install cuDNN 9 for "
                             "CUDA %d)",
                    release, release < OLDEST_RELEASE ? "Tenon" : limiter, newest);
    }
    char file[NAME_CAPACITY];
    snprintf(file, sizeof file, BLAS_FILE, release);
    if (nvrtc_load(release, nvrtc) != TENON_OK || load(file, &BLAS, blas) != TENON_OK) {
        return fail(TENON_ERROR_UNAVAILABLE, DNN_FILE " is built for CUDA %d, but %s", release,
                    tenon_last_error());
    }
    return TENON_OK;
}

Status libraries_load(const Driver *driver, int capability, Nvrtc *nvrtc, Blas *blas, Dnn *dnn) {
    int version = NEWEST_RELEASE * VERSION_UNIT;
    if (driver) {
        driver->version(&version);
    }
    int newest = version / VERSION_UNIT;
    const char *limiter = "the driver";
    if (newest < OLDEST_RELEASE) {
        return fail(TENON_ERROR_UNAVAILABLE,
                    "NVIDIA's driver is for CUDA %d, and Tenon needs %d or later (update it)",
                    newest, OLDEST_RELEASE);
    }
    if (capability < LEAST_CAPABILITY_OF_CUDA_13) {
        newest = OLDEST_RELEASE;
        limiter = "this GPU";
    } else if (newest >= NEWEST_RELEASE) {
        newest = NEWEST_RELEASE;
        limiter = "Tenon";
    }
    return dnn ? load_with_dnn(newest, limiter, nvrtc, blas, dnn)
               : load_newest_nvrtc(newest, nvrtc);
}
