#include "register_allocation.h"

#include <algorithm>
#include <queue>
#include <unordered_map>
#include <utility>

namespace ptx {
namespace {

struct Usage {
  uint32_t first = ~0u, last = 0;  // the first and last instruction at which it is live
  std::vector<uint32_t> readIn;    // blocks that read it before writing it
  std::vector<uint32_t> writtenIn;

  void cover(uint32_t position) {
    first = std::min(first, position);
    last = std::max(last, position);
  }
};

bool endsWith(const std::vector<uint32_t>& blocks, uint32_t block) {
  return !blocks.empty() && blocks.back() == block;
}

std::vector<Usage> findUsages(const std::vector<BasicBlock>& blocks,
                              const std::vector<bool>& temporaries, const Function& function) {
  std::vector<Usage> usages(temporaries.size());
  for (uint32_t block = 0; block < blocks.size(); ++block) {
    for (uint32_t position = blocks[block].begin; position < blocks[block].end; ++position) {
      const Instruction& in = function.code[position];
      auto read = [&](Usage& usage) {
        usage.cover(position);
        if (!endsWith(usage.writtenIn, block) && !endsWith(usage.readIn, block))
          usage.readIn.push_back(block);
      };
      if (in.guard != kNoSlot) read(usages[in.guard]);
      for (int i = 0; i < in.reads; ++i) read(usages[in.operands[in.writes + i]]);
      for (int i = 0; i < in.writes; ++i) {
        Usage& usage = usages[in.operands[i]];
        usage.cover(position);
        bool overwrites = in.guard == kNoSlot || temporaries[in.operands[i]];
        if (overwrites && !endsWith(usage.writtenIn, block)) usage.writtenIn.push_back(block);
      }
    }
  }
  return usages;
}

// Extends a register's live range by walking back from its reads to its writes. `visitedBy` holds,
// for each block, the last slot that was found live at its entry.
void coverLiveBlocks(const std::vector<BasicBlock>& blocks, Slot slot, Usage& usage,
                     std::vector<Slot>& visitedBy) {
  for (std::vector<uint32_t>& pending = usage.readIn; !pending.empty();) {
    uint32_t block = pending.back();
    pending.pop_back();
    if (std::exchange(visitedBy[block], slot) == slot) continue;
    usage.cover(blocks[block].begin);
    for (uint32_t before : blocks[block].predecessors) {
      usage.cover(blocks[before].end - 1);
      if (!std::binary_search(usage.writtenIn.begin(), usage.writtenIn.end(), before))
        pending.push_back(before);
    }
  }
}

}  // namespace

void listWgmmaUses(const std::vector<uint8_t>& slotBits, Function& function) {
  std::unordered_map<Slot, uint32_t> ids;
  for (const Instruction& in : function.code) {
    if (in.role != Role::Wgmma) continue;
    for (int i = 0; i < in.writes + in.mode.count; ++i) {
      if (slotBits[in.operands[i]] != 0) ids.try_emplace(in.operands[i], ids.size());
    }
  }
  if (ids.empty()) return;
  function.wgmmaRegisterCount = ids.size();
  function.wgmmaUses.emplace_back();
  for (Instruction& in : function.code) {
    std::vector<WgmmaUse> wgmmaUses;
    for (int i = 0; i < in.writes + (in.role == Role::Wgmma ? in.mode.count : in.reads); ++i) {
      auto id = ids.find(in.operands[i]);
      if (id != ids.end()) wgmmaUses.push_back({id->second, i < in.writes});
    }
    if (wgmmaUses.empty()) continue;
    in.wgmmaUse = function.wgmmaUses.size();
    function.wgmmaUses.push_back(std::move(wgmmaUses));
  }
}

void allocateRegisters(const std::vector<BasicBlock>& blocks, const std::vector<uint8_t>& slotBits,
                       const std::vector<bool>& temporaries, Function& function) {
  std::vector<Usage> usages = findUsages(blocks, temporaries, function);
  std::vector<Slot> registers, visitedBy(blocks.size(), kNoSlot);
  for (Slot slot = 0; slot < usages.size(); ++slot) {
    if (slotBits[slot] == 0 || usages[slot].first > usages[slot].last) continue;
    coverLiveBlocks(blocks, slot, usages[slot], visitedBy);
    registers.push_back(slot);
  }
  std::stable_sort(registers.begin(), registers.end(),
                   [&](Slot a, Slot b) { return usages[a].first < usages[b].first; });

  using LiveRangeEnd = std::pair<uint32_t, Slot>;  // the end of a live range, and its register
  std::priority_queue<LiveRangeEnd, std::vector<LiveRangeEnd>, std::greater<>> live;
  std::vector<Slot> rowOf(usages.size()), freeRows[2];
  uint32_t rows = 0;
  for (Slot slot : registers) {
    for (; !live.empty() && live.top().first < usages[slot].first; live.pop()) {
      freeRows[slotBits[live.top().second] == 64].push_back(rowOf[live.top().second]);
    }
    bool wide = slotBits[slot] == 64;
    if (freeRows[wide].empty()) freeRows[wide].push_back(std::exchange(rows, rows + 1 + wide));
    rowOf[slot] = freeRows[wide].back();
    freeRows[wide].pop_back();
    live.emplace(usages[slot].last, slot);
  }

  function.registerRows = rows;
  for (FrameConstant& frameConstant : function.constants)
    frameConstant.slot = rowOf[frameConstant.slot] = std::exchange(rows, rows + 2);
  for (Slot& operand : function.operands) operand = rowOf[operand];
  for (Instruction& in : function.code) {
    if (in.guard != kNoSlot) in.guard = rowOf[in.guard];
  }
}

}  // namespace ptx
