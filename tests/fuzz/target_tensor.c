// Tensor files: the bytes as a TensorProto, a SequenceProto, and an OptionalProto of either.
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    fuzz_begin();
    for (int form = 0; form < 4; form++) {
        tenon_value_info declared = {
            .size = sizeof declared, .is_sequence = form % 2, .is_optional = form / 2};
        tenon_tensor *value = NULL;
        if (fuzz_succeeded(tenon_value_parse(data, size, &declared, &value))) {
            fuzz_touch_tensor(value);
        }
        tenon_tensor_release(value);
    }
    fuzz_end();
    return 0;
}
