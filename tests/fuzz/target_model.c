// The ONNX reader: loads a model, with external data in memory and behind a callback, and reads all
// that the session says of it.
#include "fuzz.h"

#include <string.h>

enum { EXTERNAL_BYTES = 8192 };

static const uint8_t external[EXTERNAL_BYTES];

static bool read_external(void *user, uint64_t offset, void *destination, size_t size) {
    (void)user;
    CHECK(offset <= EXTERNAL_BYTES && size <= EXTERNAL_BYTES - offset);
    memcpy(destination, external + offset, size);
    return true;
}

static void touch_value(tenon_status status, const tenon_value_info *value) {
    CHECK(status == TENON_OK && value->rank <= TENON_MAX_RANK);
    fuzz_touch_text(value->name);
    for (int axis = 0; axis < value->rank; axis++) {
        CHECK(value->shape[axis] >= -1);
        fuzz_touch_text(value->dim_names[axis]);
    }
}

static void describe(tenon_session *session) {
    tenon_model_info model = {.size = sizeof model};
    tenon_value_info value = {.size = sizeof value};
    tenon_node_info node = {.size = sizeof node};
    CHECK(tenon_session_get_model(session, &model) == TENON_OK);
    for (size_t index = 0; index < model.key_count; index++) {
        fuzz_touch_text(model.keys[index]);
        fuzz_touch_text(model.values[index]);
    }
    for (size_t index = 0; index < tenon_session_input_count(session); index++) {
        touch_value(tenon_session_get_input(session, index, &value), &value);
    }
    for (size_t index = 0; index < tenon_session_output_count(session); index++) {
        touch_value(tenon_session_get_output(session, index, &value), &value);
    }
    for (size_t index = 0; index < tenon_session_node_count(session) &&
                           fuzz_succeeded(tenon_session_get_node(session, index, &node));
         index++) {
        fuzz_touch_text(node.name);
        fuzz_touch_text(node.op_type);
        for (size_t at = 0; at < node.output_count; at++) {
            fuzz_touch_text(node.outputs[at]);
        }
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    const tenon_external_data files[] = {{"w.bin", external, EXTERNAL_BYTES, NULL, NULL},
                                         {"read.bin", NULL, EXTERNAL_BYTES, read_external, NULL}};
    tenon_context_options one_thread = {.size = sizeof one_thread, .threads = 1};
    tenon_session_options options = {.size = sizeof options,
                                     .providers = "cpu",
                                     .context_options = &one_thread,
                                     .external_data = files,
                                     .external_data_count = 2};
    tenon_session *session = NULL;
    fuzz_begin();
    if (fuzz_succeeded(tenon_session_create_from_bytes(data, size, &options, &session))) {
        describe(session);
    }
    tenon_session_release(session);
    fuzz_end();
    return 0;
}
