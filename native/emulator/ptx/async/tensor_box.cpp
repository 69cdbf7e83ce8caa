#include "tensor_box.h"

#include <algorithm>

namespace ptx {

TensorBox::TensorBox(Warp& warp, const Instruction& in, int lane, uint64_t mapAddress, int rank)
    : warp_(warp), in_(in), lane_(lane) {
  if (spaceOf(mapAddress) == Space::Shared || spaceOf(mapAddress) == Space::Local)
    refuse("a tensor map must lie in global or constant memory, or in a __grid_constant__");
  checkAlignment(warp, in, lane, mapAddress, TensorMap::kAlignment);
  std::memcpy(&map_,
              locate(warp, in, lane, Space::Generic, mapAddress, TensorMap::kBytes, Use::Read),
              sizeof map_);
  if (map_.magic != TensorMap::kMagic)
    refuse("the bytes at " + hex(mapAddress) + " are no tensor map from cuTensorMapEncodeTiled");
  if (map_.rank != rank) {
    refuse("the tensor map has " + std::to_string(map_.rank) + " dimensions, but the copy has " +
           std::to_string(rank));
  }
  static constexpr const char* kFeatures[] = {
      "", "an interleave", "element strides", "NaN fill", "tf32", "rows narrower than its swizzle"};
  if (map_.unemulated != TensorMap::Unemulated::Nothing)
    refuse(std::string("a tensor map with ") + kFeatures[int(map_.unemulated)] +
           " is not emulated");
}

std::vector<BulkCopy::Chunk> TensorBox::chunksAt(
    const std::array<int32_t, TensorMap::kMaxRank>& corner, uint32_t sharedAddress, Use use) const {
  constexpr int64_t kChunk = BulkCopy::kChunkBytes;
  constexpr uint32_t kSharedAlignment = 128;
  const int64_t element = map_.strides[0], rowBytes = map_.box[0] * element;
  const int64_t first = corner[0] * element, end = map_.extents[0] * element;
  if (first % kChunk != 0) {
    refuse("the box starts at element " + std::to_string(corner[0]) +
           " of a row, which must be at a multiple of 16 bytes");
  }
  if (use != Use::Read && *std::min_element(corner.begin(), corner.end()) < 0)
    refuse("the coordinates of a store or a reduction must not be negative");
  uint64_t rows = 1;
  for (int axis = 1; axis < map_.rank; ++axis) rows *= map_.box[axis];
  // Checking the unswizzled range is enough, because a swizzle moves a chunk only within its row.
  locateShared(warp_, in_, lane_, Space::Shared, sharedAddress,
               std::min<uint64_t>(rows * rowBytes, INT32_MAX), kSharedAlignment);

  const int64_t from = std::max<int64_t>(first, 0), to = std::min(first + rowBytes, end);
  std::vector<BulkCopy::Chunk> chunks;
  chunks.reserve(rows * rowBytes / kChunk);
  for (uint64_t row = 0; row < rows; ++row) {
    bool inside = from < to;
    uint64_t address = map_.address + from;
    for (uint64_t axis = 1, rest = row; axis < map_.rank; rest /= map_.box[axis++]) {
      uint64_t index = int64_t{corner[axis]} + rest % map_.box[axis];
      inside &= index < map_.extents[axis];
      address += index * map_.strides[axis];
    }
    uint8_t* global =
        inside ? locate(warp_, in_, lane_, Space::Global, address, to - from, use) : nullptr;
    for (int64_t at = first; at < first + rowBytes; at += kChunk, sharedAddress += kChunk) {
      uint32_t bytes = inside && at >= from && at < to ? std::min(kChunk, to - at) : 0;
      chunks.push_back({bytes ? global + (at - from) : nullptr,
                        swizzled(sharedAddress, map_.swizzleBytes) - kSharedBase, bytes});
    }
  }
  return chunks;
}

}  // namespace ptx
