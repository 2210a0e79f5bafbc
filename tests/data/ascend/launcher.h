// Launches an emitted operator on arrays of zeros.

#pragma once

/// Gives the number of candidates that its tiling has.
template <class Plan, class Arguments, class Query>
int32_t Run(Query query, tilefold::kit::DType dtype, std::initializer_list<tilefold::kit::Dims> shapes,
            int32_t candidate = -1) {
  namespace kit = tilefold::kit;
  kit::Call call;
  call.candidate = candidate;
  Arguments args;
  for (kit::Tensor& input : args.inputs) {
    input.dtype = dtype;
    input.shape = shapes.begin()[&input - args.inputs];
  }
  Plan plan;
  Tile(call, args, query(call), plan);

  constexpr size_t BYTES = 1 << 20;
  void* const zeros = calloc(BYTES, 1);
  uint8_t* arrays[5];
  for (uint8_t*& array : arrays) {
    aclrtMalloc((void**)&array, BYTES, ACL_MEM_MALLOC_HUGE_FIRST);
    aclrtMemcpy(array, BYTES, zeros, BYTES, ACL_MEMCPY_HOST_TO_DEVICE);
  }
  free(zeros);
  Launch(plan, args, arrays, arrays[4], nullptr);
  return plan.candidateNum;
}

#define RUN(space, dtype, ...) \
  Run<space::Plan, space::Arguments>(space::QueryPlatform, tilefold::kit::DType::dtype, __VA_ARGS__)
