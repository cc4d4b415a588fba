/* Escaped lines on stdout and stderr. */
#include "terminal.h"

#include "os/os.h"
#include "shared/utf8.h"

#include <limits.h>

static const char *const LEVEL_NAMES[] = {"error", "warning", "info", "debug"};

static tenon_log_level shown_level = TENON_LOG_WARNING;

static void print_escaped(FILE *stream, const char *text) {
    while (*text) {
        uint32_t code_point = 0;
        size_t length = utf8_decode(text, &code_point);
        if (length == 0 || is_control_character(code_point)) {
            fprintf(stream, "\\x%02x", (unsigned char)*text);
            length = 1;
        } else {
            fwrite(text, 1, length, stream);
        }
        text += length;
    }
}

void print_line(FILE *stream, const char *line) {
    print_escaped(stream, line);
    fputc('\n', stream);
    fflush(stream);
}

void say(const char *pattern, ...) {
    va_list arguments;
    va_start(arguments, pattern);
    print_line(stdout, format_list(pattern, arguments));
    va_end(arguments);
}

static void write_to_stdout(void *unused, const char *bytes, size_t length) {
    (void)unused;
    fwrite(bytes, 1, length, stdout);
}

Json *stdout_json(void) {
    static Json json = {write_to_stdout, .indented_depth = INT_MAX};
    return &json;
}

/* The library's threads call this too, so it allocates nothing and holds the stream's lock. */
static void print_log(const char *kind, const char *message) {
    lock_stream(stderr);
    fprintf(stderr, "tenon: %s: ", kind);
    print_line(stderr, message);
    unlock_stream(stderr);
}

static void on_log(void *user, tenon_log_level level, const char *message) {
    (void)user;
    print_log(LEVEL_NAMES[level], message);
}

void log_start(tenon_log_level level) {
    shown_level = level;
    tenon_set_logger(on_log, NULL, level);
}

void log_message(tenon_log_level level, const char *pattern, ...) {
    if (level <= shown_level) {
        va_list arguments;
        va_start(arguments, pattern);
        print_log(LEVEL_NAMES[level], format_list(pattern, arguments));
        va_end(arguments);
    }
}

void notice(const char *pattern, ...) {
    if (shown_level >= TENON_LOG_WARNING) {
        va_list arguments;
        va_start(arguments, pattern);
        print_log("note", format_list(pattern, arguments));
        va_end(arguments);
    }
}

const char *log_level_name(size_t level) {
    return level < COUNT_OF(LEVEL_NAMES) ? LEVEL_NAMES[level] : NULL;
}
