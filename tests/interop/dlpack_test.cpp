#include <weft/dlpack.hpp>

#include <cstring>
#include <numeric>

#include "support/tensors.hpp"

namespace weft::test {
namespace {

/// Another library's tensor: the floats 0 to 11, as [3, 4].
struct Foreign {
  std::vector<float> values = std::vector<float>(12);
  std::vector<std::int64_t> shape = {3, 4}, strides = {4, 1};
  int deletions = 0;
  DLManagedTensor managed = {{values.data(), {kDLCPU, 0}, 2, {kDLFloat, 32, 1}, shape.data(), strides.data(), 0},
                             &deletions,
                             [](DLManagedTensor* self) { ++*static_cast<int*>(self->manager_ctx); }};
  DLTensor& view = managed.dl_tensor;

  Foreign() { std::iota(values.begin(), values.end(), 0.0F); }
};

TEST_CASE("to_dlpack gives a copy of a parameter's elements") {
  const Parameter weight(tensor({1, 2}, 2));
  for (const Tensor& view : {Tensor(weight), weight.value(), reshape(weight.value(), {2, 1})}) {
    DLManagedTensor* lent = to_dlpack(view);
    *static_cast<float*>(lent->dl_tensor.data) = 9;
    lent->deleter(lent);
    check_values(weight.value(), {1, 2});
  }
}

TEST_CASE("to_dlpack lends a tensor's own elements, and they outlive it") {
  const std::int64_t before = stats().live_bytes;
  DLManagedTensor* lent = nullptr;
  {
    const Tensor x = evaluated(track(rand(1000))), y = transpose(reshape(slice(x * 0, 0, 0, 6) + arange(6), {2, 3}));
    lent = to_dlpack(y);
    CHECK(lent->dl_tensor.data == y.data<float>().data());
  }
  CHECK(stats().live_bytes - before == 24);
  const DLTensor& view = lent->dl_tensor;
  CHECK(std::vector(view.shape, view.shape + view.ndim) == std::vector<std::int64_t>{3, 2});
  CHECK(std::vector(view.strides, view.strides + view.ndim) == std::vector<std::int64_t>{2, 1});
  CHECK(static_cast<const float*>(view.data)[1] == 3);
  lent->deleter(lent);
  CHECK(stats().live_bytes == before);
  check_error([] { to_dlpack(Tensor()); }, {"to_dlpack"});
}

TEST_CASE("every dtype, a scalar and an empty tensor come back as they went") {
  for (const DType dtype : {DType::boolean, DType::u8, DType::i32, DType::i64, DType::f32, DType::f64}) {
    for (const Tensor& x : {tensor({1, 0, 3, 4}, {2, 1, 2}, dtype), ones({}, dtype), zeros({2, 0}, dtype)})
      check_close(from_dlpack(to_dlpack(x)), x);
  }
}

TEST_CASE_METHOD(Foreign, "dense elements are borrowed for as long as anything needs them") {
  SECTION("with strides") {}
  SECTION("without strides") { view.strides = nullptr; }
  SECTION("with any stride on an axis of 1") {
    shape[0] = 1;
    strides[0] = -77;
  }
  Tensor x = from_dlpack(&managed);
  CHECK(x.data<float>().data() == values.data());
  const Tensor doubled = x * 2;
  x = Tensor();
  CHECK(deletions == 0);
  CHECK(doubled.to_vector<float>()[3] == 6);
  CHECK(deletions == 1);
}

TEST_CASE_METHOD(Foreign, "strided elements are copied, and given back at once") {
  shape = {2, 3};
  strides = {0, -2};
  view.byte_offset = 5 * sizeof(float);
  const Tensor x = from_dlpack(&managed);
  CHECK(deletions == 1);
  values[5] = -1;
  check_values(x, {5, 3, 1, 5, 3, 1});
}

TEST_CASE_METHOD(Foreign, "elements that are not aligned are copied, and a deleter may be missing") {
  std::vector<char> bytes(49);
  std::memcpy(bytes.data() + 1, values.data(), 48);
  view.data = bytes.data();
  view.byte_offset = 1;
  view.strides = nullptr;
  managed.deleter = nullptr;
  const Tensor x = from_dlpack(&managed);
  CHECK(reinterpret_cast<std::uintptr_t>(x.data<float>().data()) % 4 == 0);
  CHECK(x.to_vector<float>() == values);
}

TEST_CASE_METHOD(Foreign, "any byte but 0 is true") {
  std::vector<std::uint8_t> bytes = {0, 1, 2, 255};
  shape[0] = 1;
  view.data = bytes.data();
  view.dtype = {6, 8, 1};
  CHECK(sum(from_dlpack(&managed)).item() == 3);
  CHECK(deletions == 1);
}

TEST_CASE("what weft cannot take is an Error, and is given back once") {
  const std::vector<std::pair<std::string, void (*)(DLTensor&)>> faults = {
      {"CUDA", [](DLTensor& view) { view.device.device_type = kDLCUDA; }},
      {"DLDeviceType 8", [](DLTensor& view) { view.device.device_type = kDLMetal; }},
      {"got bfloat16", [](DLTensor& view) { view.dtype = {kDLBfloat, 16, 1}; }},
      {"vectors of 4", [](DLTensor& view) { view.dtype.lanes = 4; }},
      {"got 9", [](DLTensor& view) { view.ndim = 9; }},
      {"got -1", [](DLTensor& view) { view.ndim = -1; }},
      {"-3", [](DLTensor& view) { view.shape[0] = -3; }},
      {"null", [](DLTensor& view) { view.shape = nullptr; }},
      {"null", [](DLTensor& view) { view.data = nullptr; }}};
  for (const auto& [words, spoil] : faults) {
    Foreign foreign;
    spoil(foreign.view);
    check_error([&] { from_dlpack(&foreign.managed); }, {"from_dlpack", words});
    CHECK(foreign.deletions == 1);
  }
  check_error([] { from_dlpack(nullptr); }, {"from_dlpack", "null"});
}

}  // namespace
}  // namespace weft::test
