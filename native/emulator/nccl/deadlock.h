// Finds launches that wait for each other in a cycle, across processes and communicators.
//
// A running launch tells each peer, through the pipe, who waits with it. If the peer's matching
// launch is stuck behind another, all of those wait for that other too, and it passes them on in
// turn. Each such fact holds for ever, so a launch that hears of itself is deadlocked for certain,
// and no clock is needed.
#pragma once

namespace emulator::nccl {

/// Passes on what this process's launches have heard, and raises a fault where a cycle closes.
void traceWaits();

}  // namespace emulator::nccl
