// softmax(x * scale) along AXIS of one tile. Each warp takes a row or a column at a time.

template <class T>
__device__ void body(Tile<const T, 2> x, float scale, Tile<T, 2> out) {
  const int lane = threadIdx.x % 32;
  for (int64_t i = threadIdx.x / 32; i < x.shape[1 - AXIS]; i += blockDim.x / 32) {
    const auto scaled = [&](int64_t j) { return (AXIS == 1 ? x(i, j) : x(j, i)) * scale; };
    float largest = scaled(0);
    for (int64_t j = lane; j < x.shape[AXIS]; j += 32) largest = fmaxf(largest, scaled(j));
    for (int bit = 1; bit < 32; bit *= 2) largest = fmaxf(largest, __shfl_xor_sync(~0U, largest, bit));
    float total = 0;
    for (int64_t j = lane; j < x.shape[AXIS]; j += 32) total += expf(scaled(j) - largest);
    for (int bit = 1; bit < 32; bit *= 2) total += __shfl_xor_sync(~0U, total, bit);
    for (int64_t j = lane; j < x.shape[AXIS]; j += 32) (AXIS == 1 ? out(i, j) : out(j, i)) = expf(scaled(j) - largest) / total;
  }
}
