/* A model's inputs: from files, from a test directory, or made up. */
#ifndef TENON_CLI_INPUTS_H
#define TENON_CLI_INPUTS_H

#include "options.h"
#include "tensors.h"

/* The data set that gives the inputs: the first of a test directory, unless there is an --input.
 * Otherwise NULL. */
const char *inputs_data_set(const Options *options);

/* One binding for each of the model's inputs, with no tensor where none was given. Those of the
 * initializers that are overridden follow, by name. */
bool inputs_read(const tenon_session *session, const Options *options, Tensors *inputs);

/* Fails if an input has no tensor. */
bool inputs_require_all(const tenon_session *session, Tensors inputs);

/* Gives each missing input a tensor that only stands for its shape. Strings and maps get ones. */
bool inputs_invent_shapes(const tenon_session *session, const Options *options, Tensors inputs);

/* Gives those seeded values: floats uniform in [0, 1), and ones, which suit indices and masks. */
bool inputs_invent_values(const Options *options, Tensors inputs);

/* Reads, then invents what is missing. */
bool inputs_read_or_invent(const tenon_session *session, const Options *options, Tensors *inputs);

#endif
