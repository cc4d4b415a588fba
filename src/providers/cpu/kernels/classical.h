// The planners of the kernels for classical machine learning; job.h says what a planner does.
#ifndef TENON_PROVIDERS_CPU_KERNELS_CLASSICAL_H
#define TENON_PROVIDERS_CPU_KERNELS_CLASSICAL_H

#include "providers/cpu/job.h"

bool plan_trees(Job *job);
bool plan_couple(Job *job);

#endif
