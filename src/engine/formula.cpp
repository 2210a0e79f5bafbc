#include "engine/formula.h"

#include "engine/plan_cache.h"
#include "transforms/lower.h"

namespace tilefold {

TracedFormula::TracedFormula(const Recording& recording)
    : hash_(recording.hash()),
      graph_(cached_graph(identity(), [&] { return lower(recording); })),
      pinned_(graph_->pinned_scalars()),
      recording_(std::make_shared<const Recording>(recording)) {}

TracedFormula::TracedFormula(Graph graph)
    : hash_(graph.hash()), graph_(std::make_shared<const Graph>(std::move(graph))), pinned_(graph_->pinned_scalars()) {}

}  // namespace tilefold
