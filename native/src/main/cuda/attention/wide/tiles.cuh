// The tiles of the wide kernels, which take head dims from 257 to 576.
//
// No warp has the registers for whole rows of such a result. So each tile takes two steps, between
// which the warps divide the work anew. First they compute the tile's weights, and leave them in
// shared memory. Then each multiplies them by its own columns of the other side.
#pragma once

#include "../ampere/shared_tile.cuh"
#include "../fragment.cuh"

namespace ulysses4j::wide {

// The tokens of a strip and of a tile. A strip's f32 results fill over half of an SM's registers.
constexpr int kTile = 64;
constexpr int kThreads = 8 * kLanes;
// Rows are cut into panels of this many columns.
constexpr int kPanel = 64;

// Up to kTile tokens of one head of a tensor, from `start` up to `end`.
struct Tokens {
  const Rows& rows;
  int batch, head, start, end, dim;

  // Starts loading a shared tile whose first element is at this row and column. The first kLoaders
  // threads must call it.
  template <int kLoaders, bool kAnyAlignment, typename Tile>
  __device__ __forceinline__ void load(const Params& p, Tile to, int row, int column) const {
    Rows from = rows;
    from.base += column * Tile::kElementBytes;
    to.template load<kLoaders, kAnyAlignment>(p, from, batch, head, start + row, end, dim - column);
  }
};

// A tile's weights in shared memory, rounded to T. They are in the order of the lanes' registers,
// so each lane reads back what the same lane of another warp has stored.
template <typename T>
class SharedWeights {
 public:
  template <int kColumns>
  __device__ __forceinline__ void store(int row, int first_column,
                                        const Fragment<16, kColumns>& weights) {
#pragma unroll
    for (int column = 0; column < kColumns; column += 16) {
      auto& part = parts_[row / 16][(first_column + column) / 16];
      if constexpr (kIsF32<T>) {
#pragma unroll
        for (int half = 0; half < 2; ++half) {
          const auto& x = weights.tiles[0][column / 8 + half];
          part[half][lane()] = {x[0], x[1], x[2], x[3]};
        }
      } else {
        const Operand x = weights.template a<T>(0, column);
        part[0][lane()] = {x.r[0], x.r[1], x.r[2], x.r[3]};
      }
    }
  }

  // Returns the 16 x 16 submatrix at this row and column as an A operand.
  __device__ __forceinline__ auto a(int row, int column) const {
    const auto& part = parts_[row / 16][column / 16];
    const Quad x = part[0][lane()];
    if constexpr (kIsF32<T>) {
      const Quad y = part[1][lane()];
      return Fragment<16, 16>{{{{x.x, x.y, x.z, x.w}, {y.x, y.y, y.z, y.w}}}}.a<T>(0, 0);
    } else {
      return Operand{x.x, x.y, x.z, x.w};
    }
  }

 private:
  using Quad = std::conditional_t<kIsF32<T>, float4, uint4>;

  Quad parts_[kTile / 16][kTile / 16][sizeof(T) / 2][kLanes];
};

template <typename X>
__device__ __forceinline__ X& shared_object(uint32_t address) {
  return *static_cast<X*>(__cvta_shared_to_generic(address));
}

}  // namespace ulysses4j::wide
