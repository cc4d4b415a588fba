// The outputs that a plan gives as numbers, and that the caller gets as strings or as maps.
#include "runtime/run.h"
#include "runtime/text_tensor.h"

static const ZipMap *zip_of(const Run *run, const OutputBinding *binding) {
    const Model *model = &run->session->model;
    return model->flat.values.items[model->outputs.items[binding->port].value].zip;
}

bool run_output_is_formed(const Run *run, const OutputBinding *binding, Type type) {
    return type == TENON_STRING || zip_of(run, binding);
}

// A map and its values for each row lie in one slab, so that they take no allocation each.
typedef struct Row {
    Tensor map;
    Tensor values;
} Row;

static Status add_maps(Tensor *slab, Tensor *keys, const Tensor *scores, Tensor *sequence) {
    Row *rows = (Row *)slab->memory;
    int64_t width = keys->shape.dims[0];
    for (int64_t at = 0; at < scores->shape.dims[0]; at++) {
        Row *row = &rows[at];
        row->values = (Tensor){.references = 1,
                               .type = scores->type,
                               .shape = keys->shape,
                               .memory = (Memory *)((float *)scores->memory + (at * width)),
                               .slab = tensor_retained(slab)};
        row->map = (Tensor){.references = 1,
                            .kind = TENON_MAP,
                            .type = scores->type,
                            .shape = SHAPE(0),
                            .keys = tensor_retained(keys),
                            .values = &row->values,
                            .slab = tensor_retained(slab)};
        Status status = tensor_append(sequence, &row->map);
        tensor_release(&row->map);
        TRY(status);
    }
    return TENON_OK;
}

static Status make_keys(Run *run, const ZipMap *zip, Tensor **keys) {
    Tensor *numbered = NULL;
    TRY(tensor_from_info(
        &(TensorInfo){.type = zip->type, .shape = SHAPE(zip->count), .data = zip->keys},
        &numbered));
    Status status = text_tensor_spelled(&run->strings, numbered, keys);
    tensor_release(numbered);
    return status;
}

// `scores` is float32 [rows, keys].
static Status zip_rows(Run *run, const ZipMap *zip, Tensor *scores, Tensor **sequence) {
    Tensor *keys = NULL;
    Tensor *slab = NULL;
    const Shape room = SHAPE(scores->shape.dims[0], sizeof(Row));
    TRY(run_check_room(run, (uint64_t)shape_count(&room)));
    Status status = make_keys(run, zip, &keys);
    status = status == TENON_OK ? tensor_new(NULL, TENON_UINT8, &room, &slab) : status;
    status = status == TENON_OK ? tensor_container(TENON_SEQUENCE, scores->type, sequence) : status;
    if (status == TENON_OK) {
        slab->values = tensor_retained(scores);
        status = add_maps(slab, keys, scores, *sequence);
    }
    tensor_release(slab);
    tensor_release(keys);
    return status;
}

static Status zip_table(Run *run, const ZipMap *zip, Tensor *scores, Tensor **map) {
    Tensor *keys = NULL;
    Status status = make_keys(run, zip, &keys);
    status = status == TENON_OK ? tensor_map(keys, scores, map) : status;
    tensor_release(keys);
    return status;
}

Status run_form_outputs(Run *run) {
    for (int index = 0; index < run->binding_count; index++) {
        OutputBinding *binding = &run->bindings[index];
        if (!run_output_is_formed(run, binding, binding->tensor->type)) {
            continue;
        }
        Tensor *plain = binding->tensor;
        const ZipMap *zip = zip_of(run, binding);
        binding->tensor = NULL;
        Status status =
            zip ? (run->zips_into_table ? zip_table : zip_rows)(run, zip, plain, &binding->tensor)
                : text_tensor_spelled(&run->strings, plain, &binding->tensor);
        tensor_release(plain);
        TRY(status);
    }
    return TENON_OK;
}
