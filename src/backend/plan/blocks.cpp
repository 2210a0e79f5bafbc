#include "backend/plan/blocks.h"

#include <algorithm>

#include "backend/plan/tiling.h"
#include "support/arithmetic.h"
#include "support/fail.h"

namespace tilefold {

int64_t BlockBudget::bytes_for(int64_t block_length) const {
  return checked_mul(block_length, element_bytes) + fixed_bytes;
}

int64_t BlockBudget::longest() const {
  const int64_t fitting = std::max<int64_t>(available_bytes - fixed_bytes, 0) / element_bytes;
  return fitting >= axis_length ? axis_length : floor_align(fitting, granule);
}

int64_t BlockBudget::checked(int64_t length) const {
  const int64_t whole = length >= axis_length ? length : std::max(floor_align(length, granule), granule);
  const int64_t block_length = std::min(whole, axis_length);
  if (bytes_for(block_length) <= available_bytes) return block_length;
  fail<NoRoom>("a block of {} elements needs {} bytes of local memory, and {} are available; the most that fit is {}",
               block_length, bytes_for(block_length), available_bytes, longest());
}

}  // namespace tilefold
