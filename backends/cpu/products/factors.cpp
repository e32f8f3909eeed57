#include "backends/cpu/products/factors.hpp"

#include "backends/cpu/products/loops.hpp"
#include "backends/cpu/tasks/partition.hpp"

namespace weft::cpu {

using std::int64_t;

int64_t batch_offset(int64_t matrix, const Shape& batch, const Shape& strides) {
  int64_t offset = 0;
  for (int axis = detail::rank_of(batch) - 1; axis >= 0; --axis) {
    offset += matrix % batch[axis] * strides[axis];
    matrix /= batch[axis];
  }
  return offset;
}

int64_t start_of(const plan::Address& start, std::span<const plan::Word> arguments) {
  int64_t offset = start.constant;
  for (const auto& [argument, scale] : start.arguments) offset += arguments[argument] * scale;
  return offset;
}

template <class T>
Factors<T>::Factors(const plan::MatmulRequest& request, std::span<const plan::Word> arguments)
    : request_(request), starts_{start_of(request.starts[0], arguments), start_of(request.starts[1], arguments)} {
  // Fewer rows read the matrix as fast where it lies, and a smaller one is packed faster than it is looked up.
  constexpr int64_t fewest_rows = 4, fewest_elements = 4096;
  const int64_t m = request.m, n = request.n, k = request.k;
  const bool has_weight = request.has_weight && n >= product_loops_of<T>().lanes && n * k >= fewest_elements;
  panels_.layout = PanelLayout::of<T>(k, n, request.rounds && is_worth_rounding(m, n, k, has_weight));
  wants_panels_ = has_weight && (m >= fewest_rows || panels_.layout.rounds);
}

template <class T>
MatrixView<T> Factors<T>::view(int factor, int64_t matrix, int64_t row, int64_t column) const {
  const Shape& strides = factor == 0 ? request_.a_strides : request_.b_strides;
  const int64_t offset = starts_[factor] + batch_offset(matrix, request_.batch, strides) + row * strides[-2] +
                         column * strides[-1] - sources_[factor].first_byte / int64_t{sizeof(T)};
  return {static_cast<const T*>(sources_[factor].data) + offset, strides[-2], strides[-1]};
}

template <class T>
void Factors<T>::pack_in_parallel(void* room) const {
  parallel_for(layout().panels(), cycles_of(layout().k * layout().width, element_cycles), [&](Interval own) {
    for (int64_t panel = own.first; panel < own.last; ++panel)
      layout().pack(view(1, 0, 0, 0), panel, static_cast<T*>(room));
  });
}

template <class T>
void Factors<T>::find_panels(plan::Buffer& b) {
  owner_ = b.laid_out(
      {detail::LayoutKey::Reader::product,
       {starts_[1], request_.b_strides[-2], request_.b_strides[-1], layout().k, layout().n, layout().rounds}},
      layout().size() * int64_t{sizeof(T)}, [&](void* room) { pack_in_parallel(room); });
  panels_.data = static_cast<const T*>(owner_.get());
}

template <class T>
void Factors<T>::share_panels(plan::Buffer& b) {
  const bool is_a_panel = request_.b_strides[-1] == 1 && request_.b_strides[-2] <= layout().width && !layout().rounds;
  if (is_a_panel || layout().n < product_loops_of<T>().lanes) return;
  if (wants_panels_) find_panels(b);
  if (panels_.data != nullptr) return;
  const plan::BufferPtr room = detail::make_buffer(layout().size() * int64_t{sizeof(T)});
  pack_in_parallel(room->host());
  panels_.data = room->as<T>();
  owner_ = room;
}

template <class T>
void Factors<T>::pack_into(int64_t matrix, T* room) {
  for (int64_t panel = 0; panel < layout().panels(); ++panel) layout().pack(view(1, matrix, 0, 0), panel, room);
  panels_.data = room;
}

template <class T>
Gemm<T> Factors<T>::part(int64_t matrix, Interval rows, Interval columns, Interval terms) const {
  return {.m = length(rows),
          .n = length(columns),
          .k = length(terms),
          .a = view(0, matrix, rows.first, terms.first),
          .b = view(1, matrix, terms.first, columns.first),
          .c = nullptr,
          .c_row = request_.n,
          .rounds = layout().rounds,
          .panels = {panels_.data, layout(), terms.first, columns.first}};
}

template class Factors<float>;
template class Factors<double>;

}  // namespace weft::cpu
