// Primitives as JSON, from which JavaScript builds a WebNN graph. bindings/js/src/webnn/nodes.ts
// defines the form. After a failure to allocate, the text is marked as failed.
#ifndef TENON_PROVIDERS_WEBNN_DESCRIBE_H
#define TENON_PROVIDERS_WEBNN_DESCRIBE_H

#include "backend/provider.h"
#include "base/text.h"

// The nodes keep their numbers.
void describe_partition(Text *text, const Primitives *primitives);

// One node with the views that it reads, as if it were a partition of its own.
void describe_alone(Text *text, const Node *node);

#endif
