// What the files of the ONNX reader share. Errors stick in the reader's wire.
#ifndef TENON_ONNX_READER_H
#define TENON_ONNX_READER_H

#include "base/hash.h"
#include "onnx/model.h"
#include "onnx/schema.h"
#include "onnx/wire.h"

// The limits on what can make a model larger in memory than in its file.
enum {
    MAX_NESTING = 64,     // subgraphs and function calls, inside one another
    MAX_ATTRIBUTES = 256, // of a node
    MAX_INLINED_NODES = 1 << 20,
    MAX_INLINED_MIB = 256, // of function bodies, counted once for each call
    MAX_DENSIFIED_MIB = 256,
    MAX_REWRITTEN_MIB = 256, // of bools that are not 0 or 1; many tensors may share their bytes
    MAX_REREAD_MIB = 256,    // of constants that are read from the host, beyond its files' sizes
    MIB = 1 << 20
};

// The names of one graph, or of one call of a function.
typedef struct Scope {
    int id;
    const struct Scope *outer; // NULL in the main graph and in a function's body
    int call;                  // the id of the scope that holds the attribute arguments, or 0
    int imports;               // the id under which the opsets are kept; the model's is 0
    const char *prefix;        // for the names of inlined nodes and values, else NULL
} Scope;

// Each of these has names of its own in the reader's table.
typedef enum Space {
    SPACE_VALUE,
    SPACE_ARGUMENT,
    SPACE_OPSET,
    SPACE_FUNCTION,
    SPACE_LOCATION,
    SPACE_FILE,
    SPACE_REPLACEMENT
} Space;

// A node before it has its place. Its stretch of the reader's `reads` covers its subgraphs too.
typedef struct DraftNode {
    OnnxNode node;
    int first_read;
    int end_read;
} DraftNode;

typedef struct DraftGraph {
    int id;
    LIST(DraftNode) nodes;
} DraftGraph;

typedef struct Origin {
    int graph; // the id of the graph whose node makes the value, or 0 if no node does
    int node;
    bool is_input;
} Origin;

typedef struct Reader {
    Wire wire;
    const OnnxSource *source; // this and the next are NULL for a tensor that is read alone
    OnnxModel *model;
    StringTable *strings;
    bool may_override; // a run may replace the initializers that are inputs too
    Arena scratch;     // freed once the model is read
    Table table;
    LIST(OnnxValue) values;
    LIST(Origin) origins; // one for each value
    LIST(int) reads;      // every use of a value, in the order read
    int last_id;
    int depth;
    bool error_names_node;
    int inlined_nodes;
    uint64_t inlined_bytes;
    uint64_t densified_bytes;
    uint64_t rewritten_bytes;
    uint64_t resident_bytes;
    uint64_t mapped_bytes; // of external files
} Reader;

static inline bool reader_ok(const Reader *reader) {
    return wire_ok(&reader->wire);
}

#define invalid(reader, ...) wire_fail(&(reader)->wire, TENON_ERROR_MODEL, __VA_ARGS__)
#define unsupported(reader, ...) wire_fail(&(reader)->wire, TENON_ERROR_UNSUPPORTED, __VA_ARGS__)

// Appends to a list in the scratch arena. False on failure.
#define READER_PUSH(reader, list, ...)                                                             \
    wire_check_memory(&(reader)->wire, LIST_PUSH(&(reader)->scratch, list, __VA_ARGS__))

// ---- names.c

Hash name_key(Space space, int id, Bytes name);
void *name_find(const Reader *reader, Hash key);
void *name_put(Reader *reader, Hash key, const void *entry, size_t size); // copies the entry

const char *scoped_name(Reader *reader, const Scope *scope, Bytes name);
int value_define(Reader *reader, const Scope *scope, Bytes name); // NO_VALUE for ""
int initializer_define(Reader *reader, const Scope *scope, Bytes name, bool is_sparse);
void value_alias(Reader *reader, const Scope *scope, Bytes name, int value);
void value_promise(Reader *reader, const Scope *scope, Bytes name, int value);
int value_own(const Reader *reader, const Scope *scope, Bytes name); // or NO_VALUE
int value_use(Reader *reader, const Scope *scope, Bytes name);       // NO_VALUE if left out

typedef struct Opset {
    const char *domain;
    int version;
} Opset;

Bytes domain_name(Bytes domain); // empty for the default one
void opset_put(Reader *reader, int imports, Bytes domain, int64_t version);
void opsets_read(Reader *reader, int imports, Bytes message, int field);
Opset opset_find(Reader *reader, const Scope *scope, Bytes domain);

// ---- tensor.c, external.c and type.c. The pointers are NULL on failure.

// An initializer's large external data may stay in its source. It may have a high rank, and so may
// a Constant's value.
typedef enum TensorRole { ROLE_INITIALIZER, ROLE_CONSTANT, ROLE_OTHER } TensorRole;
const OnnxTensor *tensor_read(Reader *reader, Bytes message, TensorRole role);
// A copy of `given`, which must have the type and the shape of the message.
const OnnxTensor *tensor_replace(Reader *reader, Bytes message, const OnnxTensor *given);
const OnnxTensor *sparse_tensor_read(Reader *reader, Bytes message);
const int32_t *strings_read(Reader *reader, Bytes message, int field); // a number for each
const MappedFile *reader_map_file(Reader *reader, const char *path);   // once for each path
void external_data_read(Reader *reader, Bytes message, bool may_defer, OnnxTensor *tensor);
bool size_matches(Reader *reader, const OnnxTensor *tensor, uint64_t size);
uint64_t raw_size(const OnnxTensor *tensor); // of its raw or external data
Type element_type(Reader *reader, int64_t number);
bool rank_fits(Reader *reader, size_t rank, int most_axes);

// Of a type that `is_inner`, a shape of high rank is left out. Otherwise it is refused.
const OnnxType *type_read(Reader *reader, Bytes message, bool is_inner);

// ---- attribute.c, node.c, graph.c and order.c

void attributes_read(Reader *reader, const Scope *scope, Bytes message, OnnxNode *node);
void nodes_read(Reader *reader, const Scope *scope, Bytes message, int field, DraftGraph *graph);
void node_add(Reader *reader, DraftGraph *graph, const OnnxNode *node, int first_read);
bool nesting_enter(Reader *reader); // if true, the caller lowers `depth` when it is done
void graph_read(Reader *reader, const Scope *outer, Bytes message, OnnxGraph *graph);
void nodes_order(Reader *reader, const DraftGraph *draft, OnnxGraph *graph);

// ---- function.c

typedef struct Function Function;

// An AttributeProto with a value, and the scope in which a graph inside it is read.
typedef struct Argument {
    Bytes message; // absent for a reference to an attribute that the call leaves out
    const Scope *scope;
} Argument;

void functions_read(Reader *reader, Bytes model);
const Function *function_find(Reader *reader, Bytes node); // or NULL
Argument argument_resolve(Reader *reader, const Scope *scope, Bytes attribute);
void function_inline(Reader *reader, const Scope *caller, const Function *function, Bytes message,
                     const OnnxNode *call, DraftGraph *graph);

// ---- recognise.c

// What a file that is often mistaken for a model is, and the cure; NULL if it is none of those.
const char *recognise_file(Bytes file);
bool is_lfs_pointer(Bytes file);

#endif
