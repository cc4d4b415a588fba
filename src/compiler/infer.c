// Probes a model at several sizes, and keeps what all the probes agree on. Each variable moves on
// its own, from the least size that the model accepts to a very large one.
#include "compiler/infer.h"

#include <string.h>

#include "compiler/frontend/probe.h"

typedef uint64_t Variables; // a bit for each

enum {
    MOST_VARIABLES = 64, // any more share the last, and then no size is claimed
    MOST_TIED = 3,       // of four variables, two pairs might move on their own
    LARGE = 1 << 16,
    LARGEST = 1 << 24,
    // The work of all probes: so many times that of the first, and so many bytes more.
    MOST_PROBES = 24,
    SPARE_WORK = 32 << 20,
    COUNT_AXIS = MAX_RANK // in place of an axis, for a variable that is a count
};

typedef struct Point {
    int64_t sizes[MOST_VARIABLES];
} Point;

// What the probes so far agree on. A size on which they differ is -1.
typedef struct Claim {
    Finding found;
    Variables follows[MAX_RANK]; // those that have always had the axis' size
} Claim;

typedef struct Search {
    Prober prober;
    Arena arena;
    const OnnxType *declared;
    int output_count;
    Claim *claims;
    Finding *findings;

    int variable_count;
    const char *names[MOST_VARIABLES];
    Variables on_axis[COUNT_AXIS + 1]; // by where they first appear
    Variables groups[MOST_VARIABLES];  // that can move on their own
    int group_count;

    int64_t base; // the size of every variable in the first probe that succeeded, or 0
    uint64_t most_work;
    Status refusal;     // of the latest probe that failed
    bool is_incomplete; // some sizes went unprobed, so none that varies may be claimed
} Search;

bool type_is_incomplete(const OnnxType *type) {
    bool is_tensor = !type->is_sequence && !type->key_type;
    bool lacks = !type->type || (is_tensor && type->shape.rank < 0);
    for (int axis = 0; axis < type->shape.rank && is_tensor; axis++) {
        lacks = lacks || (type->shape.dims[axis] < 0 && !*type->dim_names[axis]);
    }
    return lacks;
}

// ---- Variables

static Variables bit(int variable) {
    return (Variables)1 << (unsigned)variable;
}

// Dimensions with one name have one size.
static int variable_for(Search *search, const char *name, int axis) {
    for (int variable = 0; variable < search->variable_count && *name; variable++) {
        if (strcmp(search->names[variable], name) == 0) {
            return variable;
        }
    }
    if (search->variable_count == MOST_VARIABLES) {
        search->is_incomplete = true;
        return MOST_VARIABLES - 1;
    }
    search->names[search->variable_count] = name;
    search->on_axis[axis] |= bit(search->variable_count);
    return search->variable_count++;
}

static bool find_variables(Search *search, const DeclaredInput *inputs, int input_count) {
    Prober *prober = &search->prober;
    const FlatGraph *flat = prober->compiler->flat;
    for (int index = 0; index < input_count; index++) {
        const OnnxType *type = inputs[index].type;
        ProbeInput input = {inputs[index].value, type, {0}};
        for (int axis = 0; axis < type->shape.rank; axis++) {
            input.variables[axis] = type->shape.dims[axis] < 0
                                        ? variable_for(search, type->dim_names[axis], axis)
                                        : NO_VARIABLE;
        }
        if (!LIST_PUSH(&search->arena, &prober->inputs, input)) {
            return false;
        }
    }
    prober->counts = ARENA_NEW(&search->arena, int, flat->nodes.count);
    for (int index = 0; prober->counts && index < flat->nodes.count; index++) {
        const FlatNode *node = &flat->nodes.items[index];
        bool counts =
            node->is_used && !node->is_static && !node->is_in_loop && node_reads_a_count(node);
        prober->counts[index] = counts ? variable_for(search, "", COUNT_AXIS) : NO_VARIABLE;
    }
    return prober->counts != NULL;
}

static Point moved(Point point, Variables variables, int64_t size) {
    for (; variables; variables &= variables - 1) {
        point.sizes[__builtin_ctzll(variables)] = size;
    }
    return point;
}

static Point all_at(int64_t size) {
    return moved((Point){0}, ~(Variables)0, size);
}

// ---- Claims

static void narrow(const Search *search, Claim *claim, const Finding *finding, const Point *point) {
    Finding *found = &claim->found;
    // Where a guess did not fit these sizes, or a branch did not, the rank is as it was.
    Trust trust = finding->trust == TRUST_NOTHING ? TRUST_RANK : finding->trust;
    if (finding->trust >= TRUST_RANK && finding->shape.rank != found->shape.rank) {
        trust = TRUST_TYPE;
    }
    found->trust = trust < found->trust ? trust : found->trust;
    for (int axis = 0; axis < found->shape.rank && found->trust == TRUST_SHAPE; axis++) {
        int64_t size = finding->shape.dims[axis];
        found->shape.dims[axis] = size == found->shape.dims[axis] ? size : -1;
        for (int variable = 0; variable < search->variable_count; variable++) {
            claim->follows[axis] &= point->sizes[variable] == size ? ~(Variables)0 : ~bit(variable);
        }
    }
}

static void begin_claims(Search *search) {
    for (int index = 0; index < search->output_count; index++) {
        Claim *claim = &search->claims[index];
        claim->found =
            type_is_incomplete(&search->declared[index]) ? search->findings[index] : (Finding){0};
        for (int axis = 0; axis < MAX_RANK; axis++) {
            for (int variable = 0; variable < search->variable_count; variable++) {
                claim->follows[axis] |=
                    claim->found.shape.dims[axis] == search->base ? bit(variable) : 0;
            }
        }
    }
}

// Whether another probe could still refute something.
static bool is_open(const Search *search) {
    bool is = false;
    for (int index = 0; index < search->output_count && !is; index++) {
        is = search->claims[index].found.trust >= TRUST_RANK && search->claims[index].found.varies;
    }
    return is;
}

// Whether the model accepts the sizes.
static bool try_point(Search *search, const Point *point) {
    if (search->prober.work > search->most_work || !is_open(search)) {
        search->is_incomplete = true;
        return false;
    }
    int64_t largest = 0;
    for (int variable = 0; variable < search->variable_count; variable++) {
        largest = max_i64(largest, point->sizes[variable]);
    }
    Status status = probe(&search->prober, point->sizes, largest > LARGE, search->findings);
    search->is_incomplete |= status == TENON_ERROR_MEMORY && largest <= LARGE;
    search->refusal = status == TENON_OK ? search->refusal : status;
    for (int index = 0; index < search->output_count && status == TENON_OK; index++) {
        narrow(search, &search->claims[index], &search->findings[index], point);
    }
    return status == TENON_OK;
}

static bool try_size(Search *search, Point point, Variables group, int64_t size) {
    point = moved(point, group, size);
    return try_point(search, &point);
}

// ---- Choosing the sizes

static bool find_base(Search *search) {
    static const int64_t sizes[] = {64, 224, 768, 4, 3, 2, 1};
    for (int at = 0; at < (search->variable_count ? COUNT_OF(sizes) : 1); at++) {
        uint64_t before = search->prober.work;
        Point point = all_at(sizes[at]);
        if (probe(&search->prober, point.sizes, false, search->findings) == TENON_OK) {
            search->base = sizes[at];
            search->most_work = MOST_PROBES * (search->prober.work - before) + SPARE_WORK;
            return true;
        }
    }
    return false;
}

// The variables form a group if they can grow while the others stay. The least step shows sizes
// that are rounded, as in ceil(N / 32) * 32.
static bool try_group(Search *search, Variables group) {
    const int64_t steps[] = {1, 2, 4, 8, 14, 16, 32, search->base};
    for (int at = 0; at < COUNT_OF(steps) && group && __builtin_popcountll(group) <= MOST_TIED;
         at++) {
        if (try_size(search, all_at(search->base), group, search->base + steps[at])) {
            search->groups[search->group_count++] = group;
            return true;
        }
    }
    return false;
}

// Dimensions without a common name may still have to be equal, unless one is 1 and is broadcast.
static void find_groups(Search *search) {
    Variables tied = 0;
    for (int variable = 0; variable < search->variable_count; variable++) {
        if (!try_group(search, bit(variable))) {
            tied |= bit(variable);
            try_size(search, all_at(search->base), bit(variable), 1);
        }
    }
    for (int axis = 0; axis <= COUNT_AXIS; axis++) {
        Variables group = tied & search->on_axis[axis];
        tied &= __builtin_popcountll(group) > 1 && try_group(search, group) ? ~group : tied;
    }
    search->is_incomplete |= tied && !try_group(search, tied);
}

// Returns the least size above 0 that the model accepts.
static int64_t try_small(Search *search, Variables group) {
    static const int64_t sizes[] = {1, 2, 3, 4, 5, 7, 8, 14, 16, 28, 32, 56, 64, 128, 256};
    Point base = all_at(search->base);
    try_size(search, base, group, 0);
    for (int at = 0; at < COUNT_OF(sizes) && sizes[at] < search->base; at++) {
        if (try_size(search, base, group, sizes[at])) {
            return sizes[at];
        }
    }
    return search->base;
}

// Returns the first multiple of the base that the model accepts, coming down; or 0.
static int64_t try_large(Search *search, Point point, Variables group) {
    int64_t size = search->base;
    while (size * 4 <= LARGEST) {
        size *= 4;
    }
    for (; size >= search->base; size /= 4) {
        if (try_size(search, point, group, size)) {
            return size;
        }
    }
    return 0;
}

// A model may have a limit, such as a table of positions. Then a size just under it may differ.
static void approach_limit(Search *search, Point point, Variables group, int64_t size) {
    int64_t refused = size * 4;
    int64_t least_step = size < LARGE ? 1 : size / 2;
    for (int64_t step = LARGEST; step >= least_step && refused <= LARGEST; step /= 2) {
        if (size + step < refused && try_size(search, point, group, size + step)) {
            size += step;
        }
    }
}

static void explore(Search *search) {
    find_groups(search);
    Point least = all_at(search->base);
    for (int at = 0; at < search->group_count; at++) {
        least = moved(least, search->groups[at], try_small(search, search->groups[at]));
    }
    // Beside small sizes, a large one stays longest within the bound on a tensor's elements.
    if (search->group_count > 1 && !try_point(search, &least)) {
        least = all_at(search->base);
    }
    for (int at = 0; at < search->group_count; at++) {
        search->refusal = TENON_OK;
        int64_t size = try_large(search, least, search->groups[at]);
        search->is_incomplete |= size == 0;
        if (size > 0 && search->refusal != TENON_ERROR_MEMORY) {
            approach_limit(search, least, search->groups[at], size);
        }
    }
    if (search->group_count > 1) {
        try_large(search, least, ~(Variables)0);
    }
}

// ---- The result

static void complete_shape(const Search *search, const Claim *claim, OnnxType *type) {
    const Finding *found = &claim->found;
    bool has_sizes = found->trust == TRUST_SHAPE && !(found->varies && search->is_incomplete);
    for (int axis = 0; axis < found->shape.rank && type->shape.rank < 0; axis++) {
        type->shape.dims[axis] = -1;
        type->dim_names[axis] = "";
    }
    type->shape.rank = found->shape.rank;
    for (int axis = 0; axis < found->shape.rank && has_sizes; axis++) {
        if (type->shape.dims[axis] >= 0 || *type->dim_names[axis]) {
            continue;
        }
        type->shape.dims[axis] = found->shape.dims[axis];
        if (type->shape.dims[axis] < 0 && __builtin_popcountll(claim->follows[axis]) == 1) {
            type->dim_names[axis] = search->names[__builtin_ctzll(claim->follows[axis])];
        }
    }
}

// What the model declares stands, even where the probes found something else.
static void complete(const Search *search, const Claim *claim, const ZipMap *zip, OnnxType *type) {
    const Finding *found = &claim->found;
    if (found->trust == TRUST_NOTHING || type->key_type) {
        return;
    }
    if (!type->type) {
        type->type = found->type;
        type->is_sequence = found->is_sequence || zip;
        type->key_type = zip ? zip->type : TENON_UNDEFINED;
    }
    if (found->trust >= TRUST_RANK && !type->is_sequence &&
        (type->shape.rank < 0 || type->shape.rank == found->shape.rank)) {
        complete_shape(search, claim, type);
    }
}

void infer_outputs(const Compiler *compiler, const DeclaredInput *inputs, int input_count,
                   OnnxType *outputs) {
    const FlatGraph *flat = compiler->flat;
    Search search = {
        .prober = {.compiler = compiler}, .declared = outputs, .output_count = flat->result_count};
    search.claims = ARENA_NEW(&search.arena, Claim, flat->result_count);
    search.findings = ARENA_NEW(&search.arena, Finding, flat->result_count);
    if (search.claims && search.findings && find_variables(&search, inputs, input_count) &&
        find_base(&search)) {
        begin_claims(&search);
        explore(&search);
        for (int index = 0; index < flat->result_count; index++) {
            complete(&search, &search.claims[index], flat->values.items[flat->results[index]].zip,
                     &outputs[index]);
        }
    }
    arena_free(&search.prober.graph_arena);
    arena_free(&search.arena);
}
