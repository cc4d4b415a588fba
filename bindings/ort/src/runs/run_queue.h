// A session's asynchronous runs. Threads are started as they are needed, and take them in order.
#ifndef TENON_ORT_RUN_QUEUE_H
#define TENON_ORT_RUN_QUEUE_H

#include <pthread.h>
#include <stdbool.h>

// There are several because a callback may wait for another run, as C#'s continuations do.
enum { MOST_QUEUE_THREADS = 8 };

typedef struct Job Job;

typedef struct RunQueue {
    pthread_mutex_t mutex; // guards the rest
    pthread_cond_t changed;
    Job *first;
    Job *last;
    int unfinished; // the jobs that are queued, running or in their callbacks
    pthread_t threads[MOST_QUEUE_THREADS];
    int thread_count;
    bool is_closed;
} RunQueue;

#define EMPTY_RUN_QUEUE {.mutex = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER}

// Waits for the runs and their callbacks. One of the callbacks may call it.
void run_queue_close(RunQueue *queue);

#endif
