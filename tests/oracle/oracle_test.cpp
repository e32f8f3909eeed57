#include "oracle/runner/check.hpp"
#include "support/catch.hpp"

namespace weft::test {
namespace {

void check_every_case(Backend backend, Impl impl) {
  const BackendScope use(backend);
  for (const cases::Case& row : oracle_cases()) {
    for (const DType dtype : {DType::f64, DType::f32}) check_case(row, dtype, impl);
  }
}

TEST_CASE("every case, fused on cpu") { check_every_case(Backend::cpu, Impl::fused); }
TEST_CASE("every case, composed on cpu") { check_every_case(Backend::cpu, Impl::composed); }
TEST_CASE("every case, composed on reference") { check_every_case(Backend::reference, Impl::composed); }

TEST_CASE("no row of the shipped tables is dropped") {
  CHECK(cases::read_cases(WEFT_TEST_DATA "/oracle/pytorch").size() == 386);
  CHECK(cases::read_cases(WEFT_TEST_DATA "/oracle/tensorflow").size() == 61);
  CHECK(cases::read_cases(WEFT_TEST_DATA "/oracle/ops").size() == 138);
  CHECK(cases::read_cases(WEFT_TEST_DATA "/oracle/warping").size() == 37);
  CHECK(cases::read_cases(WEFT_TEST_DATA "/oracle/science").size() == 43);
}

}  // namespace
}  // namespace weft::test
