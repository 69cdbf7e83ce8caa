#include "control_flow.h"

#include <algorithm>

namespace ptx {
namespace {

std::vector<uint32_t> targetsOf(const Function& function, const Instruction& in) {
  if (in.flow == Flow::Branch) return {in.target};
  return in.flow == Flow::BranchTable ? function.branchTables[in.target] : std::vector<uint32_t>{};
}

bool jumps(const Instruction& in) {
  return in.flow == Flow::Branch || in.flow == Flow::BranchTable || in.flow == Flow::Return ||
         in.flow == Flow::Exit;
}

// Unreachable blocks are left out.
std::vector<uint32_t> reversePostorder(const std::vector<BasicBlock>& blocks) {
  std::vector<uint32_t> order;
  std::vector<bool> seen(blocks.size());
  std::vector<std::pair<uint32_t, size_t>> stack{{0, 0}};
  seen[0] = true;
  while (!stack.empty()) {
    auto& [block, visited] = stack.back();
    if (visited == blocks[block].successors.size()) {
      order.push_back(block);
      stack.pop_back();
    } else if (uint32_t next = blocks[block].successors[visited++]; !seen[next]) {
      seen[next] = true;
      stack.emplace_back(next, 0);
    }
  }
  std::reverse(order.begin(), order.end());
  return order;
}

// For each block, returns the positions in `order` of the headers of its enclosing loops, outermost
// first, followed by the block's own position.
std::vector<std::vector<int>> loopNests(const std::vector<BasicBlock>& blocks,
                                        const std::vector<uint32_t>& order) {
  std::vector<int> place(blocks.size(), -1);
  for (size_t i = 0; i < order.size(); ++i) place[order[i]] = static_cast<int>(i);
  std::vector<std::vector<int>> nests(blocks.size());
  for (uint32_t header : order) {
    nests[header].push_back(place[header]);
    for (std::vector<uint32_t> pending = blocks[header].predecessors; !pending.empty();) {
      uint32_t block = pending.back();
      pending.pop_back();
      if (place[block] <= place[header] ||
          (!nests[block].empty() && nests[block].back() == place[header]))
        continue;
      nests[block].push_back(place[header]);
      pending.insert(pending.end(), blocks[block].predecessors.begin(),
                     blocks[block].predecessors.end());
    }
  }
  return nests;
}

}  // namespace

std::vector<BasicBlock> findBasicBlocks(Function& function) {
  std::vector<Instruction>& code = function.code;
  code[0].leader = true;
  for (size_t i = 0; i + 1 < code.size(); ++i) {
    for (uint32_t target : targetsOf(function, code[i])) code[target].leader = true;
    if (jumps(code[i])) code[i + 1].leader = true;
  }
  std::vector<BasicBlock> blocks;
  std::vector<uint32_t> blockAt(code.size());
  for (uint32_t i = 0; i < code.size(); ++i) {
    if (code[i].leader) blocks.push_back({i, i, {}, {}});
    ++blocks.back().end;
    blockAt[i] = blocks.size() - 1;
  }
  for (uint32_t index = 0; index < blocks.size(); ++index) {
    BasicBlock& block = blocks[index];
    const Instruction& last = code[block.end - 1];
    for (uint32_t target : targetsOf(function, last)) block.successors.push_back(blockAt[target]);
    if (!jumps(last) || last.guard != kNoSlot) block.successors.push_back(index + 1);
    for (uint32_t successor : block.successors) blocks[successor].predecessors.push_back(index);
  }
  return blocks;
}

void rankForReconvergence(const std::vector<BasicBlock>& blocks, Function& function) {
  std::vector<uint32_t> order = reversePostorder(blocks);
  std::vector<std::vector<int>> nests = loopNests(blocks, order);
  std::sort(order.begin(), order.end(),
            [&](uint32_t a, uint32_t b) { return nests[a] < nests[b]; });

  uint32_t rank = 0;
  for (uint32_t block : order) {
    for (uint32_t i = blocks[block].begin; i < blocks[block].end; ++i)
      function.code[i].rank = rank += 2;
  }
  for (size_t first = 0; first < order.size(); ++first) {
    const std::vector<int>& nest = nests[order[first]];
    auto inside = [&](uint32_t block) {
      return nests[block].size() >= nest.size() &&
             std::equal(nest.begin(), nest.end(), nests[block].begin());
    };
    uint32_t last = *(std::find_if_not(order.begin() + first, order.end(), inside) - 1);
    function.code[blocks[order[first]].begin].backEdgeRank =
        function.code[blocks[last].end - 1].rank + 1;
  }
}

}  // namespace ptx
