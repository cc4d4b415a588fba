// A decoder's layers, which differ only in the values that they read. It brings a new shape with
// every token, so the first layer alone is planned, and takes a turn for each of them.
#ifndef TENON_COMPILER_FRONTEND_LAYERS_H
#define TENON_COMPILER_FRONTEND_LAYERS_H

#include "compiler/frontend/flat_graph.h"

typedef struct Layers {
    int turns;   // 0 if the model has no such layers
    int *starts; // the first node of each turn, and the node after the last turn
    // The nodes and the values of the first turn each have a column in `twins`, which has a row of
    // their counterparts for each turn.
    int *node_columns;
    int *value_columns;
    int *twins;
    int width;
    int *firsts;      // by node: its counterpart in the first turn, or itself
    bool *is_turning; // by value: an initializer whose counterparts have other elements
} Layers;

Status layers_find(const FlatGraph *flat, Arena *arena, Layers *layers);

// Both give what they are given if it is no part of the first turn. A value may have no
// counterpart, if it is an output that the turn leaves out.
int layers_node(const Layers *layers, int node, int turn);
int layers_value(const Layers *layers, int value, int turn);

#endif
