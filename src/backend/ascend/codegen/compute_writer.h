// Writes what the vector unit does to a tile. It is the one part of a kernel that differs between the chips: the 950
// runs vector functions on registers (RegBase), and the 910B makes calls on whole planes (MemBase).

#pragma once

#include <array>
#include <functional>
#include <map>
#include <memory>
#include <set>
#include <string>

#include "backend/ascend/codegen/device_types.h"
#include "backend/ascend/plan/vector_stage.h"
#include "support/text.h"

namespace tilefold::ascend {

/// The members of `kit::Shell`, by Area.
inline constexpr std::array kAreaNames = {"in",         "work",   "states",   "prefixes", "out",    "shared",
                                          "sharedWork", "postIn", "postWork", "root",     "postOut"};

// Expressions in a stage's member function.
std::string area_text(Area area);
std::string scalar_text(const Place& place);
std::string count_text(const VectorStage& stage, Level level, uint32_t layout);
std::string body_call_text(const CustomUse& use, const Places& places, std::string_view more = {});

void write_struct(std::string& text, std::string_view heading, const std::function<void(TextWriter&)>& write);

class ComputeWriter {
 public:
  ComputeWriter() = default;
  ComputeWriter(const ComputeWriter&) = delete;
  ComputeWriter& operator=(const ComputeWriter&) = delete;
  virtual ~ComputeWriter() = default;

  /// `root` is the expression for the planes of Area::Root.
  virtual void write_calls(TextWriter& out, const VectorStage& stage, const VectorCalls& calls,
                           const std::string& root) = 0;
  /// The body of a scan's `Compute`.
  virtual void write_scan(TextWriter& out, const VectorStage& stage, const ScanLoop& scan) = 0;
  /// The other members of a scan that the chip's kit needs, among them `Advance` if cores can share a sequence.
  virtual void write_scanner(TextWriter& out, const ScanLoop& scan) = 0;

  /// The name of a struct for the kit. Several reductions in one pass are one monoid, with their planes side by side.
  std::string monoid_for(const LegalizedReduction& reduction);

  /// What the code that has been written needs before it, and which of the kit's headers beyond its stages' own.
  std::string definitions() const { return functions() + monoids_; }
  virtual std::set<std::string_view> headers() const = 0;

 protected:
  /// A monoid's member `Combine`.
  virtual void write_combine(TextWriter& out, const LegalizedReduction& reduction) = 0;
  /// The bits that a plane has for a word of a state.
  virtual uint64_t bits_in_plane(Number word) const = 0;
  virtual std::string functions() const = 0;

 private:
  std::map<std::string, std::string> monoid_names_;  ///< By their members.
  std::set<std::string> taken_names_;
  std::string monoids_;
};

std::unique_ptr<ComputeWriter> regbase_writer();
std::unique_ptr<ComputeWriter> membase_writer();

}  // namespace tilefold::ascend
