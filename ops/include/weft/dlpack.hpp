/// @file
/// Passing tensors to and from other libraries. Outside the umbrella header, because it needs DLPack's, 0.6 or later.
#pragma once

#include <dlpack/dlpack.h>

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include <weft/creation.hpp>

namespace weft {

namespace detail {

struct DlpackType {
  DType dtype;
  std::uint8_t code, bits;
};
// Booleans got their code in DLPack 0.8.
inline constexpr DlpackType dlpack_types[] = {{DType::boolean, 6, 8},     {DType::u8, kDLUInt, 8},
                                              {DType::i32, kDLInt, 32},   {DType::i64, kDLInt, 64},
                                              {DType::f32, kDLFloat, 32}, {DType::f64, kDLFloat, 64}};

inline DType dtype_from_dlpack(DLDataType type) {
  for (const auto& [dtype, code, bits] : dlpack_types) {
    if (type.code == code && type.bits == bits && type.lanes == 1) return dtype;
  }
  const std::vector<std::string> kinds = {"int", "uint", "float", "handle", "bfloat", "complex", "bool"};
  std::string name = type.code < kinds.size() ? kinds[type.code] : "type " + std::to_string(type.code) + " of bits ";
  name += std::to_string(type.bits);
  if (type.lanes != 1) name += " in vectors of " + std::to_string(type.lanes);
  throw Error("from_dlpack: expected bool8, uint8, int32, int64, float32 or float64, got " + name);
}

struct DlpackExport {
  HostElements elements;
  DLManagedTensor managed;
};

}  // namespace detail

/// Evaluates a tensor and lends its elements, on the host, without a copy. They must not be written to. The receiver
/// calls the result's deleter, once, and until then they stay alive.
inline DLManagedTensor* to_dlpack(const Tensor& tensor) {
  auto* lent = new detail::DlpackExport{detail::host_elements("to_dlpack", tensor), {}};
  DLTensor& view = lent->managed.dl_tensor;
  view.data = const_cast<void*>(lent->elements.data);
  view.device = {kDLCPU, 0};
  view.ndim = tensor.rank();
  for (const auto& [dtype, code, bits] : detail::dlpack_types) {
    if (dtype == tensor.dtype()) view.dtype = {code, bits, 1};
  }
  view.shape = lent->elements.sizes;
  view.strides = lent->elements.strides;
  lent->managed.manager_ctx = lent;
  lent->managed.deleter = [](DLManagedTensor* self) { delete static_cast<detail::DlpackExport*>(self->manager_ctx); };
  return &lent->managed;
}

/// Takes a host tensor over, and calls its deleter exactly once, also if it throws. Dense row-major elements are
/// borrowed, so they must not change while a tensor that depends on them lives. Any others are copied.
inline Tensor from_dlpack(DLManagedTensor* managed) {
  if (managed == nullptr) throw Error("from_dlpack: expected a DLManagedTensor, got a null pointer");
  std::shared_ptr<DLManagedTensor> owner(managed, [](DLManagedTensor* self) {
    if (self->deleter != nullptr) self->deleter(self);
  });
  const DLTensor& view = managed->dl_tensor;
  const auto device = view.device.device_type;
  if (device != kDLCPU && device != kDLCUDAHost && device != kDLROCMHost) {
    throw Error("from_dlpack: expected a tensor in host memory, got one on " +
                (device == kDLCUDA ? "a CUDA device" : "a device of DLDeviceType " + std::to_string(device)));
  }
  const DType dtype = detail::dtype_from_dlpack(view.dtype);
  const void* first = view.data != nullptr ? static_cast<const char*>(view.data) + view.byte_offset : nullptr;
  return detail::take_strided("from_dlpack", first, dtype, view.ndim, view.shape, view.strides, std::move(owner));
}

}  // namespace weft
