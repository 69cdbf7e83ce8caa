// Makes a handler for a whole warp from a function of one lane's values.
#pragma once

#include <cstring>
#include <type_traits>
#include <utility>

#include "ptx/run/warp.h"

namespace ptx {

template <class T>
T laneValue(const Row* rows, int lane) {
  if constexpr (std::is_same_v<T, float>) return bitCast<float>(rows[0][lane]);
  if constexpr (std::is_same_v<T, double>) return bitCast<double>(readWide(rows, lane));
  if constexpr (std::is_integral_v<T>) return static_cast<T>(readValue(rows, lane, sizeof(T) == 8));
}

template <class T>
auto laneBits(T value) {
  if constexpr (std::is_same_v<T, float>) return bitCast<uint32_t>(value);
  if constexpr (std::is_same_v<T, double>) return bitCast<uint64_t>(value);
  if constexpr (std::is_integral_v<T>)
    return static_cast<std::conditional_t<sizeof(T) == 8, uint64_t, uint32_t>>(value);
}

template <auto F, bool takesMode, class Result, class... Sources, size_t... I>
inline void forEachLane(Warp& warp, const Instruction& in, Mask active, std::index_sequence<I...>) {
  const Row* const sources[] = {&warp.row(in, 1 + I)...};
  const Mode mode = in.mode;
  Row low, high;
  for (int lane = 0; lane < kLanes; ++lane) {
    decltype(laneBits(Result())) bits;
    if constexpr (takesMode) {
      bits = laneBits(F(mode, laneValue<Sources>(sources[I], lane)...));
    } else {
      bits = laneBits(F(laneValue<Sources>(sources[I], lane)...));
    }
    low[lane] = static_cast<uint32_t>(bits);
    if constexpr (sizeof(Result) == 8) high[lane] = static_cast<uint32_t>(bits >> 32);
  }
  Row* destination = &warp.row(in, 0);
  destination[0].assign(low, active);
  if constexpr (sizeof(Result) == 8) destination[1].assign(high, active);
}

template <auto F, class Result, class... Sources>
inline void deduceTypes(Result (*)(Sources...), Warp& warp, const Instruction& in, Mask active) {
  forEachLane<F, false, Result, Sources...>(warp, in, active,
                                            std::index_sequence_for<Sources...>());
}

template <auto F, class Result, class... Sources>
inline void deduceTypes(Result (*)(const Mode&, Sources...), Warp& warp, const Instruction& in,
                        Mask active) {
  forEachLane<F, true, Result, Sources...>(warp, in, active, std::index_sequence_for<Sources...>());
}

// Applies F in every lane. F takes the source operands, optionally preceded by the Mode. It runs on
// inactive lanes too, so it must accept any values.
template <auto F>
[[gnu::flatten]] void lanewise(Warp& warp, const Instruction& in, Mask active) {
  deduceTypes<F>(F, warp, in, active);
}

#ifdef __x86_64__
template <Handler H>
[[gnu::target("avx2,fma"), gnu::flatten]] void withAvx2(Warp& warp, const Instruction& in,
                                                        Mask active) {
  H(warp, in, active);
}
#endif

// Returns a copy of the handler that is compiled for AVX2 and FMA if this processor has them, and
// otherwise the handler itself. Use it for hot instructions.
template <Handler H>
Handler withWidestSimd() {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) return withAvx2<H>;
#endif
  return H;
}

template <class To, class From>
To cast(From value) {
  return static_cast<To>(value);
}

inline Handler copyHandler(Type type) {
  return bitsOf(type) == 64 ? lanewise<cast<uint64_t, uint64_t>>
                            : lanewise<cast<uint32_t, uint32_t>>;
}

// These call `choose` with a value of the host type that matches a PTX type, and return the handler
// that it gives.
template <class Choose>
Handler byWidth(Type type, Choose choose) {
  return bitsOf(type) == 64 ? choose(uint64_t()) : choose(uint32_t());
}

template <class Choose>
Handler byInteger(Type type, Choose choose) {
  switch (bitsOf(type)) {
    case 16:
      return isSigned(type) ? choose(int16_t()) : choose(uint16_t());
    case 32:
      return isSigned(type) ? choose(int32_t()) : choose(uint32_t());
    default:
      return isSigned(type) ? choose(int64_t()) : choose(uint64_t());
  }
}

template <class Choose>
Handler byFloat(Type type, Choose choose) {
  return type == Type::F64 ? choose(double()) : choose(float());
}

// The lanewise handler of `function<T>`, where `selector` (byWidth, byInteger or byFloat) picks T
// from the PTX type.
#define PTX_HANDLER(selector, type, function) \
  selector(type, [](auto value) -> Handler { return lanewise<function<decltype(value)>>; })

}  // namespace ptx
