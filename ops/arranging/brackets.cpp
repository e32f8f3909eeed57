// x[...] and index_put. The slices make a window. Index tensors then pick from its axes, which are merged into one.
#include <weft/arrange.hpp>
#include <weft/creation.hpp>
#include <weft/indexing.hpp>
#include <weft/reduction.hpp>

#include "ops/primitives.hpp"

namespace weft {

using namespace detail;

namespace {

std::string outside_axis(std::int64_t index, std::int64_t size) {
  return fmt::format("expected an index from {} to {}, got {}", -size, size - 1, index);
}
constexpr IndexCheck bracket_check = {"operator[]", outside_axis}, put_check = {"index_put", outside_axis};

}  // namespace

class detail::Selection {
 public:
  Selection(const IndexCheck& check, const Tensor& x, std::span<const TensorIndex> indices)
      : check_(check), op_(check.op), x_(x), shape_(type_of(op_, x).shape) {
    int taken = 0, ellipses = 0;
    bool has_tensors = false;
    for (const TensorIndex& index : indices) {
      const bool is_tensor = !index.position_ && !index.slice_ && !index.marker_;
      has_tensors |= is_tensor;
      ellipses += index.marker_ == ellipsis ? 1 : 0;
      taken += is_tensor && type_of(op_, index.tensor_).dtype == DType::boolean ? index.tensor_.rank()
               : index.marker_                                                  ? 0
                                                                                : 1;
    }
    if (ellipses > 1) fail(op_, "expected at most one ellipsis, got {}", ellipses);
    if (taken > x.rank())
      fail(op_, "expected no more indices than shape {} has axes, got {}; a list of positions is an integer tensor",
           shape_, taken);
    for (const TensorIndex& index : indices) {
      // Beside index tensors, a position counts as one too.
      const bool is_picking = has_tensors && !index.slice_ && !index.marker_;
      if (is_picking) picked_at_ = picked_at_ < 0 ? std::ssize(kept_) : has_gap_ ? 0 : picked_at_;
      has_gap_ |= !is_picking && picked_at_ >= 0;
      add(index, x.rank() - taken);
    }
    while (axis() < x.rank()) add(Slice());
    result_ = kept_;
    if (picked_at_ >= 0) result_.insert(result_.begin() + picked_at_, picks_.begin(), picks_.end());
    if (result_.size() > 8) fail(op_, "expected a result of at most 8 axes, got {}", result_.size());
    check_shape(op_, result_);
  }

  Tensor read() const { return distinct_from(x_, picked_from(flipped(window(x_, start_, step_, count_)))); }

  Tensor replaced(const Tensor& given) const {
    Shape own = type_of(op_, given).shape;
    while (own.size() > result_.size() && own[0] == 1) own = part(own, 1);
    check_broadcasts_to(op_, "a value", own, result_);
    const Tensor values = broadcast_to(reshaped(as_dtype(given, x_.dtype()), own), result_);
    if (values.numel() == 0) return distinct_from(x_, x_);
    const Tensor whole = picked_at_ < 0 ? reshaped(values, count_) : scattered(values);
    return place(x_, flipped(whole), start_, step_, false);
  }

 private:
  int axis() const { return std::ssize(start_); }

  void add(const TensorIndex& index, int spare_axes) {
    if (index.marker_ == new_axis) {
      kept_.push_back(1);
    } else if (index.marker_) {
      for (int i = 0; i < spare_axes; ++i) add(Slice());
    } else if (index.slice_) {
      add(*index.slice_);
    } else if (index.position_) {
      const std::int64_t size = shape_[axis()], position = *index.position_;
      if (position < -size || position >= size) fail(op_, "{} on axis {}", outside_axis(position, size), axis());
      add_window(position < 0 ? position + size : position, 1, 1);
    } else if (index.tensor_.dtype() == DType::boolean) {
      add_mask(index.tensor_);
    } else {
      if (is_floating(index.tensor_.dtype()))
        fail(op_, "expected integers or booleans as an index, got {}", index.tensor_.dtype());
      const std::int64_t size = shape_[axis()];
      const Tensor list = flatten(as_dtype(index.tensor_, DType::i64));
      if (size == 0 && list.numel() > 0) fail(op_, "expected positions to pick from, got an empty axis {}", axis());
      // Taking them from a count checks them, and resolves the negative ones.
      add_picks(reshaped(take(arange(size), 0, list, &check_), index.tensor_.shape()), 1);
    }
  }

  void add_window(std::int64_t start, std::int64_t step, std::int64_t count) {
    start_.push_back(count > 0 ? start : 0);
    step_.push_back(count > 1 ? step : 1);
    count_.push_back(count);
  }

  void add(const Slice& slice) {
    if (slice.step == 0) fail(op_, "expected a step other than 0, got 0");
    const std::int64_t size = shape_[axis()], step = std::clamp(slice.step, -size - 1, size + 1),
                       low = step < 0 ? -1 : 0, high = low + size;
    const auto bound = [&](std::optional<std::int64_t> given, std::int64_t usual) {
      return given ? std::clamp(*given < 0 ? *given + size : *given, low, high) : usual;
    };
    const std::int64_t start = bound(slice.start, step < 0 ? high : low),
                       stop = bound(slice.stop, step < 0 ? low : high);
    const std::int64_t count =
        divide_up(std::max<std::int64_t>(step < 0 ? start - stop : stop - start, 0), std::abs(step));
    if (step < 0) backwards_.push_back(axis());
    add_window(step < 0 ? start + (count - 1) * step : start, std::abs(step), count);
    kept_.push_back(count);
  }

  void add_mask(const Tensor& mask) {
    if (const Shape covered = part(shape_, axis(), axis() + mask.rank()); mask.shape() != covered)
      fail(op_, "expected a mask of shape {}, got {}", covered, mask.shape());
    const std::span<const bool> flags = mask.data<bool>();
    std::vector<std::int64_t> places;
    for (std::int64_t i = 0; i < std::ssize(flags); ++i) {
      if (flags[i]) places.push_back(i);
    }
    add_picks(from_data(places, places.size()), mask.rank());
  }

  /// `places` count through the next few axes.
  void add_picks(const Tensor& places, int axes) {
    picks_ = broadcast_shapes(op_, picks_, places.shape());
    places_ = holds_value(places_) ? places_ * numel(part(shape_, axis(), axis() + axes)) + places : places;
    for (int i = 0; i < axes; ++i) {
      picked_axes_.push_back(axis());
      add_window(0, 1, shape_[axis()]);
    }
  }

  Tensor flipped(const Tensor& x) const { return backwards_.empty() ? x : flip(x, backwards_); }

  /// The window's axes, with the picked ones first.
  Axes order() const {
    std::vector<std::int64_t> axes = picked_axes_;
    for (std::int64_t axis = 0; axis < std::ssize(count_); ++axis) {
      if (std::ranges::count(picked_axes_, axis) == 0) axes.push_back(axis);
    }
    return axes;
  }
  Tensor as_rows(const Tensor& view) const {
    const Tensor ordered = permute(view, order());
    return reshaped(ordered, {numel(part(ordered.shape(), 0, std::ssize(picked_axes_))), numel(kept_)});
  }
  /// The kept axes before and after the picks, each merged.
  std::array<std::int64_t, 2> around_picks() const {
    return {numel(part(kept_, 0, picked_at_)), numel(part(kept_, picked_at_))};
  }

  Tensor picked_from(const Tensor& view) const {
    if (picked_at_ < 0) return reshaped(view, result_);
    const auto [before, after] = around_picks();
    const Tensor rows =
        take(as_rows(view), 0, broadcast_to(reshaped(places_, {numel(picks_), 1}), {numel(picks_), before * after}));
    return reshaped(transpose(reshaped(rows, {numel(picks_), before, after}), 0, 1), result_);
  }

  /// The window, with the values at the picks.
  Tensor scattered(const Tensor& values) const {
    const auto [before, after] = around_picks();
    const std::int64_t count = numel(picks_);
    const Tensor view = flipped(window(x_, start_, step_, count_)), rows = as_rows(view);
    const Tensor given = reshaped(transpose(reshaped(values, {before, count, after}), 0, 1), {count, before * after});
    // The sort is stable, so the last value for a place ends its run.
    const Tensor places = flatten(places_), by_place = argsort(places), sorted = take(places, 0, by_place);
    const Tensor is_last = not_equal(sorted, pad(slice(sorted, 0, 1), 0, 1, Padding::zeros, -1));
    const Tensor sources =
        unsqueeze(add_at(zeros(rows.size(0), DType::i64), 0, sorted, where(is_last, by_place + 1, 0)), 1);
    const Tensor mixed = where(sources > 0, take(given, 0, broadcast_to(maximum(sources - 1, 0), rows.shape())), rows);
    const Axes axes = order();
    std::vector<std::int64_t> back(axes.size());
    for (int i = 0; i < rank_of(axes); ++i) back[axes[i]] = i;
    return permute(reshaped(mixed, permute(view, axes).shape()), back);
  }

  const IndexCheck& check_;
  std::string_view op_;
  const Tensor& x_;
  Shape shape_, picks_;
  std::vector<std::int64_t> start_, step_, count_, backwards_;  // Of the window.
  std::vector<std::int64_t> picked_axes_, kept_, result_;
  Tensor places_;
  int picked_at_ = -1;  // Among the kept axes.
  bool has_gap_ = false;
};

Tensor Tensor::operator[](std::span<const TensorIndex> indices) const {
  const OpScope scope("operator[]");
  return Selection(bracket_check, *this, indices).read();
}
Tensor Tensor::operator[](std::initializer_list<TensorIndex> indices) const { return (*this)[std::span(indices)]; }
Tensor Tensor::operator[](const TensorIndex& index) const { return (*this)[std::span(&index, 1)]; }

Tensor index_put(const Tensor& x, const std::vector<TensorIndex>& indices, const Tensor& values) {
  const OpScope scope("index_put");
  return Selection(put_check, x, indices).replaced(values);
}
Tensor index_put(const Tensor& x, const std::vector<TensorIndex>& indices, PlainNumber value) {
  return index_put(x, indices, full({}, value, type_of("index_put", x).dtype));
}

}  // namespace weft
