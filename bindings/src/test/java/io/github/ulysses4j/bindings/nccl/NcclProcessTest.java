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
import java.time.Duration;
import java.util.HexFormat;
import java.util.concurrent.FutureTask;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.io.TempDir;

/**
 * NCCL's effect on the JVM's signals, and closing a communicator before another process of the host
 * does.
 */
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

  /** Starts NCCL, and then dereferences null, which the JVM detects through SIGSEGV. */
  static final class NullCheck {
    static int[][] rows = new int[1][];

    public static void main(String[] arguments) throws Exception {
      NcclTestRank.run(1, rank -> rank.join().close());
      assertThatNullPointerException().isThrownBy(() -> System.out.println(rows[0].length));
      System.out.println("the JVM lives");
    }
  }

  /**
   * Rank 1, which keeps its communicator open until a file appears. The arguments are the unique id
   * and that file.
   */
  static final class Peer {
    public static void main(String[] arguments) throws Exception {
      byte[] id = HexFormat.of().parseHex(arguments[0]);
      try (var context = CudaContext.retainPrimary(Cuda.device(1));
          var _ = NcclComm.init(context, id, 1, 2, NcclTestRank.LONG_TIMEOUT)) {
        while (!Files.exists(Path.of(arguments[1]))) {
          Thread.sleep(10);
        }
      }
    }
  }

  @Test
  void aNetworkPluginDoesNotTakeOverSigsegv() throws Exception {
    IsolatedJvm jvm = new IsolatedJvm(folder).onTheEmulator();
    jvm.variable("NCCL_NET_PLUGIN", jvm.compileLibrary("libnccl-net.so", PLUGIN));

    assertThat(jvm.run(NullCheck.class)).containsSubsequence("the plugin loaded", "the JVM lives");
  }

  @Test
  void leaveReturnsWhileAPeerProcessIsOpenAndFreesTheCommunicatorAfterItCloses() throws Exception {
    long handles = Emulator.counter("liveHandles");
    long contexts = Emulator.counter("liveContexts");
    byte[] id = Nccl.uniqueId();
    Path end = folder.resolve("end");
    IsolatedJvm jvm = new IsolatedJvm(folder).onTheEmulator();
    var peer =
        new FutureTask<>(() -> jvm.run(Peer.class, HexFormat.of().formatHex(id), end.toString()));
    Thread.ofPlatform().start(peer);

    try {
      try (var context = CudaContext.retainPrimary(Cuda.device(0))) {
        NcclComm.init(context, id, 0, 2, NcclTestRank.LONG_TIMEOUT).leave(Duration.ofMillis(200));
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
