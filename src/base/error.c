// Statuses with a message for the calling thread, and the host's logger.
#include "base/error.h"

#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

#include "base/os/fork.h"

enum { LOG_OFF = -1 };

static _Thread_local char last_error[ERROR_CAPACITY];

static Mutex log_mutex = MUTEX_INITIALIZER;
static tenon_logger log_callback;
static void *log_user;
static atomic_int log_level = LOG_OFF;

PRINTF_LIKE(2, 0) static void format_line(char *line, const char *format, va_list arguments) {
    if (vsnprintf(line, ERROR_CAPACITY, format, arguments) < 0) {
        line[0] = '\0';
    }
    for (char *at = line; *at; at++) {
        if ((unsigned char)*at < ' ' || *at == '\x7F') {
            *at = ' ';
        }
    }
}

void error_set_list(const char *format, va_list arguments) {
    char line[ERROR_CAPACITY]; // an argument may be the previous message
    format_line(line, format, arguments);
    memcpy(last_error, line, strlen(line) + 1);
}

void error_set(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    error_set_list(format, arguments);
    va_end(arguments);
}

void error_prefix(const char *format, ...) {
    char prefix[ERROR_CAPACITY];
    va_list arguments;
    va_start(arguments, format);
    format_line(prefix, format, arguments);
    va_end(arguments);
    error_set("%s: %s", prefix, last_error);
}

const char *tenon_last_error(void) {
    return last_error;
}

const char *tenon_version(void) {
    return TENON_VERSION;
}

// Another thread may have been inside the logger, which a fork cannot wait for.
static void unlock_in_child(void *mutex) {
    mutex_init(mutex);
}

__attribute__((constructor)) static void watch_forks(void) {
    static ForkWatcher forks = {.in_child = unlock_in_child, .user = &log_mutex};
    fork_watch(&forks);
}

void tenon_set_logger(tenon_logger logger, void *user, tenon_log_level level) {
    mutex_lock(&log_mutex);
    log_callback = logger;
    log_user = user;
    log_level = logger ? (int)level : LOG_OFF;
    mutex_unlock(&log_mutex);
}

bool log_enabled(tenon_log_level level) {
    return (int)level <= log_level;
}

void log_message(tenon_log_level level, const char *format, ...) {
    if (!log_enabled(level)) {
        return;
    }
    char line[ERROR_CAPACITY];
    va_list arguments;
    va_start(arguments, format);
    format_line(line, format, arguments);
    va_end(arguments);

    // Held during the call, so that a logger that was replaced is never called afterwards.
    mutex_lock(&log_mutex);
    if (log_callback) {
        log_callback(log_user, level, line);
    }
    mutex_unlock(&log_mutex);
}
