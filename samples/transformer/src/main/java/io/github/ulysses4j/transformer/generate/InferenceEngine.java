package io.github.ulysses4j.transformer.generate;

import io.github.ulysses4j.collectives.Communicator;
import io.github.ulysses4j.transformer.model.Decoder;
import io.github.ulysses4j.transformer.model.LayerCaches;
import java.nio.ByteBuffer;
import java.nio.FloatBuffer;
import java.nio.IntBuffer;
import java.util.Arrays;
import java.util.function.IntConsumer;

/**
 * Runs a model on one sequence, across ranks. Rank 0 makes the calls and broadcasts each one. The
 * other ranks stay in {@link #follow} until rank 0 calls {@link #dismiss}.
 *
 * @param chunk the most tokens of one prefill pass, over all ranks
 */
public record InferenceEngine(Communicator world, Decoder decoder, LayerCaches caches, int chunk) {
  private static final int DISMISS = 0;
  private static final int CLEAR = 1;
  private static final int APPEND = 2;
  private static final int NEXT = 3;
  private static final int LOSSES = 4;

  /** Starts a new sequence. */
  public void clear() {
    var _ = broadcastAndRun(CLEAR);
  }

  /**
   * Prefills one token or more, and returns the logits of the next.
   *
   * @param progress receives the size of each finished chunk
   */
  public float[] prefill(int[] ids, IntConsumer progress) {
    for (int start = 0, count; start < ids.length - 1; start += count) {
      count = Math.min(chunk, ids.length - 1 - start);
      var _ = broadcastAndRun(APPEND, Arrays.copyOfRange(ids, start, start + count));
      progress.accept(count);
    }
    float[] logits = next(ids[ids.length - 1]);
    progress.accept(1);
    return logits;
  }

  /** Adds one token, and returns the logits of the next. */
  public float[] next(int id) {
    return broadcastAndRun(NEXT, id);
  }

  /** Adds all but the last token, and returns the loss of each but the first, in nats. */
  public float[] losses(int[] ids, IntConsumer progress) {
    float[] losses = new float[ids.length - 1];
    for (int start = 0, count; start < losses.length; start += count) {
      count = Math.min(chunk, losses.length - start);
      float[] part = broadcastAndRun(LOSSES, Arrays.copyOfRange(ids, start, start + count + 1));
      System.arraycopy(part, 0, losses, start, count);
      progress.accept(count);
    }
    return losses;
  }

  /** Warms up the JIT with a short prefill and a few decode steps, and then clears the caches. */
  public void warmUp(int tokens) {
    var _ = prefill(new int[tokens], _ -> {});
    for (int step = 0; step < tokens / 8; step++) {
      var _ = next(0);
    }
    clear();
  }

  /** Ends the other ranks' {@link #follow}. */
  public void dismiss() {
    var _ = broadcastAndRun(DISMISS);
  }

  /** On any rank but 0: runs rank 0's calls until it is dismissed. */
  public void follow() {
    int call;
    do {
      IntBuffer message = ByteBuffer.wrap(world.broadcastBytes(new byte[0], 0)).asIntBuffer();
      call = message.get();
      int[] ids = new int[message.remaining()];
      message.get(ids);
      var _ = run(call, ids);
    } while (call != DISMISS);
  }

  /** On rank 0: tells the other ranks the call and its token ids, and runs it. */
  private float[] broadcastAndRun(int call, int... ids) {
    if (world.size() > 1) {
      var message = ByteBuffer.allocate(Integer.BYTES * (1 + ids.length));
      message.asIntBuffer().put(call).put(ids);
      var _ = world.broadcastBytes(message.array(), 0);
    }
    return run(call, ids);
  }

  private float[] run(int call, int[] ids) {
    switch (call) {
      case CLEAR -> caches.clear();
      case APPEND -> decoder.append(ids);
      case NEXT -> {
        return decoder.next(ids[0]);
      }
      case LOSSES -> {
        int count = ids.length - 1;
        int[] targets = Arrays.copyOfRange(ids, 1, ids.length);
        return gather(decoder.losses(Arrays.copyOf(ids, count), targets), count);
      }
      default -> {}
    }
    return new float[0];
  }

  /** Joins the ranks' parts of a chunk, which are consecutive in rank order. */
  private float[] gather(float[] mine, int count) {
    var bytes = ByteBuffer.allocate(Float.BYTES * mine.length);
    bytes.asFloatBuffer().put(mine);
    var all = FloatBuffer.allocate(count);
    for (byte[] part : world.allGatherBytes(bytes.array())) {
      all.put(ByteBuffer.wrap(part).asFloatBuffer());
    }
    return all.array();
  }
}
