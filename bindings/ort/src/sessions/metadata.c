// OrtModelMetadata, a copy that may outlive its session.
#include "sessions/session.h"
#include "values/allocator.h"

enum { PRODUCER, GRAPH_NAME, DOMAIN, DESCRIPTION, GRAPH_DESCRIPTION, FIELD_COUNT };

struct OrtModelMetadata {
    int64_t version;
    size_t key_count;
    char *texts[]; // the fields, and then each key with its value
};

static size_t key_at(size_t index) {
    return FIELD_COUNT + 2 * index;
}

static OrtStatus *copy_texts(OrtModelMetadata *metadata, const tenon_model_info *model) {
    const char *fields[FIELD_COUNT] = {model->producer_name, model->graph_name, model->domain,
                                       model->description, model->graph_description};
    for (size_t field = 0; field < FIELD_COUNT; field++) {
        TRY(replace_text(&metadata->texts[field], fields[field]));
    }
    for (size_t index = 0; index < model->key_count; index++) {
        TRY(replace_text(&metadata->texts[key_at(index)], model->keys[index]));
        TRY(replace_text(&metadata->texts[key_at(index) + 1], model->values[index]));
    }
    return NULL;
}

OrtStatus *ort_SessionGetModelMetadata(const OrtSession *session, OrtModelMetadata **out) {
    REQUIRE(session && out);
    tenon_model_info model = {.size = sizeof model};
    TRY(check(tenon_session_get_model(session->session, &model)));
    if (!(*out = calloc(1, sizeof **out + key_at(model.key_count) * sizeof(char *)))) {
        return fail_memory();
    }
    (*out)->version = model.version;
    (*out)->key_count = model.key_count;
    OrtStatus *status = copy_texts(*out, &model);
    if (status) {
        ort_ReleaseModelMetadata(*out);
        *out = NULL;
    }
    return status;
}

void ort_ReleaseModelMetadata(OrtModelMetadata *metadata) {
    for (size_t index = 0; metadata && index < key_at(metadata->key_count); index++) {
        free(metadata->texts[index]);
    }
    free(metadata);
}

static OrtStatus *give_field(const OrtModelMetadata *metadata, size_t field,
                             OrtAllocator *allocator, char **out) {
    REQUIRE(metadata && allocator && out);
    return give_text(allocator, metadata->texts[field], out);
}

OrtStatus *ort_ModelMetadataGetProducerName(const OrtModelMetadata *metadata,
                                            OrtAllocator *allocator, char **out) {
    return give_field(metadata, PRODUCER, allocator, out);
}

OrtStatus *ort_ModelMetadataGetGraphName(const OrtModelMetadata *metadata, OrtAllocator *allocator,
                                         char **out) {
    return give_field(metadata, GRAPH_NAME, allocator, out);
}

OrtStatus *ort_ModelMetadataGetDomain(const OrtModelMetadata *metadata, OrtAllocator *allocator,
                                      char **out) {
    return give_field(metadata, DOMAIN, allocator, out);
}

OrtStatus *ort_ModelMetadataGetDescription(const OrtModelMetadata *metadata,
                                           OrtAllocator *allocator, char **out) {
    return give_field(metadata, DESCRIPTION, allocator, out);
}

OrtStatus *ort_ModelMetadataGetGraphDescription(const OrtModelMetadata *metadata,
                                                OrtAllocator *allocator, char **out) {
    return give_field(metadata, GRAPH_DESCRIPTION, allocator, out);
}

OrtStatus *ort_ModelMetadataGetVersion(const OrtModelMetadata *metadata, int64_t *out) {
    REQUIRE(metadata && out);
    *out = metadata->version;
    return NULL;
}

// A key that is not there gives NULL. Of two equal keys, the later counts.
OrtStatus *ort_ModelMetadataLookupCustomMetadataMap(const OrtModelMetadata *metadata,
                                                    OrtAllocator *allocator, const char *key,
                                                    char **out) {
    REQUIRE(metadata && allocator && key && out);
    for (size_t index = metadata->key_count; index-- > 0;) {
        if (strcmp(metadata->texts[key_at(index)], key) == 0) {
            return give_field(metadata, key_at(index) + 1, allocator, out);
        }
    }
    *out = NULL;
    return NULL;
}

OrtStatus *ort_ModelMetadataGetCustomMetadataMapKeys(const OrtModelMetadata *metadata,
                                                     OrtAllocator *allocator, char ***out,
                                                     int64_t *count) {
    REQUIRE(metadata && allocator && out && count);
    char **keys = NULL;
    if (metadata->key_count > 0) {
        TRY(ort_AllocatorAlloc(allocator, metadata->key_count * sizeof *keys, (void **)&keys));
    }
    for (size_t index = 0; index < metadata->key_count; index++) {
        OrtStatus *status = give_field(metadata, key_at(index), allocator, &keys[index]);
        if (status) {
            while (index > 0) {
                allocator->Free(allocator, keys[--index]);
            }
            allocator->Free(allocator, (void *)keys);
            return status;
        }
    }
    *out = keys;
    *count = (int64_t)metadata->key_count;
    return NULL;
}
