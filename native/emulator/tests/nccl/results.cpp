#include "fixture.h"
#include "narrow_float.h"

using namespace test;

namespace {

template <typename T>
void checkReductions(const Rank& rank, ncclDataType_t type) {
  // The four ranks hold 1, 2, 3 and 6.
  const T* in =
      rank.upload(std::vector<T>(3, static_cast<T>(rank.index == 3 ? 6.0f : rank.index + 1.0f)));
  T* out = rank.upload(std::vector<T>(3));
  for (auto [op, expected] : {std::pair{ncclSum, 12.0f},
                              {ncclProd, 36.0f},
                              {ncclMax, 6.0f},
                              {ncclMin, 1.0f},
                              {ncclAvg, 3.0f}}) {
    CHECK_OK(ncclAllReduce(in, out, 3, type, op, rank.comm, rank.stream));
    for (T value : rank.download(out, 3)) CHECK_EQ(static_cast<float>(value), expected);
  }
}

Ints sequence(int count, int first, int step = 1) {
  Ints values(count);
  for (int i = 0; i < count; ++i) values[i] = first + i * step;
  return values;
}

}  // namespace

TEST(exchangesAllToAll) {
  for (int ranks : {1, 3, 8}) onThreads(ranks, [&](Rank& rank) { checkAllToAll(rank, ranks, 37); });
  CHECK_EQ(cuEmulatorCounter("liveHandles"), 0);
}

TEST(carriesMessagesOfManyChunks) {
  onThreads(2, [](Rank& rank) {
    for (int count : {65536, 200001}) checkAllToAll(rank, 2, count);
  });
}

TEST(reducesEveryTypeByEveryOperation) {
  onThreads(4, [](Rank& rank) {
    checkReductions<int8_t>(rank, ncclInt8);
    checkReductions<uint8_t>(rank, ncclUint8);
    checkReductions<int32_t>(rank, ncclInt32);
    checkReductions<uint32_t>(rank, ncclUint32);
    checkReductions<int64_t>(rank, ncclInt64);
    checkReductions<uint64_t>(rank, ncclUint64);
    checkReductions<emulator::library::Half>(rank, ncclFloat16);
    checkReductions<emulator::library::Bfloat16>(rank, ncclBfloat16);
    checkReductions<float>(rank, ncclFloat32);
    checkReductions<double>(rank, ncclFloat64);
  });
}

TEST(runsEachCollectiveInPlaceAndOutOfPlace) {
  onThreads(3, [](Rank& rank) {
    constexpr int part = 70001, all = 3 * part;
    const int own = rank.index * part;
    for (bool inPlace : {false, true}) {
      int *in, *out;
      auto refill = [&] {
        in = rank.upload(sequence(all, rank.index));
        out = inPlace ? in : rank.upload(Ints(all));
      };
      refill();
      CHECK_OK(ncclAllReduce(in, out, all - 1, ncclInt32, ncclSum, rank.comm, rank.stream));
      CHECK(rank.download(out, all - 1) == sequence(all - 1, 3, 3));
      refill();
      CHECK_OK(ncclReduceScatter(in, out + own, part, ncclInt32, ncclMax, rank.comm, rank.stream));
      CHECK(rank.download(out + own, part) == sequence(part, own + 2));
      refill();
      CHECK_OK(ncclBroadcast(rank.index == 1 ? in : nullptr, out, all, ncclInt32, 1, rank.comm,
                             rank.stream));
      CHECK(rank.download(out, all) == sequence(all, 1));
      refill();
      CHECK_OK(ncclAllGather(in + own, out, part, ncclInt32, rank.comm, rank.stream));
      Ints gathered = rank.download(out, all);
      for (int i = 0; i < all; ++i) CHECK(gathered[i] == i + i / part);
    }
  });
}

TEST(matchesSendsInIssueOrderAcrossGroupsAndStreams) {
  auto ranks = connect(2);
  int* sent = ranks[0].upload(Ints{7, 8, 9});
  CHECK_OK(ncclSend(sent, 1, ncclInt32, 1, ranks[0].comm, ranks[0].newStream()));
  CHECK_OK(ranks[0].send(nullptr, 0, 1));
  CHECK_OK(ranks[0].send(sent + 1, 2, 1));
  CHECK_OK(ncclGroupStart());
  CHECK_OK(ncclRecv(ranks[1].buffer + 2, 1, ncclInt32, 0, ranks[1].comm, ranks[1].newStream()));
  CHECK_OK(ranks[1].receive(nullptr, 0, 0));
  CHECK_OK(ranks[1].receive(ranks[1].buffer, 2, 0));
  CHECK_OK(ncclGroupEnd());
  CHECK_EQ(ranks[1].download(ranks[1].buffer, 4), Ints{8, 9, 7, 2});
}

TEST(movesNothingUntilOneRankNeedsIt) {
  auto ranks = connect(3);
  for (Rank& rank : ranks) CHECK_OK(rank.sum(rank.buffer, 2));
  CHECK_EQ(ranks[0].download(ranks[0].buffer, 2, ranks[0].newStream()), Ints{1, 1});
  CHECK_EQ(ranks[0].download(ranks[0].buffer, 2), Ints{6, 6});
}

TEST(aSendDoesNotFinishBeforeItsReceive) {
  auto ranks = connect(2);
  CHECK_OK(ranks[0].send(ranks[0].buffer, 1, 1));
  checkStuck(ranks[0]);
  CHECK_OK(ranks[1].receive(ranks[1].buffer, 1, 0));
  ranks[0].synchronize();
  CHECK_EQ(ranks[1].download(ranks[1].buffer, 2), Ints{1, 2});
}

TEST(aChainOfUngroupedCallsIsNoDeadlock) {
  onThreads(5, [](Rank& rank) {
    for (int lap = 0; lap < 20; ++lap) {
      if (rank.index == 0) CHECK_OK(rank.send(rank.buffer, 1, 1));
      CHECK_OK(rank.receive(rank.buffer, 1, (rank.index + 4) % 5));
      if (rank.index != 0) CHECK_OK(rank.send(rank.buffer, 1, (rank.index + 1) % 5));
      CHECK_OK(rank.sum(rank.buffer + 1, 1 - std::min(lap, 1)));
    }
    CHECK_EQ(rank.download(rank.buffer, 2), Ints{1, 15});
  });
}

TEST(onlyTheOutermostGroupEndQueuesAnything) {
  auto ranks = connect(2);
  CHECK_OK(ncclGroupStart());
  for (Rank& rank : ranks) {
    CHECK_OK(ncclGroupStart());
    CHECK_OK(rank.sum(rank.buffer, 1));
    CHECK_OK(ncclGroupEnd());
    CHECK_EQ(rank.download(rank.buffer, 1)[0], rank.index + 1);
  }
  std::thread([] { CHECK_REFUSED(ncclGroupEnd(), ncclInvalidUsage, "no open group"); }).join();
  CHECK_OK(ncclGroupEnd());
  for (Rank& rank : ranks) CHECK_EQ(rank.download(rank.buffer, 1)[0], 3);
}
