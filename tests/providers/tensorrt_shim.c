// A bridge around the real one, for what no library here would do. REAL_BRIDGE names the real
// one. With TENON_SHIM_RELEASE it claims an older release, whose parser wants all weights in the
// model. With TENON_SHIM_FAIL it fails the call that has that number, from 1.
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "providers/tensorrt/bridge.h"

#ifndef REAL_BRIDGE
#define REAL_BRIDGE "libtenon_tensorrt.so"
#endif

static const Bridge *real;
static Bridge shim;

static long variable(const char *name) {
    const char *text = getenv(name);
    return text ? strtol(text, NULL, 10) : 0;
}

static bool fails(const char *call, Complaint *complaint) {
    static long calls;
    bool is_due = ++calls == variable("TENON_SHIM_FAIL");
    if (is_due) {
        snprintf(complaint->text, sizeof complaint->text, "injected into %s", call);
        fprintf(stderr, "shim: failing %s\n", call);
    }
    return is_due;
}

static Network as_taken(const Network *network) {
    Network taken = *network;
    taken.weights.count = shim.takes_weights_apart ? taken.weights.count : 0;
    return taken;
}

static Builder *builder_create(Complaint *complaint) {
    return fails("builder_create", complaint) ? NULL : real->builder_create(complaint);
}

static bool takes_gpu(Builder *builder, int capability, bool is_present, Complaint *complaint) {
    return !fails("takes_gpu", complaint) &&
           real->takes_gpu(builder, capability, is_present, complaint);
}

static bool parse(Builder *builder, const Network *network, Complaint *complaint) {
    Network taken = as_taken(network);
    fputs("shim: parse\n", stderr);
    return !fails("parse", complaint) && real->parse(builder, &taken, complaint);
}

static bool build(Builder *builder, const Network *network, const BuildOptions *options,
                  Complaint *complaint) {
    Network taken = as_taken(network);
    return !fails("build", complaint) && real->build(builder, &taken, options, complaint);
}

const Bridge *tenon_tensorrt_bridge(void);

const Bridge *tenon_tensorrt_bridge(void) {
    const Bridge *(*get)(void) = NULL;
    void *symbol = dlsym(dlopen(REAL_BRIDGE, RTLD_NOW), "tenon_tensorrt_bridge");
    memcpy((void *)&get, (const void *)&symbol, sizeof get);
    real = get();
    shim = *real;
    shim.builder_create = builder_create;
    shim.takes_gpu = takes_gpu;
    shim.parse = parse;
    shim.build = build;
    if (variable("TENON_SHIM_RELEASE")) {
        shim.release = (int)variable("TENON_SHIM_RELEASE");
        shim.takes_weights_apart = false;
    }
    return &shim;
}
