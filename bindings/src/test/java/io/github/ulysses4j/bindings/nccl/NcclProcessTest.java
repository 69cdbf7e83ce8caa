package io.github.ulysses4j.bindings.nccl;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatNullPointerException;

import io.github.ulysses4j.bindings.IsolatedJvm;
import io.github.ulysses4j.bindings.cuda.Cuda;
import io.github.ulysses4j.bindings.cuda.CudaContext;
import io.github.ulysses4j.bindings.testing.Emulator;
import io.github.ulysses4j.bindings.testing.NeedsGpu;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.HexFormat;
import java.util.concurrent.FutureTask;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.io.TempDir;

/** What NCCL does to its process, and what it needs from the other processes of its host. */
@NeedsGpu(devices = 2, nccl = true, emulator = true)
@Timeout(value = 180, threadMode = Timeout.ThreadMode.SEPARATE_THREAD)
class NcclProcessTest {
  /** Takes over SIGSEGV as it loads, on the same conditions as UCX and PSM. */
  private static final String PLUGIN =
      """
      #include <signal.h>
      #include <stdio.h>
      #include <stdlib.h>
      #include <unistd.h>

      static void die(int signal) { _exit(signal); }

      __attribute__((constructor)) static void load(void) {
        const char* signals = getenv("UCX_ERROR_SIGNALS");
        if (!signals || *signals || !getenv("IPATH_NO_BACKTRACE")) signal(SIGSEGV, die);
        puts("the plugin loaded");
        fflush(stdout);
      }
      """;

  @TempDir Path folder;

  /** Starts NCCL, and then trips a null check, which the JVM learns of by SIGSEGV. */
  static final class NullCheck {
    static int[][] rows = new int[1][];

    public static void main(String[] arguments) throws Exception {
      NcclTestRank.run(1, rank -> rank.join().close());
      assertThatNullPointerException().isThrownBy(() -> System.out.println(rows[0].length));
      System.out.println("the JVM lives");
    }
  }

  /** Rank 1, which stays until a file appears. It takes the id and that file. */
  static final class Peer {
    public static void main(String[] arguments) throws Exception {
      byte[] id = HexFormat.of().parseHex(arguments[0]);
      try (var context = CudaContext.retainPrimary(Cuda.device(1));
          var _ = NcclComm.init(context, id, 1, 2, NcclTestRank.PATIENT)) {
        while (!Files.exists(Path.of(arguments[1]))) {
          Thread.sleep(10);
        }
      }
    }
  }

  @Test
  void aNetworkPluginLeavesTheJvmItsSignals() throws Exception {
    IsolatedJvm fork = new IsolatedJvm(folder).onTheEmulator();
    fork.variable("NCCL_NET_PLUGIN", fork.library("libnccl-net.so", PLUGIN));

    assertThat(fork.run(NullCheck.class)).containsSubsequence("the plugin loaded", "the JVM lives");
  }

  @Test
  void aRankLeavesBeforeItsHostsOtherProcessAndIsFreedAfterIt() throws Exception {
    long handles = Emulator.counter("liveHandles");
    long contexts = Emulator.counter("liveContexts");
    byte[] id = Nccl.uniqueId();
    Path end = folder.resolve("end");
    IsolatedJvm fork = new IsolatedJvm(folder).onTheEmulator();
    var peer =
        new FutureTask<>(() -> fork.run(Peer.class, HexFormat.of().formatHex(id), end.toString()));
    Thread.ofPlatform().start(peer);

    try {
      try (var context = CudaContext.retainPrimary(Cuda.device(0))) {
        NcclComm.init(context, id, 0, 2, NcclTestRank.PATIENT).leave();
      }
      assertThat(Emulator.counter("liveHandles")).isEqualTo(handles + 1);
      assertThat(Emulator.counter("liveContexts")).isEqualTo(contexts + 1);
    } finally {
      Files.createFile(end);
      peer.get();
    }

    while (Emulator.counter("liveContexts") > contexts) {
      Thread.sleep(1);
    }
    assertThat(Emulator.counter("liveHandles")).isEqualTo(handles);
  }
}
