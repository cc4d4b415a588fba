// Mutexes, over POSIX threads, which MinGW has too.
#include "base/os/platform.h"

void mutex_init(Mutex *mutex) {
    pthread_mutex_init(mutex, NULL);
}

void mutex_destroy(Mutex *mutex) {
    pthread_mutex_destroy(mutex);
}

void mutex_lock(Mutex *mutex) {
    pthread_mutex_lock(mutex);
}

bool mutex_try_lock(Mutex *mutex) {
    return pthread_mutex_trylock(mutex) == 0;
}

void mutex_unlock(Mutex *mutex) {
    pthread_mutex_unlock(mutex);
}
