// Updates in place. A loop's state that is changed in a small part, as by ScatterND, would be
// copied whole in each iteration. Instead the new state may take the old one's memory, if nothing
// else holds that. Providers then leave out the kernel that copies it.
#ifndef TENON_COMPILER_IN_PLACE_H
#define TENON_COMPILER_IN_PLACE_H

#include "compiler/frontend/flat_graph.h"
#include "compiler/plan.h"

// The scatter that `result` merely reshapes, and which can so be stored in its place; or `result`.
Value in_place_root(Value result);

void in_place_find_donors(Plan *plan, const FlatGraph *flat); // sets Register.donor

// The register whose storage a stage's output may share, or NO_REGISTER. It is an input that the
// output's first kernel only copies, and that kernel is then left out. The output's other kernels
// may not read that input. Nor may any kernel after them, unless they leave its elements as they
// are.
int in_place_source(const Stage *stage, int output, bool only_appends);

#endif
