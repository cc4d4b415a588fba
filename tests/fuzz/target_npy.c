// The tool's .npy reader. What it reads must come back the same once it has been written.
#include "fuzz.h"

#include <stdlib.h>
#include <string.h>

#include "formats/npy.h"

static void check_same_strings(const tenon_tensor *again, const tenon_tensor *tensor) {
    for (size_t i = 0; i < tenon_tensor_count(tensor); i++) {
        size_t size = 0;
        size_t size_again = 0;
        const char *text = tenon_tensor_string(tensor, i, &size);
        const char *text_again = tenon_tensor_string(again, i, &size_again);
        CHECK(size == size_again && memcmp(text, text_again, size) == 0);
    }
}

static void check_round_trip(const tenon_tensor *tensor) {
    Bytes written = npy_encode(tensor);
    tenon_tensor *again = NULL;
    CHECK(npy_decode(written, &again));
    CHECK(tenon_tensor_type(again) == tenon_tensor_type(tensor) &&
          tenon_tensor_rank(again) == tenon_tensor_rank(tensor));
    CHECK(memcmp(tenon_tensor_shape(again), tenon_tensor_shape(tensor),
                 tenon_tensor_rank(tensor) * sizeof(int64_t)) == 0);
    if (tenon_tensor_type(tensor) == TENON_STRING) {
        check_same_strings(again, tensor);
    } else {
        CHECK(memcmp(tenon_tensor_data(again), tenon_tensor_data(tensor),
                     tenon_tensor_bytes(tensor)) == 0);
    }
    tenon_tensor_release(again);
    free(written.data);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    Bytes bytes = {(uint8_t *)data, size};
    tenon_tensor *tensor = NULL;
    fuzz_begin();
    if (npy_matches(bytes) && npy_decode(bytes, &tensor)) {
        check_round_trip(tensor);
    }
    tenon_tensor_release(tensor);
    release_lasting();
    fuzz_end();
    return 0;
}
