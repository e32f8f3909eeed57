// Bad calls throw at the call, naming the op.
#include <cmath>
#include <string>
#include <utility>
#include <vector>

#include "checks.hpp"

using namespace weft;
using namespace weft::test;

namespace {

constexpr std::int64_t huge = std::int64_t{1} << 40;
Tensor image() { return zeros({1, 4, 5, 6}); }

}  // namespace

TEST_CASE("every window op refuses what is not an image") {
  const std::vector<std::pair<std::string, std::function<void(const Tensor&)>>> ops = {
      {"resize:", [](const Tensor& x) { resize(x, 2); }},
      {"resize_flow:", [](const Tensor& x) { resize_flow(x, 2); }},
      {"extract_patches:", [](const Tensor& x) { extract_patches(x, 1); }},
      {"fold:", [](const Tensor& x) { fold(x, 2, 1); }},
      {"conv:", [](const Tensor& x) { conv(x, zeros({1, 1, 1})); }},
      {"max_pool:", [](const Tensor& x) { max_pool(x, 1); }},
      {"avg_pool:", [](const Tensor& x) { avg_pool(x, 1); }},
      {"box_filter:", [](const Tensor& x) { box_filter(x, 1); }},
      {"gaussian_blur:", [](const Tensor& x) { gaussian_blur(x, 1); }},
  };
  for (const auto& op : ops) {
    check_error([&] { op.second(Tensor()); }, {op.first});
    check_error([&] { op.second(zeros({2, 3})); }, {op.first, "1 to 3 spatial axes", "[2, 3]"});
    check_error([&] { op.second(zeros({1, 1, 1, 1, 1, 1})); }, {op.first, "1 to 3 spatial axes"});
    check_error([&] { op.second(zeros({1, 1, 0})); }, {op.first, "empty spatial axis"});
  }
}

TEST_CASE("resize refuses bad sizes and options") {
  check_error([] { resize(image(), 3); }, {"resize:", "2 spatial axes", "[3]"});
  check_error([] { resize(image(), {3, 0}); }, {"resize:", "positive", "[3, 0]"});
  check_error([] { resize(image(), {-1, 3}); }, {"resize:", "positive"});
  check_error([] { resize(image(), {huge, huge}); }, {"resize:"});
  check_error([] { resize(image(), {3, 3}, {.mode = static_cast<Mode>(9)}); }, {"resize:", "mode", "9"});
  check_error([] { resize(image(), {3, 3}, {.align = static_cast<Align>(-1)}); }, {"resize:", "align", "-1"});
  check_error([] { resize(image(), {3, 3}, {.layout = static_cast<Layout>(2)}); }, {"resize:", "layout"});
  check_error([] { resize(image(), {3, 3}, {.impl = static_cast<Impl>(9)}); }, {"resize:"});
  check_error([] { resize(image(), {3, 3}, {.mode = Mode::nearest, .antialias = true}); }, {"resize:", "nearest"});
  check_error([] { resize(image(), {3, 3}, {.align = Align::corners, .antialias = true}); }, {"resize:", "corners"});
  check_error([] { resize_flow(image(), {3, 3}); }, {"resize_flow:", "component", "[1, 4, 5, 6]"});
  check_error([] { resize_flow(zeros({1, 2, 3, 3}), 3); }, {"resize_flow:", "2 spatial axes"});
}

// AddressSanitizer's operator new ends the process where the usual one throws.
#if defined(__has_feature)
#if __has_feature(address_sanitizer)
#define WEFT_NEW_CANNOT_THROW
#endif
#endif
#if !defined(WEFT_NEW_CANNOT_THROW) && !defined(__SANITIZE_ADDRESS__)
TEST_CASE("a resize too large for memory is an error when evaluated") {
  const Impl impl = GENERATE(Impl::fused, Impl::composed);
  check_error([&] { eval({resize(image(), {1, huge << 10}, {.impl = impl})}); }, {"memory"});
}
#endif

TEST_CASE("extract_patches and fold refuse bad windows") {
  const auto refuses = [](const Shape& window, const PatchOptions& options, const std::string& word) {
    check_error([&] { extract_patches(image(), window, options); }, {"extract_patches:", word});
    check_error([&] { fold(image(), {5, 6}, window, options); }, {"fold:", word});
  };
  refuses({}, {}, "window");
  refuses({1, 1, 1}, {}, "[1, 1, 1]");
  refuses(0, {}, "window");
  refuses(6, {}, "fits");
  refuses(3, {.dilation = 3}, "fits");
  refuses(2, {.stride = 0}, "stride");
  refuses(2, {.dilation = {1, -1}}, "dilation");
  refuses(2, {.padding = -1}, "padding");
  refuses(2, {.padding = to_end}, "padding");
  refuses(2, {.padding = 1, .same = true}, "same");
  refuses(huge, {.dilation = huge, .same = true}, "window");
  refuses(1 << 30, {.same = true}, "elements");
  refuses(1, {.layout = static_cast<Layout>(7)}, "layout");
  check_error([] { fold(image(), {7, 8}, 3); }, {"fold:", "multiple", "9"});
  check_error([] { fold(image(), {6, 6}, 2); }, {"fold:", "[5, 5]", "[5, 6]"});
  check_error([] { fold(image(), 6, 2); }, {"fold:", "2 spatial axes"});
}

TEST_CASE("conv refuses weights that do not match") {
  check_error([] { conv(image(), Tensor()); }, {"conv:"});
  check_error([] { conv(image(), zeros({2, 4, 3})); }, {"conv:", "rank 4", "[2, 4, 3]"});
  check_error([] { conv(image(), zeros({2, 3, 3, 3})); }, {"conv:", "4 input channels"});
  check_error([] { conv(image(), zeros({2, 4, 0, 3})); }, {"conv:", "window"});
  check_error([] { conv(image(), zeros({2, 4, 6, 3})); }, {"conv:", "fits"});
  for (const int groups : {0, -1, 3, 4}) {
    check_error([&] { conv(image(), zeros({2, 1, 3, 3}), {.groups = groups}); }, {"conv:", "groups"});
  }
}

TEST_CASE("pools and blurs refuse bad windows") {
  check_error([] { max_pool(image(), 3, {.padding = 2}); }, {"max_pool:", "half the window"});
  check_error([] { avg_pool(image(), 3, {.padding = 2}); }, {"avg_pool:", "half the window"});
  check_error([] { max_pool(image(), 6); }, {"max_pool:", "fits"});
  check_error([] { avg_pool(image(), 2, {.stride = {1, 1, 1}}); }, {"avg_pool:", "stride"});
  for (const int window : {0, -3, 1 << 30})
    check_error([&] { box_filter(image(), window); }, {"box_filter:", "window"});
  for (const double sigma : {-1.0, 1e300, HUGE_VAL, std::nan("")}) {
    check_error([&] { gaussian_blur(image(), sigma); }, {"gaussian_blur:", "sigma"});
  }
  check_error([] { box_filter(image(), 3, static_cast<Padding>(4)); }, {"box_filter:", "padding"});
}
