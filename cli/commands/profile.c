/* Profiles one run, as a table on the terminal and as a trace in a file. */
#include "profile.h"

#include "failure.h"
#include "session.h"
#include "system.h"
#include "terminal.h"

#include <stdlib.h>

typedef struct Capture {
    Bytes table;
    Bytes trace;
} Capture;

static void print_to(Bytes *text, const tenon_profile *profile, tenon_profile_format kind) {
    text->size = tenon_profile_print(profile, kind, NULL, 0);
    text->data = reallocate(text->data, text->size + 1, 1);
    tenon_profile_print(profile, kind, (char *)text->data, text->size + 1);
}

static void on_profile(void *user, const tenon_profile *profile) {
    Capture *capture = user;
    print_to(&capture->table, profile, TENON_PROFILE_TABLE);
    print_to(&capture->trace, profile, TENON_PROFILE_TRACE);
}

static void print_table(FILE *stream, Bytes table, const char *trace_path) {
    Strings lines = strings_split((const char *)table.data, '\n');
    for (size_t i = 0; i < lines.count; i++) {
        print_line(stream, lines.items[i]);
    }
    print_line(stream, format("wrote %s", trace_path));
}

bool profile_run(tenon_session *session, Tensors inputs, const Options *options) {
    if (!options->profile) {
        return true;
    }
    Capture capture = {0};
    Tensors outputs = {0};
    bool ok = succeeded(tenon_session_set_profiler(session, on_profile, &capture)) &&
              session_run(session, inputs, &outputs) &&
              (capture.table.data || fail("the run delivered no profile")) &&
              file_write(options->profile, capture.trace);
    tenon_session_set_profiler(session, NULL, NULL);
    if (ok) {
        print_table(options->json ? stderr : stdout, capture.table, options->profile);
    }
    tensors_release(&outputs);
    free(capture.table.data);
    free(capture.trace.data);
    return ok;
}
