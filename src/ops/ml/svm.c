// Support vector machines, in LIBSVM's form. A classifier has a decision for each pair of classes.
#include "ops/idioms.h"
#include "ops/ml/scores.h"
#include "ops/table.h"

enum { GAMMA, OFFSET, DEGREE, PARAMETERS };
enum { MOST_CLASSES = 4096 };

// [rows, vectors]. A distance is summed from differences, since products would cancel.
static Value kernel_values(Op *op, Value x, int64_t vector_count) {
    enum { LINEAR, POLYNOMIAL, RADIAL };
    static const char *const kinds[] = {"LINEAR", "POLY", "RBF", "SIGMOID", NULL};
    static const double zeros[PARAMETERS] = {0};
    Value vectors = attr_matrix(op, "support_vectors", vector_count, x);
    int kind = attr_choice(op, "kernel_type", kinds);
    Reals given = attr_reals(op, "kernel_params");
    bool has_parameters =
        given.count > 0 && expect_length(op, "kernel_params", given.count, PARAMETERS);
    const double *parameters = has_parameters ? given.items : zeros;
    if (kind == RADIAL) {
        Value distances = reduce(square(sub(unsqueeze(x, 1), vectors)), axis_bit(2), REDUCE_SUM);
        return unary(MAP_EXP, scaled_by(squeeze(distances, 2), -parameters[GAMMA]));
    }
    Value products = times_rows(x, vectors);
    if (kind == LINEAR) {
        return products;
    }
    products = plus(scaled_by(products, parameters[GAMMA]), parameters[OFFSET]);
    return kind == POLYNOMIAL ? binary(MAP_POW, products, scalar_like(x, parameters[DEGREE]))
                              : unary(MAP_TANH, products);
}

// Without support vectors, the coefficients are those of a linear model.
void lower_svm_regressor(Op *op) {
    Value x = cast(feature_rows(op), TENON_FLOAT32);
    int64_t vectors = attr_int_in(op, "n_supports", 0, 0, INT32_MAX);
    x = vectors > 0 ? kernel_values(op, x, vectors) : x;
    Value y = add(times_rows(x, attr_matrix(op, "coefficients", 1, x)), attr_vector(op, "rho", 1));
    if (attr_flag(op, "one_class", false)) {
        y = where(less(scalar_like(y, 0), y), scalar_like(y, 1), scalar_like(y, -1));
    }
    output(op, 0, transformed(y, attr_transform(op)));
}

// Each class has a slot for each of its rivals, in order. Pairs (i, j) with i < j are in order too.
typedef struct Pairing {
    int64_t classes;
    int64_t pairs;
    int64_t vectors;
    int32_t *first_slots;  // by pair: i's slot for j
    int32_t *second_slots; // and j's for i
    int32_t *slot_pairs;   // by slot
} Pairing;

const void *prepare_svm_classifier(Op *op, const Load *load) {
    Ints counts = attr_ints(op, "vectors_per_class");
    int64_t classes = attr_labels(op).shape.dims[0];
    Pairing *pairing = load_allocate(op, load, 1, sizeof *pairing);
    if (!pairing) {
        return NULL;
    }
    *pairing = (Pairing){.classes = classes, .pairs = classes * (classes - 1) / 2};
    for (int at = 0; at < counts.count; at++) {
        pairing->vectors += checked_size(op, "a count of vectors", counts.items[at], 0);
        expect_index_range(op, pairing->vectors);
    }
    if (pairing->vectors == 0 ||
        !expect_length(op, "vectors_per_class", counts.count, (int)classes)) {
        return pairing;
    }
    if (classes < 2 || classes > MOST_CLASSES) {
        op_unsupported(op, "it has %d classes, but 2 to %d are supported", (int)classes,
                       MOST_CLASSES);
    }
    OnnxTensor rho = attr_elements(op, "rho");
    if (shape_count(&rho.shape) != pairing->pairs) {
        op_invalid(op, "attribute rho needs a value for each of %" PRId64 " pairs of classes",
                   pairing->pairs);
    }
    pairing->first_slots = load_allocate(op, load, pairing->pairs, sizeof(int32_t));
    pairing->second_slots = load_allocate(op, load, pairing->pairs, sizeof(int32_t));
    pairing->slot_pairs = load_allocate(op, load, 2 * pairing->pairs, sizeof(int32_t));
    int32_t rivals = (int32_t)classes - 1;
    for (int32_t i = 0, pair = 0; i < rivals && !op_failed(op); i++) {
        for (int32_t j = i + 1; j <= rivals; j++, pair++) {
            pairing->first_slots[pair] = (i * rivals) + j - 1;
            pairing->second_slots[pair] = (j * rivals) + i;
            pairing->slot_pairs[pairing->first_slots[pair]] = pair;
            pairing->slot_pairs[pairing->second_slots[pair]] = pair;
        }
    }
    return pairing;
}

static Value pick_columns(Op *op, Value x, Shape shape, const int32_t *columns) {
    return gather(x, 1, lasting_weight(op, TENON_INT32, shape, columns), false);
}

// [rows, pairs]. Each class's vectors have a coefficient for each of its rivals.
static Value decisions_of(Op *op, const Pairing *pairing, Value x) {
    Value kernels = kernel_values(op, x, pairing->vectors);
    int64_t rivals = pairing->classes - 1;
    Value coefficients = reshape(attr_vector(op, "coefficients", rivals * pairing->vectors),
                                 SHAPE(rivals, pairing->vectors));
    Value rho = attr_vector(op, "rho", pairing->pairs);
    if (rivals == 1) {
        return add(times_rows(kernels, coefficients), rho);
    }
    Ints counts = attr_ints(op, "vectors_per_class");
    Value *parts = new_table(op, counts.count, sizeof(Value));
    for (int64_t at = 0, start = 0; parts && at < counts.count; start += counts.items[at++]) {
        parts[at] = times_rows(slice(kernels, 1, start, counts.items[at]),
                               slice(coefficients, 1, start, counts.items[at]));
    }
    Value slots = op_failed(op) ? kernels : concat(parts, counts.count, 1);
    return add(add(pick_columns(op, slots, SHAPE(pairing->pairs), pairing->first_slots),
                   pick_columns(op, slots, SHAPE(pairing->pairs), pairing->second_slots)),
               rho);
}

// A decision above zero is a vote for the first class of its pair.
static Value votes_of(Op *op, const Pairing *pairing, Value decisions) {
    int64_t classes = pairing->classes;
    Value own = pick_columns(op, decisions, SHAPE(classes, classes - 1), pairing->slot_pairs);
    Value is_first = less_equal(iota_along(op->graph, 2, 0, classes), iota(op->graph, classes - 1));
    Value wins = cast(equal(less(scalar_like(own, 0), own), is_first), TENON_INT32);
    return squeeze(reduce(wins, axis_bit(2), REDUCE_SUM), 2);
}

// Platt's scaling gives the chances within each pair.
static Value probabilities_of(Op *op, const Pairing *pairing, Value decisions) {
    const double least = 1e-7;
    Value scaled = add(mul(decisions, attr_vector(op, "prob_a", pairing->pairs)),
                       attr_vector(op, "prob_b", pairing->pairs));
    Value chances = unary(MAP_SIGMOID, unary(MAP_NEG, scaled));
    return couple(clamp(chances, scalar_like(chances, least), scalar_like(chances, 1 - least)),
                  pairing->classes);
}

void lower_svm_classifier(Op *op) {
    const Pairing *pairing = op->prepared;
    Value x = cast(feature_rows(op), TENON_FLOAT32);
    Transform transform = attr_transform(op);
    if (pairing->vectors == 0) {
        Value scores = times_rows(x, attr_matrix(op, "coefficients", pairing->classes, x));
        scores = add(scores, slice(flatten(attr_weight(op, "rho")), 0, 0, 1));
        output_labels(op, best_class(scores));
        output(op, 1, transformed(scores, transform));
        return;
    }
    Value decisions = decisions_of(op, pairing, x);
    output_labels(op, best_class(votes_of(op, pairing, decisions)));
    if (attr_weight(op, "prob_a")->count > 0) {
        output(op, 1, transformed(probabilities_of(op, pairing, decisions), transform));
    } else {
        output(op, 1,
               pairing->classes == 2 ? both_classes(op, decisions, false, transform)
                                     : transformed(decisions, transform));
    }
}
