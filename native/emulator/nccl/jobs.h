// The jobs that involve a communicator's other ranks: init, split, finalize and destroy.
#pragma once

#include "communicator.h"

namespace emulator::nccl {

/// Claims this rank's number in the segment, and waits until all other ranks have claimed theirs.
std::unique_ptr<Job> joinJob();

/// Agrees with all ranks on the child communicators of ncclCommSplit. `*child` is written only when
/// the job completes.
std::unique_ptr<Job> splitJob(int color, int key, bool blocking, ncclComm_t* child);

/// Waits for the rank's launches to finish, and then marks the rank as finalized for its peers.
std::unique_ptr<Job> finalizeJob();

/// Waits as ncclCommDestroy waits for NCCL's proxy thread: the last rank of a process to be
/// destroyed waits until every other rank of its host has finalized, aborted or died. Releases the
/// lock meanwhile.
void awaitRanksOfThisHost(Communicator& communicator, Lock& lock);

}  // namespace emulator::nccl
