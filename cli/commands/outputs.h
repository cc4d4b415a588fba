/* Writes a run's outputs into --output-dir. */
#ifndef TENON_CLI_OUTPUTS_H
#define TENON_CLI_OUTPUTS_H

#include "options.h"
#include "tensors.h"

/* Names a run's outputs. A sequence that has items gives way to them, as NAME.0, NAME.1 and on, and
 * a map to NAME.keys and NAME.values. A ZipMap's sequence stays, and those two follow it. */
bool outputs_name(const tenon_session *session, Tensors *outputs);

/* Adds each named output's path to `paths`, or NULL if it is no tensor. Without --output-dir, it
 * does nothing. */
bool outputs_write(Tensors outputs, const Options *options, Strings *paths);

#endif
