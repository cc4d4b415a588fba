// How a run gives its kernels an error word, and reads it back; see error_word.h.
#include "runtime/run.h"

static bool are_in_range(const Tensor *indices, const IndexRange *range) {
    enum { MOST_INDICES = 1 << 14 }; // past which reading the error word is quicker
    int64_t count = shape_count(&indices->shape);
    bool are = tensor_is_on_host(indices) && count <= MOST_INDICES;
    for (int64_t at = 0; at < count && are; at++) {
        int64_t index = indices->type == TENON_INT64 ? ((const int64_t *)indices->memory)[at]
                                                     : ((const int32_t *)indices->memory)[at];
        are = index >= range->low && index < range->end;
    }
    return are;
}

// Token ids mostly come from the host, which can then see that the word need not be read.
static bool may_fault(const Run *run, const Stage *stage) {
    const Schedule *schedule = &stage->schedule;
    bool may = schedule->index_range_count == 0;
    for (int at = 0; at < schedule->index_range_count && !may; at++) {
        const IndexRange *range = &schedule->index_ranges[at];
        may = !are_in_range(run->registers.items[stage->inputs[range->input]].tensor, range);
    }
    return may;
}

// A word that an earlier run left at zero needs no clearing, so the workspace keeps it.
Status run_error_word(Run *run, const Stage *stage, Stream *stream, Memory **memory) {
    int context = stage->context;
    run->may_fault = run->may_fault || may_fault(run, stage);
    TRY(run->error_words ? TENON_OK : error_words_create(run->session, &run->error_words));
    Tensor **word = &run->error_words->words[context];
    if (!*word && run->workspace->clean_words[context]) {
        *word = run->workspace->clean_words[context];
        run->workspace->clean_words[context] = NULL;
    } else if (!*word) {
        size_t bytes = run->error_words->bytes;
        Shape shape = {.rank = 1, .dims = {(int64_t)(bytes / sizeof(int32_t))}};
        const int32_t *zeros = ARENA_NEW(&run->arena, int32_t, shape.dims[0]);
        TRY(zeros ? tensor_new(run->session->contexts.pools[context], TENON_INT32, &shape, word)
                  : fail_memory());
        TRY((*word)->context->provider->stream->upload(stream, (*word)->memory, zeros, bytes));
    }
    *memory = (*word)->memory;
    return TENON_OK;
}

static Status watch(Run *run, ErrorWords *words) {
    for (int index = 0; index < run->error_reads.count; index++) {
        if (run->error_reads.items[index].words == words) {
            return TENON_OK;
        }
    }
    if (!LIST_PUSH(&run->arena, &run->error_reads, (ErrorRead){.words = words})) {
        return fail_memory();
    }
    words->references++;
    return TENON_OK;
}

Status run_watch_input(Run *run, const Tensor *input) {
    const UnreadErrors *unread = input->unread_errors;
    for (int at = 0; unread && at < unread->count; at++) {
        TRY(error_words_are_open(unread->items[at]) ? watch(run, unread->items[at]) : TENON_OK);
    }
    return TENON_OK;
}

Status run_download_errors(Run *run) {
    TRY(run->may_fault ? watch(run, run->error_words) : TENON_OK);
    for (int index = 0; index < run->error_reads.count; index++) {
        ErrorRead *read = &run->error_reads.items[index];
        for (int at = 0; at < MAX_DEVICES; at++) {
            const Tensor *word = read->words->words[at];
            Lane *lane = NULL;
            if (word && (!run->is_recorded || word->context == run->lanes.items[0].context)) {
                size_t bytes = read->words->bytes;
                if (!read->copies[at]) {
                    read->copies[at] = ARENA_NEW(&run->arena, int32_t, bytes / sizeof(int32_t));
                }
                TRY(read->copies[at] ? run_lane(run, word->context, &lane) : fail_memory());
                TRY(word->context->provider->stream->download(lane->stream, word->memory,
                                                              read->copies[at], bytes));
            }
        }
    }
    return TENON_OK;
}

Status run_mark_outputs(const Run *run) {
    int count = (int)min_i64(run->error_reads.count, MOST_UNREAD);
    UnreadErrors *unread = count > 0 ? memory_zeroed(1, sizeof *unread) : NULL;
    if (count > 0 && !unread) {
        return fail_memory();
    }
    if (unread) {
        unread->references = 1;
        unread->count = count;
    }
    for (int at = 0; at < count; at++) {
        unread->items[at] = run->error_reads.items[run->error_reads.count - count + at].words;
        unread->items[at]->references++;
    }
    for (int index = 0; index < run->binding_count; index++) {
        Tensor *tensor = run->bindings[index].tensor;
        if (tensor && tensor->context) {
            tensor_set_unread_errors(tensor, unread);
        }
    }
    unread_errors_release(unread);
    return TENON_OK;
}

// Midway, the run's own words stay open unless they hold a fault.
static Status settle_downloaded(const Run *run, bool is_over) {
    for (int index = 0; index < run->error_reads.count; index++) {
        const ErrorRead *read = &run->error_reads.items[index];
        int32_t code = 0;
        for (int at = 0; at < MAX_DEVICES; at++) {
            code = read->copies[at] ? error_words_first(read->words, read->copies[at], code) : code;
        }
        // An input's words may have been settled meanwhile, and then serve another run.
        bool settles = read->words == run->error_words ? is_over || code > 0
                                                       : error_words_are_open(read->words);
        TRY(settles ? error_words_settle(read->words, code) : TENON_OK);
    }
    return TENON_OK;
}

Status run_download_errors_midway(Run *run) {
    bool waits = false;
    for (int index = 0; index < run->lanes.count; index++) {
        waits = waits || run->lanes.items[index].is_awaited;
    }
    if (!waits || run->is_recorded || (!run->may_fault && run->error_reads.count == 0)) {
        return TENON_OK;
    }
    TRY(run_download_errors(run));
    run_mark_awaited(run);
    run->awaits_errors = true;
    return TENON_OK;
}

Status run_check_errors_midway(Run *run) {
    bool have_come = run->awaits_errors;
    run->awaits_errors = false;
    return have_come ? settle_downloaded(run, false) : TENON_OK;
}

Status run_report_errors(Run *run) {
    TRY(settle_downloaded(run, true));
    for (int at = 0; at < MAX_DEVICES && run->error_words; at++) {
        if (run->error_words->words[at]) {
            run->workspace->clean_words[at] = tensor_retained(run->error_words->words[at]);
        }
    }
    return TENON_OK;
}

Status run_check_error_output(Run *run) {
    const Plan *plan = run->plan;
    Tensor *word = NULL;
    if (!plan->has_error_output) {
        return TENON_OK;
    }
    int source = plan->results.items[plan->results.count - 1].source;
    TRY(run_fetch(run, &run->registers.items[source], ON_HOST, &word));
    int32_t code = (int32_t)scalar_load(TENON_INT32, word->memory, 0).integer;
    if (code <= 0) {
        return TENON_OK;
    }
    Status status = fail_fault(code);
    flat_graph_blame(&run->session->model.flat, error_code_origin(code));
    return status;
}

void run_drop_errors(Run *run) {
    while (run->error_reads.count > 0) {
        error_words_release(run->error_reads.items[--run->error_reads.count].words);
    }
    error_words_release(run->error_words);
    run->error_words = NULL;
}
