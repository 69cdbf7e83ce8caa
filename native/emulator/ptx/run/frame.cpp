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
      rows(function.registerRows + 2 * function.presets.size()),
      holds(function.watchedRegisters) {
  for (const Preset& preset : function.presets) {
    uint64_t value = preset.value;
    if (preset.kind == Preset::Kind::GlobalVariable) value = launch.variableAddresses[value];
    if (preset.kind == Preset::Kind::SharedVariable) value = kernel.sharedAddresses[value];
    if (preset.kind == Preset::Kind::FrameOffset) value += kLocalBase + localStart;
    rows[preset.slot].fill(static_cast<uint32_t>(value));
    rows[preset.slot + 1].fill(static_cast<uint32_t>(value >> 32));
  }
}

}  // namespace ptx
