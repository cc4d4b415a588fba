/* The commands, each in a file of its own. */
#ifndef TENON_CLI_COMMANDS_H
#define TENON_CLI_COMMANDS_H

#include "options.h"

typedef enum Verdict {
    VERDICT_GOOD,
    VERDICT_BAD,    /* the report says why: a test failed, or two providers part */
    VERDICT_FAILED, /* the command gave up, and failure_message() says why */
    VERDICT_MISUSED /* the same, but the command line is at fault */
} Verdict;

Verdict command_run(const Options *options);
Verdict command_test(const Options *options);
Verdict command_bench(const Options *options);
Verdict command_info(const Options *options);
Verdict command_devices(const Options *options);
Verdict command_compare(const Options *options);

#endif
