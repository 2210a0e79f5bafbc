#pragma once

#include <boost/pfr/core.hpp>
#include <concepts>
#include <functional>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "graph/graph.h"
#include "support/archive.h"
#include "tilefold/tensor.h"

// The operation graph holds what the user said: `softmax(x) * 2` is a Softmax and a multiplication. Nodes are immutable
// and counted, and a Tensor refers to one result of one node.
//
// An operation is defined by one struct. Its fields are its operands (Tensor, optional<Tensor>, Tensors, or a struct
// of those that declares kHoldsOperands) and its attributes, from which its hash and its rewriting follow. For example:
//
//     struct Flip {
//       static constexpr std::string_view kName = "flip";
//       TensorType infer() const { return {x.dtype(), shape_of(x)}; }      // Throws what the user should see.
//       Term lower(Lowering& to) const { return to.graph().slice(to[x], axis, {}, {}, minus_one); }
//       void pull_back(Pullback& back) const { back.add(x, flip(back.cotangent(), axis)); }
//
//       Tensor x;
//       int64_t axis = 0;
//     };
//     Tensor flip(const Tensor& x, int64_t axis) { return record(Flip{x, normalize_axis(axis, x.rank())}); }
//
// With several results, `infer` gives TensorTypes and `lower` gives Terms. A *composite* has `Tensor spell_out()`,
// which writes it with other operations, in place of `lower`. Recording only runs `infer`, and lowering waits until a
// plan is needed. Every check of a shape belongs in `infer`, so that the trace hears of its failure.

namespace tilefold {

class Lowering;
class Pullback;
class TraceLog;

/// What is known of a result without computing it. The shape and the value are those of the call that was recorded.
struct TensorType {
  DType dtype = DType::Bool;  ///< NumPy's. Lowering may hold a half in float32.
  Dims shape = {};
  bool is_weak = false;
  /// Set for a *host scalar*: a number that follows from the call's numbers and shapes, without reading an array.
  std::optional<Number> value = {};
  bool is_constant = false;  ///< The value is the same in every call.
};
using TensorTypes = std::vector<TensorType>;

enum class OperationKind : uint8_t {
  General,
  Pointwise,  ///< Each element depends on the operands' elements at the same index, so the host can do a scalar's.
  Summary,    ///< Its results are small beside its work, so a backward pass keeps them rather than repeat that.
  Call,       ///< It runs a user's body, which a backward pass never does again.
  Query,      ///< Only looks at a shape or a number, and does not count towards a trace's limit.
};

enum class GradientRule : uint8_t {
  None,        ///< The definition says `kHasNoGradient`, or is a query.
  Own,         ///< It has `pull_back` (pullback.h).
  SpelledOut,  ///< It is a composite, and has the gradient of its parts.
};

class Operation {
 public:
  Operation() = default;
  Operation(const Operation&) = delete;
  Operation& operator=(const Operation&) = delete;
  virtual ~Operation() = default;

  virtual std::string_view name() const = 0;
  virtual OperationKind kind() const = 0;
  virtual void for_each_operand(const std::function<void(const Tensor&)>& visit) const = 0;
  /// The same operation on other operands, which is still to be recorded.
  virtual std::shared_ptr<Operation> with_operands(const std::function<Tensor(const Tensor&)>& replace) const = 0;
  virtual bool is_composite() const = 0;
  virtual Tensor spell_out() const = 0;
  virtual Terms lower(Lowering& lowering) const = 0;

  virtual GradientRule gradient_rule() const = 0;
  virtual void pull_back(Pullback& back) const = 0;
  /// Whether its rule has gradients for operands that `lower` may not read. It then says `kHasUnreadOperands`.
  virtual bool has_unread_operands() const = 0;

  const TensorTypes& types() const { return types_; }
  /// Of its definition, its attributes and its operands' hashes. Shapes and the call's numbers have no part in it.
  const Digest& hash() const { return hash_; }
  /// Null if it depends on no argument of a traced function. Throws a TypeError if that function has returned.
  std::shared_ptr<TraceLog> trace() const;

  /// Gives the results. The operation joins `trace`, or else the trace of its operands, if they have one.
  static Tensors record(const std::shared_ptr<Operation>& operation, std::shared_ptr<TraceLog> trace = {});
  static const std::shared_ptr<const Operation>& of(const Tensor& tensor) { return tensor.operation_; }
  static int64_t index_of(const Tensor& tensor) { return tensor.index_; }
  static Tensor result(std::shared_ptr<const Operation> operation, int64_t index);

 protected:
  virtual TensorTypes infer() const = 0;
  virtual Digest hash_fields() const = 0;
  /// Frees the operands without recursion, since a chain of operations may be longer than the stack is deep.
  void release_operands();

 private:
  void evaluate_on_host();

  TensorTypes types_;
  Digest hash_ = {};
  std::optional<std::weak_ptr<TraceLog>> trace_;
};

inline const TensorType& type_of(const Tensor& x) { return Operation::of(x)->types()[Operation::index_of(x)]; }
inline const Dims& shape_of(const Tensor& x) { return type_of(x).shape; }

/// An operand enters a hash as the hash of its operation.
void fields(auto& archive, const std::same_as<Tensor> auto& x) {
  archive(Operation::of(x)->hash()[0], Operation::of(x)->hash()[1], Operation::index_of(x));
}

/// The node for a definition.
template <class Definition>
class OperationOf final : public Operation {
  static_assert(std::default_initializable<Definition>, "Boost.PFR takes minutes to count the fields of any other");

 public:
  explicit OperationOf(Definition definition) : definition_(std::move(definition)) {}
  ~OperationOf() override { release_operands(); }

  const Definition& definition() const { return definition_; }
  std::string_view name() const override { return Definition::kName; }
  OperationKind kind() const override {
    if constexpr (requires { Definition::kKind; }) return Definition::kKind;
    return OperationKind::General;
  }
  void for_each_operand(const std::function<void(const Tensor&)>& visit) const override {
    visit_operands(definition_, visit);
  }
  std::shared_ptr<Operation> with_operands(const std::function<Tensor(const Tensor&)>& replace) const override {
    Definition changed = definition_;
    visit_operands(changed, [&](Tensor& operand) { operand = replace(operand); });
    return std::make_shared<OperationOf>(std::move(changed));
  }
  bool is_composite() const override { return kIsComposite; }
  Tensor spell_out() const override {
    if constexpr (kIsComposite) return definition_.spell_out();
    fail<InternalError>("{} is no composite", name());
  }
  Terms lower([[maybe_unused]] Lowering& lowering) const override {
    if constexpr (!kIsComposite) return listed<Term>(definition_.lower(lowering));
    fail<InternalError>("{} was not spelled out", name());
  }

  GradientRule gradient_rule() const override {
    if constexpr (kHasRule) {
      return GradientRule::Own;
    } else if constexpr (kIsComposite) {
      return GradientRule::SpelledOut;
    } else {
      static_assert(
          requires { Definition::kHasNoGradient; } || requires { requires Definition::kKind == OperationKind::Query; },
          "an operation needs `pull_back`, or must say that it has no gradient");
      return GradientRule::None;
    }
  }
  bool has_unread_operands() const override {
    return requires { Definition::kHasUnreadOperands; };
  }
  void pull_back([[maybe_unused]] Pullback& back) const override {
    if constexpr (kHasRule) definition_.pull_back(back);
  }

 private:
  static constexpr bool kIsComposite = requires { &Definition::spell_out; };
  static constexpr bool kHasRule = requires { &Definition::pull_back; };

  TensorTypes infer() const override { return listed<TensorType>(definition_.infer()); }
  Digest hash_fields() const override { return digest_of_fields(Definition::kName, definition_); }

  template <class T, class Given>
  static std::vector<T> listed(Given given) {
    if constexpr (std::same_as<Given, T>) {
      return {std::move(given)};
    } else {
      return given;
    }
  }

  static void visit_operands(auto& definition, const auto& visit) {
    boost::pfr::for_each_field(definition, [&]<class Field>([[maybe_unused]] Field& field) {
      using Plain = std::remove_const_t<Field>;
      if constexpr (std::same_as<Plain, Tensor>) {
        visit(field);
      } else if constexpr (std::same_as<Plain, std::optional<Tensor>>) {
        if (field) visit(*field);
      } else if constexpr (std::same_as<Plain, Tensors>) {
        for (auto& operand : field) visit(operand);
      } else if constexpr (requires { Plain::kHoldsOperands; }) {
        visit_operands(field, visit);
      }
    });
  }

  Definition definition_;
};

/// Adds an operation to the graph, and gives its results.
template <class Definition>
Tensors record_all(Definition definition, std::shared_ptr<TraceLog> trace = {}) {
  return Operation::record(std::make_shared<OperationOf<Definition>>(std::move(definition)), std::move(trace));
}

/// For an operation with one result.
template <class Definition>
Tensor record(Definition definition, std::shared_ptr<TraceLog> trace = {}) {
  return std::move(record_all(std::move(definition), std::move(trace))[0]);
}

}  // namespace tilefold
