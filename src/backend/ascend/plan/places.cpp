#include "backend/ascend/plan/places.h"

#include <algorithm>
#include <cctype>

#include "backend/ascend/plan/legalize.h"
#include "scalar/promotion.h"

namespace tilefold {
namespace {

/// The second word of a 64-bit value: an integer's high half, or what rounding a float to float32 loses.
Value rest_of(Value x) {
  if (!is_float(x.dtype)) return x >> 32;
  const Value rest = x - cast(cast(x, DType::Float32), x.dtype);
  return select(abs(rest) < abs(x), rest, x.like(-0.0));
}

std::string stem_for(const Stage& stage, const Store& store) {
  const Function& body = stage.outputs.body;
  const Op op = body.instructions[body.results[store.value]].op;
  const bool is_statistic = !stage.is_map() && stage.outputs.stores.size() == 1;
  return is_statistic || op == Op::Param ? identifier_for(stage.name) : noun_for(op);
}

}  // namespace

StagePlaces::StagePlaces(const Program& program, VectorStage& stage)
    : program_(program),
      stage_(stage),
      scalar_values_(scalars_.call(program.scalars, scalars_.params(program.scalars.params))) {
  name_temporaries_of(program);
}

void StagePlaces::name_temporaries_of(const Program& program) {
  temporaries_.clear();
  names_.clear();
  for (const Kernel& kernel : program.kernels) {
    for (const auto& writer : kernel.stages) {
      for (const Store& store : writer->outputs.stores) {
        const int64_t buffer = writer->operands[store.operand].buffer;
        if (program.buffers[buffer].kind == Buffer::Kind::Temporary && !temporaries_.contains(buffer))
          temporaries_[buffer] = new_name(stem_for(*writer, store));
      }
    }
  }
}

std::string StagePlaces::name_of_temporary(int64_t buffer) const {
  return temporaries_.contains(buffer) ? temporaries_.at(buffer) : "temporary";
}

Place StagePlaces::of_array(const Operand& operand, Area area, uint32_t layout) {
  const int64_t unit = operand.is_index() ? 1 : bytes_of(operand.dtype);
  VectorOperand view{operand.buffer, operand.offset() / unit, operand.strides(), {}, layout};
  for (int64_t axis = 0; axis < view.strides.size(); ++axis) {
    const bool is_still = level_of(area) == Level::Outputs && stage_.reduced[axis];
    view.strides[axis] = is_still ? 0 : view.strides[axis] / unit;
  }
  for (const VectorOperand& added : stage_.operands) {
    if (added.place.area == area && added.buffer == view.buffer && added.offset == view.offset &&
        added.strides == view.strides && added.layout == view.layout)
      return added.place;
  }
  view.place = {area, bytes_in(area), operand.is_index() ? DType::UInt32 : operand.dtype, "position"};
  if (operand.has_buffer() && program_.buffers[operand.buffer].kind == Buffer::Kind::Temporary) {
    view.place.name = name_of_temporary(operand.buffer);
  } else if (operand.has_buffer()) {
    view.place.buffer = operand.buffer;
  }
  bytes_in(area) += bytes_of(view.place.dtype);
  return stage_.operands.emplace_back(view).place;
}

Area StagePlaces::area_for_elements(const Operand& operand) const {
  // A broadcast load repeats a narrow integer within each word, and no load broadcasts 64 bits.
  if (operand.is_index() || (!is_half(operand.dtype) && bytes_of(operand.dtype) != kWordBytes)) return Area::In;
  const auto is_repeated_along = [&](bool is_reduced) {
    bool has_axis = false;
    for (int64_t axis = 0; axis < stage_.shape.size(); ++axis) {
      if (stage_.reduced[axis] != is_reduced || stage_.shape[axis] == 1) continue;
      if (operand.stride(axis) != 0) return false;
      has_axis = true;
    }
    return has_axis;
  };
  if (is_repeated_along(true)) return Area::PostIn;
  return is_repeated_along(false) ? Area::Shared : Area::In;
}

std::pair<Places, DType> StagePlaces::of_scalar(int64_t index) {
  const Value value = scalar_values_[index];
  const DType given = is_half(value.dtype) ? DType::Float32 : value.dtype;
  const std::vector<DType> words = word_dtypes(given);
  const auto [first, is_new] = scalar_planes_.emplace(index, std::ssize(scalar_words_));
  if (is_new) scalar_words_.push_back(cast(value, words[0]));
  if (is_new && words.size() > 1) scalar_words_.push_back(cast(rest_of(value), words[1]));
  Places places;
  for (const DType word : words) {
    const int64_t slot = first->second + std::ssize(places);
    places.push_back({Area::Scalars, slot, word, "scalar" + std::to_string(slot)});
  }
  return {places, given};
}

Places StagePlaces::next(Area area, DType dtype, const std::string& name) {
  Places places;
  for (const DType word : word_dtypes(dtype))
    places.push_back({area, std::exchange(bytes_in(area), bytes_in(area) + kWordBytes), word, name});
  return places;
}

void StagePlaces::finish() {
  bytes_in(Area::Work) = work(Level::Elements).bytes();
  bytes_in(Area::SharedWork) = work(Level::Shared).bytes();
  bytes_in(Area::PostWork) = work(Level::Outputs).bytes();
  stage_.scalars = scalars_.finish(scalar_words_);
  std::vector<VectorOperand> ordered;
  for (const Level level : {Level::Elements, Level::Shared, Level::Outputs}) {
    std::ranges::copy_if(stage_.operands, std::back_inserter(ordered),
                         [&](const VectorOperand& x) { return level_of(x.place.area) == level; });
  }
  stage_.operands = std::move(ordered);
}

std::string identifier_for(std::string_view name) {
  const auto is_other = [](unsigned char c) { return c > 127 || (std::isalpha(c) == 0 && c != '_'); };
  const std::string word(name.begin(), std::ranges::find_if(name, is_other));
  if (word.empty() || word[0] == '_') return "result";
  return word == "add" ? "sum" : word;
}

}  // namespace tilefold
