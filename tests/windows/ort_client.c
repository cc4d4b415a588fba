// A client of onnxruntime.dll, whose paths are UTF-16. It prints what the model gives for a row of
// eight ones, and then the path of the profile.
#ifdef _WIN32
#include <stdio.h>

#include "onnxruntime_c_api.h"

enum { WIDTH = 8 };

static const OrtApi *api;

static void check(OrtStatus *status) {
    if (status) {
        fprintf(stderr, "%s\n", api->GetErrorMessage(status));
        exit(EXIT_FAILURE);
    }
}

int main(void) {
    static const int64_t shape[] = {2, WIDTH};
    static const char *const names[] = {"x", "y"};
    OrtEnv *env = NULL;
    OrtSessionOptions *options = NULL;
    OrtSession *session = NULL;
    OrtAllocator *allocator = NULL;
    OrtValue *x = NULL;
    OrtValue *y = NULL;
    float *values = NULL;
    char *profile = NULL;
    api = OrtGetApiBase()->GetApi(ORT_API_VERSION);
    check(api->CreateEnv(ORT_LOGGING_LEVEL_WARNING, "client", &env));
    check(api->CreateSessionOptions(&options));
    check(api->EnableProfiling(options, L"模型\\profil"));
    check(api->CreateSession(env, L"模型\\modèle.onnx", options, &session));
    check(api->GetAllocatorWithDefaultOptions(&allocator));
    check(
        api->CreateTensorAsOrtValue(allocator, shape, 2, ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT, &x));
    check(api->GetTensorMutableData(x, (void **)&values));
    for (int at = 0; at < 2 * WIDTH; at++) {
        values[at] = 1;
    }
    check(api->Run(session, NULL, names, (const OrtValue *const *)&x, 1, names + 1, 1, &y));
    check(api->GetTensorMutableData(y, (void **)&values));
    for (int at = 0; at < WIDTH; at++) {
        printf("%.9g ", values[at]);
    }
    check(api->SessionEndProfiling(session, allocator, &profile));
    printf("\n%s\n", profile);
    allocator->Free(allocator, profile);
    api->ReleaseValue(x);
    api->ReleaseValue(y);
    api->ReleaseSession(session);
    api->ReleaseSessionOptions(options);
    api->ReleaseEnv(env);
    return 0;
}
#endif
