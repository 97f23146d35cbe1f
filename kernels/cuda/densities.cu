// A thread per row and state: a warp reads one row's values together, and neighbouring states' coefficients.
// The common cases come first in register tiles: diagonal Gaussians, and the moments of single features.
#include <cmath>
#include <utility>

#include "kernels/cuda/densities.cuh"
#include "kernels/cuda/piece.cuh"
#include "kernels/cuda/rules.cuh"
#include "kernels/cuda/sums.cuh"
#include "kernels/cuda/team.cuh"

namespace latens::kernels::gpu {
namespace {

using View = DeviceDensity::View;

constexpr double kImpossible = -kInfinity<double>;

// One state's mixture component.
class Component {
 public:
  __device__ Component(const View& model, int state, int m) : model_(&model), state_(state), m_(m) {}

  __device__ double mean(int d) const { return at(model_->means, model_->features, d); }

  // With the mixture weight, but for counts without what log_common() has.
  __device__ double log_density(ValueRow x) const {
    if (model_->density == Density::full_gaussian) return log_full_gaussian(x);
    const double total = model_->density == Density::multinomial ? x.total(model_->features) : 1;
    double sum = at(model_->log_weights, 1, 0);
    for (int d = 0; d < model_->features; ++d) {
      if (!std::isnan(x[d])) sum += term(d, x[d], total);
    }
    return sum;
  }

 private:
  __device__ double at(const double* table, std::size_t rows, std::size_t row) const {
    return row_of(table, m_ * rows + row, model_->stride)[state_];
  }

  __device__ double term(int d, double x, double total) const {
    if (model_->density == Density::bernoulli)
      return at(x == 1 ? model_->slopes : model_->offsets, model_->features, d);
    if (model_->density != Density::diagonal_gaussian) return -poisson_deviance(x, total * mean(d));
    const double deviation = x - mean(d);
    return at(model_->offsets, model_->features, d) +
           at(model_->slopes, model_->features, d) * deviation * deviation;
  }

  __device__ double log_full_gaussian(ValueRow x) const {
    const std::size_t rows = triangle(model_->features);
    double squares = 0;
    for (int i = 0; i < model_->features; ++i) {
      double white = 0;
      for (int j = 0; j <= i; ++j) white += at(model_->slopes, rows, triangle(i) + j) * (x[j] - mean(j));
      squares += white * white;
    }
    return at(model_->constants, 1, 0) - squares / 2;
  }

  const View* model_;
  int state_;
  int m_;
};

// Whether the density has anything to say about the row.
__device__ bool is_scored(const View& model, ValueRow x) {
  const bool needs_all = model.density == Density::full_gaussian;
  for (int d = 0; d < model.features; ++d) {
    if (std::isnan(x[d]) == needs_all) return !needs_all;
  }
  return needs_all;
}

__host__ __device__ bool is_tiled(const View& model) {
  return model.density == Density::diagonal_gaussian && model.stride % 4 == 0;
}

// A thread takes four rows in four states. `logs` is mixtures x rows x stride, and gets NaN where a value is
// missing.
template <class Value>
__global__ void __launch_bounds__(kBlock, 1)
    gaussian_kernel(const View model, const WaveView wave, const Value* values, double* logs) {
  constexpr int kRows = 4;
  using Values = Piece<double, 4>;
  const int across = model.mixtures * model.stride / 4;
  const auto first = static_cast<std::int64_t>(rank_in_grid() / across * kRows);
  if (first >= wave.rows) return;
  const auto component = static_cast<int>(rank_in_grid() % across) * 4;
  const int m = component / model.stride;
  const int state = component % model.stride;

  const Value* rows[kRows];
  Values sums[kRows];
#pragma unroll
  for (int r = 0; r < kRows; ++r) {
    rows[r] = row_of(values, wave.tokens[Smaller{}(first + r, std::int64_t{wave.rows - 1})], model.features);
    sums[r] = Values::load(model.constants + component);
  }
  const double* means = row_of(model.means, m * model.features, model.stride) + state;
  const double* slopes = row_of(model.slopes, m * model.features, model.stride) + state;
#pragma unroll 4
  for (int d = 0; d < model.features; ++d, means += model.stride, slopes += model.stride) {
    const Values mean = Values::load(means);
    const Values slope = Values::load(slopes);
#pragma unroll
    for (int r = 0; r < kRows; ++r) {
      const double x = rows[r][d];
#pragma unroll
      for (int i = 0; i < 4; ++i) sums[r].at[i] += slope.at[i] * (x - mean.at[i]) * (x - mean.at[i]);
    }
  }
#pragma unroll
  for (int r = 0; r < kRows; ++r) {
    if (first + r < wave.rows)
      sums[r].store(row_of(logs, std::int64_t{m} * wave.rows + first + r, model.stride) + state);
  }
}

// Must come before log_mixture(), on the same array.
void score_tiles(const Stream& stream, const View& model, const WaveView& wave, double* logs) {
  if (!is_tiled(model)) return;
  const Grid grid{ceil_div<std::size_t>(wave.rows, 4) * model.mixtures * model.stride / 4};
  if (wave.values.floats) {
    launch(stream, grid, gaussian_kernel<float>, model, wave, wave.values.floats, logs);
  } else {
    launch(stream, grid, gaussian_kernel<double>, model, wave, wave.values.doubles, logs);
  }
}

// The part of a row's log-density that is the same in every state; this thread's share of it.
__device__ double log_common(const Team& team, const View& model, ValueRow x) {
  if (model.density != Density::poisson && model.density != Density::multinomial) return 0;
  double sum = 0;
  for (int d = team.rank(); d < model.features; d += team.size()) {
    if (!std::isnan(x[d])) sum += log_poisson_peak(x[d]);
  }
  if (model.density == Density::multinomial && team.leads() && !std::isnan(x[0]))
    sum -= log_poisson_peak(x.total(model.features));
  return sum;
}

// Writes the components' log-densities `spacing` apart, and returns ln of their sum.
__device__ double log_mixture(const View& model, int state, ValueRow x, double* terms, std::size_t spacing) {
  double largest = kImpossible;
  for (int m = 0; m < model.mixtures; ++m) {
    if (!is_tiled(model) || std::isnan(terms[m * spacing]))
      terms[m * spacing] = Component(model, state, m).log_density(x);
    largest = Larger{}(largest, terms[m * spacing]);
  }
  if (largest < kLogImpossible) return kImpossible;
  if (model.mixtures == 1) return largest;
  double sum = 0;
  for (int m = 0; m < model.mixtures; ++m) sum += std::exp(terms[m * spacing] - largest);
  return largest + std::log(sum);
}

// A state's whole log-likelihood, which also ends up in its cell of the first rows x stride entries of
// `logs`. The rest of those is scratch for mixtures.
__device__ double score_cell(const View& model, const WaveView& wave, const double* log_weights, int row,
                             int state, double* logs) {
  const ValueRow x = wave.values_of(row);
  double* cell = row_of(logs, row, model.stride) + state;
  double log = 0;
  if (model.density == Density::supplied) {
    log = std::isnan(x[state]) ? 0 : x[state];
  } else if (is_scored(model, x)) {
    log = log_mixture(model, state, x, cell, static_cast<std::size_t>(wave.rows) * model.stride);
  }
  if (wave.symbols) log += row_of(log_weights, wave.symbols[row], model.stride)[state];
  if (!is_tiled(model) || *cell != log) *cell = log;  // A tile has most often left just that.
  return log;
}

template <class Real>
__device__ Real table_entry(double shifted, bool logarithmic) {
  if (logarithmic) return static_cast<Real>(shifted);
  // As in Guard::narrow, nothing but -inf becomes zero.
  return shifted == kImpossible
             ? 0
             : Larger{}(std::exp(static_cast<Real>(shifted)), Real{Guard<Real>::kSmallestNormal});
}

template <class Real>
void fill_rows(const Stream& stream, const View& model, const WaveView& wave, const double* log_weights,
               double* logs, bool logarithmic, Real* table, double* shifts) {
  score_tiles(stream, model, wave, logs);
  const int threads = std::min(kWarp, is_tiled(model) ? model.stride / 4 : model.stride);
  for_each_team(stream, wave.rows, threads, [=] __device__(const Team& team, int row) {
    const double* from = row_of(logs, row, model.stride);
    double largest = kImpossible;
    for (int j = team.rank(); j < model.states; j += team.size())
      largest = Larger{}(largest, score_cell(model, wave, log_weights, row, j, logs));
    const double scale = MaxPlus<double>::scale(team.reduce(largest, Larger{}));
    for (int j = team.rank(); j < model.stride; j += team.size()) {
      row_of(table, row, model.stride)[j] =
          table_entry<Real>(j < model.states ? from[j] + scale : kImpossible, logarithmic);
    }
    const double common = team.reduce(log_common(team, model, wave.values_of(row)), Add{});
    if (team.leads()) shifts[row] = common - scale;
  });
}

void sum_by_lane(const Stream& stream, const WaveView& wave, const double* per_row, double* per_lane) {
  for_each(stream, wave.lanes, [=] __device__(std::size_t lane) {
    CompensatedSum sum;
    for (int step = 0; step < wave.lengths[lane]; ++step)
      sum.add(per_row[wave.row(step, static_cast<int>(lane))]);
    per_lane[lane] = sum.value();
  });
}

// `shares` is mixtures x rows x stride: each component's posterior, or 0 where the density left the row out.
template <class Real>
void share_among_components(const Stream& stream, const View& model, const WaveView& wave,
                            const Real* posteriors, const Real* emissions, double* shares) {
  const std::size_t spacing = static_cast<std::size_t>(wave.rows) * model.stride;
  if (model.mixtures > 1) score_tiles(stream, model, wave, shares);
  for_each_cell(stream, wave.rows, model.stride, [=] __device__(std::size_t row, int state) {
    const ValueRow x = wave.values_of(row);
    double* cell = row_of(shares, row, model.stride) + state;
    const Real given = row_of(posteriors, row, model.stride)[state];
    const bool weighs =
        !emissions || Guard<Real>::weighs_in_moments(row_of(emissions, row, model.stride)[state], given);
    const double posterior = state < model.states && weighs && is_scored(model, x) ? given : 0;
    const bool mixed = model.mixtures > 1 && posterior > 0;
    const double total = mixed ? log_mixture(model, state, x, cell, spacing) : 0;
    for (int m = 0; m < model.mixtures; ++m)
      cell[m * spacing] = mixed ? posterior * std::exp(cell[m * spacing] - total) : posterior;
  });
}

// Sums over every `slices`-th row, for one feature of kWidth components; for the feature after the last,
// their weights.
template <int kWidth>
__device__ void sum_feature(const View& model, const MomentRows& rows, const WaveView& wave,
                            const double* shares, std::size_t slice, std::size_t slices, int d,
                            const double* centres, double* moments) {
  using Values = Piece<double, kWidth>;
  const bool is_feature = d < model.features;
  const Values centre = is_feature ? Values::load(row_of(centres, d, model.stride)) : Values{};
  Values observed = {};
  Values first = {};
  Values second = {};
#pragma unroll 2
  for (std::size_t row = slice; std::cmp_less(row, wave.rows); row += slices) {
    const Values weights = Values::load(row_of(shares, row, model.stride));
    const double x = is_feature ? wave.values_of(row)[d] : 0;
    if (std::isnan(x)) continue;
#pragma unroll
    for (int i = 0; i < kWidth; ++i) {
      const double deviation = weights.at[i] > 0 ? x - centre.at[i] : 0;  // It may be infinite.
      observed.at[i] += weights.at[i];
      first.at[i] += weights.at[i] * deviation;
      second.at[i] += weights.at[i] * deviation * deviation;
    }
  }
  observed.store(row_of(moments, is_feature ? MomentRows::observed + d : MomentRows::weight, model.stride));
  if (is_feature) first.store(row_of(moments, rows.first + d, model.stride));
  if (is_feature && model.density == Density::diagonal_gaussian)
    second.store(row_of(moments, rows.second + d, model.stride));
}

// The same for the product of the deviations of two features, in a full Gaussian.
template <int kWidth>
__device__ void sum_pair(const View& model, const MomentRows& rows, const WaveView& wave,
                         const double* shares, std::size_t slice, std::size_t slices, int pair,
                         const double* centres, double* moments) {
  using Values = Piece<double, kWidth>;
  int d = 0;
  while (std::cmp_less_equal(triangle(d + 1), pair)) ++d;
  const auto other = static_cast<int>(pair - triangle(d));
  const Values centre = Values::load(row_of(centres, d, model.stride));
  const Values other_centre = Values::load(row_of(centres, other, model.stride));
  Values sums = {};
  for (std::size_t row = slice; std::cmp_less(row, wave.rows); row += slices) {
    const Values weights = Values::load(row_of(shares, row, model.stride));
    const ValueRow values = wave.values_of(row);
    const double x = values[d];
    const double y = values[other];
#pragma unroll
    for (int i = 0; i < kWidth; ++i) {
      if (weights.at[i] > 0) sums.at[i] += weights.at[i] * (x - centre.at[i]) * (y - other_centre.at[i]);
    }
  }
  sums.store(row_of(moments, rows.second + pair, model.stride));
}

// A thread per slice of the rows, piece of the components, and feature or pair of features.
template <int kWidth>
void add_moments(const Stream& stream, const View& model, const MomentRows& rows, const WaveView& wave,
                 const double* shares, const Buffer<double>& moments) {
  const int pieces = model.stride / kWidth;
  const int tasks =
      model.features + 1 +
      (model.density == Density::full_gaussian ? static_cast<int>(triangle(model.features)) : 0);
  const int threads = model.mixtures * tasks * pieces;
  const auto entries = static_cast<int>(moments.size());
  const std::size_t slices = choose_slices(stream, wave.rows, threads, entries);
  const Buffer<double> buffer(stream, slices * entries);
  double* partials = buffer.data();
  for_each_cell(stream, slices, threads, [=] __device__(std::size_t slice, int thread) {
    const int state = thread % pieces * kWidth;
    const int task = thread / pieces % tasks;
    const auto m = static_cast<std::size_t>(thread / pieces / tasks);
    const double* weights = row_of(shares, m * wave.rows, model.stride) + state;
    const double* centres = row_of(model.centres, m * model.features, model.stride) + state;
    double* out = row_of(row_of(partials, slice, entries), m * rows.count, model.stride) + state;
    if (task <= model.features) {
      sum_feature<kWidth>(model, rows, wave, weights, slice, slices, task, centres, out);
    } else {
      sum_pair<kWidth>(model, rows, wave, weights, slice, slices, task - model.features - 1, centres, out);
    }
  });
  add_slices(stream, partials, slices, entries, moments.data());
}

}  // namespace

DeviceDensity::DeviceDensity(const Stream& stream, HmmShape shape, int stride, Components components)
    : shape_(shape), stride_(stride), components_(std::move(components)) {
  if (!shape.has_components()) return;
  const DensityCoefficients coefficients = density_coefficients(shape, components_, stride);
  log_weights_ = Buffer<double>(stream, coefficients.log_weights);
  constants_ = Buffer<double>(stream, coefficients.constants);
  means_ = Buffer<double>(stream, coefficients.means);
  centres_ = Buffer<double>(stream, coefficients.centres);
  slopes_ = Buffer<double>(stream, coefficients.slopes);
  offsets_ = Buffer<double>(stream, coefficients.offsets);
  moments_ = Buffer<double>::zeros(stream, shape.mixtures * MomentRows(shape).count * stride);
}

View DeviceDensity::view() const {
  return {shape_.density,
          static_cast<int>(shape_.states),
          stride_,
          static_cast<int>(shape_.features),
          static_cast<int>(shape_.mixtures),
          log_weights_.data(),
          constants_.data(),
          means_.data(),
          centres_.data(),
          slopes_.data(),
          offsets_.data()};
}

template <class Real>
EmissionRows<Real> DeviceDensity::emit(const Stream& stream, const WaveView& wave, const double* log_weights,
                                       bool logarithmic) const {
  const std::size_t cells = static_cast<std::size_t>(wave.rows) * stride_;
  EmissionRows<Real> emitted{Buffer<Real>(stream, cells), Buffer<double>(stream, wave.lanes)};
  const Buffer<double> logs(stream, shape_.mixtures * cells);
  const Buffer<double> shifts(stream, wave.rows);
  fill_rows(stream, view(), wave, log_weights, logs.data(), logarithmic, emitted.rows.data(), shifts.data());
  sum_by_lane(stream, wave, shifts.data(), emitted.log_factors.data());
  return emitted;
}

template <class Real>
void DeviceDensity::count(const Stream& stream, const WaveView& wave, const Real* posteriors,
                          const Real* emissions) {
  if (!shape_.has_components()) return;
  const Buffer<double> shares(stream, shape_.mixtures * wave.rows * stride_);
  share_among_components(stream, view(), wave, posteriors, emissions, shares.data());
  (stride_ == 2 ? add_moments<2> : add_moments<4>)(stream, view(), MomentRows(shape_), wave, shares.data(),
                                                   moments_);
}

Components DeviceDensity::download_moments() const {
  return shape_.has_components() ? unpack_moments(shape_, moments_.download().data(), stride_) : Components();
}

template EmissionRows<float> DeviceDensity::emit(const Stream&, const WaveView&, const double*, bool) const;
template EmissionRows<double> DeviceDensity::emit(const Stream&, const WaveView&, const double*, bool) const;
template void DeviceDensity::count(const Stream&, const WaveView&, const float*, const float*);
template void DeviceDensity::count(const Stream&, const WaveView&, const double*, const double*);

}  // namespace latens::kernels::gpu
