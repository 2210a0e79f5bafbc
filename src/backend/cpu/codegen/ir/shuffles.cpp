#include "backend/cpu/codegen/ir/shuffles.h"

#include "support/sequence.h"

namespace tilefold::cpu {
namespace {

/// Within each group of lanes, alternates those of one half of `a` and of `b`. With groups of 16 bytes this is one
/// instruction everywhere.
Reg zipped(const Reg& a, const Reg& b, int64_t group, int64_t half) {
  std::vector<int64_t> lanes = progression(a.width);
  for (int64_t& lane : lanes) lane = lane / group * group + (half * group + lane % group) / 2 + lane % 2 * a.width;
  return a.writer->shuffle(a, b, lanes);
}

}  // namespace

std::vector<int64_t> progression(int64_t count, int64_t first, int64_t step) {
  std::vector<int64_t> values(count);
  for (int64_t i = 0; i < count; ++i) values[i] = first + i * step;
  return values;
}

Regs emit_lane_of(Regs vectors, const Reg& lane) {
  for (Reg& vector : vectors)
    vector = lane.writer->emit(vector.dtype, 1, "extractelement {}, {}", vector.typed(), lane.typed());
  return vectors;
}

Reg emit_joined(const Regs& vectors) {
  const int64_t half = std::ssize(vectors) / 2;
  if (half == 0) return vectors[0];
  const Reg low = emit_joined(slice(vectors, 0, half));
  return low.writer->shuffle(low, emit_joined(slice(vectors, half, half)), progression(2 * low.width));
}

Reg emit_every_other(const Reg& a, const Reg& b, int64_t parity) {
  return a.writer->shuffle(a, b, progression(a.width, parity, 2));
}

Reg emit_picked(const Regs& vectors, const std::vector<int64_t>& wanted) {
  const int64_t width = vectors[0].width;
  Reg picked = vectors[0];
  std::vector<int64_t> lanes(width, -1);
  for (int64_t source = 0; source < std::ssize(vectors); ++source) {
    for (int64_t i = 0; i < width; ++i) {
      if (wanted[i] / width == source) lanes[i] = wanted[i] % width + (source == 0 ? 0 : width);
    }
    if (source == 0) continue;
    picked = picked.writer->shuffle(picked, vectors[source], lanes);
    for (int64_t i = 0; i < width; ++i) lanes[i] = lanes[i] < 0 ? -1 : i;
  }
  return picked;
}

Regs emit_deinterleaved(const Regs& vectors) {
  const int64_t count = std::ssize(vectors);
  Regs strided(count);
  if (count % 2 == 1) {
    for (int64_t k = 0; k < count; ++k) strided[k] = emit_picked(vectors, progression(vectors[0].width, k, count));
    return strided;
  }
  for (const int64_t parity : {0, 1}) {
    Regs half;
    for (int64_t i = 0; i < count; i += 2) half.push_back(emit_every_other(vectors[i], vectors[i + 1], parity));
    half = emit_deinterleaved(half);
    for (int64_t k = 0; k < count / 2; ++k) strided[2 * k + parity] = half[k];
  }
  return strided;
}

Regs emit_interleaved(const Regs& strided) {
  const int64_t count = std::ssize(strided);
  const int64_t width = strided[0].width;
  Regs vectors;
  if (count % 2 == 1) {
    for (int64_t first = 0; first < count * width; first += width) {
      std::vector<int64_t> wanted = progression(width, first);
      for (int64_t& element : wanted) element = element % count * width + element / count;
      vectors.push_back(emit_picked(strided, wanted));
    }
    return vectors;
  }
  std::array<Regs, 2> by_parity;
  for (int64_t k = 0; k < count; ++k) by_parity[k % 2].push_back(strided[k]);
  const Regs even = emit_interleaved(by_parity[0]);
  const Regs odd = emit_interleaved(by_parity[1]);
  for (int64_t i = 0; i < count; ++i) vectors.push_back(zipped(even[i / 2], odd[i / 2], width, i % 2));
  return vectors;
}

Regs emit_transposed(Regs rows) {
  const int64_t count = std::ssize(rows);
  for (int64_t done = 1; done < count; done *= 2) {
    Regs next;
    for (int64_t i = 0; i < count; ++i) next.push_back(zipped(rows[i / 2], rows[(count + i) / 2], count, i % 2));
    rows = next;
  }
  return rows;
}

}  // namespace tilefold::cpu
