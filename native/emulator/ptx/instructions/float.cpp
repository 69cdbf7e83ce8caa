// Single- and double-precision arithmetic. The .approx forms give the host's nearly exact result.
#include <cfenv>

#include "float_formats.h"
#include "lanewise.h"
#include "opcodes.h"
#include "ptx/parse/decoder.h"

namespace ptx {
namespace {

// clang-format off
template <class T> T add(T a, T b) { return a + b; }
template <class T> T subtract(T a, T b) { return a - b; }
template <class T> T multiply(T a, T b) { return a * b; }
template <class T> T divide(T a, T b) { return a / b; }
template <class T> T fuse(T a, T b, T c) { return std::fma(a, b, c); }
template <class T> T reciprocal(T a) { return 1 / a; }
template <class T> T root(T a) { return std::sqrt(a); }
template <class T> T reciprocalRoot(T a) { return static_cast<T>(1 / std::sqrt(double{a})); }
template <class T> T copySign(T sign, T magnitude) { return std::copysign(magnitude, sign); }
template <class T> T absolute(const Mode& mode, T a) { return std::fabs(flushIf(mode.flush, a)); }
template <class T> T negate(const Mode& mode, T a) { return -flushIf(mode.flush, a); }
// clang-format on

float sine(float a) { return std::sin(a); }
float cosine(float a) { return std::cos(a); }
float logarithm(float a) { return std::log2(a); }
float power(float a) { return std::exp2(a); }
float hyperbolicTangent(float a) { return std::tanh(a); }
float divideApprox(float a, float b) {
  return std::fabs(b) > 0x1p126f ? a * std::copysign(0.0f, b) : a / b;
}
float saturate(const Mode& mode, float a) { return static_cast<float>(clamped(mode, a)); }

double upperHalf(double a) { return bitCast<double>(bitCast<uint64_t>(a) >> 32 << 32); }

// The double-precision .approx.ftz forms read and write only the upper 32 bits.
template <double (*F)(double)>
double approxF64(double a) {
  return std::isnan(a) ? bitCast<double>(uint64_t{0x7FFFFFFF} << 32) : upperHalf(F(upperHalf(a)));
}

template <auto F, class Result, class... T>
Result withMode(const Mode& mode, T... sources) {
  return canonical(flushIf(mode.flush, F(flushIf(mode.flush, sources)...)));
}

template <auto F, class Result, class... T>
constexpr Handler handlerOf(Result (*)(T...)) {
  return lanewise<withMode<F, Result, T...>>;
}

template <auto F>
constexpr Handler kHandler = handlerOf<F>(F);

template <class T>
T choose(const Mode& mode, T a, T b) {
  return canonical(extremum(mode, flushIf(mode.flush, a), flushIf(mode.flush, b)));
}

template <class T>
uint32_t classify(const Mode& mode, T a) {
  // The manual counts zero as normal.
  bool answers[] = {std::isfinite(a),
                    std::isinf(a),
                    !std::isnan(a),
                    std::isnan(a),
                    std::isnormal(a) || a == 0,
                    std::fpclassify(a) == FP_SUBNORMAL};
  return maskIf(answers[mode.variant]);
}

// Runs the wrapped handler in the instruction's rounding mode. Calling it through a pointer keeps
// the compiler from moving its arithmetic across fesetround.
void withRounding(Warp& warp, const Instruction& in, Mask active) {
  static constexpr int kHostModes[] = {FE_TONEAREST, FE_TOWARDZERO, FE_DOWNWARD, FE_UPWARD};
  std::fesetround(kHostModes[static_cast<int>(in.mode.rounding)]);
  in.wrapped(warp, in, active);
  std::fesetround(FE_TONEAREST);
}

Mode takeMode(Decoder& d, TypeSet types = kFloats) {
  Mode mode;
  mode.type = d.type(types);
  mode.flush = mode.type == Type::F32 && d.flag("ftz");
  return mode;
}

void emitRounded(Decoder& d, Mode mode, bool mustRound, Handler forFloat, Handler forDouble,
                 std::initializer_list<Type> sources) {
  std::optional<Rounding> rounding = d.rounding();
  d.require(rounding || !mustRound, "this needs a rounding modifier");
  mode.rounding = rounding.value_or(Rounding::NearestEven);
  Instruction& in =
      d.emitSimple(mode.type == Type::F32 ? forFloat : forDouble, mode.type, sources, mode);
  if (mode.rounding != Rounding::NearestEven) in.wrapped = std::exchange(in.execute, withRounding);
}

void emitSaturation(Decoder& d, Mode mode) {
  mode.saturate = mode.type == Type::F32 && d.flag("sat");
  if (mode.saturate)
    d.emit(lanewise<saturate>, {d.destination(0, Type::F32)}, {d.source(0, Type::F32)}, mode);
}

template <auto Single, auto Double>
void decodeBinary(Decoder& d) {
  Mode mode = takeMode(d);
  emitRounded(d, mode, false, withWidestSimd<kHandler<Single>>(), kHandler<Double>,
              {mode.type, mode.type});
  emitSaturation(d, mode);
}

void decodeFused(Decoder& d) {
  Mode mode = takeMode(d);
  emitRounded(d, mode, true, withWidestSimd<kHandler<fuse<float>>>(), kHandler<fuse<double>>,
              {mode.type, mode.type, mode.type});
  emitSaturation(d, mode);
}

void decodeDivide(Decoder& d) {
  Mode mode = takeMode(d);
  int rough = mode.type == Type::F32 ? d.choice({"approx", "full"}) : -1;
  if (rough < 0)
    return emitRounded(d, mode, true, kHandler<divide<float>>, kHandler<divide<double>>,
                       {mode.type, mode.type});
  d.emitSimple(rough == 0 ? kHandler<divideApprox> : kHandler<divide<float>>, mode.type,
               {mode.type, mode.type}, mode);
}

void decodeReciprocal(Decoder& d) {
  Mode mode = takeMode(d);
  mode.flush |= d.flag("ftz");
  if (!d.flag("approx"))
    return emitRounded(d, mode, true, kHandler<reciprocal<float>>, kHandler<reciprocal<double>>,
                       {mode.type});
  d.require(mode.type == Type::F32 || mode.flush, "this needs .ftz");
  d.emitSimple(mode.type == Type::F32 ? kHandler<reciprocal<float>>
                                      : kHandler<approxF64<reciprocal<double>>>,
               mode.type, {mode.type}, mode);
}

void decodeRoot(Decoder& d) {
  Mode mode = takeMode(d);
  if (mode.type == Type::F32 && d.flag("approx")) {
    d.emitSimple(kHandler<root<float>>, mode.type, {mode.type}, mode);
  } else {
    emitRounded(d, mode, true, kHandler<root<float>>, kHandler<root<double>>, {mode.type});
  }
}

void decodeReciprocalRoot(Decoder& d) {
  Mode mode = takeMode(d);
  d.requiredChoice({"approx"});
  mode.flush |= d.flag("ftz");
  Handler forDouble =
      mode.flush ? kHandler<approxF64<reciprocalRoot<double>>> : kHandler<reciprocalRoot<double>>;
  d.emitSimple(mode.type == Type::F32 ? kHandler<reciprocalRoot<float>> : forDouble, mode.type,
               {mode.type}, mode);
}

template <auto F>
void decodeApproximation(Decoder& d) {
  Mode mode = takeMode(d, {Type::F32});
  d.requiredChoice({"approx"});
  if (d.opcode() == "tanh") {
    d.requireTarget(75);
    d.require(!mode.flush, ".ftz is not allowed here");
  }
  d.emitSimple(kHandler<F>, Type::F32, {Type::F32}, mode);
}

void decodeSign(Decoder& d) {
  Mode mode = takeMode(d);
  d.emitSimple(d.opcode() == "abs" ? PTX_HANDLER(byFloat, mode.type, absolute)
                                   : PTX_HANDLER(byFloat, mode.type, negate),
               mode.type, {mode.type}, mode);
}

void decodeExtremum(Decoder& d) {
  Mode mode = takeMode(d);
  takeExtremumModifiers(d, mode);
  d.emitSimple(
      mode.type == Type::F32 ? withWidestSimd<lanewise<choose<float>>>() : lanewise<choose<double>>,
      mode.type, {mode.type, mode.type}, mode);
}

void decodeCopySign(Decoder& d) {
  Type type = d.type(kFloats);
  d.emitSimple(PTX_HANDLER(byFloat, type, copySign), type, {type, type});
}

void decodeClassify(Decoder& d) {
  Mode mode;
  mode.variant =
      d.requiredChoice({"finite", "infinite", "number", "notanumber", "normal", "subnormal"});
  Type type = d.type(kFloats);
  d.emitSimple(PTX_HANDLER(byFloat, type, classify), Type::Pred, {type}, mode);
}

}  // namespace

void takeExtremumModifiers(Decoder& d, Mode& mode) {
  mode.variant = d.opcode() == "max";
  if (mode.type == Type::F64) return;
  if ((mode.keepNaN = d.flag("NaN"))) d.requireTarget(80);
  if ((mode.xorSign = d.flag("xorsign"))) {
    d.requiredChoice({"abs"});
    d.requireTarget(86);
  }
}

void addFloatArithmetic(Opcodes& opcodes) {
  opcodes.add("add", kFloats, decodeBinary<add<float>, add<double>>);
  opcodes.add("sub", kFloats, decodeBinary<subtract<float>, subtract<double>>);
  opcodes.add("mul", kFloats, decodeBinary<multiply<float>, multiply<double>>);
  for (auto name : {"fma", "mad"}) opcodes.add(name, kFloats, decodeFused);
  for (auto name : {"abs", "neg"}) opcodes.add(name, kFloats, decodeSign);
  for (auto name : {"min", "max"}) opcodes.add(name, kFloats, decodeExtremum);
  opcodes.add("div", kFloats, decodeDivide);
  opcodes.add("rcp", decodeReciprocal);
  opcodes.add("sqrt", decodeRoot);
  opcodes.add("rsqrt", decodeReciprocalRoot);
  opcodes.add("sin", decodeApproximation<sine>);
  opcodes.add("cos", decodeApproximation<cosine>);
  opcodes.add("lg2", decodeApproximation<logarithm>);
  opcodes.add("ex2", kFloats, decodeApproximation<power>);
  opcodes.add("tanh", kFloats, decodeApproximation<hyperbolicTangent>);
  opcodes.add("copysign", decodeCopySign);
  opcodes.add("testp", decodeClassify);
}

}  // namespace ptx
