#include "engine/formula.h"

#include <atomic>

namespace tilefold {
namespace {

constinit std::atomic<uint64_t> formulas_traced = 0;

}  // namespace

TracedFormula::TracedFormula(Graph graph)
    : serial_(++formulas_traced),
      pinned_(graph.pinned_scalars()),
      graph_(std::make_shared<const Graph>(std::move(graph))) {}

}  // namespace tilefold
