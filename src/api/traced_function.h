#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "engine/formula.h"
#include "runtime/recent.h"
#include "support/small_vector.h"

// A function that is traced once and then replayed, for C++ and for Python alike. A call's *signature* selects the
// traces that may serve it, and their guards choose among those:
//
//     f(float32 matrix, 3)   traces, and takes the branch `n > 2`
//     f(float32 matrix, 5)   has the same signature and passes the guard, so the trace is used again
//     f(float32 matrix, 1)   fails the guard, and is traced as a second variant

namespace tilefold {

/// What a trace depends on, other than through its guards.
class CallSignature {
 public:
  void add_array(const Spec& array) {
    add('a', std::array{static_cast<char>(array.dtype), static_cast<char>(array.rank())});
  }
  void add_number(DType dtype, bool is_weak) { add(is_weak ? 'w' : 'n', dtype); }
  /// For arguments that the function sees as they are, such as flags and axes.
  template <class T>
  void add(char kind, const T& detail) {
    bytes_.push_back(kind);
    append({reinterpret_cast<const char*>(&detail), sizeof(detail)});
  }
  void add_text(std::string_view text) {
    add('s', text.size());
    append(text);
  }

  std::string_view bytes() const { return {bytes_.data(), static_cast<size_t>(bytes_.size())}; }

 private:
  void append(std::string_view bytes) { bytes.copy(bytes_.grow_by(std::ssize(bytes)), bytes.size()); }

  SmallVector<char, 128> bytes_;
};

/// Any number of threads may use one at once. It keeps a bounded number of traces.
class TracedFunction {
 public:
  struct Variant {
    std::shared_ptr<const TracedFormula> formula;
    std::shared_ptr<const void> context = {};  ///< What a binding needs besides to make the call.
  };

  /// Offers `attempt` the traces for this signature, the newest first. Gives its first result that converts to true, or
  /// an empty one.
  template <class Attempt>
  auto run(const CallSignature& signature, const Attempt& attempt) const {
    using Result = std::invoke_result_t<Attempt, const Variant&>;
    const std::shared_ptr<const Variants> variants = find(signature.bytes());
    if (!variants) return Result();
    for (const Variant& variant : *variants) {
      if (Result result = attempt(variant)) return result;
    }
    return Result();
  }

  void remember(const CallSignature& signature, Variant variant);
  std::vector<Variant> variants() const;
  void clear();

 private:
  using Variants = std::vector<Variant>;
  struct Hash {
    using is_transparent = void;  // NOLINT(readability-identifier-naming): the standard's name.
    size_t operator()(std::string_view key) const { return hash(key); }
  };
  using Table = std::unordered_map<std::string, std::shared_ptr<const Variants>, Hash, std::equal_to<>>;

  std::shared_ptr<const Variants> find(std::string_view signature) const;

  Table table_;
  TableVersion version_;
};

}  // namespace tilefold
