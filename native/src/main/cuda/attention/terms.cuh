// Adds a dense mask of floats, or a bias, to one warp's tile of scores.
#pragma once

#include "fragment.cuh"
#include "strip.cuh"

namespace ulysses4j {

__device__ __forceinline__ float widen(uint32_t high_half, Element type) {
  const float as_f16 = __half2float(__ushort_as_half(high_half >> 16));
  return type == Element::kF16 ? as_f16 : __uint_as_float(high_half & 0xffff0000);
}

// The tile's first row is token `own`, and its first column is token `other`. Elements outside the
// call get any value, since they are masked or never stored.
template <Side kOwn, int kRows, int kColumns>
__device__ __forceinline__ void add_term(Fragment<kRows, kColumns>& s, const Params& p,
                                         const Term& term, int batch, int head, int own,
                                         int other) {
  constexpr bool kByQueries = kOwn == kQueries;
  constexpr int kLoadsInFlight = 4;  // for each row
  const int64_t step = kByQueries ? term.key_stride : term.query_stride;
  const int length = kByQueries ? p.keys : p.queries, column = other + s.column(0);
  const char* rows[kRows / 8];
#pragma unroll
  for (int i = 0; i < s.kLaneRows; ++i) {
    const int row = min(own + s.row(i), (kByQueries ? p.queries : p.keys) - 1);
    rows[i] = kByQueries ? term.at(batch, head, row, column) : term.at(batch, head, column, row);
  }
  // Calls add(i, j) for every `stride`th element. The branch limits the loads in flight to what the
  // registers can hold.
  const auto for_each = [&](int stride, auto add) {
#pragma unroll
    for (int j = 0; j < s.kLaneColumns; j += stride) {
      if (j > 0 && j % (kLoadsInFlight * stride) == 0 && 4 * j >= length - other) break;
#pragma unroll
      for (int i = 0; i < s.kLaneRows; ++i) add(i, j);
    }
  };

  if (kByQueries && term.has_pairs && (other | length) % 2 == 0) {
    const auto add_pairs = [&](auto load) {
      for_each(2, [&](int i, int j) {
        const float2 pair = 4 * j < length - column ? load(rows[i], 2 * j) : float2{};
        s(i, j) += pair.x;
        s(i, j + 1) += pair.y;
      });
    };
    if (term.type == Element::kF32) {
      add_pairs(
          [](const char* row, int i) { return __ldg(reinterpret_cast<const float2*>(row) + i); });
    } else {
      add_pairs([&](const char* row, int i) {
        const uint32_t pair = __ldg(reinterpret_cast<const uint32_t*>(row) + i);
        return float2{widen(pair << 16, term.type), widen(pair, term.type)};
      });
    }
    return;
  }

  const auto add_each = [&](auto load) {
    for_each(1, [&](int i, int j) {
      if (j / 2 * 8 + j % 2 < length - column) s(i, j) += load(rows[i]);
      rows[i] += j % 2 == 0 ? step : 7 * step;
    });
  };
  if (term.type == Element::kF32) {
    add_each([](const char* at) { return __ldg(reinterpret_cast<const float*>(at)); });
  } else {
    add_each([&](const char* at) {
      return widen(uint32_t{__ldg(reinterpret_cast<const uint16_t*>(at))} << 16, term.type);
    });
  }
}

}  // namespace ulysses4j
