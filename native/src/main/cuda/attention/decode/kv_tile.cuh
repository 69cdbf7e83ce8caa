// A tile of keys and values in shared memory, and the loader that fills tiles from the pages.
#pragma once

#include "../ampere/shared_tile.cuh"
#include "params.cuh"
#include "ptx.cuh"

namespace ulysses4j::decode {

// What the masks and ALiBi need to know about a tile. A key is an index within the tile.
struct alignas(16) TileHeader {
  int keys;  // the rows after these are zeros; unless it is positive, nothing else is valid
  int lowest, highest;  // a pair is visible if key - query lies within these
  float distance;       // ALiBi's distance is |distance + key - query|
};

enum KvSide { kKeySide, kValueSide };

// Returns the first of `count` indices from `first` on whose end_of(index) is above a value. The
// lanes probe 32 indices at once, since each round of the search waits for memory.
template <typename EndOf>
__device__ __forceinline__ int first_above(int value, int first, int count, EndOf end_of) {
  while (count > 1) {
    const int step = (count + kLanes - 1) / kLanes;
    const int probe = first + min((lane() + 1) * step, count) - 1;
    const int passed = step * __popc(__ballot_sync(kAllLanes, end_of(probe) <= value));
    first += passed;
    count = min(step, count - passed);
  }
  return first;
}

// Up to kTileKeys consecutive tokens of one page. Columns past the head dims are zeros. Its memory
// has two halves, for the keys and for the values. If the values are the keys' first columns, both
// sides can be in one half, and the other half can hold another tile.
template <typename T, int kTileDim, int kTileKeys>
struct KvTile {
  using Stored = T;
  static constexpr int kDim = kTileDim, kKeys = kTileKeys;
  static constexpr bool kInt8 = std::is_same_v<T, int8_t>;
  static constexpr int kRowBytes = kDim * sizeof(T);
  // The rows of both halves. Its columns are pairs of bytes, whatever T is.
  using Matrix = ampere::SharedTile<2 * kKeys, kRowBytes / 2>;
  static constexpr int kGridRowBytes = kInt8 ? kDim * sizeof(float) : 0;
  static constexpr int kScalesBytes = kInt8 ? kLanes * sizeof(uint32_t) : 0;
  // The header gets 128 bytes, to keep the next tile aligned.
  static constexpr int kBytes = Matrix::kBytes + 4 * kGridRowBytes + 2 * kScalesBytes + 128;
  static_assert(!kInt8 || kKeys <= kLanes, "a lane copies the scales of one token");

  Matrix matrix;
  int halves[2] = {0, 1};  // of each side

  __device__ bool has_own_values() const { return halves[kKeySide] != halves[kValueSide]; }

  __device__ int first_row(KvSide side) const { return halves[side] * kKeys; }

  // Returns the address of a byte of a row. `rows` and `bytes` move it by compile-time amounts,
  // most of which fold into the instruction's constant offset.
  __device__ uint32_t address(KvSide side, int row, int byte, int rows, int bytes) const {
    return matrix.address(row + rows % 8, (byte + bytes % 128) / 2) +
           (first_row(side) + rows / 8 * 8) * kRowBytes + bytes / 128 * 128;
  }

  // For int8: a row of centers, and then a row of steps.
  __device__ uint32_t grid(KvSide side) const {
    return matrix.end() + halves[side] * 2 * kGridRowBytes;
  }

  // For int8: for each token, the aligned word that holds its bf16 scale. cp.async copies no less.
  __device__ uint32_t scale_words(KvSide side) const {
    return matrix.end() + 4 * kGridRowBytes + halves[side] * kScalesBytes;
  }

  __device__ TileHeader& header() const {
    return shared_at<TileHeader>(matrix.base + kBytes - 128 +
                                 halves[kKeySide] * sizeof(TileHeader));
  }

  // For int8: whether the first token's scale is in the upper half of its word.
  __device__ int& scales_start_odd(KvSide side) const {
    return shared_at<int>(matrix.base + kBytes - 64 + halves[side] * sizeof(int));
  }
};

// One warp's walk over the tiles of one KV head. It loads every kStride-th tile.
template <typename Tile, int kStride>
class TileLoader {
 public:
  __device__ TileLoader(const DecodeParams& p, int batch, int kv_head, int first_tile, int end_tile)
      : p_(p), batch_(batch), kv_head_(kv_head), next_(first_tile), end_(end_tile) {
    __builtin_assume(batch >= 0 && kv_head >= 0);  // their sign bits would take two registers
    enter(p.first_page);
  }

  // Starts loading the next tile. After the last one, it marks the tile as empty.
  __device__ __forceinline__ void load_next(const Tile& tile) {
    if (!has_next()) {
      if (lane() == 0) tile.header().keys = 0;
      return;
    }
    load(tile, next(), 0);
  }

  __device__ bool has_next() const { return next_ < end_; }

  // A tile's tokens in the current page.
  struct Tokens {
    int64_t first;
    int count;
  };

  __device__ __forceinline__ Tokens next() {
    if (next_ >= page_end_tile_) {
      const int reach = next_ - page_end_tile_ + 1;  // every page has a tile
      page_ = first_above(next_, page_ + 1, min(reach, p_.page_count - 1 - page_),
                          [&](int page) { return p_.pages[page].end_tile; });
      enter(p_.pages[page_]);
    }
    const int64_t first = int64_t{next_} * Tile::kKeys;
    next_ += kStride;
    return {first, static_cast<int>(min(int64_t{Tile::kKeys}, end_token_ - first))};
  }

  // Starts loading as many columns of these tokens as a tile holds, from first_column on.
  __device__ __forceinline__ void load(const Tile& tile, const Tokens& tokens,
                                       int first_column) const {
    const int64_t position = position_ + tokens.first;
    if (lane() == 0) {
      tile.header() = {tokens.count, clamped(p_.lowest - position), clamped(p_.highest - position),
                       static_cast<float>(position - p_.diagonal)};
    }
    load_side(tile, kKeySide, tokens, first_column, p_.dim);
    if (tile.has_own_values()) load_side(tile, kValueSide, tokens, first_column, p_.value_dim);
  }

 private:
  // The keys or the values of the current page.
  struct Source {
    const char* rows;
    int64_t stride;
    const bf16* scales;
    const float* grid;
  };

  __device__ static int clamped(int64_t offset) {
    constexpr int64_t kFar = 1 << 30;
    return max(-kFar, min(offset, kFar));
  }

  // The page is cut down to the batch row's keys, so that a tile needs to know nothing of the row.
  // In the row's first page the tiles then start at its first key, and the last may be empty.
  // To save registers, tokens are counted from where tile 0 would be if the page reached back to
  // it.
  __device__ __forceinline__ void enter(const Page& page) {
    const BatchRow row = p_.batch_row(batch_);
    const int64_t origin =
        max(page.position, row.start) - int64_t{max(page.first_tile, row.first_tile)} * Tile::kKeys;
    const int64_t skipped = origin - page.position;
    auto source = [&](const Rows& rows) {
      return Source{rows.at(batch_, 0, kv_head_) + skipped * rows.token_stride, rows.token_stride};
    };
    sources_[kKeySide] = source(page.k);
    sources_[kValueSide] = source(page.v);
    if constexpr (Tile::kInt8) {
      Rows scales = page.key_scales;
      sources_[kKeySide].scales = scales.at<bf16>(batch_, 0, kv_head_) + skipped;
      scales.base = page.value_scales;
      sources_[kValueSide].scales = scales.at<bf16>(batch_, 0, kv_head_) + skipped;
      sources_[kKeySide].grid = page.grids.at<float>(batch_, 0, kv_head_);
      sources_[kValueSide].grid = sources_[kKeySide].grid + (p_.values_in_keys ? 0 : p_.dim);
      grid_stride_ = page.grids.token_stride;
    }
    position_ = origin - row.shift;
    end_token_ = min(page.position + page.tokens, row.end) - origin;
    page_end_tile_ = page.end_tile;
  }

  __device__ __forceinline__ void load_side(const Tile& tile, KvSide side, const Tokens& tokens,
                                            int first_column, int dim) const {
    using Stored = typename Tile::Stored;
    const Source& from = sources_[side];
    copy_rows<Stored, Tile::kKeys>(
        [&](int row, int byte, int rows, int bytes) {
          return tile.address(side, row, byte, rows, bytes);
        },
        from.rows + tokens.first * from.stride + first_column * sizeof(Stored), from.stride,
        tokens.count, dim - first_column);
    if constexpr (Tile::kInt8) {
      copy_rows<float, 2>(
          [&](int row, int byte, int rows, int bytes) {
            return tile.grid(side) + (row + rows) * Tile::kGridRowBytes + byte + bytes;
          },
          reinterpret_cast<const char*>(from.grid + first_column), grid_stride_, 2,
          dim - first_column);
      const auto scale = reinterpret_cast<uintptr_t>(from.scales + tokens.first + lane());
      copy_4_async(tile.scale_words(side) + 4 * lane(), reinterpret_cast<void*>(scale / 4 * 4),
                   lane() < tokens.count);
      if (lane() == 0) tile.scales_start_odd(side) = scale / 2 % 2;
    }
  }

  // Copies a matrix of `rows` by `columns` elements, and pads it with zeros to kRows by Tile::kDim.
  // `to` takes the last four arguments of KvTile::address.
  template <typename T, int kRows, typename Address>
  __device__ __forceinline__ void copy_rows(Address to, const char* from, int64_t stride, int rows,
                                            int columns) const {
    constexpr int kRowBytes = Tile::kDim * sizeof(T);
    if (!p_.aligned) {
#pragma unroll 1
      for (unsigned i = lane(); i < kRows * Tile::kDim; i += kLanes) {
        const int row = i / Tile::kDim, column = i % Tile::kDim;
        const int byte = column * sizeof(T);
        shared_at<T>(to(row, byte / 2 * 2, 0, 0) + byte % 2) =
            row < rows && column < columns ? reinterpret_cast<const T*>(from + row * stride)[column]
                                           : T{};
      }
      return;
    }
    constexpr int kRowLanes = kRowBytes / 16 < kLanes ? kRowBytes / 16 : kLanes;
    constexpr int kStep = kLanes / kRowLanes;
    static_assert(kRows % kStep == 0);
    const int row = lane() / kRowLanes;
    const int byte = lane() % kRowLanes * 16;
#pragma unroll
    for (int bytes = 0; bytes < kRowBytes; bytes += 16 * kLanes) {
      const int rows_left = byte + bytes < columns * int{sizeof(T)} ? rows - row : 0;
      const char* source = from + row * stride + byte + bytes;
#pragma unroll
      for (int i = 0; i < kRows; i += kStep) {
        copy_16_async(to(row, byte, i, bytes), source, i < rows_left);
        source += kStep * stride;
      }
    }
  }

  const DecodeParams& p_;
  const int batch_, kv_head_;
  int next_;
  const int end_;
  int page_ = 0;
  int page_end_tile_;
  int64_t position_, end_token_, grid_stride_;
  Source sources_[2];
};

}  // namespace ulysses4j::decode
