// Gives operators their one chance to work at load, as a tree ensemble does to pack its nodes.
#include "compiler/frontend/flat_graph.h"
#include "ops/table.h"

// The graph holds nothing but the error, and the preparer's scratch memory.
static Status prepare_node(FlatNode *node, const Load *load) {
    Graph graph;
    graph_init(&graph);
    Op op = {
        .graph = &graph, .node = node->onnx, .opset = node->onnx->opset, .variant = node->variant};
    node->prepared = node->prepare(&op, load);
    graph_free(&graph);
    return graph.status;
}

// ZipMap passes its input on, and the run makes maps of that for the caller. So only the caller may
// get to see it.
static Status follow_maps(FlatGraph *flat, const FlatNode *node) {
    const OnnxNode *onnx = node->onnx;
    const ZipMap *zip = node->lower == lower_zip_map ? node->prepared : NULL;
    for (int at = 0; at < onnx->input_count; at++) {
        if (onnx->inputs[at] != NO_VALUE && flat->values.items[onnx->inputs[at]].zip) {
            zip = flat->values.items[onnx->inputs[at]].zip;
            if (node->lower != lower_identity) {
                return fail(
                    TENON_ERROR_UNSUPPORTED,
                    "it reads the maps of a ZipMap, which can only be outputs of the model");
            }
        }
    }
    if (zip && onnx->output_count > 0 && onnx->outputs[0] != NO_VALUE) {
        flat->values.items[onnx->outputs[0]].zip = zip;
    }
    return TENON_OK;
}

Status flat_graph_prepare(FlatGraph *flat, const Load *load) {
    for (int index = 0; index < flat->nodes.count; index++) {
        FlatNode *node = &flat->nodes.items[index];
        Status status = node->is_used && node->prepare ? prepare_node(node, load) : TENON_OK;
        status = status == TENON_OK && node->is_used ? follow_maps(flat, node) : status;
        if (status != TENON_OK) {
            flat_graph_blame(flat, index);
            return status;
        }
    }
    return TENON_OK;
}
