/* The strings and the maps among a run's outputs, as text and as JSON. */
#ifndef TENON_CLI_ELEMENTS_H
#define TENON_CLI_ELEMENTS_H

#include "tensors.h"

/* The first few strings of a tensor, quoted. */
const char *strings_text(const tenon_tensor *tensor);
void strings_json(const tenon_tensor *tensor);

/* Whether it is a sequence of maps with the same keys and float32 values, as a ZipMap gives. */
bool is_score_table(const tenon_tensor *value);

/* The values of such a sequence as one tensor, with a row for each map. */
bool score_table_stack(const tenon_tensor *table, tenon_tensor **scores);

/* The text has the first few maps, and the JSON all of them. */
void score_table_print(const char *name, const tenon_tensor *table);
void score_table_json(const tenon_tensor *table);

#endif
