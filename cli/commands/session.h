/* Sessions as the flags ask for them, and which providers they really used. */
#ifndef TENON_CLI_SESSION_H
#define TENON_CLI_SESSION_H

#include "options.h"
#include "tensors.h"

tenon_context_options context_options(const Options *options);

/* Opens `operand`, a model or a test directory. `base`, which may be NULL, gives the fields that
 * flags do not; its contexts or providers, if it has any, replace --providers. */
bool session_open(const char *operand, const Options *options, const tenon_session_options *base,
                  tenon_session **session);

/* The index must be in range. */
tenon_value_info session_input(const tenon_session *session, size_t index);
tenon_value_info session_output(const tenon_session *session, size_t index);
tenon_value_info session_overridable(const tenon_session *session, size_t index);
tenon_node_info session_node(tenon_session *session, size_t index);
tenon_context_info context_info(tenon_context *context);

/* Releases what `outputs` held, and fills it with every output. */
bool session_run(tenon_session *session, Tensors inputs, Tensors *outputs);

enum { MAX_CONTEXTS = 16 };

/* The contexts of a session, held, and which of them were given a node. */
typedef struct Placement {
    tenon_context *contexts[MAX_CONTEXTS];
    bool is_used[MAX_CONTEXTS];
    size_t count;
} Placement;

/* Adds the nodes of the session's latest plan. All sessions must have the same contexts. */
void placement_add(Placement *placement, tenon_session *session);
void placement_release(Placement *placement);

/* The first context that was given a node, else the first of all; NULL if there is none. */
tenon_context *placement_main(const Placement *placement);

/* Such as "webgpu on NVIDIA H200, then cpu on AMD EPYC". */
const char *placement_text(const Placement *placement);

/* Writes "provider", such as "webgpu,cpu", and the main context's "device". */
void placement_json(const Placement *placement);

#endif
