#include "reduce.h"

#include <algorithm>
#include <type_traits>

#include "narrow_float.h"

namespace emulator::nccl {
namespace {

template <typename Value>
Value combine(ncclRedOp_t op, Value a, Value b) {
  if constexpr (std::is_integral_v<Value>) {
    if (op == ncclMax || op == ncclMin) return op == ncclMax ? std::max(a, b) : std::min(a, b);
    // Unsigned arithmetic wraps, as the GPU's does.
    auto x = static_cast<uint64_t>(a);
    auto y = static_cast<uint64_t>(b);
    return static_cast<Value>(op == ncclProd ? x * y : x + y);
  } else {
    if (op == ncclMax || op == ncclMin) return op == ncclMax ? std::fmax(a, b) : std::fmin(a, b);
    return op == ncclProd ? a * b : a + b;
  }
}

/// NCCL averages floats by scaling each input, and integers by dividing the sum.
template <typename Element, typename Value = Element>
void reduceAs(ncclRedOp_t op, const std::byte* partBytes, int ranks, size_t count,
              std::byte* resultBytes) {
  auto parts = reinterpret_cast<const Element*>(partBytes);
  auto result = reinterpret_cast<Element*>(resultBytes);
  auto rounded = [](Value value) { return static_cast<Value>(static_cast<Element>(value)); };
  auto input = [&](int rank, size_t i) {
    auto value = static_cast<Value>(parts[rank * count + i]);
    return op == ncclAvg && !std::is_integral_v<Value> ? rounded(value * rounded(Value{1} / ranks))
                                                       : value;
  };
  for (size_t i = 0; i < count; ++i) {
    Value total = input(0, i);
    for (int rank = 1; rank < ranks; ++rank) total = rounded(combine(op, total, input(rank, i)));
    if (op == ncclAvg && std::is_integral_v<Value>) total /= static_cast<Value>(ranks);
    result[i] = static_cast<Element>(total);
  }
}

auto reducerOf(ncclDataType_t type) -> decltype(&reduceAs<float>) {
  switch (type) {
    case ncclInt8:
      return reduceAs<int8_t>;
    case ncclUint8:
      return reduceAs<uint8_t>;
    case ncclInt32:
      return reduceAs<int32_t>;
    case ncclUint32:
      return reduceAs<uint32_t>;
    case ncclInt64:
      return reduceAs<int64_t>;
    case ncclUint64:
      return reduceAs<uint64_t>;
    case ncclFloat16:
      return reduceAs<library::Half, float>;
    case ncclBfloat16:
      return reduceAs<library::Bfloat16, float>;
    case ncclFloat64:
      return reduceAs<double>;
    default:
      return reduceAs<float>;
  }
}

}  // namespace

void reduce(const Signature& call, const std::byte* parts, int ranks, size_t count,
            std::byte* result) {
  reducerOf(call.type)(call.op, parts, ranks, count, result);
}

}  // namespace emulator::nccl
