#include "fusion/grouping.h"

#include <algorithm>
#include <set>

#include "fusion/tile_axes.h"
#include "graph/custom_definition.h"
#include "runtime/caller.h"
#include "support/arithmetic.h"
#include "support/sequence.h"

namespace tilefold {
namespace {

/// Limits the stages in a kernel, because each adds a local buffer and so shrinks the tile.
constexpr size_t kMaxStages = 32;

int64_t points_of(const TileAxes& axes) {
  int64_t points = 1;
  for (const TileAxis& axis : axes) points *= axis.extent.hint();
  return points;
}

bool has_windows_or_groups(const Stage& stage) {
  if (const auto* sort = stage.as<SortStage>())
    return window_of(sort->query) || std::holds_alternative<GroupSelection>(sort->query);
  return stage.is<WindowStage>() || stage.is<ScatterStage>();
}

class Grouper {
 public:
  Grouper(std::vector<Stage> stages, int64_t max_point_bytes, Program& program)
      : stages_(std::move(stages)), max_point_bytes_(max_point_bytes), program_(program), links_into_(stages_.size()) {
    for (int stage = 0; stage < std::ssize(stages_); ++stage) {
      group_of_.push_back(stage);
      groups_.push_back({{stage}, own_tile_axes(stages_, stage)});
      const auto* custom = stages_[stage].as<CustomStage>();
      if (custom != nullptr && custom->use->op->args.side_effects) with_effects_.push_back(stage);
    }
    find_links();
  }

  void group() && {
    // Repeat until nothing changes, because one join can make a refused one possible.
    for (bool has_changed = true; has_changed;) {
      has_changed = false;
      for (Edge& edge : edges_) {
        if (group_of_[edge.link.from.stage] == group_of_[edge.link.to.stage]) continue;
        poll_caller();
        edge.refusal = join(edge.link);
        has_changed = has_changed || edge.refusal.empty();
      }
    }
    mark_local_buffers();
    for (const int group : in_order()) program_.kernels.push_back(take_kernel(group));
  }

 private:
  struct Group {
    std::vector<int> stages;
    TileAxes axes;
  };

  struct Edge {
    Link link;
    bool is_written = false;
    int64_t bytes = 0;
    std::string_view refusal = {};
  };

  const Operand& operand_at(Port port) const { return stages_[port.stage].operands[port.operand]; }
  int64_t bytes_at(Port port) const { return stages_[port.stage].bytes_of_operand(port.operand); }

  /// Links each writer of a buffer to all its readers, and each reader of an input to the next one. The regions of a
  /// map write to one buffer, and each of them is linked to the next as well.
  void find_links() {
    std::map<int64_t, std::vector<Port>> writers;
    std::map<int64_t, Port> latest;
    for (int stage = 0; stage < std::ssize(stages_); ++stage) {
      for (int64_t i = 0; i < std::ssize(stages_[stage].operands); ++i) {
        const Port port{stage, i};
        const Operand& operand = operand_at(port);
        if (!operand.has_buffer()) continue;
        std::vector<Port>& earlier = writers[operand.buffer];
        if (operand.is_output || earlier.empty()) {
          const auto [entry, is_first] = latest.emplace(operand.buffer, port);
          if (!is_first) edges_.push_back({{std::exchange(entry->second, port), port}, false, bytes_at(port)});
        } else {
          for (const Port& writer : earlier)
            edges_.push_back({links_into_[stage].emplace_back(Link{writer, port}), true, bytes_at(writer)});
        }
        if (operand.is_output) earlier.push_back(port);
        if (earlier.size() > 1) has_several_writers_.insert(operand.buffer);
      }
    }
    std::ranges::sort(edges_, {}, [](const Edge& edge) {
      return std::tuple(!edge.is_written, -edge.bytes, edge.link.to.stage, edge.link.to.operand);
    });
  }

  std::vector<Link> links_between(int from, int to) const {
    std::vector<Link> links;
    for (const int stage : groups_[to].stages) {
      std::ranges::copy_if(links_into_[stage], std::back_inserter(links),
                           [&](const Link& link) { return group_of_[link.from.stage] == from; });
    }
    return links;
  }

  std::set<int> producers_of(int group) const {
    std::set<int> producers;
    for (const int stage : groups_[group].stages) {
      for (const Link& link : links_into_[stage]) producers.insert(group_of_[link.from.stage]);
      const auto turn = std::ranges::find(with_effects_, stage);
      if (turn != with_effects_.end() && turn != with_effects_.begin()) producers.insert(group_of_[*std::prev(turn)]);
    }
    producers.erase(group);
    return producers;
  }

  bool needs_through_another(int consumer, int producer) const {
    std::set<int> seen = producers_of(consumer);
    seen.erase(producer);
    for (std::vector<int> open(seen.begin(), seen.end()); !open.empty();) {
      const std::set<int> next = producers_of(open.back());
      open.pop_back();
      if (next.contains(producer)) return true;
      std::ranges::copy_if(next, std::back_inserter(open), [&](int group) { return seen.insert(group).second; });
    }
    return false;
  }

  int64_t inner_bytes(int group) const {
    std::map<int64_t, int64_t> by_buffer;
    for (const Link& link : links_between(group, group)) by_buffer[operand_at(link.from).buffer] = bytes_at(link.from);
    int64_t bytes = 0;
    for (const auto& entry : by_buffer) bytes += entry.second;
    return bytes;
  }

  /// Together, such groups would have smaller tiles, and save next to no traffic.
  bool share_little(int a, int b, const std::vector<Link>& links) const {
    constexpr int64_t kMinPointBytes = 8192;
    constexpr int64_t kMinRatio = 8;
    const auto is_far_larger = [&](int group) {
      const int64_t bytes = inner_bytes(group);
      return !groups_[group].axes.empty() && bytes / points_of(groups_[group].axes) >= kMinPointBytes &&
             std::ranges::all_of(links, [&](const Link& link) { return bytes_at(link.to) <= bytes / kMinRatio; });
    };
    return is_far_larger(a) && is_far_larger(b);
  }

  /// Whether the stages reduce all their axes. The whole array is then one tile, which needs no tile axis.
  bool is_one_row(const std::vector<int>& members) const {
    const auto folds = [&](int stage) { return !stages_[stage].is_map(); };
    return std::ranges::any_of(members, folds) && std::ranges::all_of(members, [&](int stage) {
             return !folds(stage) || own_tile_axes(stages_, stage).empty();
           });
  }

  /// Joins the groups at the two ends of the link. Returns the reason if it cannot, and otherwise an empty string.
  std::string_view join(const Link& link) {
    const int a = group_of_[link.from.stage];
    const int b = group_of_[link.to.stage];
    std::vector<int> members = concat(groups_[a].stages, groups_[b].stages);
    if (members.size() > kMaxStages) return "the kernel has as many stages as one may";
    if (std::ranges::any_of(members, [&](int stage) { return stages_[stage].runs_whole(); }))
      return "a custom operation runs whole";
    if (std::ranges::any_of(members, [&](int stage) { return stages_[stage].is_matrix_product(); }))
      return "the matrix unit reads and writes whole arrays";
    if (std::ranges::any_of(members, [&](int stage) { return has_windows_or_groups(stages_[stage]); }))
      return "windows and groups have kernels of their own";
    if (std::ranges::any_of(members, [&](int stage) {
          return stages_[stage].is_empty() || checked_product(stages_[stage].outputs_shape()) == 0;
        }))
      return "a stage has no elements";

    const std::vector<Link> links = concat(links_between(a, b), links_between(b, a), std::vector{link});
    if (std::ranges::any_of(links,
                            [&](const Link& x) { return operand_at(x.from).is_output && operand_at(x.to).is_address; }))
      return "an array of indices may pick any of its elements";

    TileAxes axes = common_tile_axes(stages_, groups_[a].axes, groups_[b].axes, links);
    if (axes.empty() && !is_one_row(members))
      return "the two kernels keep no axis in common, so no tile of one is enough for a tile of the other";
    const int64_t before = inner_bytes(a) / points_of(groups_[a].axes) + inner_bytes(b) / points_of(groups_[b].axes);
    if (inner_bytes(a) / points_of(axes) + inner_bytes(b) / points_of(axes) > std::max(before, max_point_bytes_)) {
      return "tiles that both sides could share would hold too much of a larger intermediate";
    }
    if (share_little(a, b, links)) return "each side keeps far more in its tile than the two share";
    if (needs_through_another(b, a) || needs_through_another(a, b))
      return "another kernel must run between the two sides";

    std::ranges::sort(members);
    for (const int stage : members) group_of_[stage] = a;
    groups_[a] = {std::move(members), std::move(axes)};
    groups_[b] = {};
    return {};
  }

  void mark_local_buffers() {
    for (Buffer& buffer : program_.buffers) buffer.is_local = buffer.kind == Buffer::Kind::Temporary;
    for (const int64_t buffer : has_several_writers_) program_.buffers[buffer].is_local = false;
    for (const Edge& edge : edges_) {
      if (group_of_[edge.link.from.stage] != group_of_[edge.link.to.stage])
        program_.buffers[operand_at(edge.link.to).buffer].is_local = false;
    }
    for (Stage& stage : stages_) {
      for (Operand& operand : stage.operands)
        operand.is_local = operand.has_buffer() && program_.buffers[operand.buffer].is_local;
    }
  }

  /// The groups in the order in which they run: depth first, so that a temporary is read soon after it is written.
  std::vector<int> in_order() const {
    std::vector<int> order;
    std::vector<bool> is_done(groups_.size());
    for (std::vector<int> open(group_of_.rbegin(), group_of_.rend()); !open.empty();) {
      const int group = open.back();
      const size_t height = open.size();
      if (!is_done[group])
        std::ranges::copy_if(producers_of(group), std::back_inserter(open), [&](int other) { return !is_done[other]; });
      if (open.size() > height) continue;
      open.pop_back();
      if (!is_done[group]) order.push_back(group);
      is_done[group] = true;
    }
    return order;
  }

  /// Moves the group's stages into a kernel.
  Kernel take_kernel(int group) {
    Kernel kernel;
    const auto& [members, axes] = groups_[group];
    if (members.size() > 1 || stages_[members[0]].is<CustomStage>())
      kernel.tile_extents = settle_tile_axes(stages_, axes);
    for (const Edge& edge : edges_) {
      if (!edge.is_written || group_of_[edge.link.to.stage] != group || group_of_[edge.link.from.stage] == group)
        continue;
      const int64_t buffer = operand_at(edge.link.to).buffer;
      if (std::ranges::count(kernel.boundaries, buffer, &Boundary::buffer) == 0)
        kernel.boundaries.push_back({buffer, std::string(edge.refusal)});
    }
    for (const int stage : members) {
      stages_[stage].verify();
      kernel.stages.push_back(std::make_shared<const Stage>(std::move(stages_[stage])));
    }
    return kernel;
  }

  std::vector<Stage> stages_;
  int64_t max_point_bytes_;
  Program& program_;
  std::vector<std::vector<Link>> links_into_;  ///< By stage: the links from the writers of what it reads.
  std::vector<Edge> edges_;
  std::set<int64_t> has_several_writers_;
  std::vector<int> with_effects_;  ///< The stages with side effects, which must keep their order.
  std::vector<int> group_of_;
  std::vector<Group> groups_;
};

}  // namespace

void group_stages(std::vector<Stage> stages, int64_t max_point_bytes, Program& program) {
  Grouper(std::move(stages), max_point_bytes, program).group();
}

}  // namespace tilefold
