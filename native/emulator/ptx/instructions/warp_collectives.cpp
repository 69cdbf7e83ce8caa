// shfl, vote, match, redux, elect and activemask.
#include <algorithm>

#include "opcodes.h"
#include "ptx/parse/decoder.h"
#include "ptx/run/warp.h"

namespace ptx {
namespace {

constexpr Type kWord = Type::B32;

enum ShuffleMode { kUp, kDown, kButterfly, kIndex };
enum VoteMode { kAll, kAny, kUniform, kBallot };
enum Reduction { kAdd, kMin, kMax, kAnd, kOr, kXor };

// The operands are d, p, a, b and c. Reading from a lane outside the member mask gives NaN bits.
void shuffle(Warp&, const Instruction& in, const LaneGroup& group) {
  const Row values = group.read(2), distances = group.read(3), controls = group.read(4);
  Row result, inRange;
  for (int lane = 0; lane < kLanes; ++lane) {
    int distance = distances[lane] & 31, segment = controls[lane] >> 8 & 31;
    int bound = (lane & segment) | (controls[lane] & 31 & ~segment);
    int source = in.mode.variant == kUp          ? lane - distance
                 : in.mode.variant == kDown      ? lane + distance
                 : in.mode.variant == kButterfly ? lane ^ distance
                                                 : (lane & segment) | (distance & ~segment);
    bool valid = in.mode.variant == kUp ? source >= bound : source <= bound;
    result[lane] = values[valid ? source : lane];
    inRange[lane] = valid ? kTrue : 0;
  }
  group.write(0, result);
  group.write(1, inRange);
}

void vote(Warp&, const Instruction& in, const LaneGroup& group) {
  Mask votes = group.read(1).whereTrue() & group.lanes();
  bool all = votes == group.lanes(), any = votes != 0;
  bool outcome = in.mode.variant == kAll ? all : in.mode.variant == kAny ? any : all || !any;
  group.writeAll(0, in.mode.variant == kBallot ? votes : outcome ? kTrue : 0);
}

// The operands are d, p and a.
void match(Warp&, const Instruction& in, const LaneGroup& group) {
  const Row low = group.read(2), high = group.read(2, in.mode.type == Type::B64);
  Row peers{};
  for (int lane : Lanes(group.lanes())) {
    peers[lane] = low.whereEqual(low[lane]) & high.whereEqual(high[lane]) & group.lanes();
  }
  bool same = peers[firstLane(group.lanes())] == group.lanes();
  if (in.mode.variant == kAll && !same) peers.fill(0);
  group.write(0, peers);
  group.writeAll(1, same ? kTrue : 0);
}

uint32_t combine(const Mode& mode, uint32_t a, uint32_t b) {
  bool less = isSigned(mode.type) ? static_cast<int32_t>(a) < static_cast<int32_t>(b) : a < b;
  uint32_t results[] = {a + b, less ? a : b, less ? b : a, a & b, a | b, a ^ b};
  return results[mode.variant];
}

void reduce(Warp&, const Instruction& in, const LaneGroup& group) {
  const Row values = group.read(1);
  uint32_t total = values[firstLane(group.lanes())];
  for (int lane : Lanes(group.lanes() & (group.lanes() - 1)))
    total = combine(in.mode, total, values[lane]);
  group.writeAll(0, total);
}

Mode takeMode(Decoder& d, size_t operands, std::initializer_list<std::string_view> variants) {
  d.requiredChoice({"sync"});
  d.operandCount(operands);
  Mode mode;
  mode.variant = d.requiredChoice(variants);
  return mode;
}

std::vector<Slot> valueAndPredicate(Decoder& d) {
  return {d.destination(d.pair(0).first, kWord), d.destination(d.pair(0).second, Type::Pred)};
}

void decodeShuffle(Decoder& d) {
  Mode mode = takeMode(d, 5, {"up", "down", "bfly", "idx"});
  d.type({kWord});
  d.emitCollective(shuffle, valueAndPredicate(d),
                   {d.source(1, kWord), d.source(2, kWord), d.source(3, kWord), d.source(4, kWord)},
                   mode);
}

void decodeVote(Decoder& d) {
  Mode mode = takeMode(d, 3, {"all", "any", "uni", "ballot"});
  Type type = d.type({mode.variant == kBallot ? kWord : Type::Pred});
  d.emitCollective(vote, {d.destination(0, type)}, {d.source(1, Type::Pred), d.source(2, kWord)},
                   mode);
}

void decodeMatch(Decoder& d) {
  d.requireTarget(70);
  Mode mode = takeMode(d, 3, {"all", "any"});
  mode.type = d.type({Type::B32, Type::B64});
  d.emitCollective(match, valueAndPredicate(d), {d.source(1, mode.type), d.source(2, kWord)}, mode);
}

void decodeReduce(Decoder& d) {
  d.requireTarget(80);
  Mode mode = takeMode(d, 3, {"add", "min", "max", "and", "or", "xor"});
  mode.type = d.type(mode.variant < kAnd ? TypeSet{Type::U32, Type::S32} : TypeSet{kWord});
  d.emitCollective(reduce, {d.destination(0, kWord)}, {d.source(1, kWord), d.source(2, kWord)},
                   mode);
}

// The results are the elected lane's number, and a predicate that is true in that lane only.
void elect(Warp&, const Instruction&, const LaneGroup& group) {
  Row isLeader{};
  isLeader[firstLane(group.lanes())] = kTrue;
  group.writeAll(0, firstLane(group.lanes()));
  group.write(1, isLeader);
}

void decodeElect(Decoder& d) {
  d.requireTarget(90);
  d.requiredChoice({"sync"});
  d.operandCount(2);
  d.emitCollective(elect, valueAndPredicate(d), {d.source(1, kWord)}, {});
}

void activeMask(Warp& warp, const Instruction& in, Mask active) {
  for (int lane : Lanes(active)) warp.row(in, 0)[lane] = active;
}

void decodeActiveMask(Decoder& d) { d.emitSimple(activeMask, d.type({kWord}), {}); }

}  // namespace

void addWarpCollectives(Opcodes& opcodes) {
  opcodes.add("shfl", decodeShuffle);
  opcodes.add("vote", decodeVote);
  opcodes.add("match", decodeMatch);
  opcodes.add("redux", decodeReduce);
  opcodes.add("elect", decodeElect);
  opcodes.add("activemask", decodeActiveMask);
}

}  // namespace ptx
