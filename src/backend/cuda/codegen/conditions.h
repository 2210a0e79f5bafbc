// A kernel is written for its stage's strides: that rows start on a vector, say, or that 32 bits hold each offset. With
// open extents those are facts about the hints, and an emitted launcher must check that they hold for its call too.

#pragma once

#include <set>
#include <string>
#include <vector>

#include "backend/cuda/job.h"

namespace tilefold::cuda {

/// Expressions in C++ that must all be true for the part's code to suit a call, such as `n1 % 4 == 0`.
std::set<std::string> conditions_of(const Job::Part& part, const std::vector<Access>& accesses);

/// The accesses that hold for all values of the open extents. Any other operand is read an element at a time.
std::vector<Access> unconditional_accesses(const Job::Part& part, std::vector<Access> accesses);

}  // namespace tilefold::cuda
