/* Matches files to a model's inputs, and makes up the inputs that have none. */
#include "inputs.h"

#include "data_set.h"
#include "failure.h"
#include "formats/formats.h"
#include "formats/npy.h"
#include "formats/picture.h"
#include "session.h"
#include "system.h"
#include "terminal.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* What --input can name: the inputs, and then the initializers that a run may override. */
static size_t port_count(const tenon_session *session) {
    return tenon_session_input_count(session) + tenon_session_overridable_count(session);
}

static tenon_value_info port_at(const tenon_session *session, size_t index) {
    size_t inputs = tenon_session_input_count(session);
    return index < inputs ? session_input(session, index)
                          : session_overridable(session, index - inputs);
}

static const char *input_names(const tenon_session *session) {
    const char *names = "";
    for (size_t i = 0; i < tenon_session_input_count(session); i++) {
        names = join_few(names, ", ", format("\"%s\"", session_input(session, i).name));
    }
    return *names ? names : "no input";
}

/* Both names and paths may hold '=', so the longest name that fits wins. SIZE_MAX if none does. */
static size_t named_input(const tenon_session *session, const char *argument, const char **path) {
    size_t found = SIZE_MAX;
    *path = argument;
    for (size_t i = 0; i < port_count(session); i++) {
        const char *name = port_at(session, i).name;
        size_t length = strlen(name);
        if (strncmp(argument, name, length) == 0 && argument[length] == '=' &&
            argument + length >= *path) {
            found = i;
            *path = argument + length + 1;
        }
    }
    return found;
}

/* Sets a path for each input that has one. Files without a name go to the rest, in order. */
static bool match_files(const tenon_session *session, Strings arguments, const char **paths) {
    Strings unnamed = {0};
    for (size_t i = 0; i < arguments.count; i++) {
        const char *path = NULL;
        size_t index = named_input(session, arguments.items[i], &path);
        if (index != SIZE_MAX && paths[index]) {
            return fail("input \"%s\" is given twice", port_at(session, index).name);
        }
        if (index != SIZE_MAX) {
            paths[index] = path;
        } else if (strchr(path, '=') && !path_exists(path)) {
            return fail("the model has no input \"%.*s\"; it takes %s", (int)strcspn(path, "="),
                        path, input_names(session));
        } else {
            strings_add(&unnamed, path);
        }
    }
    size_t next = 0;
    for (size_t i = 0; i < tenon_session_input_count(session) && next < unnamed.count; i++) {
        paths[i] = paths[i] ? paths[i] : unnamed.items[next++];
    }
    return next == unnamed.count || fail("--input %s is one too many: the model takes %s",
                                         unnamed.items[next], input_names(session));
}

static bool is_integer(tenon_type type) {
    return type_kind(type) == KIND_SIGNED || type_kind(type) == KIND_UNSIGNED;
}

/* Another width is a habit of NumPy's, whereas another kind is most likely the wrong file. */
static bool adapt_type(const char *path, const tenon_value_info *input, tenon_tensor **tensor) {
    tenon_type type = tenon_tensor_type(*tensor);
    if (type == input->type || input->type == TENON_UNDEFINED ||
        tenon_tensor_kind(*tensor) != TENON_TENSOR) {
        return true;
    }
    const char *found = tenon_type_name(type);
    const char *wanted = tenon_type_name(input->type);
    const char *problem =
        format("input \"%s\" has type %s, but the model expects %s", input->name, found, wanted);
    bool is_same_kind =
        is_integer(type) ? is_integer(input->type) : type_kind(type) == type_kind(input->type);
    if (!is_same_kind || !type_is_storable(input->type)) {
        return fail("%s", problem);
    }
    tenon_tensor *converted = NULL;
    if (!tensor_convert(*tensor, input->type, &converted)) {
        return fail_in(problem);
    }
    tensor_replace(tensor, converted);
    notice("%s: converted from %s to %s for input \"%s\"", path, found, wanted, input->name);
    return true;
}

/* Protobuf has no signature, but writers start a TensorProto with its dims or its data_type. */
static bool looks_like_pb(const char *path, Bytes bytes) {
    const char *extension = strrchr(path, '.');
    return bytes_start_with(bytes, "\x08") || bytes_start_with(bytes, "\x10") ||
           (extension && strcmp(extension, ".pb") == 0);
}

static bool decode(const char *path, Bytes bytes, const tenon_value_info *input,
                   const PictureOptions *picture, tenon_tensor **tensor) {
    if (bytes.size == 0) {
        return fail("the file is empty");
    }
    if (npy_matches(bytes)) {
        return npy_decode(bytes, tensor);
    }
    bool is_picture = is_picture_file(bytes);
    if ((!is_picture || is_tga(bytes)) &&
        succeeded(tenon_value_parse(bytes.data, bytes.size, input, tensor))) {
        return true;
    }
    if (is_picture) {
        return picture_to_tensor(bytes, input, picture, tensor);
    }
    if (looks_like_pb(path, bytes)) {
        return false;
    }
    return fail(
        "this kind of file is not supported: give a .npy or .pb tensor, or a " PICTURE_FORMATS
        " picture");
}

static bool read_input(const char *path, tenon_value_info input, const PictureOptions *picture,
                       tenon_tensor **tensor) {
    Bytes bytes = {0};
    if (!file_read(path, &bytes)) {
        return false;
    }
    bool ok = decode(path, bytes, &input, picture, tensor) && adapt_type(path, &input, tensor);
    free(bytes.data);
    return ok || fail_in(path);
}

const char *inputs_data_set(const Options *options) {
    const char *path = path_join(options->operands.items[0], "test_data_set_0");
    return options->inputs.count == 0 && is_folder(path) ? path : NULL;
}

bool inputs_read(const tenon_session *session, const Options *options, Tensors *inputs) {
    size_t count = tenon_session_input_count(session);
    const char *data_set = inputs_data_set(options);
    if (data_set) {
        return data_set_read(session, data_set, "input", inputs);
    }
    *inputs = tensors_create(count);
    const char **paths = (const char **)allocate_lasting(port_count(session), sizeof *paths);
    bool ok = match_files(session, options->inputs, paths);
    for (size_t i = 0; ok && i < count; i++) {
        ok = !paths[i] || read_input(paths[i], session_input(session, i), &options->picture,
                                     &inputs->items[i].tensor);
    }
    for (size_t i = count; ok && i < port_count(session); i++) {
        if (paths[i]) {
            tenon_tensor *tensor = NULL;
            ok = read_input(paths[i], port_at(session, i), &options->picture, &tensor);
            tensors_add(inputs, tensor);
            inputs->items[inputs->count - 1].name = port_at(session, i).name;
        }
    }
    return ok;
}

static const char *remedy(const tenon_value_info *input) {
    return input->key_type ? "only the library and its packages can pass maps"
                           : format("add --input %s=FILE", input->name);
}

bool inputs_require_all(const tenon_session *session, Tensors inputs) {
    for (size_t i = 0; i < inputs.count; i++) {
        if (!inputs.items[i].tensor) {
            tenon_value_info input = session_input(session, i);
            return fail("input \"%s\" (%s) is missing: %s", input.name, value_text(&input),
                        remedy(&input));
        }
    }
    return true;
}

/* The size that --dim or an input with a tensor gives to a named dimension, or -1. */
static int64_t known_size(const tenon_session *session, Dims dims, Tensors inputs,
                          const char *name) {
    for (size_t i = 0; i < dims.count; i++) {
        if (strcmp(dims.items[i].name, name) == 0) {
            return dims.items[i].size;
        }
    }
    for (size_t i = 0; *name && i < tenon_session_input_count(session); i++) {
        const tenon_tensor *tensor = inputs.items[i].tensor;
        tenon_value_info input = session_input(session, i);
        bool is_usable = tensor && (int)tenon_tensor_rank(tensor) == input.rank;
        for (int axis = 0; is_usable && axis < input.rank; axis++) {
            if (strcmp(input.dim_names[axis], name) == 0) {
                return tenon_tensor_shape(tensor)[axis];
            }
        }
    }
    return -1;
}

static uint64_t room_to_invent(const Options *options) {
    enum { USUAL_ROOM = 1 << 30 };
    return options->memory_limit ? options->memory_limit : USUAL_ROOM;
}

static bool take_room(uint64_t *room, const tenon_tensor *tensor, double bytes) {
    if (bytes > (double)*room) {
        return fail("an input of shape %s is too large to make up (raise --memory-limit)",
                    tensor_shape_text(tensor));
    }
    *room -= (uint64_t)fmin(bytes, (double)INT64_MAX);
    return true;
}

/* A tensor of ones, or of the string "1", which also suits a Cast. */
static bool invent_ones(tenon_type type, const int64_t *shape, size_t rank, tenon_tensor **tensor) {
    bool ok = succeeded(tenon_tensor_create(type, shape, rank, tensor));
    for (size_t i = 0; ok && i < tenon_tensor_count(*tensor); i++) {
        if (type == TENON_STRING) {
            ok = succeeded(tenon_tensor_set_string(*tensor, i, "1", 1));
        } else if (type_is_storable(type)) {
            tensor_store(*tensor, i, 1);
        }
    }
    return ok;
}

/* No tensor of strings stands only for its shape, so this one has its elements already. */
static bool invent_strings(const int64_t *shape, size_t rank, uint64_t *room,
                           tenon_tensor **tensor) {
    const double bytes_each = 64; /* a pointer and a small allocation */
    tenon_tensor *outline = NULL;
    bool ok = succeeded(tenon_tensor_wrap(TENON_UINT8, shape, rank, NULL, &outline)) &&
              take_room(room, outline, bytes_each * (double)tenon_tensor_count(outline)) &&
              invent_ones(TENON_STRING, shape, rank, tensor);
    tenon_tensor_release(outline);
    return ok;
}

static bool invent_map(const tenon_value_info *input, tenon_tensor **map) {
    const int64_t length = 1;
    tenon_tensor *keys = NULL;
    tenon_tensor *values = NULL;
    bool ok = invent_ones((tenon_type)input->key_type, &length, 1, &keys) &&
              invent_ones(input->type, &length, 1, &values) &&
              succeeded(tenon_map_create(keys, values, map));
    tenon_tensor_release(keys);
    tenon_tensor_release(values);
    return ok;
}

static bool invent_shape(const tenon_session *session, Dims dims, Tensors inputs, size_t index,
                         uint64_t *room) {
    tenon_value_info input = session_input(session, index);
    tenon_tensor **slot = &inputs.items[index].tensor;
    if (input.key_type && !input.is_sequence) {
        return invent_map(&input, slot);
    }
    if (input.is_sequence || input.type == TENON_UNDEFINED || input.rank < 0 ||
        input.rank > TENON_MAX_RANK) {
        return fail("input \"%s\" (%s) cannot be made up: %s", input.name, value_text(&input),
                    remedy(&input));
    }
    int64_t shape[TENON_MAX_RANK] = {0};
    for (int axis = 0; axis < input.rank; axis++) {
        const char *name = input.dim_names[axis];
        shape[axis] =
            input.shape[axis] >= 0 ? input.shape[axis] : known_size(session, dims, inputs, name);
        if (shape[axis] < 0) {
            shape[axis] = 1;
            notice("axis %d of input \"%s\" is free, so it is taken as 1 (change it with %s)", axis,
                   input.name, *name ? format("--dim %s=SIZE", name) : "--input");
        }
    }
    return input.type == TENON_STRING
               ? invent_strings(shape, (size_t)input.rank, room, slot)
               : succeeded(tenon_tensor_wrap(input.type, shape, (size_t)input.rank, NULL, slot));
}

bool inputs_invent_shapes(const tenon_session *session, const Options *options, Tensors inputs) {
    uint64_t room = room_to_invent(options);
    for (size_t i = 0; i < inputs.count; i++) {
        if (!inputs.items[i].tensor && !invent_shape(session, options->dims, inputs, i, &room)) {
            return false;
        }
    }
    return true;
}

/* The top 24 bits of Knuth's 64-bit linear congruential generator. */
static double next_uniform(uint64_t *state) {
    *state = *state * 6364136223846793005ULL + 1442695040888963407ULL;
    return ldexp((double)(*state >> 40U), -24);
}

bool inputs_invent_values(const Options *options, Tensors inputs) {
    uint64_t room = room_to_invent(options);
    uint64_t state = 1;
    for (size_t i = 0; i < inputs.count; i++) {
        tenon_tensor **slot = &inputs.items[i].tensor;
        tenon_type type = tenon_tensor_type(*slot);
        if (tenon_tensor_data(*slot) || tenon_tensor_kind(*slot) != TENON_TENSOR ||
            type == TENON_STRING) {
            continue;
        }
        if (!take_room(&room, *slot, (double)tenon_tensor_bytes(*slot))) {
            return false;
        }
        tenon_tensor *tensor = NULL;
        if (!tensor_create_like(*slot, type, &tensor)) {
            return false;
        }
        tensor_replace(slot, tensor);
        size_t count = type_is_storable(type) ? tenon_tensor_count(tensor) : 0;
        for (size_t k = 0; k < count; k++) {
            tensor_store(tensor, k, type_kind(type) == KIND_FLOAT ? next_uniform(&state) : 1);
        }
    }
    return true;
}

bool inputs_read_or_invent(const tenon_session *session, const Options *options, Tensors *inputs) {
    return inputs_read(session, options, inputs) &&
           inputs_invent_shapes(session, options, *inputs) &&
           inputs_invent_values(options, *inputs);
}
