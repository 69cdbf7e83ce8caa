#include "atomics.h"

#include <cstring>

#include "ptx/instructions/float_formats.h"
#include "ptx/instructions/half.h"

namespace ptx {
namespace {

uint64_t sum(Type type, bool shared, uint64_t a, uint64_t b) {
  if (type == Type::F64) return bitCast<uint64_t>(bitCast<double>(a) + bitCast<double>(b));
  if (kHalves.has(type)) return addHalves(type, a, b);
  if (type != Type::F32) return a + b;
  // The PTX manual says that an f32 atomic add flushes subnormal numbers in global memory only.
  auto value = [&](uint32_t bits) { return flushIf(!shared, bitCast<float>(bits)); };
  return bitCast<uint32_t>(canonical(flushIf(!shared, value(a) + value(b))));
}

template <class U>
U updated(const Mode& mode, bool shared, U old, U b, U c) {
  using Signed = std::make_signed_t<U>;
  bool less = isSigned(mode.type) ? Signed(old) < Signed(b) : old < b;
  // If one operand is NaN, the result is the other.
  if (kHalves.has(mode.type) && mode.variant >= kMin) {
    double x = halfValue(mode, old, 0), y = halfValue(mode, b, 0);
    if (std::isnan(x) || std::isnan(y)) return std::isnan(x) ? b : old;
    less = x < y || (x == y && std::signbit(x));
  }
  switch (mode.variant) {
    case kAnd:
      return old & b;
    case kOr:
      return old | b;
    case kXor:
      return old ^ b;
    case kExchange:
      return b;
    case kCompareAndSwap:
      return old == b ? c : old;
    case kAdd:
      return static_cast<U>(sum(mode.type, shared, old, b));
    case kIncrement:
      return old >= b ? 0 : old + 1;
    case kDecrement:
      return old == 0 || old > b ? b : old - 1;
    case kMin:
      return less ? old : b;
    default:
      return less ? b : old;
  }
}

template <class U>
Update update(const Mode& mode, bool shared, uint8_t* bytes, U b, U c) {
  U* location = reinterpret_cast<U*>(bytes);
  U old = __atomic_load_n(location, __ATOMIC_RELAXED), next;
  do {
    next = updated(mode, shared, old, b, c);
  } while (
      !__atomic_compare_exchange_n(location, &old, next, true, __ATOMIC_SEQ_CST, __ATOMIC_RELAXED));
  return {old, next};
}

}  // namespace

Update updateAtomically(const Mode& mode, bool shared, uint8_t* location, uint64_t b, uint64_t c) {
  switch (bitsOf(mode.type)) {
    case 16:
      return update<uint16_t>(mode, shared, location, b, c);
    case 32:
      return update<uint32_t>(mode, shared, location, b, c);
    default:
      return update<uint64_t>(mode, shared, location, b, c);
  }
}

void reduceInto(const Mode& mode, uint8_t* global, const uint8_t* values, uint32_t bytes) {
  const uint32_t size = bytesOf(mode.type);
  for (uint32_t at = 0; at < bytes; at += size) {
    uint64_t value = 0;
    std::memcpy(&value, values + at, size);
    updateAtomically(mode, false, global + at, value, 0);
  }
}

}  // namespace ptx
