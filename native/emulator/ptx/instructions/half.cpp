// Arithmetic on f16 and bf16, alone and in pairs. It is done in double precision, and rounded once.
#include "half.h"

#include "float_formats.h"
#include "lanewise.h"
#include "opcodes.h"
#include "ptx/parse/decoder.h"

namespace ptx {
namespace {

using Operation = double (*)(const Mode&, double, double, double);

// Adds with round-to-odd: an inexact sum becomes the neighbouring double whose last bit is 1.
// Rounding that to 16 bits then gives the same result as rounding the exact sum once.
double addRoundToOdd(double a, double b) {
  double sum = a + b, fromB = sum - a;
  double error = (a - (sum - fromB)) + (b - fromB);
  bool moves = std::isfinite(sum) && error != 0 && (bitCast<uint64_t>(sum) & 1) == 0;
  return moves ? std::nextafter(sum, error > 0 ? HUGE_VAL : -HUGE_VAL) : sum;
}

double add(const Mode&, double a, double b, double) { return addRoundToOdd(a, b); }
double subtract(const Mode&, double a, double b, double) { return addRoundToOdd(a, -b); }
double multiply(const Mode&, double a, double b, double) { return a * b; }
double fuse(const Mode&, double a, double b, double c) { return addRoundToOdd(a * b, c); }
double negate(const Mode&, double a, double, double) { return -a; }
double absolute(const Mode&, double a, double, double) { return std::fabs(a); }
double choose(const Mode& mode, double a, double b, double) { return extremum(mode, a, b); }
double power(const Mode&, double a, double, double) { return std::exp2(a); }
double hyperbolicTangent(const Mode&, double a, double, double) { return std::tanh(a); }

[[gnu::noinline]] uint32_t apply(Operation operation, const Mode& mode, uint32_t a, uint32_t b,
                                 uint32_t c) {
  Format format = formatOf(mode.type);
  uint32_t result = 0;
  for (int half = 0; half <= isPair(mode.type); ++half) {
    double exact = operation(mode, halfValue(mode, a, half), halfValue(mode, b, half),
                             halfValue(mode, c, half));
    uint64_t bits = narrow(clamped(mode, exact), format);
    result |= (mode.flush ? flushed(bits, format) : bits) << 16 * half;
  }
  return result;
}

template <Operation F>
uint32_t applied(const Mode& mode, uint32_t a, uint32_t b, uint32_t c) {
  return apply(F, mode, a, b, c);
}

Mode takeMode(Decoder& d, int halfTarget, int bfloatTarget) {
  Mode mode;
  mode.type = d.type(kHalves);
  d.requireTarget(isBfloat(mode.type) ? bfloatTarget : halfTarget);
  mode.flush = !isBfloat(mode.type) && d.flag("ftz");
  return mode;
}

template <Operation F>
void emit(Decoder& d, const Mode& mode, size_t sources) {
  d.operandCount(1 + sources);
  std::vector<Slot> reads(3, d.constant(0));
  for (size_t i = 0; i < sources; ++i) reads[i] = d.source(1 + i, mode.type);
  d.emit(lanewise<applied<F>>, {d.destination(0, mode.type)}, reads, mode);
}

template <Operation F>
void decodeBinary(Decoder& d) {
  Mode mode = takeMode(d, 53, 90);
  d.flag("rn");
  mode.saturate = !isBfloat(mode.type) && d.flag("sat");
  emit<F>(d, mode, 2);
}

void decodeFused(Decoder& d) {
  Mode mode = takeMode(d, 53, 80);
  d.requiredChoice({"rn"});
  if ((mode.relu = d.flag("relu"))) d.requireTarget(80);
  mode.saturate = !isBfloat(mode.type) && !mode.relu && d.flag("sat");
  emit<fuse>(d, mode, 3);
}

template <Operation F>
void decodeSign(Decoder& d) {
  emit<F>(d, takeMode(d, 53, 80), 1);
}

void decodeExtremum(Decoder& d) {
  Mode mode = takeMode(d, 80, 80);
  takeExtremumModifiers(d, mode);
  emit<choose>(d, mode, 2);
}

template <Operation F>
void decodeApproximation(Decoder& d) {
  Mode mode = takeMode(d, 75, 90);
  d.requiredChoice({"approx"});
  d.require(!mode.flush, ".ftz is not allowed here");
  if (isBfloat(mode.type) && d.opcode() == "ex2") mode.flush = d.requiredChoice({"ftz"}) == 0;
  emit<F>(d, mode, 1);
}

}  // namespace

double halfValue(const Mode& mode, uint32_t bits, int half) {
  bits = bits >> 16 * half & 0xFFFF;
  if (mode.flush) bits = flushed(bits, formatOf(mode.type));
  return isBfloat(mode.type) ? fromBfloat(bits) : fromHalf(bits);
}

uint32_t addHalves(Type type, uint32_t a, uint32_t b) {
  Mode mode;
  mode.type = type;
  return apply(add, mode, a, b, 0);
}

void addHalfArithmetic(Opcodes& opcodes) {
  opcodes.add("add", kHalves, decodeBinary<add>);
  opcodes.add("sub", kHalves, decodeBinary<subtract>);
  opcodes.add("mul", kHalves, decodeBinary<multiply>);
  opcodes.add("fma", kHalves, decodeFused);
  opcodes.add("neg", kHalves, decodeSign<negate>);
  opcodes.add("abs", kHalves, decodeSign<absolute>);
  for (auto name : {"min", "max"}) opcodes.add(name, kHalves, decodeExtremum);
  opcodes.add("ex2", kHalves, decodeApproximation<power>);
  opcodes.add("tanh", kHalves, decodeApproximation<hyperbolicTangent>);
}

}  // namespace ptx
