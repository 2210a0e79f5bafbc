// The build compiles this file alone, with AVX2 enabled.

#include "backend/cpu/keys/vector_loops.h"

namespace tilefold::cpu {

template <class Key>
const KeyLoops<Key>& avx2_key_loops() {
  return VectorLoops<Key>::kLoops;
}

template const KeyLoops<int32_t>& avx2_key_loops();
template const KeyLoops<int64_t>& avx2_key_loops();

}  // namespace tilefold::cpu
