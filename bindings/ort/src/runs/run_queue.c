#include "runs/run_queue.h"

#include "runs/run.h"
#include "sessions/session.h"

// As in ONNX Runtime, the client keeps all that the request points to until the callback comes.
struct Job {
    Job *next;
    Request request;
    RunAsyncCallbackFn on_done;
    void *user;
};

// The queue that this thread works for. NULL once the thread's own callback has closed it.
static _Thread_local RunQueue *own_queue;

// NULL once the queue is closed and empty.
static Job *next_job(RunQueue *queue, int finished) {
    pthread_mutex_lock(&queue->mutex);
    queue->unfinished -= finished;
    while (!queue->first && !queue->is_closed) {
        pthread_cond_wait(&queue->changed, &queue->mutex);
    }
    Job *job = queue->first;
    queue->first = job ? job->next : NULL;
    pthread_mutex_unlock(&queue->mutex);
    return job;
}

static void *work(void *queue) {
    own_queue = queue;
    for (Job *job = next_job(queue, 0); job; job = own_queue ? next_job(queue, 1) : NULL) {
        OrtStatus *status = request_run(&job->request); // the callback releases it
        job->on_done(job->user, job->request.outputs, status ? 0 : job->request.output_count,
                     status);
        free(job);
    }
    return NULL;
}

void run_queue_close(RunQueue *queue) {
    pthread_mutex_lock(&queue->mutex);
    queue->is_closed = true; // so no thread is added
    pthread_cond_broadcast(&queue->changed);
    pthread_mutex_unlock(&queue->mutex);
    for (int index = 0; index < queue->thread_count; index++) {
        if (!pthread_equal(queue->threads[index], pthread_self())) {
            pthread_join(queue->threads[index], NULL);
        }
    }
    if (own_queue == queue) {
        work(queue); // it may have been the only thread
        own_queue = NULL;
        pthread_detach(pthread_self());
    }
}

static bool enqueue(RunQueue *queue, Job *job) {
    pthread_mutex_lock(&queue->mutex);
    int count = queue->thread_count;
    if (!queue->is_closed && queue->unfinished >= count && count < MOST_QUEUE_THREADS) {
        queue->thread_count += pthread_create(&queue->threads[count], NULL, work, queue) == 0;
    }
    bool has_thread = queue->thread_count > 0;
    if (has_thread) {
        *(queue->first ? &queue->last->next : &queue->first) = job;
        queue->last = job;
        queue->unfinished++;
        pthread_cond_signal(&queue->changed);
    }
    pthread_mutex_unlock(&queue->mutex);
    return has_thread;
}

OrtStatus *ort_RunAsync(OrtSession *session, const OrtRunOptions *options,
                        const char *const *input_names, const OrtValue *const *inputs,
                        size_t input_count, const char *const *output_names, size_t output_count,
                        OrtValue **outputs, RunAsyncCallbackFn on_done, void *user) {
    REQUIRE(session && on_done);
    Request request = {session,      options, input_names,  inputs, input_count,
                       output_names, outputs, output_count, NULL};
    TRY(request_check(&request));
    Job *job = malloc(sizeof *job);
    if (!job) {
        return fail_memory();
    }
    *job = (Job){NULL, request, on_done, user};
    if (!enqueue(&session->queue, job)) {
        free(job);
        return fail(ORT_FAIL, "cannot start a thread for the run");
    }
    return NULL;
}
