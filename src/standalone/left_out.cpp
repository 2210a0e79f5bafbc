// What the planner and the runners refer to, and the runtime is built without: `explain`, custom operations, which
// `emit` refuses, and passes that only devices ask for. It neither verifies stages, as `emit` has, nor dumps them.

#include "backend/cpu/program_plan.h"
#include "backend/custom/check.h"
#include "fusion/shifted_sums.h"
#include "fusion/window_scans.h"
#include "support/environment.h"
#include "tilefold/error.h"
#include "transforms/scaled_statistics.h"

namespace tilefold {
namespace {

[[noreturn]] void left_out() { throw InternalError("the runtime for emitted objects lacks a part that was called"); }

}  // namespace

// NOLINTBEGIN(readability-*, performance-*): the headers decide the signatures.
std::vector<KernelPlan> cpu::ProgramPlan::describe() const { left_out(); }
Graph with_scaled_statistics(const Graph&, ScaledScope) { left_out(); }
std::optional<GraphWithBinding> with_shifts_after_sums(const Graph&, const Binding&, int64_t) { left_out(); }
void write_windows_as_scans(Program&) { left_out(); }

void Stage::verify() const {}
bool wants_dump(std::string_view) { return false; }
void write_dump(std::string_view, std::string_view) {}

void expect_host_body(const Stage&) { left_out(); }
std::unique_ptr<Executable> prepare_whole_body(std::shared_ptr<const Stage>) { left_out(); }
BodyPart BodyPart::whole(const Stage&, const Frame&) { left_out(); }
void BodyPart::narrow(int64_t, int64_t, int64_t) { left_out(); }
void BodyPart::run() const { left_out(); }
bool Sample::overlaps(int64_t, int64_t, int64_t) const { left_out(); }
void Sample::collect(BodyPart, const Dims&) const { left_out(); }
SampleCheck::SampleCheck(const Stage& stage) : use_(*stage.as<CustomStage>()->use) { left_out(); }
bool SampleCheck::is_due() const { left_out(); }
std::exception_ptr SampleCheck::check(const std::function<void(const Sample&)>&) const { left_out(); }
// NOLINTEND(readability-*, performance-*)

}  // namespace tilefold
