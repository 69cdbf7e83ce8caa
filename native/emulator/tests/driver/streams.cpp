#include "fixture.h"

using namespace fixture;

namespace {

// Work that waits for a peer as an NCCL operation does, until the test sets `peerArrived`.
struct Exchange {
  std::atomic<bool> started{false}, peerArrived{false};
  extension::TaskPtr task;

  Exchange(CUcontext context, const std::vector<CUstream>& streams) {
    auto run = [this](extension::Execution& execution) {
      started = true;
      spinUntil([&] { return peerArrived || execution.cancelled(); });
    };
    CHECK_OK(extension::enqueue(context, streams, {"an exchange", run, true}, &task));
  }
};

}  // namespace

TEST(nothingRunsUntilTheHostWaits) {
  start();
  CUstream stream = newStream();
  CUdeviceptr word = allocate();
  unsigned* result = pinned();
  put(word, 5, stream);
  CHECK_OK(cuMemcpyDtoHAsync(result, word, 4, stream));
  CHECK_OK(cuStreamSynchronize(newStream()));
  CHECK_EQ(*result, kPoison);
  CHECK_OK(cuStreamSynchronize(stream));
  CHECK_EQ(*result, 5);
}

TEST(aMissingEventGivesAWrongAnswer) {
  start();
  CUstream producer = newStream(), consumer = newStream();
  CUdeviceptr word = allocate();
  put(word, 5, producer);
  CHECK_EQ(get(word, consumer), kPoison);
  order(producer, consumer);
  CHECK_EQ(get(word, consumer), 5);
}

TEST(aMissingEventShowsEvenWhenTheWholeContextIsAwaited) {
  start();
  for (bool ordered : {false, true}) {
    CUstream producer = newStream(), consumer = newStream();
    CUdeviceptr word = allocate();
    unsigned* result = pinned();
    put(word, 5, producer);
    if (ordered) order(producer, consumer);
    CHECK_OK(cuMemcpyDtoHAsync(result, word, 4, consumer));
    CHECK_OK(cuCtxSynchronize());
    CHECK_EQ(*result, ordered ? 5 : kPoison);
  }
}

TEST(aWaitCoversOnlyTheLatestRecordBeforeIt) {
  start();
  CUstream producer = newStream(), consumer = newStream();
  CUdeviceptr word = allocate();
  put(word, 1, producer);
  CUevent event = record(producer);
  CHECK_OK(cuStreamWaitEvent(consumer, event, 0));
  put(word, 2, producer);
  CHECK_OK(cuEventRecord(event, producer));
  CHECK_OK(cuEventDestroy(event));
  CHECK_EQ(get(word, consumer), 1);
}

TEST(eventsOrderWorkAcrossDevices) {
  CUcontext first = start(0);
  CUstream producer = newStream();
  CUdeviceptr from = allocate();
  put(from, 5, producer);
  CUevent done = record(producer);
  CUcontext second = start(1);
  CUstream consumer = newStream();
  CUdeviceptr to = allocate();
  CHECK_OK(cuStreamWaitEvent(consumer, done, 0));
  CHECK_OK(cuMemcpyPeerAsync(to, second, from, first, 4, consumer));
  CHECK_EQ(get(to, consumer), 5);
  CHECK_REFUSED(cuEventRecord(done, consumer), CUDA_ERROR_INVALID_HANDLE, "different contexts");
}

TEST(theNullStreamIsOrderedAgainstBlockingStreamsOnly) {
  start();
  CUstream blocking = newStream(CU_STREAM_DEFAULT), independent = newStream();
  CUdeviceptr word = allocate();
  put(word, 1, nullptr);
  CHECK_EQ(get(word, independent), kPoison);
  CHECK_EQ(get(word, blocking), 1);
  put(word, 2, independent);
  CHECK_EQ(get(word, nullptr), 1);
  put(word, 3, blocking);
  CHECK_OK(cuStreamDestroy(blocking));
  CHECK_EQ(get(word, CU_STREAM_LEGACY), 3);
  put(word, 4, CU_STREAM_PER_THREAD);
  CHECK_EQ(get(word, nullptr), 4);
}

TEST(aPinnedSourceIsReadLateAndAPageableOneAtTheCall) {
  start();
  CUstream stream = newStream();
  CUdeviceptr words = allocate(8);
  unsigned *late = pinned(), early = 1;
  *late = 1;
  CHECK_OK(cuMemcpyHtoDAsync(words, late, 4, stream));
  CHECK_OK(cuMemcpyHtoDAsync(words + 4, &early, 4, stream));
  *late = early = 2;
  CHECK_EQ(get(words, stream), 2);
  CHECK_EQ(get(words + 4, stream), 1);
}

TEST(aBlockingCopyFromPageableMemoryReturnsBeforeItLands) {
  start();
  CUdeviceptr word = allocate();
  unsigned value = 5, back = 0;
  CHECK_OK(cuMemcpyHtoD(word, &value, 4));
  CHECK_EQ(get(word, newStream()), kPoison);
  CHECK_OK(cuMemcpyDtoH(&back, word, 4));
  CHECK_EQ(back, 5);
}

TEST(oneQueryRunsNothingButPollingSucceeds) {
  start();
  CUstream stream = newStream();
  CUdeviceptr word = allocate();
  put(word, 5, stream);
  CHECK_EQ(cuStreamQuery(stream), CUDA_ERROR_NOT_READY);
  CHECK_EQ(get(word, newStream()), kPoison);
  long long waits = cuEmulatorCounter("hostWaits");
  spinUntil([&] { return cuStreamQuery(stream) == CUDA_SUCCESS; });
  put(word, 6, stream);
  CUevent event = record(stream);
  spinUntil([&] { return cuEventQuery(event) == CUDA_SUCCESS; });
  CHECK_EQ(cuEmulatorCounter("hostWaits"), waits);
  CHECK_EQ(get(word, newStream()), 6);
}

TEST(elapsedTimeNeedsFinishedTimedEvents) {
  start();
  CUstream stream = newStream();
  CUevent first = record(stream), second = record(stream), untimed;
  float milliseconds = -1;
  CHECK_EQ(cuEventElapsedTime(&milliseconds, first, second), CUDA_ERROR_NOT_READY);
  CHECK_OK(cuEventSynchronize(second));
  CHECK_OK(cuEventElapsedTime(&milliseconds, first, second));
  CHECK(milliseconds >= 0);
  CHECK_OK(cuEventCreate(&untimed, CU_EVENT_DISABLE_TIMING));
  CHECK_OK(cuEventQuery(untimed));
  CHECK_REFUSED(cuEventElapsedTime(&milliseconds, first, untimed), CUDA_ERROR_INVALID_HANDLE,
                "DISABLE_TIMING");
}

TEST(aLongBacklogStartsWithoutAWait) {
  CUcontext context = start();
  CUstream stream = newStream();
  extension::TaskPtr first;
  CHECK_OK(extension::enqueue(context, {stream}, {"first", nullptr}, &first));
  for (int i = 0; i < 10000; ++i) CHECK_OK(cuMemFreeAsync(allocateIn(stream), stream));
  spinUntil([&] { return extension::finished(first); });
  CHECK_OK(cuStreamSynchronize(stream));
  CHECK_EQ(cuEmulatorCounter("liveAllocations"), 0);
}

TEST(hostWaitsAreCountedForEachThread) {
  CUcontext context = start();
  CHECK_OK(cuCtxSynchronize());
  std::thread([&] {
    CHECK_OK(cuCtxSetCurrent(context));
    CHECK_OK(cuStreamSynchronize(nullptr));
    get(allocate(), nullptr);
    CHECK_EQ(cuEmulatorCounter("threadHostWaits"), 2);
  }).join();
  CHECK_EQ(cuEmulatorCounter("threadHostWaits"), 1);
  CHECK_EQ(cuEmulatorCounter("hostWaits"), 3);
}

TEST(workThatWaitsOnAPeerHoldsUpOnlyItsOwnStreams) {
  CUcontext context = start();
  CUstream first = newStream(), second = newStream(), other = newStream();
  Exchange exchange(context, {first, second});
  extension::TaskPtr behind;
  CHECK_OK(extension::enqueue(context, {second}, {"behind", nullptr}, &behind));
  CHECK(extension::dependsOn(behind, exchange.task));
  CHECK(!extension::dependsOn(exchange.task, behind));
  extension::demand(behind);
  spinUntil([&] { return exchange.started.load(); });
  for (int i = 0; i < 3; ++i) CHECK_EQ(cuStreamQuery(second), CUDA_ERROR_NOT_READY);
  CUdeviceptr word = allocateIn(other);
  put(word, 5, other);
  CHECK_EQ(get(word, other), 5);
  CHECK_OK(cuMemFreeAsync(word, other));
  exchange.peerArrived = true;
  CHECK_OK(cuStreamSynchronize(second));
  CHECK(extension::finished(behind));
}

TEST(anAllocationWaitsForAnotherDevicesExchange) {
  CUcontext context = start(0);
  Exchange exchange(context, {newStream()});
  start(1);
  std::thread peer([&] {
    spinUntil([&] { return exchange.started.load(); });
    exchange.peerArrived = true;
  });
  allocate();
  CHECK(extension::finished(exchange.task));
  peer.join();
}

TEST(aLateRankThatAllocatesFirstDeadlocks) {
  setenv("CUDA_EMULATOR_TIMEOUT", "1", 1);
  CUcontext context = start(0);
  CUstream stream = newStream();
  Exchange exchange(context, {stream});
  start(1);
  CUdeviceptr address;
  CHECK_REFUSED(cuMemAlloc(&address, 4), CUDA_ERROR_LAUNCH_TIMEOUT, "cuMemAlloc", "deadlock",
                "an exchange (device 0)");
  spinUntil([&] { return extension::finished(exchange.task); });
  CHECK_OK(cuMemAlloc(&address, 4));
  CHECK_OK(cuCtxSetCurrent(context));
  CHECK_EQ(cuStreamSynchronize(stream), CUDA_ERROR_LAUNCH_TIMEOUT);
}

TEST(workBehindAFaultIsSkipped) {
  CUcontext context = start();
  bool ran = false, skipped = false;
  auto readNull = [](extension::Execution& execution) {
    CHECK(!execution.resolve(nullptr, 4, 4, "sendbuff"));
  };
  CHECK_OK(extension::enqueue(context, {nullptr}, {"first", readNull}));
  CHECK_OK(extension::enqueue(
      context, {nullptr}, {"second", [&](auto&) { ran = true; }, false, [&] { skipped = true; }}));
  CHECK_REFUSED(cuCtxSynchronize(), CUDA_ERROR_ILLEGAL_ADDRESS, "first: sendbuff: out of bounds");
  CHECK(skipped && !ran);
}
