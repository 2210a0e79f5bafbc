#include "graph/custom_definition.h"

#include <algorithm>
#include <atomic>
#include <set>

#include "support/fail.h"
#include "support/small_vector.h"

namespace tilefold {
namespace {

using Map = CustomDefinition::Map;

constexpr int64_t kMaxScratchBytes = int64_t{1} << 40;
constexpr int64_t kMaxSyncSlots = 1 << 16;
constexpr size_t kMaxSignatureBytes = 4096;

constinit std::atomic<uint64_t> definitions_made = 0;

bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }

Map map_from(std::string_view text) {
  if (text == "?") return {.is_known = false};
  const bool is_batched = text.starts_with("...");
  const std::string_view letters = text.substr(is_batched ? 3 : 0);
  if (!std::ranges::all_of(letters, is_letter))
    fail<ValueError>("the signature has the map '{}'; expected letters, perhaps after '...', or else '?'", text);
  return {true, is_batched, std::string(letters)};
}

std::vector<Map> maps_from(std::string_view text) {
  std::vector<Map> maps;
  for (size_t first = 0; first <= text.size();) {
    const size_t end = std::min(text.find(',', first), text.size());
    maps.push_back(map_from(text.substr(first, end - first)));
    first = end + 1;
  }
  return maps;
}

void read_signature(std::string text, CustomDefinition& op) {
  if (text.size() > kMaxSignatureBytes) fail<ValueError>("the signature is longer than {} bytes", kMaxSignatureBytes);
  std::erase(text, ' ');
  const size_t arrow = text.find("->");
  if (arrow == std::string::npos) fail<ValueError>("the signature '{}' has no '->' before its results", text);
  op.inputs = maps_from(std::string_view(text).substr(0, arrow));
  op.results = maps_from(std::string_view(text).substr(arrow + 2));
}

void check_letters(const std::vector<Map>& inputs, const CustomDefinition& op) {
  const auto is_given = [&](char letter) {
    return std::ranges::any_of(inputs, [&](const Map& map) { return std::ranges::count(map.letters, letter) > 0; });
  };
  const bool is_batched = std::ranges::any_of(inputs, &Map::is_batched);
  for (const Map& result : op.results) {
    if (const auto alone = std::ranges::find_if_not(result.letters, is_given); alone != result.letters.end())
      fail<ValueError>("a result has the letter '{}', and no input has it to give its extent", *alone);
    if (result.is_known && result.is_batched != is_batched)
      throw ValueError("either an input and every result begin with '...', or none does");
  }
  if (!std::ranges::all_of(op.args.reduction, is_given))
    fail<ValueError>("reduction is '{:.80}'; expected letters of the inputs' maps", op.args.reduction);
}

void check_in_place(const CustomDefinition& op) {
  std::set<int64_t> taken;
  for (const auto& [input, result] : op.args.in_place) {
    if (input < 0 || (op.inputs && input >= std::ssize(*op.inputs)) || result < 0 || result >= std::ssize(op.results))
      fail<ValueError>("in_place ties input {} to result {}, and one of them does not exist", input, result);
    if (!taken.insert(result).second) fail<ValueError>("in_place ties two inputs to result {}", result);
    if (op.inputs && (*op.inputs)[input].to_string() != op.results[result].to_string())
      fail<ValueError>("in_place ties input {} to result {}, which has another map", input, result);
  }
}

void expect_one_or_each(std::string_view option, size_t given, size_t operands) {
  if (given > 1 && given != operands)
    fail<ValueError>("{} has {} dtypes; expected one, or one for each of {}", option, given, operands);
}

void expect_at_most(std::string_view option, int64_t value, int64_t most) {
  if (value < 0 || value > most) fail<ValueError>("{} is {}; expected 0 to {}", option, value, most);
}

std::string label_from(std::string_view name) {
  std::string label(name.empty() ? "custom" : name.substr(0, 64));
  std::ranges::replace_if(label, [](char c) { return !is_letter(c) && (c < '0' || c > '9'); }, '_');
  return label;
}

}  // namespace

std::string Map::to_string() const { return is_known ? (is_batched ? "..." : "") + letters : "?"; }

CustomDefinition::CustomDefinition(const std::optional<std::string>& signature, TileBody body, CustomArgs args)
    : body(std::move(body)),
      args(std::move(args)),
      results(std::max<size_t>(this->args.out_dtypes.size(), 1), {.is_known = false}),
      label(label_from(this->args.name)),
      serial(++definitions_made) {
  if (signature) read_signature(*signature, *this);
  const std::vector<Map> given = inputs.value_or(std::vector<Map>());
  expect_at_most("the number of operands", std::ssize(given) + std::ssize(results), kMaxCustomOperands);
  check_letters(given, *this);
  check_in_place(*this);
  if (inputs) expect_one_or_each("in_dtypes", this->args.in_dtypes.size(), given.size());
  expect_one_or_each("out_dtypes", this->args.out_dtypes.size(), results.size());
  expect_at_most("scratch_bytes", this->args.scratch_bytes, kMaxScratchBytes);
  expect_at_most("sync_slots", this->args.sync_slots, kMaxSyncSlots);
}

TileBody body_of(TileFunction function, const CustomArgs& args) {
  if (function == nullptr) throw ValueError("the body is a null pointer");
  if (args.in_dtypes.empty()) throw ValueError("a C function cannot tell its inputs' dtypes; give them as in_dtypes");
  return [function, name = args.name](Tile tile) {
    SmallVector<void*, 8> data;
    SmallVector<int64_t, 8> ranks;
    SmallVector<int64_t, 24> shapes;
    SmallVector<int64_t, 24> strides;
    for (const Array& array : tile) {
      data.push_back(array.data);
      ranks.push_back(array.rank());
      for (const int64_t extent : array.shape) shapes.push_back(extent);
      for (const int64_t stride : array.stride_bytes) strides.push_back(stride / bytes_of(array.dtype));
    }
    if (const int status = function(data.data(), shapes.data(), strides.data(), ranks.data()))
      fail<ValueError>("the body of {} has failed with status {}", name, status);
  };
}

}  // namespace tilefold
