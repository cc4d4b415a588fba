// A stable sort of rows that keeps the first few of each, for top-k and non-maximum suppression.
#ifndef TENON_GPU_KERNELS_SORT_H
#define TENON_GPU_KERNELS_SORT_H

#include "gpu/kernels/kernels.h"

// An item in the workspace is a position in the row, and then a key of one or two words.
typedef struct Sort {
    const Expression *values;
    Walk walk; // Y counts the rows, and Z the positions in one
    Type type;
    bool wants_most;
    bool concludes;  // through the kernel's epilogue; else the items stay in the workspace
    int spare_words; // at the start of each row's part of the workspace, for the caller
    int64_t rows;
    int64_t length;
    int64_t kept;
} Sort;

// Rows take turns in the workspace if it cannot hold them all.
typedef struct Batch {
    int64_t first_row;
    int64_t rows; // 0 past the last batch
} Batch;

int64_t sort_row_words(const Sort *sort);
size_t sort_workspace(const Hardware *hardware, const Sort *sort);
Batch sort_batch(const Job *job, const Sort *sort, int64_t first_row);

// Returns the word at which the sorted items start, within a row's part of the workspace.
int64_t launch_sort(Job *job, const Sort *sort, Batch batch);

// Whether the workspace of one row of a top-k or a suppression fits a buffer.
bool sort_fits(const Hardware *hardware, Type type, int64_t length, int64_t kept);

size_t top_k_workspace(const Hardware *hardware, const Kernel *kernel);
size_t suppress_workspace(const Hardware *hardware, const Kernel *kernel);

#endif
