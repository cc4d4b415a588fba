// Compiled as C and as C++ for MSVC's ABI, and so without a C library. Its exit status is the sum
// of what model.onnx gives for {1, 2, 3}.
#include <tenon/cuda.h>
#include <tenon/ort.h>
#include <tenon/tenon.h>
#include <tenon/webgpu.h>

enum { FAILED = 255 };

int main(void) {
    static float x[] = {1, 2, 3};
    static const int64_t shape[] = {3};
    static tenon_session_options options;
    static tenon_binding input;
    static tenon_binding output;
    tenon_session *session = NULL;
    options.size = sizeof options;
    options.providers = "cpu";
    if (tenon_session_create("model.onnx", &options, &session) != TENON_OK ||
        tenon_tensor_wrap(TENON_FLOAT32, shape, 1, x, &input.tensor) != TENON_OK ||
        tenon_session_run(session, &input, 1, &output, 1) != TENON_OK) {
        return FAILED;
    }
    const float *y = (const float *)tenon_tensor_data(output.tensor);
    return (int)(y[0] + y[1] + y[2]); // the session's threads must not keep the process alive
}
