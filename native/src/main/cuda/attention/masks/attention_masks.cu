// The kernels that prepare a call's masks for the attention kernels.
#include "../launch_shape.cuh"
#include "list_tiles.cuh"

namespace ulysses4j {

constexpr int kWarps = 4, kThreads = kWarps * kLanes;

__device__ inline int64_t warp_of_grid() { return int64_t{blockIdx.x} * kWarps + warp(); }

extern "C" __global__ void __launch_bounds__(kThreads)
    list_tiles(const __grid_constant__ Params p, const __grid_constant__ ListParams lists) {
  if (warp_of_grid() >= lists.warps) return;
  if (lists.by_keys) {
    ListWriter<kKeys>(p, lists).write(warp_of_grid());
  } else {
    ListWriter<kQueries>(p, lists).write(warp_of_grid());
  }
}

LAUNCH_SHAPE(list_tiles, kWarps, 0, kThreads, 0)

// DenseArrays.java writes this struct. The sizes are 1 along axes that the mask broadcasts.
struct PackParams {
  Term mask;
  PairBits bits;
  int batch, heads, queries, keys, words;  // `words` are those of one row
};
static_assert(sizeof(PackParams) == 112);

// Turns a dense mask into bits. False and -inf hide a pair. A warp writes up to 32 words of a row.
extern "C" __global__ void __launch_bounds__(kThreads)
    pack_mask(const __grid_constant__ PackParams p) {
  const int parts = (p.words + kLanes - 1) / kLanes;
  const int first = warp_of_grid() % parts * kLanes;
  const int64_t row = warp_of_grid() / parts;
  const int query = row % p.queries, head = row / p.queries % p.heads;
  const int64_t batch = row / p.queries / p.heads;
  if (batch >= p.batch) return;
  uint32_t mine = 0;
  const auto pack = [&](auto shows) {
    const char* keys = p.mask.at(batch, head, query, 0);
    // Each lane starts eight loads before the warp waits for the first.
    for (int word = 0; word < kLanes && first + word < p.words; word += 8) {
      bool shown[8];
#pragma unroll
      for (int i = 0; i < 8; ++i) {
        shown[i] =
            shows(keys + min((first + word + i) * 32 + lane(), p.keys - 1) * p.mask.key_stride);
      }
#pragma unroll
      for (int i = 0; i < 8; ++i) {
        const uint32_t bits = __ballot_sync(kAllLanes, shown[i]);
        if (word + i == lane()) mine = bits;
      }
    }
  };
  if (p.mask.type == Element::kInt8) {
    pack([](const char* at) { return __ldg(at) != 0; });
  } else if (p.mask.type == Element::kF32) {
    pack([](const char* at) { return __ldg(reinterpret_cast<const float*>(at)) != -INFINITY; });
  } else {
    const uint16_t minus_infinity = p.mask.type == Element::kF16 ? 0xfc00 : 0xff80;
    pack([&](const char* at) {
      return __ldg(reinterpret_cast<const uint16_t*>(at)) != minus_infinity;
    });
  }
  if (first + lane() < p.words) p.bits.row(batch, head, query)[first + lane()] = mine;
}

LAUNCH_SHAPE(pack_mask, kWarps, 0, kThreads, 0)

// HoleFreeCopies.java writes this struct.
struct HoleParams {
  Rows rows;
  PairBits real_tokens;
  int batch, tokens, heads, row_halves;  // a row's length in units of two bytes
};
static_assert(sizeof(HoleParams) == 88);

// Zeroes the rows of the holes. A warp takes one token.
extern "C" __global__ void __launch_bounds__(kThreads)
    clear_holes(const __grid_constant__ HoleParams p) {
  const int64_t batch = warp_of_grid() / p.tokens;
  const int token = warp_of_grid() % p.tokens;
  if (batch >= p.batch || p.real_tokens.from(batch, 0, 0, token) % 2 == 1) return;
  for (int head = 0; head < p.heads; ++head) {
    uint16_t* row = p.rows.at<uint16_t>(batch, token, head);
    for (int i = lane(); i < p.row_halves; i += kLanes) row[i] = 0;
  }
}

LAUNCH_SHAPE(clear_holes, kWarps, 0, kThreads, 0)

}  // namespace ulysses4j
