#include "segment.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstring>

namespace emulator::nccl {
namespace {

using library::refuse;

constexpr uint64_t kMagic = 0x756d652d6c63636e;

std::string nameOf(const SegmentId& id) { return text("nccl-emulator-", id.nonce); }

[[noreturn]] void refuseSystemCall(const char* call, int descriptor = -1) {
  int error = errno;
  if (descriptor >= 0) close(descriptor);
  refuse(ncclSystemError, call, " failed: ", std::strerror(error));
}

flock lockOnByte(int index) {
  flock lock{};
  lock.l_type = F_WRLCK;
  lock.l_start = index;
  lock.l_len = 1;
  return lock;
}

}  // namespace

std::unique_ptr<Segment> Segment::create() {
  SegmentId id{kMagic, 0, getpid(), -1};
  if (getrandom(&id.nonce, sizeof id.nonce, 0) < 0) refuseSystemCall("getrandom");
  id.descriptor = memfd_create(nameOf(id).c_str(), MFD_CLOEXEC);
  if (id.descriptor < 0) refuseSystemCall("memfd_create");
  if (ftruncate(id.descriptor, sizeof(SegmentData)) != 0)
    refuseSystemCall("ftruncate", id.descriptor);
  return std::unique_ptr<Segment>(new Segment(id, id.descriptor));
}

std::unique_ptr<Segment> Segment::open(const SegmentId& id) {
  if (id.magic != kMagic) refuse(ncclInvalidArgument, "the id does not come from ncclGetUniqueId");
  // The descriptor's number may have been reused for another file, so check its name before opening
  // it.
  std::string path = text("/proc/", id.process, "/fd/", id.descriptor);
  char target[128] = {};
  if (readlink(path.c_str(), target, sizeof target - 1) < 0 ||
      target != text("/memfd:", nameOf(id), " (deleted)")) {
    refuse(ncclSystemError,
           "the id is stale: it has been used, or the process that made it has ended");
  }
  int descriptor = ::open(path.c_str(), O_RDWR | O_CLOEXEC);
  if (descriptor < 0) refuseSystemCall("open");
  return std::unique_ptr<Segment>(new Segment(id, descriptor));
}

Segment::Segment(const SegmentId& id, int descriptor) : id_(id), descriptor_(descriptor) {
  void* address =
      mmap(nullptr, sizeof(SegmentData), PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
  if (address == MAP_FAILED) refuseSystemCall("mmap", descriptor);
  shared_ = static_cast<SegmentData*>(address);
}

Segment::~Segment() {
  munmap(shared_, sizeof(SegmentData));
  close(descriptor_);
}

bool Segment::everyoneJoined() const {
  int ranks = shared_->ranks;
  for (int rank = 0; rank < ranks; ++rank) {
    if (!shared_->members[rank].joined) return false;
  }
  return ranks > 0;
}

void Segment::markAlive(int rank) const {
  flock lock = lockOnByte(rank);
  fcntl(descriptor_, F_OFD_SETLK, &lock);
}

bool Segment::isAlive(int peer) const {
  flock lock = lockOnByte(peer);
  return fcntl(descriptor_, F_OFD_GETLK, &lock) != 0 || lock.l_type != F_UNLCK;
}

void Segment::wake(int rank) const {
  std::atomic<uint32_t>& wakeups = shared_->members[rank].wakeups;
  ++wakeups;
  syscall(SYS_futex, &wakeups, FUTEX_WAKE, INT_MAX, nullptr, nullptr, 0);
}

void Segment::wakeAll() const {
  for (int rank = 0; rank < kMaxRanks; ++rank) {
    if (shared_->members[rank].claimed) wake(rank);
  }
}

void Segment::awaitWakeup(int rank, uint32_t seen) const {
  syscall(SYS_futex, &shared_->members[rank].wakeups, FUTEX_WAIT, seen, nullptr, nullptr, 0);
}

void Segment::raiseFault(ncclResult_t error, const std::string& fault) const {
  if (shared_->faultClaimed.exchange(true)) return;
  fault.copy(shared_->faultText, sizeof shared_->faultText - 1);
  shared_->fault = error;
  wakeAll();
}

}  // namespace emulator::nccl
