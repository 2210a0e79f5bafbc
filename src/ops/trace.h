#pragma once

#include <cstdint>
#include <exception>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "ops/operation.h"
#include "runtime/float_mode.h"
#include "tilefold/view.h"

// A traced function's graph serves later calls too, so it must keep more than its results need: the guards, and every
// operation that could fail or has an effect, even if nothing uses it. A trace therefore lists all the operations that
// depend on its arguments. They find it through their operands; no trace is ever "current".

namespace tilefold {

/// The most operations in one traced function. Without a limit, an endless loop would take all memory.
inline constexpr int64_t kMaxOperations = 10'000;

using Operations = std::vector<std::shared_ptr<const Operation>>;

/// A whole function, as operations.
struct Recording {
  /// Equal for recordings that lower to the same graph.
  Digest hash() const;

  std::string name;
  Operations operations;  ///< Each after its operands, and otherwise in the order in which they were recorded.
  Tensors results;
};

/// Whether the operation stands for an array that a trace was given; the same for a number; and for either.
bool is_array_argument(const Operation& operation);
bool is_number_argument(const Operation& operation);
inline bool is_argument(const Operation& operation) {
  return is_array_argument(operation) || is_number_argument(operation);
}

/// The roots, and all that they depend on, each after its operands. It does not look past a tensor that `is_given`.
Operations with_dependencies(const Operations& roots, const std::function<bool(const Tensor&)>& is_given = {});

/// The part of a trace that operations refer to.
class TraceLog {
 public:
  /// The trace of an operation on tensors of these two. Either may be null.
  static std::shared_ptr<TraceLog> common(std::shared_ptr<TraceLog> a, std::shared_ptr<TraceLog> b);
  [[noreturn]] static void refuse_foreign_tensor();

  void add(std::shared_ptr<const Operation> operation);
  /// For an error that depends on shapes or numbers. If the function catches it, the branch that it then takes has no
  /// guard and would be wrong for other calls, so finishing the trace throws the error again.
  void fail_with(const std::exception_ptr& error);

 private:
  friend class Trace;

  std::mutex mutex_;
  Operations operations_;
  std::exception_ptr error_;
  int64_t allowance_ = kMaxOperations;
  bool is_inner_ = false;
};

class Trace {
 public:
  enum class Purpose : uint8_t {
    Function,
    Combine,  ///< A user's `combine`, which may also use numbers of the function around it.
    Rewrite,  ///< A copy of a recording, which has been counted already.
  };

  explicit Trace(std::string name, Purpose purpose = Purpose::Function);

  Tensor input(std::string name, const Spec& example);
  /// A weak number that arrives with each call.
  Tensor scalar(Number example);
  /// After this, its tensors can no longer be used.
  Recording finish(const Tensors& results) &&;

  const std::string& name() const { return name_; }
  const std::shared_ptr<TraceLog>& log() const { return log_; }

 private:
  DefaultFloatMode float_mode_;  ///< The function computes constants, which must not depend on the caller's mode.
  std::string name_;
  std::shared_ptr<TraceLog> log_ = std::make_shared<TraceLog>();
  int64_t argument_count_ = 0;
};

}  // namespace tilefold
