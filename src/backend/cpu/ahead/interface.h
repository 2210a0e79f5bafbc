#pragma once

#include <string>
#include <vector>

#include "backend/cpu/ahead/emitted.h"
#include "backend/source/emitting.h"

namespace tilefold::cpu {

/// The two C functions of one instance, `run_NAME` and `shapes_of_NAME`. Each packs its arguments for the runtime.
class CInterface {
 public:
  CInterface(std::string name, const Example& example, const ArgumentNames& names, const EmitArgs& args);

  const Signature& signature() const { return signature_; }
  /// For the header.
  std::string declarations() const;
  /// As LLVM IR. `formula` is the global that holds the EmittedFormula.
  std::string definitions(std::string_view formula) const;

 private:
  struct Parameter {
    /// The runtime takes a list of each.
    enum class Kind : uint8_t { Data, Shape, Number };

    Kind kind;
    int64_t place;  ///< In that list.
    std::string declaration;
    std::string_view llvm_type = "ptr";
  };

  void add_array(const std::string& name, Signature::Array array, bool is_result);
  std::vector<Parameter> parameters(bool has_data) const;
  std::string definition(bool has_data, std::string_view formula) const;

  std::string name_;
  Signature signature_;
  std::vector<Parameter> parameters_;
  int64_t array_count_ = 0;
  std::string summary_;
};

}  // namespace tilefold::cpu
