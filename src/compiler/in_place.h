// Updates in place. A loop's state that is changed in a small part, as by ScatterND, would be
// copied whole in each iteration. Instead the new state may take the old one's memory, if nothing
// else holds that. Providers then leave out the kernel that copies it.
#ifndef TENON_COMPILER_IN_PLACE_H
#define TENON_COMPILER_IN_PLACE_H

#include "compiler/frontend/flat_graph.h"
#include "compiler/plan.h"

// The scatter that `result` merely reshapes, and which can so be stored in its place; or `result`.
Value in_place_root(Value result);

// Sets Register.past, and in a loop Register.donor.
void in_place_find_sources(Plan *plan, const FlatGraph *flat, bool is_in_loop);

#endif
