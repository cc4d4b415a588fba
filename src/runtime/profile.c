// Turns a run's kernel times into records, and records into text.
#include <inttypes.h>

#include "base/text.h"
#include "api/options.h"
#include "runtime/run.h"

enum { MOST_KINDS = 64 };

static const double NS_PER_US = 1e3;

struct tenon_profile {
    tenon_profile_record *records;
    size_t count;
};

tenon_status tenon_session_set_profiler(tenon_session *session, tenon_profiler profiler,
                                        void *user) {
    REQUIRE(session);
    for (int index = 0; index < session->context_count && profiler; index++) {
        const Context *context = session->contexts[index];
        if (!context->provider->is_host && !context->device->has_timestamps) {
            return fail(TENON_ERROR_UNSUPPORTED,
                        "provider %s cannot profile: its device was opened without the "
                        "timestamp-query feature",
                        context->provider->name);
        }
    }
    mutex_lock(&session->mutex);
    session->profiler = profiler;
    session->profiler_user = user;
    mutex_unlock(&session->mutex);
    return TENON_OK;
}

// ---- Records

static bool describe_nodes(Run *run, const Stage *stage, const Kernel *kernel,
                           tenon_profile_record *record) {
    size_t *nodes = ARENA_NEW(&run->arena, size_t, kernel->origin_count);
    const char **names = ARENA_NEW(&run->arena, const char *, kernel->origin_count);
    const char **types = ARENA_NEW(&run->arena, const char *, kernel->origin_count);
    if (!nodes || !names || !types) {
        return false;
    }
    for (int index = 0; index < kernel->origin_count; index++) {
        int origin = layers_node(&run->session->layers, kernel->origins[index], stage->turn);
        const OnnxNode *node = run->session->flat.nodes.items[origin].onnx;
        nodes[index] = (size_t)run->session->flat.nodes.items[origin].number;
        names[index] = node->name;
        types[index] = node->op_type;
    }
    record->nodes = nodes;
    record->node_names = names;
    record->op_types = types;
    record->node_count = (size_t)kernel->origin_count;
    return true;
}

static bool describe_tensors(Run *run, const Stage *stage, const Kernel *kernel,
                             tenon_profile_record *record) {
    int buffers[MAX_KERNEL_READS];
    int count = kernel_reads(kernel, buffers);
    tenon_profile_tensor *inputs = ARENA_NEW(&run->arena, tenon_profile_tensor, count);
    for (int index = 0; inputs && index < count; index++) {
        inputs[index] = stage->buffer_shapes[buffers[index]];
    }
    record->inputs = inputs;
    record->input_count = (size_t)count;
    record->outputs = &stage->buffer_shapes[kernel->output.buffer];
    record->output_count = 1;
    return inputs != NULL;
}

static uint64_t since(uint64_t time, uint64_t start) {
    return time > start ? time - start : 0;
}

Status run_report_profile(Run *run) {
    tenon_profile profile = {0};
    size_t total = 0;
    for (int index = 0; index < run->timings.count; index++) {
        total += (size_t)run->timings.items[index].stage->schedule.kernel_count;
    }
    profile.records = ARENA_NEW(&run->arena, tenon_profile_record, total);
    if (!profile.records) {
        return fail_memory();
    }
    for (int index = 0; index < run->timings.count; index++) {
        const Timing *timing = &run->timings.items[index];
        const Stage *stage = timing->stage;
        const Provider *provider = stage_owner(run->session, stage)->provider;
        for (int at = 0; at < stage->schedule.kernel_count; at++) {
            tenon_profile_record *record = &profile.records[profile.count++];
            record->provider = provider->name;
            record->kernel = provider->kernel_name(stage->program, at);
            record->start_ns = since(timing->times[at].start_ns, run->start_ns);
            record->end_ns = since(timing->times[at].end_ns, run->start_ns);
            if (!describe_nodes(run, stage, &stage->schedule.kernels[at], record) ||
                !describe_tensors(run, stage, &stage->schedule.kernels[at], record)) {
                return fail_memory();
            }
        }
    }
    run->profiler(run->profiler_user, &profile);
    return TENON_OK;
}

size_t tenon_profile_count(const tenon_profile *profile) {
    return profile ? profile->count : 0;
}

const tenon_profile_record *tenon_profile_get(const tenon_profile *profile, size_t index) {
    return index < tenon_profile_count(profile) ? &profile->records[index] : NULL;
}

// ---- Text

static double microseconds(const tenon_profile_record *record) {
    return (double)since(record->end_ns, record->start_ns) / NS_PER_US;
}

static void print_tensors(Text *text, const tenon_profile_tensor *tensors, size_t count) {
    for (size_t index = 0; index < count; index++) {
        Shape shape = {.rank = (int)tensors[index].rank};
        memcpy(shape.dims, tensors[index].shape, sizeof shape.dims);
        text_print(text, "%s%s%s", index ? " " : "", type_name(tensors[index].type),
                   shape_text(&shape).text);
    }
}

typedef struct Kind {
    const char *kernel;
    size_t count;
    double time;
} Kind;

static void print_totals(Text *text, const tenon_profile *profile) {
    Kind kinds[MOST_KINDS + 1] = {[MOST_KINDS] = {.kernel = "others"}};
    double total = 0;
    for (size_t index = 0; index < profile->count; index++) {
        const tenon_profile_record *record = &profile->records[index];
        int at = 0;
        while (at < MOST_KINDS && kinds[at].kernel &&
               strcmp(kinds[at].kernel, record->kernel) != 0) {
            at++;
        }
        kinds[at].kernel = kinds[at].kernel ? kinds[at].kernel : record->kernel;
        kinds[at].count++;
        kinds[at].time += microseconds(record);
        total += microseconds(record);
    }
    text_print(text, "\n%10s %6s %6s  %s\n", "us", "share", "count", "kernel");
    for (int at = 0; at <= MOST_KINDS; at++) {
        if (kinds[at].count) {
            text_print(text, "%10.1f %5.1f%% %6zu  %s\n", kinds[at].time,
                       total > 0 ? 100 * kinds[at].time / total : 0, kinds[at].count,
                       kinds[at].kernel);
        }
    }
    text_print(text, "%10.1f %6s %6zu  in all\n", total, "", profile->count);
}

// Operator types are our own table's, so they need no escaping. Nodes' names would.
static void print_table(Text *text, const tenon_profile *profile) {
    text_print(text, "%10s %10s  %-8s %-28s %s\n", "start us", "us", "provider", "kernel",
               "operators: inputs -> output");
    for (size_t index = 0; index < profile->count; index++) {
        const tenon_profile_record *record = &profile->records[index];
        text_print(text, "%10.1f %10.1f  %-8s %-28s ", (double)record->start_ns / NS_PER_US,
                   microseconds(record), record->provider, record->kernel);
        for (size_t at = 0; at < record->node_count; at++) {
            text_print(text, "%s%s", at ? "+" : "", record->op_types[at]);
        }
        text_print(text, ": ");
        print_tensors(text, record->inputs, record->input_count);
        text_print(text, " -> ");
        print_tensors(text, record->outputs, record->output_count);
        text_print(text, "\n");
    }
    print_totals(text, profile);
}

static void print_strings(Text *text, const char *key, const char *const *strings, size_t count) {
    text_print(text, "\"%s\":[", key);
    for (size_t index = 0; index < count; index++) {
        text_print(text, "%s", index ? "," : "");
        text_json_string(text, strings[index]);
    }
    text_print(text, "],");
}

static void print_trace(Text *text, const tenon_profile *profile) {
    text_print(text, "{\"displayTimeUnit\":\"ns\",\"traceEvents\":[");
    for (size_t index = 0; index < profile->count; index++) {
        const tenon_profile_record *record = &profile->records[index];
        size_t track = 0;
        while (strcmp(tenon_provider_name(track), record->provider) != 0) {
            track++;
        }
        uint64_t duration = since(record->end_ns, record->start_ns);
        // Whole numbers and an exponent, since the host's locale may have a decimal comma.
        text_print(text,
                   "%s\n{\"name\":\"%s\",\"cat\":\"%s\",\"ph\":\"X\",\"pid\":1,\"tid\":%zu,"
                   "\"ts\":%" PRIu64 "e-3,\"dur\":%" PRIu64 "e-3,\"args\":{",
                   index ? "," : "", record->kernel, record->provider, track + 1, record->start_ns,
                   duration);
        print_strings(text, "nodes", record->node_names, record->node_count);
        print_strings(text, "op_types", record->op_types, record->node_count);
        text_print(text, "\"inputs\":\"");
        print_tensors(text, record->inputs, record->input_count);
        text_print(text, "\",\"outputs\":\"");
        print_tensors(text, record->outputs, record->output_count);
        text_print(text, "\"}}");
    }
    text_print(text, "\n]}\n");
}

size_t tenon_profile_print(const tenon_profile *profile, tenon_profile_format format, char *buffer,
                           size_t size) {
    Text text = {0};
    if (profile) {
        (format == TENON_PROFILE_TRACE ? print_trace : print_table)(&text, profile);
    }
    size_t length = text.failed ? 0 : text.length;
    if (buffer && size) {
        size_t kept = length < size ? length : size - 1;
        memcpy(buffer, text_string(&text), kept);
        buffer[kept] = '\0';
    }
    text_free(&text);
    return length;
}
