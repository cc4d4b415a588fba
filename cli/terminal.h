/* Lines for the user. A model chooses its own names, so every line is escaped. */
#ifndef TENON_CLI_TERMINAL_H
#define TENON_CLI_TERMINAL_H

#include "shared/json.h"
#include "text.h"

#include <stdio.h>
#include <tenon/tenon.h>

void print_line(FILE *stream, const char *line);

/* A line of the report, on stdout. */
void say(const char *pattern, ...) PRINTF_LIKE(1);

/* Shows the library's messages and the tool's own, up to `level`, on stderr. */
/* The one document that a command writes with --json. */
Json *stdout_json(void);

void log_start(tenon_log_level level);
void log_message(tenon_log_level level, const char *pattern, ...) PRINTF_LIKE(2);

/* Tells of something that the tool chose on the user's behalf. It is logged like a warning. */
void notice(const char *pattern, ...) PRINTF_LIKE(1);

/* The name of a log level; NULL past the last. */
const char *log_level_name(size_t level);

#endif
