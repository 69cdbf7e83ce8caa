package io.github.ulysses4j.basics;

import io.github.ulysses4j.bindings.cuda.Cuda;
import io.github.ulysses4j.bindings.cuda.CudaContext;
import io.github.ulysses4j.bindings.cuda.Gpu;
import io.github.ulysses4j.bindings.nccl.Nccl;
import io.github.ulysses4j.bindings.nccl.NcclComm;
import io.github.ulysses4j.bindings.nccl.NcclType;
import java.lang.foreign.MemorySegment;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Executors;
import java.util.stream.IntStream;

/** The bindings alone: an all-to-all on NCCL, with a thread for each of up to four GPUs. */
public final class Sample07AllToAll {
  private Sample07AllToAll() {}

  /** Rank r sends 10 r + p to each rank p. Prints what each rank received. */
  public static void main(String[] args) {
    int ranks = Math.min(4, Cuda.deviceCount());
    byte[] id = Nccl.uniqueId(); // with several processes, send these bytes to each one
    try (var threads = Executors.newFixedThreadPool(ranks)) {
      var results = new ArrayList<CompletableFuture<String>>();
      for (Gpu gpu : Cuda.devices().subList(0, ranks)) {
        results.add(CompletableFuture.supplyAsync(() -> exchange(gpu, id, ranks), threads));
      }
      results.forEach(result -> System.out.println(result.join()));
    }
  }

  private static String exchange(Gpu gpu, byte[] id, int ranks) {
    int rank = gpu.ordinal();
    int[] values = IntStream.range(0, ranks).map(peer -> 10 * rank + peer).toArray();
    MemorySegment host = MemorySegment.ofArray(values);

    try (var context = CudaContext.retainPrimary(gpu);
        var stream = context.createStream();
        var outgoing = context.allocate(host.byteSize());
        var incoming = context.allocate(host.byteSize());
        var comm = NcclComm.init(context, id, rank, ranks, Duration.ofMinutes(1))) {
      stream.upload(outgoing.address(), host);
      // In one group, so that no send waits for a receive that is queued behind it.
      comm.group(
          group -> {
            for (int peer = 0; peer < ranks; peer++) {
              long offset = (long) peer * Integer.BYTES;
              group.send(outgoing.address() + offset, 1, NcclType.INT32, peer, stream);
              group.receive(incoming.address() + offset, 1, NcclType.INT32, peer, stream);
            }
          });
      comm.synchronize(stream); // throws at the timeout if a peer is lost
      stream.download(host, incoming.address());
    }
    return "rank " + rank + " received " + Arrays.toString(values);
  }
}
