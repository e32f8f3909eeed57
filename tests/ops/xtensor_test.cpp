#include <weft/xtensor.hpp>

#include "support/tensors.hpp"

namespace weft::test {
namespace {

TEST_CASE("xtensor_view shares a tensor's elements") {
  const weft::Tensor x = weft::reshape(weft::arange(6), {2, 3});
  const auto view = weft::xtensor_view<std::int64_t>(x);
  CHECK(&view(1, 0) == &x.data<std::int64_t>()[3]);
}

TEST_CASE("xtensor expressions come in, in any layout, and arrays go out") {
  const xt::xarray<double, xt::layout_type::column_major> array = {{1, 2, 3}, {4, 5, 6}};
  const Tensor x = from_xtensor(array * 2.0);
  check_close(x, tensor({2, 4, 6, 8, 10, 12}, {2, 3}, DType::f64));
  const xt::xarray<int> back = to_xtensor<int>(transpose(x));
  CHECK(back.shape()[0] == 3);
  CHECK(back(2, 1) == 12);
  check_close(from_xtensor(to_xtensor<bool>(x > 5)), x > 5);
  CHECK(to_xtensor<float>(sum(x))() == 42);
}

}  // namespace
}  // namespace weft::test
