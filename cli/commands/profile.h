/* --profile: the kernel times of one more run. */
#ifndef TENON_CLI_PROFILE_H
#define TENON_CLI_PROFILE_H

#include "options.h"
#include "tensors.h"

/* Writes the trace and prints the table, to stderr with --json. Without --profile, does nothing. */
bool profile_run(tenon_session *session, Tensors inputs, const Options *options);

#endif
