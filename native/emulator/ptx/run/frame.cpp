#include "frame.h"

namespace ptx {
namespace {

constexpr uint32_t kFrameAlignment = 128;

}  // namespace

Frame::Frame(const Function& function, Frame* caller, const Function& kernel, const Launch& launch)
    : function(function),
      caller(caller),
      depth(caller ? caller->depth + 1 : 0),
      localStart(caller ? alignUp(caller->localEnd(), kFrameAlignment) : 0),
      rows(function.registerRows + 2 * function.constants.size()),
      wgmmaRegisters(function.wgmmaRegisterCount) {
  for (const FrameConstant& frameConstant : function.constants) {
    uint64_t value = frameConstant.value;
    if (frameConstant.kind == FrameConstant::Kind::GlobalVariable)
      value = launch.variableAddresses[value];
    if (frameConstant.kind == FrameConstant::Kind::SharedVariable)
      value = kernel.sharedAddresses[value];
    if (frameConstant.kind == FrameConstant::Kind::FrameOffset) value += kLocalBase + localStart;
    rows[frameConstant.slot].fill(static_cast<uint32_t>(value));
    rows[frameConstant.slot + 1].fill(static_cast<uint32_t>(value >> 32));
  }
}

}  // namespace ptx
