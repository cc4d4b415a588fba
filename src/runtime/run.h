// A run: a state machine that goes as far as it can and never waits unless it is asked to.
#ifndef TENON_RUNTIME_RUN_H
#define TENON_RUNTIME_RUN_H

#include "runtime/session.h"

typedef tenon_run Run;

typedef enum Phase {
    PHASE_PLAN,      // find the next segment's plan
    PHASE_EXECUTE,   // its stages, in order
    PHASE_READ_BACK, // bring back the value that it ended on
    PHASE_DELIVER,   // move the outputs to where they are bound
    PHASE_RECORDED,  // wait to hear that the host has submitted
    PHASE_FINISH,    // wait for the devices
    PHASE_ENDED
} Phase;

// A register's tensor, and its latest copy somewhere else.
typedef struct Held {
    Tensor *tensor;
    Tensor *moved;
} Held;

// A place is the number of one of the session's contexts, ON_HOST, or this.
enum { WHERE_COMPUTED = -2 };

typedef struct OutputBinding {
    int port;
    int place;      // of a new tensor
    Tensor *tensor; // the caller's, or once delivered a new one
    Held source;
    bool is_delivered;
    struct OutputBinding *next; // of the same value; see `bound_to`
} OutputBinding;

// A stream that the run has used.
typedef struct Lane {
    Context *context;
    Stream *stream;
    bool is_foreign; // its context is not the session's, and the run holds it
    bool is_awaited;
} Lane;

// The times of one execution.
typedef struct Timing {
    Plan *plan;
    const Stage *stage;
    KernelTime *times;
} Timing;

// Error words on their way to the host.
typedef struct ErrorRead {
    ErrorWords *words;
    int32_t *copies[MAX_DEVICES]; // or NULL
} ErrorRead;

struct tenon_run {
    Session *session;
    Arena arena;
    Phase phase;
    Status status; // once ended
    const char *message;
    Interrupt interrupt;
    uint64_t time_slice_ns; // or 0
    bool only_if_prepared;
    bool zips_into_table;

    Tensor **values;     // by the model's value numbers
    StringTable strings; // that its tensors of strings are numbered in
    Position position;
    Plan *plan;
    int64_t slack; // for its run-time extents
    LIST(Held) registers;
    LIST(Memory *) memories; // room for an execution's inputs and outputs
    int stage;
    uint64_t iterations; // of all its loops
    uint64_t held_bytes; // of the tensors that it has made and keeps between segments

    OutputBinding *bindings;
    int binding_count;
    OutputBinding **bound_to; // each value's first binding; NULL unless the caller gave a tensor
    bool is_recorded;         // into the host's encoder, or as a rehearsal

    Workspace *workspace;
    LIST(Lane) lanes;
    ErrorWords *error_words;     // its own, once a kernel needs one
    bool may_fault;              // so those must be read
    bool awaits_errors;          // a download of them goes with the wait in hand
    LIST(ErrorRead) error_reads; // those that its inputs wait on, and in the end its own

    tenon_session_stats stats;
    uint64_t start_ns;
    LIST(Timing) timings;
    tenon_profiler profiler;
    void *profiler_user;

    void (*on_done)(void *user, tenon_run *run, tenon_status status);
    void *user;
};

// Makes a run that has not started. `options` are of this version's size.
Status run_create(Session *session, const tenon_run_options *options, Run **run);
Status run_create_dry(Session *session, const tenon_run_options *options, Run **run); // to plan for
void run_release(Run *run);

// TENON_PENDING if the run is `only_if_prepared`, and its first plan is not ready (prepare.c).
Status run_check_prepared(Run *run);

// Whether the plan would grow a KV cache in a tensor of the caller's, which has no gaps for that.
bool run_grows_into_given(const Run *run, const Plan *plan);

Status run_start(Run *run);                // goes as far as it can without waiting, but never ends
Status run_drive(Run *run, bool may_wait); // goes on to the end; else TENON_PENDING

// Fails if a tensor given for an output shares memory with an input or another (overlaps.c).
Status run_check_overlaps(Run *run);

// Puts all of a new run's commands into an encoder of the host's (run_record.c).
Status run_record(Run *run, Context *context, void *encoder);
Status run_submitted(Run *run);

// One step of the phase in hand (run_steps.c). TENON_PENDING if it cannot go on yet.
Status run_step(Run *run, bool may_wait);
void run_drop_segment(Run *run);
void run_drop_read_backs(Run *run);

// Whether an output fits the caller's tensor for it, if there is one. NULL stands for no tensor.
Status run_check_binding(const Run *run, const OutputBinding *binding, const TensorInfo *output);

// ---- Actions: the nodes that a run does itself, between segments

Status run_action(Run *run); // the one that the run stands at (run_loops.c)
Status run_sequence_action(Run *run, const FlatNode *node); // run_sequences.c
Status run_host_operator(Run *run, const FlatNode *node);   // run_host.c
void run_release_spent(Run *run, const OnnxNode *node); // the action's inputs that are done with

// Makes the sequence of a result that has `views`.
Status run_cut(Run *run, const Tensor *whole, const Result *result, Tensor **sequence);

// ---- The values between segments (run_values.c)

void run_set_value(Run *run, int value, Tensor *tensor); // takes over the reference; may be NULL
Status run_set_number(Run *run, int value, int64_t number);

// Replaces a value that a device has by its copy on the host. It may pend, as run_fetch does.
Status run_bring_to_host(Run *run, int value);

// The one integer or bool that a value must hold. `name` is for the message. It may pend, as
// run_fetch does.
Status run_number(Run *run, int value, const char *name, int64_t *number);

// Counts a tensor against the memory limit until it is freed. The run must have made it, and must
// not hand it out.
void run_charge(Run *run, Tensor *tensor);
Status run_new_tensor(Run *run, BufferPool *pool, Type type, const Shape *shape, Tensor **tensor);
Status run_check_room(const Run *run, uint64_t bytes); // for so many more

// ---- Outputs that take their form on the host, once they have arrived (run_outputs.c)

bool run_output_is_formed(const Run *run, const OutputBinding *binding, Type type);
Status run_form_outputs(Run *run);

// ---- Streams and copies (run_transfer.c)

Status run_lane(Run *run, Context *context, Lane **lane);

// Polls the lanes that are awaited.
Status run_await(Run *run, bool may_wait);

// Both apply to every device that the run has used.
void run_mark_awaited(Run *run);
Status run_await_all(Run *run, bool may_wait);

// Gives the streams back, forgetting whatever they have not finished.
void run_drop_lanes(Run *run);

// The held tensor in the memory of the session's context number `context`, or of the host for
// ON_HOST. TENON_PENDING means that a download has begun: call again once the lanes are done.
Status run_fetch(Run *run, Held *held, int context, Tensor **tensor);

// Begins to copy the held tensor into `destination`. It may pend in the same way.
Status run_copy(Run *run, Held *held, Tensor *destination);

void held_release(Held *held);

// ---- Faults in the data (run_errors.c)

// The error word for a stage that is about to be executed on `stream`.
Status run_error_word(Run *run, const Stage *stage, Stream *stream, Memory **memory);

Status run_watch_input(Run *run, const Tensor *input);
Status run_download_errors(Run *run);
Status run_mark_outputs(const Run *run); // those on a device wait on the run's error words
Status run_report_errors(Run *run);      // once the downloads are complete
void run_drop_errors(Run *run);

// Whenever a run waits for a device midway, its words come back too. A value that follows from a
// bad index could otherwise steer a loop for ever, or get another node blamed.
Status run_download_errors_midway(Run *run);
Status run_check_errors_midway(Run *run); // after that wait

// Reads the error output of the plan in hand, if it has one. It may pend, as run_fetch does.
Status run_check_error_output(Run *run);

// ---- Profiles (profile.c)

struct tenon_profile {
    tenon_profile_record *records;
    size_t count;
};

Status run_report_profile(Run *run);

#endif
