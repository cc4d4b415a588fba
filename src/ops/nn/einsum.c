// Einsum, as matmuls of its operands from left to right.
#include <string.h>

#include "ops/idioms.h"
#include "ops/table.h"

// Labels number the axes of the ellipsis, aligned at its end, and then the letters in ASCII order.
// That is also the order of an implicit output.
static const char letters[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
enum { LABEL_COUNT = MAX_RANK + sizeof letters - 1 };

typedef uint64_t LabelSet;

typedef struct Term {
    Value value;
    int count;
    int labels[LABEL_COUNT];
} Term;

typedef struct Equation {
    Op *op;
    const char *cursor;
    int64_t sizes[LABEL_COUNT];
    int uses[LABEL_COUNT];
    int ellipsis_rank;
} Equation;

static LabelSet label_bit(int label) {
    return (LabelSet)1 << (unsigned)label;
}

static LabelSet labels_of(const Term *term) {
    LabelSet set = 0;
    for (int i = 0; i < term->count; i++) {
        set |= label_bit(term->labels[i]);
    }
    return set;
}

static int axis_of(const Term *term, int label) {
    for (int axis = 0; axis < term->count; axis++) {
        if (term->labels[axis] == label) {
            return axis;
        }
    }
    return -1;
}

// ---- Parsing

static bool skip(Equation *equation, const char *token) {
    equation->cursor += strspn(equation->cursor, " ");
    bool is_there = strncmp(equation->cursor, token, strlen(token)) == 0;
    equation->cursor += is_there ? strlen(token) : 0;
    return is_there;
}

static void read_letters(Equation *equation, Term *term) {
    for (skip(equation, ""); *equation->cursor != '\0'; skip(equation, "")) {
        const char *letter = strchr(letters, *equation->cursor);
        if (letter == NULL || term->count >= MAX_RANK) {
            return;
        }
        term->labels[term->count++] = MAX_RANK + (int)(letter - letters);
        equation->cursor++;
    }
}

// An ellipsis takes the axes that the letters leave of `value`, or all of its axes in the output.
static Term read_term(Equation *equation, Value value) {
    Term term = {.value = value};
    Term tail = {0};
    read_letters(equation, &term);
    if (skip(equation, "...")) {
        read_letters(equation, &tail);
        int rank =
            value != NULL ? rank_of(value) - term.count - tail.count : equation->ellipsis_rank;
        equation->ellipsis_rank = (int)max_i64(equation->ellipsis_rank, rank);
        for (int label = MAX_RANK - rank; label < MAX_RANK; label++) {
            term.labels[term.count++] = label;
        }
    }
    for (int i = 0; i < tail.count; i++) {
        term.labels[term.count++] = tail.labels[i];
    }
    return term;
}

// Notes the operand's sizes. Its axes of size 1 are dropped, since they broadcast, and axes that
// share a label become their diagonal.
static Term read_operand(Equation *equation, Value x) {
    Term written = read_term(equation, x);
    Term term = {.value = x};
    if (!expect_rank(equation->op, x, "an operand", written.count, written.count)) {
        return term;
    }
    View dense = view_dense(&x->shape);
    View view = {0};
    for (int axis = 0; axis < written.count; axis++) {
        int label = written.labels[axis];
        int64_t *size = &equation->sizes[label];
        if (equation->uses[label]++ == 0 || *size == 1) {
            *size = dim(x, axis);
        }
        if (dim(x, axis) == 1) {
            continue;
        }
        if (dim(x, axis) != *size) {
            op_invalid(equation->op, "one label stands for the sizes %" PRId64 " and %" PRId64,
                       *size, dim(x, axis));
        }
        if (axis_of(&term, label) < 0) {
            view.shape.dims[view.shape.rank++] = *size;
            term.labels[term.count++] = label;
        }
        view.strides[axis_of(&term, label)] += dense.strides[axis];
    }
    term.value = strided(x, view);
    return term;
}

static Term read_output(Equation *equation) {
    Term term = {0};
    if (skip(equation, "->")) {
        term = read_term(equation, NULL);
    } else {
        for (int label = 0; label < LABEL_COUNT; label++) {
            if (equation->uses[label] == 1 || (label < MAX_RANK && equation->uses[label] > 0)) {
                term.labels[term.count++] = label;
            }
        }
    }
    bool is_sound = *equation->cursor == '\0';
    for (int i = 0; i < term.count; i++) {
        is_sound =
            is_sound && equation->uses[term.labels[i]] > 0 && axis_of(&term, term.labels[i]) == i;
    }
    if (!is_sound) {
        op_invalid(equation->op, "the equation is malformed, or does not fit the inputs");
    }
    return term;
}

// ---- Contracting

// Appends the labels of `from` that are in `set`, and returns the product of their sizes.
static int64_t append_labels(Equation *equation, Term *to, const Term *from, LabelSet set) {
    int64_t product = 1;
    for (int i = 0; i < from->count; i++) {
        if ((set & label_bit(from->labels[i])) != 0) {
            to->labels[to->count++] = from->labels[i];
            product = size_product(equation->op, product, equation->sizes[from->labels[i]]);
        }
    }
    return product;
}

static Shape shape_of(Equation *equation, const Term *term) {
    int64_t dims[LABEL_COUNT] = {0};
    for (int i = 0; i < term->count; i++) {
        dims[i] = equation->sizes[term->labels[i]];
    }
    return to_shape(equation->op, (Ints){dims, term->count});
}

// The term's value with its axes in the order in which `wanted` lists their labels.
static Value arranged(const Term *term, const Term *wanted) {
    int order[MAX_RANK] = {0};
    int count = 0;
    for (int i = 0; i < wanted->count && count < MAX_RANK; i++) {
        if (axis_of(term, wanted->labels[i]) >= 0) {
            order[count++] = axis_of(term, wanted->labels[i]);
        }
    }
    return transpose(term->value, order);
}

static Term summed_down_to(Equation *equation, const Term *term, LabelSet kept) {
    Term result = {0};
    Axes axes = 0;
    for (int axis = 0; axis < term->count && axis < MAX_RANK; axis++) {
        axes |= (kept & label_bit(term->labels[axis])) == 0 ? axis_bit(axis) : 0;
    }
    append_labels(equation, &result, term, kept);
    result.value = drop_axes(reduce(term->value, axes, REDUCE_SUM), axes);
    return result;
}

// [batch..., rows, K] x [batch..., K, columns], where K merges the labels that are summed here.
static Term contract(Equation *equation, const Term *left, const Term *right, LabelSet needed) {
    Term a = summed_down_to(equation, left, needed | labels_of(right));
    Term b = summed_down_to(equation, right, needed | labels_of(left));
    LabelSet shared = labels_of(&a) & labels_of(&b);
    Term order = {0};
    append_labels(equation, &order, &a, shared & needed);
    Shape a_shape = shape_of(equation, &order);
    int64_t rows = append_labels(equation, &order, &a, ~shared);
    Term result = order;
    int64_t k = append_labels(equation, &order, &a, shared & ~needed);
    int64_t columns = append_labels(equation, &order, &b, ~shared);
    append_labels(equation, &result, &b, ~shared);
    if (a_shape.rank > MAX_RANK - 2) {
        a_shape = SHAPE(shape_count(&a_shape));
    }
    Shape b_shape = a_shape;
    a_shape.dims[a_shape.rank++] = rows;
    a_shape.dims[a_shape.rank++] = k;
    b_shape.dims[b_shape.rank++] = k;
    b_shape.dims[b_shape.rank++] = columns;
    Value first = reshape(arranged(&a, &order), a_shape);
    Value second = reshape(arranged(&b, &order), b_shape);
    Value product = k == 1 ? mul(first, second) : matmul(first, second);
    result.value = reshape(product, shape_of(equation, &result));
    return result;
}

void lower_einsum(Op *op) {
    Equation equation = {.op = op, .cursor = attr_string(op, "equation", "")};
    int count = (int)max_i64(input_count(op), 1);
    Term *operands = new_table(op, count, sizeof *operands);
    LabelSet *needed = new_table(op, count, sizeof *needed); // by what follows each operand
    if (operands == NULL || needed == NULL) {
        return;
    }
    for (int i = 0; i < count; i++) {
        if (i > 0 && !skip(&equation, ",")) {
            op_invalid(op, "the equation is malformed, or has fewer terms than there are inputs");
        }
        operands[i] = read_operand(&equation, input(op, i));
    }
    Term wanted = read_output(&equation);
    // A sum that goes on into a further matmul must not be rounded to 16 bits.
    LabelSet first = labels_of(&operands[0]);
    LabelSet last = labels_of(&operands[count - 1]);
    bool has_inner_sums = count > 2 || ((first ^ last) & ~labels_of(&wanted)) != 0;
    for (int i = 0; i < count && has_inner_sums; i++) {
        operands[i].value = widen(operands[i].value);
    }
    needed[count - 1] = labels_of(&wanted);
    for (int i = count - 1; i > 0; i--) {
        needed[i - 1] = needed[i] | labels_of(&operands[i]);
    }
    Term result = summed_down_to(&equation, &operands[0], needed[0]);
    for (int i = 1; i < count && !op_failed(op); i++) {
        result = contract(&equation, &result, &operands[i], needed[i]);
    }
    output_narrowed(op, reshape(arranged(&result, &wanted), shape_of(&equation, &wanted)));
}
