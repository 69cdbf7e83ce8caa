// Quantizes KV cache pages to int8 and back. Int8Rows.java explains the format and the constants.
// Int8Coder.java does the same on the CPU.
#pragma once

#include "int8_levels.cuh"
#include "row_params.cuh"

namespace ulysses4j {

constexpr int kLargestCode = 127;
constexpr float kGrowth = 1.5f;

struct Grid {
  float center, step;

  __device__ float value_of(float code) const { return fmaf(step, code, center); }

  // If the step is 0, or the row's scale is 0 or NaN, the code is arbitrary and has no effect.
  __device__ float code_of(float value) const {
    return fmaxf(-kLargestCode, fminf(kLargestCode, rintf((value - center) / step)));
  }
};

// A span of int8 codes, for for_each_element.
struct Codes {
  char* data;

  __device__ bool takes_vectors() const { return is_aligned(data, kVector); }

  template <int kWidth>
  __device__ Bits<kWidth> load(int at) const {
    Bits<kWidth> bits = {};
    read<kWidth>(bits.items, data + at);
    return bits;
  }

  template <int kWidth>
  __device__ Values<kWidth> widen(const Bits<kWidth>& bits) const {
    Values<kWidth> codes;
#pragma unroll
    for (int i = 0; i < kWidth; ++i) codes[i] = static_cast<int8_t>(bits[i / 4] >> i % 4 * 8);
    return codes;
  }

  template <int kWidth>
  __device__ void store(int at, const Values<kWidth>& codes) const {
    Bits<kWidth> bits = {};
#pragma unroll
    for (int i = 0; i < kWidth; ++i) bits[i / 4] |= (__float2int_rn(codes[i]) & 0xffu) << i % 4 * 8;
    write<kWidth>(data + at, bits);
  }

  __device__ float get(int at) const { return widen(load<1>(at))[0]; }
};

// One head of one batch row of a page. The tensors are the plain values, the codes, the scales and
// the grids. A `token` counts from the page's start, and an `i` from its first new row.
class Int8Head {
 public:
  __device__ Int8Head(const RowParams& p, int batch, int head)
      : p_(p), batch_(batch), head_(head) {}

  // Writes the scales of the new rows. The whole block must call it. All teams compute the profiles
  // of a tile of new rows, and then warp 0 chooses their scales in order. It reads the page's
  // earlier rows only until it finds one of the new row's kind.
  __device__ void choose_scales() const {
    constexpr int kTile = 256;
    __shared__ Profile rows[kTile];
    Kinds kinds(p_.dim);
    int stored_read = 0;
    for (int first = 0; first < p_.tokens; first += kTile) {
      const int count = min(kTile, p_.tokens - first);
      for (int i = team_index(); i - team_index() < count; i += kTeams) {
        const Profile profile = profile_of<kTeamSize>(p_.dim, [&](auto add) {
          for_each_element(
              Team{kTeamSize}, i < count ? p_.dim : 0, [&](int, float x) { add(x); },
              in(plain(first + i)));
        });
        if (Team{kTeamSize}.rank() == 0) rows[i] = profile;
      }
      __syncthreads();
      for (int i = 0; i < count && warp() == 0; ++i) {
        const Profile row = rows[i];
        const int token = p_.earlier + first + i;
        float scale = row.rms;
        if (row.rms > 0) {
          while (stored_read < p_.earlier && !kinds.matching(row.peak)) learn(kinds, stored_read++);
          if (!kinds.matching(row.peak)) kinds.add_new(rows + i, count - i, token);
          scale = kinds.scale_of(row);
        }
        if (lane() == 0) store(scale_address(token), 0, Element::kBf16, scale);
      }
      __syncthreads();
    }
  }

  // Makes each channel's grid span the new rows. The whole block must call it.
  __device__ void fit_grids() const {
    for (int first = 0; first < p_.dim; first += kThreads) fit_grids(first);
    __syncthreads();
  }

  // A team writes a new row's codes, once the scales and the grids are written.
  __device__ void quantize(int i) const {
    const float scale = scale_of(p_.earlier + i);
    for_each_element(
        Team{kTeamSize}, p_.dim,
        [&](int, float& code, float x, float center, float step) {
          code = Grid{center, step}.code_of(x / scale);
        },
        out(codes(p_.earlier + i)), in(plain(i)), in(Floats(centers())), in(Floats(steps())));
  }

  // A team writes a row's plain values.
  __device__ void dequantize(int i) const {
    const float scale = scale_of(p_.earlier + i);
    for_each_element(
        Team{kTeamSize}, p_.dim,
        [&](int, float& x, float code, float center, float step) {
          x = scale * Grid{center, step}.value_of(code);
        },
        out(plain(i)), in(codes(p_.earlier + i)), in(Floats(centers())), in(Floats(steps())));
  }

 private:
  __device__ Floats plain(int i) const { return {p_.tensors[0].at(batch_, i, head_), p_.types[0]}; }
  __device__ Codes codes(int token) const { return {p_.tensors[1].at(batch_, token, head_)}; }
  __device__ char* scale_address(int token) const { return p_.tensors[2].at(batch_, token, head_); }
  __device__ float scale_of(int token) const {
    return load(scale_address(token), 0, Element::kBf16);
  }
  __device__ float* centers() const { return p_.tensors[3].at<float>(batch_, 0, head_); }
  __device__ float* steps() const { return p_.tensors[3].at<float>(batch_, 1, head_); }

  // Adds the kind of an earlier row, if it is new. A whole warp must call it.
  __device__ void learn(Kinds& kinds, int token) const {
    if (!(scale_of(token) > 0)) return;
    const Profile old = profile_of<kLanes>(p_.dim, [&](auto add) {
      for (int d = lane(); d < p_.dim; d += kLanes) {
        add(Grid{centers()[d], steps()[d]}.value_of(codes(token).get(d)));
      }
    });
    if (old.rms > 0 && !kinds.matching(old.peak)) kinds.add(old.peak, log2f(old.rms));
  }

  // Fits the grids of kThreads channels. The teams read rows into shared memory, where each thread
  // then reads one channel.
  __device__ void fit_grids(int first_channel) const {
    __shared__ __align__(16) float unscaled[kTeams][kThreads];
    const int d = threadIdx.x, channels = min(kThreads, p_.dim - first_channel);
    float low = INFINITY, high = -INFINITY;
    for (int first = 0; first < p_.tokens; first += kTeams) {
      if (const int i = first + team_index(); i < p_.tokens) {
        // fminf and fmaxf ignore a NaN, so a row without a positive scale has no effect.
        const float scale = scale_of(p_.earlier + i), divisor = scale > 0 ? scale : NAN;
        for_each_element(
            Team{kTeamSize}, channels, [&](int, float& to, float x) { to = x / divisor; },
            out(Floats(unscaled[team_index()])), in(plain(i).from(first_channel)));
      }
      __syncthreads();
      for (int i = 0; d < channels && i < min(kTeams, p_.tokens - first); ++i) {
        low = fminf(low, unscaled[i][d]);
        high = fmaxf(high, unscaled[i][d]);
      }
      __syncthreads();
    }
    if (d < channels) fit_grid(first_channel + d, low, high);
  }

  // Grows one channel's grid if it does not span low to high, and requantizes its earlier codes.
  __device__ void fit_grid(int d, float low, float high) const {
    const Grid old = p_.earlier > 0 ? Grid{centers()[d], steps()[d]} : Grid{0, 0};
    Grid grid = old;
    if (low < old.value_of(-kLargestCode) || high > old.value_of(kLargestCode)) {
      auto earlier_value = [&](int token) { return old.value_of(codes(token).get(d)); };
      for (int token = 0; token < p_.earlier; ++token) {
        const float x = scale_of(token) > 0 ? earlier_value(token) : NAN;
        low = fminf(low, x);
        high = fmaxf(high, x);
      }
      grid = {(low + high) / 2, fmaxf((high - low) / (2 * kLargestCode), kGrowth * old.step)};
      for (int token = 0; token < p_.earlier; ++token) {
        codes(token).store<1>(d, {grid.code_of(earlier_value(token))});
      }
    }
    centers()[d] = grid.center;
    steps()[d] = grid.step;
  }

  const RowParams& p_;
  const int batch_, head_;
};

}  // namespace ulysses4j
