#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "graph/graph.h"
#include "support/small_vector.h"
#include "tilefold/view.h"

namespace tilefold {

/// A graph, and a quick way to tell it from all others.
class Formula {
 public:
  Formula() = default;
  Formula(const Formula&) = delete;
  Formula& operator=(const Formula&) = delete;
  virtual ~Formula() = default;

  virtual std::string_view identity() const = 0;
  /// As Graph::pinned_scalars.
  virtual std::span<const int64_t> pinned_scalars() const = 0;
  /// Needed only to make a plan.
  virtual std::shared_ptr<const Graph> graph() const = 0;
};

struct Recording;

class TracedFormula final : public Formula {
 public:
  /// Lowers it only if no equal recording has been lowered lately.
  explicit TracedFormula(const Recording& recording);
  explicit TracedFormula(Graph graph);
  TracedFormula(const TracedFormula& other)
      : Formula(), hash_(other.hash_), graph_(other.graph_), pinned_(other.pinned_), recording_(other.recording_) {}

  std::string_view identity() const override { return {reinterpret_cast<const char*>(&hash_), sizeof(hash_)}; }
  std::span<const int64_t> pinned_scalars() const override { return pinned_; }
  std::shared_ptr<const Graph> graph() const override { return graph_; }
  const std::string& name() const { return graph_->name(); }
  const Digest& hash() const { return hash_; }
  /// What it was lowered from, for its gradient. Null if it was made from a graph.
  const std::shared_ptr<const Recording>& recording() const { return recording_; }

 private:
  Digest hash_;  ///< Structural, so that a function which is traced again finds its plans.
  std::shared_ptr<const Graph> graph_;
  std::vector<int64_t> pinned_;
  std::shared_ptr<const Recording> recording_;
};

/// What a formula is called with. Planning reads no view's data.
struct CallArguments {
  SmallVector<const View*, 6> arrays;
  SmallVector<Number, 4> scalars;
  /// Empty, or one for each result.
  SmallVector<const MutableView*, 2> outs;
};

}  // namespace tilefold
