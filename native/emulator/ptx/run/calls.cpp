// How a warp's lanes enter and leave functions.
#include <cstring>

#include "grid.h"
#include "ptx/parse/linker.h"
#include "warp.h"

namespace ptx {
namespace {

constexpr uint32_t kMaxCallDepth = 1024;
constexpr uint32_t kMaxStackBytes = 512 << 10;

void copySpans(const std::vector<Span>& to, uint8_t* toFrame, const std::vector<Span>& from,
               const uint8_t* fromFrame) {
  for (size_t i = 0; i < to.size(); ++i)
    std::memcpy(toFrame + to[i].offset, fromFrame + from[i].offset, to[i].size);
}

}  // namespace

void Warp::poison(Frame& frame, Mask lanes) {
  Row poisoned;
  poisoned.fill(kPoisonWord);
  for (uint32_t i = 0; i < frame.function.registerRows; ++i) frame.rows[i].assign(poisoned, lanes);
  for (int lane : Lanes(lanes)) {
    local_[lane].resize(frame.localStart);
    local_[lane].resize(frame.localEnd(), kPoisonByte);
  }
}

void Warp::call(const Path& path, Mask active) {
  const Instruction& in = *path.at;
  const CallSite& site = frame_->function.calls[in.target];
  if (site.callee) return enter(path, active, grid.program.functions[*site.callee]);
  for (int lane : Lanes(active)) {
    uint64_t address = readWide(&row(in, 0), lane);
    if (address - kFunctionWindow >= grid.program.functions.size()) {
      fault(FaultKind::IllegalAddress, in, lane,
            "a call to " + hex(address) + ", which is not a function");
    }
    const Function& callee = grid.program.functions[address - kFunctionWindow];
    if (auto problem = callProblem(site, callee))
      fault(FaultKind::IllegalInstruction, in, lane, *problem);
    enter(path, laneBit(lane), callee);
  }
}

void Warp::enter(const Path& path, Mask lanes, const Function& callee) {
  const Instruction& in = *path.at;
  Frame& caller = *path.frame;
  const CallSite& site = caller.function.calls[in.target];
  if (callee.system) {
    for (int lane : Lanes(lanes))
      callee.system(*this, in, lane, site, localMemory(lane) + caller.localStart);
    return moveTo(path, lanes, &in + 1);
  }
  if (caller.depth == kMaxCallDepth || caller.localEnd() + callee.frameBytes > kMaxStackBytes) {
    fault(FaultKind::StackOverflow, in, firstLane(lanes),
          "stack overflow: the limits are 1024 calls and 512 KiB");
  }
  std::unique_ptr<Frame>& frame = caller.callees[&callee];
  if (!frame) frame = std::make_unique<Frame>(callee, &caller, root_.function, grid.launch);
  poison(*frame, lanes);
  for (int lane : Lanes(lanes)) {
    frame->calledFrom[lane] = &in;
    uint8_t* memory = localMemory(lane);
    copySpans(callee.arguments, memory + frame->localStart, site.arguments,
              memory + caller.localStart);
  }
  resume({callee.code.data(), frame.get(), lanes, 0});
}

void Warp::leave(const Path& path, Mask active) {
  Frame& frame = *path.frame;
  Frame& caller = *frame.caller;
  for (int lane : Lanes(active)) {
    const Instruction* call = frame.calledFrom[lane];
    uint8_t* memory = localMemory(lane);
    copySpans(caller.function.calls[call->target].results, memory + caller.localStart,
              frame.function.results, memory + frame.localStart);
    moveTo({call, &caller, 0, 0}, laneBit(lane), call + 1);
  }
}

}  // namespace ptx
