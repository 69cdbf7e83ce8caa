// Finds launches that wait for each other in a cycle, across processes and communicators.
//
// Each running launch publishes its waiters to its peers, through the pipes: its own id, and the
// ids of the launches that cannot finish before it does. If the peer's matching launch is queued
// behind another running launch, they all become waiters of that launch, which publishes them in
// turn. A waiter stays a waiter until the launch ends, so a launch that receives its own id is
// certainly deadlocked, and no timeout is needed.
#pragma once

namespace emulator::nccl {

/// Propagates the waiters that this process's ranks have received, and raises a fault if they form
/// a cycle.
void detectDeadlocks();

}  // namespace emulator::nccl
