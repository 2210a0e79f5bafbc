// Takes each call of a registered operator through shape inference, tiling and its kernel, as the framework would.
//
// A call is a folder. Each file in it is an array: its dtype, rank and extents as int64, and then its elements.

#pragma once

#include <utility>

#include "acl/acl.h"
#include "framework_stand_in.h"

/// By TilingKey.
template <class... Addresses>
struct Entries {
  void (*kernels[5])(Addresses...);

  template <size_t... I>
  void Call(uint64_t key, GM_ADDR const* addresses, std::index_sequence<I...>) const {
    kernels[key](addresses[I]...);
  }
  void operator()(uint64_t key, GM_ADDR const* addresses) const {
    Call(key, addresses, std::index_sequence_for<Addresses...>());
  }
};
template <class... Addresses, class... Rest>
Entries(void (*)(Addresses...), Rest...) -> Entries<Addresses...>;

inline void Read(const std::string& path, gert::Tensor& tensor) {
  FILE* const file = fopen(path.c_str(), "rb");
  if (file == nullptr) return;
  int64_t header[2];
  tensor.isGiven = fread(header, sizeof(header), 1, file) == 1;
  tensor.dtype = static_cast<ge::DataType>(header[0]);
  tensor.shape.dims.resize(header[1]);
  fread(tensor.shape.dims.data(), sizeof(int64_t), header[1], file);
  for (int byte = 0; (byte = fgetc(file)) != EOF;) tensor.bytes.push_back(byte);
  fclose(file);
}

inline void Write(const std::string& path, const gert::Tensor& tensor) {
  FILE* const file = fopen(path.c_str(), "wb");
  const int64_t header[2] = {tensor.dtype, static_cast<int64_t>(tensor.shape.dims.size())};
  fwrite(header, sizeof(header), 1, file);
  fwrite(tensor.shape.dims.data(), sizeof(int64_t), header[1], file);
  fwrite(tensor.bytes.data(), 1, tensor.bytes.size(), file);
  fclose(file);
}

inline GM_ADDR Allocate(size_t bytes) {
  void* address = nullptr;
  aclrtMalloc(&address, bytes, ACL_MEM_MALLOC_HUGE_FIRST);
  return static_cast<GM_ADDR>(address);
}

template <class Launch>
void RunKernel(gert::TilingContext& tiling, int inputs, int outputs, Launch launch) {
  const size_t itemBytes[] = {1, 1, 2, 4, 8, 1, 2, 4, 8, 2, 2, 4};
  std::vector<GM_ADDR> addresses;
  for (int i = 0; i < inputs + outputs; ++i) {
    gert::Tensor& tensor = i < inputs ? tiling.inputs[i] : tiling.outputs[i - inputs];
    if (i >= inputs) tensor.bytes.resize(tensor.GetShapeSize() * itemBytes[tensor.dtype]);
    const size_t bytes = tensor.bytes.size();
    addresses.push_back(Allocate(bytes));
    if (i < inputs && bytes > 0)
      aclrtMemcpy(addresses[i], bytes, tensor.bytes.data(), bytes, ACL_MEMCPY_HOST_TO_DEVICE);
  }
  addresses.push_back(Allocate(tiling.workspace));
  addresses.push_back(tiling.data.data());
  ascend_sim::Launch({"operator", false, tiling.scheduleMode != 1, tiling.key == TilingKeyOf(0, 0, 1)}, tiling.blocks,
                     0, 0)
      .run([&] { launch(tiling.inputs[0].dtype, tiling.key, addresses.data()); });
  for (int i = 0; i < outputs; ++i) {
    std::vector<uint8_t>& bytes = tiling.outputs[i].bytes;
    if (!bytes.empty())
      aclrtMemcpy(bytes.data(), bytes.size(), addresses[inputs + i], bytes.size(), ACL_MEMCPY_DEVICE_TO_HOST);
  }
  aclrtFree(addresses[inputs + outputs]);
}

template <class Launch>
void RunCall(const std::string& folder, int inputs, int outputs, Launch launch) {
  printf("== call\n");
  gert::InferShapeContext shapes;
  for (int i = 0; i < 8; ++i) {
    Read(folder + "/input" + std::to_string(i), shapes.inputs[i]);
    Read(folder + "/attribute" + std::to_string(i), shapes.attributes[i]);
  }
  gert::TilingContext tiling{shapes};
  // Only a declared dependency has values on the host.
  for (int i = 0; i < inputs; ++i) {
    if (i != gert::registry.shapeDependency || i != gert::registry.tilingDependency) shapes.inputs[i].bytes.clear();
  }
  if (gert::registry.inferShape(&shapes) != ge::GRAPH_SUCCESS) return;
  gert::InferDataTypeContext dtypes{shapes};
  if (gert::registry.inferDataType(&dtypes) != ge::GRAPH_SUCCESS) return;

  for (int i = 0; i < outputs; ++i) tiling.outputs[i] = dtypes.outputs[i];
  if (folder.find("no_cache_line") != std::string::npos) tiling.cacheLine = 0;
  if (gert::registry.tiling(&tiling) == ge::GRAPH_SUCCESS) {
    printf("key %d\n", static_cast<int>(tiling.key));
    RunKernel(tiling, inputs, outputs, launch);
  }
  for (int i = 0; i < outputs; ++i) Write(folder + "/output" + std::to_string(i), tiling.outputs[i]);
}
