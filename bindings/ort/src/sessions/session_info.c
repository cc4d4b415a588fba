// The names and types of a session's inputs, outputs and overridable initializers.
#include "sessions/session.h"
#include "values/allocator.h"
#include "values/type_info.h"

typedef tenon_status (*Describe)(const tenon_session *session, size_t index,
                                 tenon_value_info *info);

static OrtStatus *name_of(const OrtSession *session, Describe describe, size_t index,
                          OrtAllocator *allocator, char **out) {
    REQUIRE(session && allocator && out);
    tenon_value_info info = {.size = sizeof info};
    TRY(check(describe(session->session, index, &info)));
    return give_text(allocator, info.name, out);
}

static OrtStatus *type_of(const OrtSession *session, Describe describe, size_t index,
                          OrtTypeInfo **out) {
    REQUIRE(session && out);
    tenon_value_info info = {.size = sizeof info};
    TRY(check(describe(session->session, index, &info)));
    return type_info_create(&info, out);
}

OrtStatus *ort_SessionGetInputCount(const OrtSession *session, size_t *out) {
    REQUIRE(session && out);
    *out = tenon_session_input_count(session->session);
    return NULL;
}

OrtStatus *ort_SessionGetOutputCount(const OrtSession *session, size_t *out) {
    REQUIRE(session && out);
    *out = tenon_session_output_count(session->session);
    return NULL;
}

OrtStatus *ort_SessionGetOverridableInitializerCount(const OrtSession *session, size_t *out) {
    REQUIRE(session && out);
    *out = tenon_session_overridable_count(session->session);
    return NULL;
}

OrtStatus *ort_SessionGetInputName(const OrtSession *session, size_t index, OrtAllocator *allocator,
                                   char **out) {
    return name_of(session, tenon_session_get_input, index, allocator, out);
}

OrtStatus *ort_SessionGetOutputName(const OrtSession *session, size_t index,
                                    OrtAllocator *allocator, char **out) {
    return name_of(session, tenon_session_get_output, index, allocator, out);
}

OrtStatus *ort_SessionGetOverridableInitializerName(const OrtSession *session, size_t index,
                                                    OrtAllocator *allocator, char **out) {
    return name_of(session, tenon_session_get_overridable, index, allocator, out);
}

OrtStatus *ort_SessionGetInputTypeInfo(const OrtSession *session, size_t index, OrtTypeInfo **out) {
    return type_of(session, tenon_session_get_input, index, out);
}

OrtStatus *ort_SessionGetOutputTypeInfo(const OrtSession *session, size_t index,
                                        OrtTypeInfo **out) {
    return type_of(session, tenon_session_get_output, index, out);
}

OrtStatus *ort_SessionGetOverridableInitializerTypeInfo(const OrtSession *session, size_t index,
                                                        OrtTypeInfo **out) {
    return type_of(session, tenon_session_get_overridable, index, out);
}

// The host's memory serves every provider, and only a plan knows what would save a copy.
static OrtStatus *on_host(const OrtMemoryInfo **out, size_t count) {
    for (size_t index = 0; index < count; index++) {
        out[index] = &host_memory;
    }
    return NULL;
}

OrtStatus *ort_SessionGetMemoryInfoForInputs(const OrtSession *session, const OrtMemoryInfo **out,
                                             size_t count) {
    REQUIRE(session && (out || count == 0) && count == tenon_session_input_count(session->session));
    return on_host(out, count);
}

OrtStatus *ort_SessionGetMemoryInfoForOutputs(const OrtSession *session, const OrtMemoryInfo **out,
                                              size_t count) {
    REQUIRE(session && out && count == tenon_session_output_count(session->session));
    return on_host(out, count);
}
