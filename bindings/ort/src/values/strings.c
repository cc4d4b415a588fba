// Tensors of strings.
#include "values/value.h"

static bool has_string(const OrtValue *value, size_t index) {
    return has_strings(value) && index < tenon_tensor_count(value->tensor);
}

OrtStatus *ort_FillStringTensorElement(OrtValue *value, const char *text, size_t index) {
    REQUIRE(has_string(value, index) && text);
    return check(tenon_tensor_set_string(value->tensor, index, text, strlen(text)));
}

OrtStatus *ort_FillStringTensor(OrtValue *value, const char *const *texts, size_t count) {
    REQUIRE(has_strings(value) && (texts || count == 0));
    REQUIRE(count == tenon_tensor_count(value->tensor));
    for (size_t index = 0; index < count; index++) {
        TRY(ort_FillStringTensorElement(value, texts[index], index));
    }
    return NULL;
}

// The element keeps as much of its text as fits.
static OrtStatus *resize(tenon_tensor *tensor, size_t index, size_t size) {
    size_t old_size = 0;
    const char *old = tenon_tensor_string(tensor, index, &old_size);
    if (size <= old_size) {
        return size == old_size ? NULL : check(tenon_tensor_set_string(tensor, index, old, size));
    }
    char *longer = calloc(size, 1);
    if (!longer) {
        return fail_memory();
    }
    memcpy(longer, old, old_size);
    OrtStatus *status = check(tenon_tensor_set_string(tensor, index, longer, size));
    free(longer);
    return status;
}

// C# also reads with it, at the size that the element has, so the bytes then stay where they are.
OrtStatus *ort_GetResizedStringTensorElementBuffer(OrtValue *value, size_t index, size_t size,
                                                   char **out) {
    REQUIRE(has_string(value, index) && out);
    TRY(resize(value->tensor, index, size));
    *out = (char *)tenon_tensor_string(value->tensor, index, NULL);
    return NULL;
}

OrtStatus *ort_GetStringTensorElementLength(const OrtValue *value, size_t index, size_t *out) {
    REQUIRE(has_string(value, index) && out);
    tenon_tensor_string(value->tensor, index, out);
    return NULL;
}

OrtStatus *ort_GetStringTensorElement(const OrtValue *value, size_t room, size_t index, void *out) {
    REQUIRE(has_string(value, index) && (out || room == 0));
    size_t size = 0;
    const char *text = tenon_tensor_string(value->tensor, index, &size);
    REQUIRE(size <= room);
    if (size) {
        memcpy(out, text, size);
    }
    return NULL;
}

OrtStatus *ort_GetStringTensorDataLength(const OrtValue *value, size_t *out) {
    REQUIRE(has_strings(value) && out);
    *out = 0;
    for (size_t index = 0; index < tenon_tensor_count(value->tensor); index++) {
        size_t size = 0;
        tenon_tensor_string(value->tensor, index, &size);
        *out += size;
    }
    return NULL;
}

OrtStatus *ort_GetStringTensorContent(const OrtValue *value, void *out, size_t room,
                                      size_t *offsets, size_t count) {
    REQUIRE(has_strings(value) && (out || room == 0) && (offsets || count == 0));
    REQUIRE(count == tenon_tensor_count(value->tensor));
    size_t at = 0;
    for (size_t index = 0; index < count; index++) {
        size_t size = 0;
        const char *text = tenon_tensor_string(value->tensor, index, &size);
        REQUIRE(size <= room - at);
        if (size) {
            memcpy((char *)out + at, text, size);
        }
        offsets[index] = at;
        at += size;
    }
    return NULL;
}
