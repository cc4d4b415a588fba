// Compiles HLSL with Microsoft's FXC or DXC, with the options that wgpu gives them.
//
// Usage: compile_hlsl DLL NAME.ENTRY.PROFILE.hlsl...
// For each file it prints the seconds of processor time that it took, and any errors.
#ifdef _WIN32
#define COBJMACROS
#include <d3dcompiler.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

enum { LONGEST_NAME = 64, LONGEST_SOURCE = 1 << 22 };

typedef struct Shader {
    char entry[LONGEST_NAME];
    char profile[LONGEST_NAME];
    char text[LONGEST_SOURCE];
    size_t size;
} Shader;

static bool report(HRESULT status, ID3DBlob *errors) {
    if (FAILED(status) && errors) {
        printf("%.*s", (int)ID3D10Blob_GetBufferSize(errors),
               (const char *)ID3D10Blob_GetBufferPointer(errors));
    }
    return SUCCEEDED(status);
}

static bool compile_with_fxc(pD3DCompile compile, const Shader *shader) {
    ID3DBlob *code = NULL;
    ID3DBlob *errors = NULL;
    HRESULT status = compile(shader->text, shader->size, "kernel", NULL, NULL, shader->entry,
                             shader->profile, D3DCOMPILE_ENABLE_STRICTNESS, 0, &code, &errors);
    return report(status, errors);
}

// ---- DXC's header is only for C++, so these are the starts of its tables of methods.

typedef struct DxcBuffer {
    const void *bytes;
    size_t size;
    UINT code_page;
} DxcBuffer;

typedef const struct DxcResultMethods {
    IUnknownVtbl unknown;
    HRESULT (*get_status)(void *result, HRESULT *status);
    HRESULT (*get_code)(void *result, ID3DBlob **code);
    HRESULT (*get_errors)(void *result, ID3DBlob **errors);
} *DxcResult;

typedef const struct DxcCompilerMethods {
    IUnknownVtbl unknown;
    HRESULT (*compile)(void *compiler, const DxcBuffer *source, const wchar_t **options, UINT count,
                       void *includes, const GUID *kind, DxcResult **result);
} *DxcCompiler;

typedef HRESULT (*DxcCreate)(const GUID *class, const GUID *kind, DxcCompiler **compiler);

static GUID guid(const wchar_t *text) {
    GUID parsed = {0};
    IIDFromString(text, &parsed);
    return parsed;
}

static bool compile_with_dxc(DxcCreate create, const Shader *shader) {
    GUID class = guid(L"{73E22D93-E6CE-47F3-B5BF-F0664F39C1B0}");
    GUID compiler_3 = guid(L"{228B4687-5A6A-4730-900C-9702B2203F54}");
    GUID result_kind = guid(L"{58346CDA-DDE7-4497-9461-6F87AF5E0659}");
    wchar_t entry[LONGEST_NAME];
    wchar_t profile[LONGEST_NAME];
    mbstowcs(entry, shader->entry, LONGEST_NAME);
    mbstowcs(profile, shader->profile, LONGEST_NAME);
    const wchar_t *options[] = {L"-E",           entry,   L"-T",
                                profile,         L"-HV",  L"2018",
                                L"-no-warnings", L"-Ges", L"-enable-16bit-types"};
    DxcBuffer source = {shader->text, shader->size, CP_UTF8};
    DxcCompiler *compiler = NULL;
    DxcResult *result = NULL;
    ID3DBlob *errors = NULL;
    HRESULT status = E_FAIL;
    if (SUCCEEDED(create(&class, &compiler_3, &compiler)) &&
        SUCCEEDED((*compiler)->compile(compiler, &source, options, ARRAYSIZE(options), NULL,
                                       &result_kind, &result))) {
        (*result)->get_status(result, &status);
        (*result)->get_errors(result, &errors);
    }
    return report(status, errors);
}

static bool read_shader(const char *path, Shader *shader) {
    FILE *file = fopen(path, "rb");
    shader->size = file ? fread(shader->text, 1, sizeof shader->text, file) : 0;
    return file && fclose(file) == 0 &&
           sscanf(path, "%*[^.].%63[^.].%63[^.]", shader->entry, shader->profile) == 2;
}

static double seconds_used(void) {
    FILETIME unused;
    FILETIME user;
    GetProcessTimes(GetCurrentProcess(), &unused, &unused, &unused, &user);
    return (user.dwHighDateTime * 0x1p32 + user.dwLowDateTime) / 1e7;
}

int main(int count, char **words) {
    static Shader shader;
    HMODULE library = count > 1 ? LoadLibraryA(words[1]) : NULL;
    void (*fxc)(void) = (void (*)(void))GetProcAddress(library, "D3DCompile");
    void (*dxc)(void) = (void (*)(void))GetProcAddress(library, "DxcCreateInstance");
    int failures = !fxc && !dxc;
    for (int at = 2; at < count && (fxc || dxc); at++) {
        double start = seconds_used();
        bool is_compiled =
            read_shader(words[at], &shader) && (fxc ? compile_with_fxc((pD3DCompile)fxc, &shader)
                                                    : compile_with_dxc((DxcCreate)dxc, &shader));
        printf("%s %s %.2f\n", is_compiled ? "ok" : "FAILED", words[at], seconds_used() - start);
        fflush(stdout);
        failures += !is_compiled;
    }
    return failures != 0;
}
#endif
