// The steps of a communicator's life that involve its peers.
#pragma once

#include "communicator.h"

namespace emulator::nccl {

/// Takes the rank's seat, and waits for all others to take theirs.
std::unique_ptr<Job> joinJob();

/// Agrees on the children with all ranks. `*child` is written only when the job completes.
std::unique_ptr<Job> splitJob(int color, int key, bool blocking, ncclComm_t* child);

/// Runs the rank's launches to their end, and tells the peers that it will issue no more.
std::unique_ptr<Job> flushJob();

/// Waits as ncclCommDestroy does for NCCL's proxy thread. The last rank of a process to leave waits
/// until each other rank of its host has finalized, aborted or died. Unlocks meanwhile.
void awaitRanksOfThisHost(Communicator& communicator, Lock& lock);

}  // namespace emulator::nccl
