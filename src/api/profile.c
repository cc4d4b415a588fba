// A run's profile, as records and as text.
#include "api/options.h"
#include "base/text.h"
#include "runtime/run.h"

enum { MOST_KINDS = 64 };

static const double NS_PER_US = 1e3;

tenon_status tenon_session_set_profiler(tenon_session *session, tenon_profiler profiler,
                                        void *user) {
    REQUIRE(session);
    for (int index = 0; index < session->contexts.count && profiler; index++) {
        const Context *context = session->contexts.items[index];
        if (!context->provider->is_host && !context->device->has_timestamps) {
            return fail(TENON_ERROR_UNSUPPORTED,
                        "provider %s cannot profile: its device was opened without the "
                        "timestamp-query feature",
                        context->provider->name);
        }
    }
    mutex_lock(&session->mutex);
    session->executor.profiler = profiler;
    session->executor.profiler_user = user;
    mutex_unlock(&session->mutex);
    return TENON_OK;
}

size_t tenon_profile_count(const tenon_profile *profile) {
    return profile ? profile->count : 0;
}

const tenon_profile_record *tenon_profile_get(const tenon_profile *profile, size_t index) {
    return index < tenon_profile_count(profile) ? &profile->records[index] : NULL;
}

// ---- Text

static uint64_t duration_ns(const tenon_profile_record *record) {
    return record->end_ns > record->start_ns ? record->end_ns - record->start_ns : 0;
}

static double microseconds(const tenon_profile_record *record) {
    return (double)duration_ns(record) / NS_PER_US;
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

static void write_strings(Json *json, const char *key, const char *const *strings, size_t count) {
    json_open_array(json, key);
    for (size_t index = 0; index < count; index++) {
        json_string(json, NULL, strings[index]);
    }
    json_close_array(json);
}

// The writer appends to `trace`, which fails if memory runs out.
static void write_tensors(Text *trace, Json *json, const char *key,
                          const tenon_profile_tensor *tensors, size_t count) {
    Text text = {0};
    print_tensors(&text, tensors, count);
    json_string(json, key, text_string(&text));
    trace->failed = trace->failed || text.failed;
    text_free(&text);
}

static void write_event(Text *trace, Json *json, const tenon_profile_record *record) {
    size_t track = 0;
    while (strcmp(tenon_provider_name(track), record->provider) != 0) {
        track++;
    }
    json_open_object(json, NULL);
    json_string(json, "name", record->kernel);
    json_string(json, "cat", record->provider);
    json_string(json, "ph", "X");
    json_count(json, "pid", 1);
    json_count(json, "tid", track + 1);
    json_thousandths(json, "ts", record->start_ns);
    json_thousandths(json, "dur", duration_ns(record));
    json_open_object(json, "args");
    write_strings(json, "nodes", record->node_names, record->node_count);
    write_strings(json, "op_types", record->op_types, record->node_count);
    write_tensors(trace, json, "inputs", record->inputs, record->input_count);
    write_tensors(trace, json, "outputs", record->outputs, record->output_count);
    json_close_object(json);
    json_close_object(json);
}

static void print_trace(Text *text, const tenon_profile *profile) {
    Json json = text_json(text, 2); // a line for each event
    json_open_object(&json, NULL);
    json_string(&json, "displayTimeUnit", "ns");
    json_open_array(&json, "traceEvents");
    for (size_t index = 0; index < profile->count; index++) {
        write_event(text, &json, &profile->records[index]);
    }
    json_close_array(&json);
    json_close_object(&json);
}

size_t tenon_profile_print(const tenon_profile *profile, tenon_profile_format format, char *buffer,
                           size_t size) {
    Text text = {0};
    if (profile) {
        (format == TENON_PROFILE_TRACE ? print_trace : print_table)(&text, profile);
    }
    return text_hand_over(&text, buffer, size);
}
