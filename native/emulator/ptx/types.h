// PTX's fundamental types and state spaces.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <iterator>
#include <optional>
#include <string_view>

namespace ptx {

// clang-format off
enum class Type : uint8_t {
  Pred, B8, B16, B32, B64, U8, U16, U32, U64, S8, S16, S32, S64,
  F16, F16x2, BF16, BF16x2, TF32, F32, F64, E4M3x2, E5M2x2
};

inline constexpr struct { std::string_view name; int bits; } kTypes[] = {
  {"pred", 1}, {"b8", 8}, {"b16", 16}, {"b32", 32}, {"b64", 64}, {"u8", 8}, {"u16", 16}, {"u32", 32}, {"u64", 64},
  {"s8", 8}, {"s16", 16}, {"s32", 32}, {"s64", 64}, {"f16", 16}, {"f16x2", 32}, {"bf16", 16}, {"bf16x2", 32},
  {"tf32", 32}, {"f32", 32}, {"f64", 64}, {"e4m3x2", 16}, {"e5m2x2", 16}
};
// clang-format on

constexpr int bitsOf(Type type) { return kTypes[static_cast<int>(type)].bits; }
constexpr int bytesOf(Type type) { return bitsOf(type) / 8; }

constexpr std::optional<Type> typeNamed(std::string_view name) {
  for (size_t i = 0; i < std::size(kTypes); ++i) {
    if (kTypes[i].name == name) return static_cast<Type>(i);
  }
  return std::nullopt;
}

constexpr Type untyped(int bits) {
  return bits == 64 ? Type::B64 : bits == 32 ? Type::B32 : bits == 16 ? Type::B16 : Type::B8;
}

class TypeSet {
 public:
  constexpr TypeSet(std::initializer_list<Type> types) {
    for (Type type : types) members_ |= 1u << static_cast<int>(type);
  }
  constexpr bool has(Type type) const { return members_ >> static_cast<int>(type) & 1; }
  constexpr TypeSet operator|(TypeSet other) const {
    other.members_ |= members_;
    return other;
  }

 private:
  uint32_t members_ = 0;
};

// The first three sets leave out the 8-bit types, which only ld, st and cvt accept.
inline constexpr TypeSet kBits{Type::B16, Type::B32, Type::B64};
inline constexpr TypeSet kSigned{Type::S16, Type::S32, Type::S64};
inline constexpr TypeSet kIntegers = kSigned | TypeSet{Type::U16, Type::U32, Type::U64};
inline constexpr TypeSet kFloats{Type::F32, Type::F64};
inline constexpr TypeSet kHalves{Type::F16, Type::F16x2, Type::BF16, Type::BF16x2};
inline constexpr TypeSet kScalars = kBits | kIntegers | kFloats;

constexpr bool isSigned(Type type) { return type == Type::S8 || kSigned.has(type); }
constexpr bool isFloat(Type type) { return type >= Type::F16; }
constexpr bool isBfloat(Type type) { return type == Type::BF16 || type == Type::BF16x2; }
constexpr bool isPair(Type type) {
  return type == Type::F16x2 || type == Type::BF16x2 || type >= Type::E4M3x2;
}

enum class Space : uint8_t { Generic, Global, Const, Shared, Local, Param };

enum class Rounding : uint8_t { NearestEven, Zero, Down, Up, NearestAway };

template <class To, class From>
inline To bitCast(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  __builtin_memcpy(&to, &from, sizeof to);
  return to;
}

constexpr uint64_t lowBits(unsigned count) {
  return count >= 64 ? ~uint64_t{0} : (uint64_t{1} << count) - 1;
}

// The low bits of a value as an integer of the given type, extended to 64 bits.
constexpr uint64_t extend(uint64_t value, Type type) {
  int spare = 64 - bitsOf(type);
  return isSigned(type) ? static_cast<int64_t>(value << spare) >> spare : value << spare >> spare;
}

constexpr uint64_t alignUp(uint64_t value, uint64_t alignment) {
  return (value + alignment - 1) / alignment * alignment;
}

}  // namespace ptx
