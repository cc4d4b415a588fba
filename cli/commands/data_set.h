/* ONNX test directories: model.onnx beside test_data_set_N/{input,output}_N.pb. */
#ifndef TENON_CLI_DATA_SET_H
#define TENON_CLI_DATA_SET_H

#include "difference.h"
#include "tensors.h"

/* The names of the directory's data sets, in numeric order. It fails if there is none. */
bool data_sets_list(const char *directory, Strings *names);

/* Whether the data set has a file KIND_N.pb for each input or output, and no more. */
bool data_set_check(const tenon_session *session, const char *data_set, const char *kind);

/* Checks likewise, and adds those files' tensors to `tensors`. */
bool data_set_read(const tenon_session *session, const char *data_set, const char *kind,
                   Tensors *tensors);

/* The largest error and the first mismatch, with its output's name, over all outputs. */
bool data_set_judge(const tenon_session *session, Tensors actual, Tensors expected,
                    const Tolerance *tolerance, Difference *worst);

#endif
