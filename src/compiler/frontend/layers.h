// A decoder's layers, which differ only in the values that they read. It brings a new shape with
// every token, so the first layer alone is planned, and its program runs once for each.
#ifndef TENON_COMPILER_FRONTEND_LAYERS_H
#define TENON_COMPILER_FRONTEND_LAYERS_H

#include "compiler/frontend/flat_graph.h"

typedef struct Layers {
    int count;   // 0 if the model has no such layers
    int *starts; // the first node of each layer, and the node after the last layer
    // The nodes and the values of the first layer each have a column in `counterparts`, which has a
    // row of their counterparts for each layer.
    int *node_columns;
    int *value_columns;
    int *counterparts;
    int width;
    int *firsts;   // by node: its counterpart in the first layer, or itself
    bool *differs; // by value: an initializer whose counterparts have other elements
    Arena arena;
} Layers;

// `layers` is zeroed. The caller frees its arena, also after a failure.
Status layers_find(const FlatGraph *flat, Layers *layers);

// Both give what they are given if it is no part of the first layer. A value may have no
// counterpart, if it is an output that the layer leaves out.
int layers_node(const Layers *layers, int node, int layer);
int layers_value(const Layers *layers, int value, int layer);

#endif
