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
 * A model and one sequence, across ranks. Rank 0 makes the calls, and broadcasts each. The others
 * {@link #follow} until it {@link #dismiss dismisses} them, so all stop together.
 */
public final class InferenceEngine {
  private static final int DISMISS = 0;
  private static final int CLEAR = 1;
  private static final int APPEND = 2;
  private static final int NEXT = 3;
  private static final int LOSSES = 4;

  private final Communicator world;
  private final Decoder decoder;
  private final LayerCaches caches;
  private final int chunk;

  /**
   * Borrows all three.
   *
   * @param chunk the most tokens of a pass, over all ranks
   */
  public InferenceEngine(Communicator world, Decoder decoder, LayerCaches caches, int chunk) {
    this.world = world;
    this.decoder = decoder;
    this.caches = caches;
    this.chunk = chunk;
  }

  /** Starts a new sequence. */
  public void clear() {
    var _ = lead(CLEAR);
  }

  /**
   * Adds at least one token, and returns the logits of the next.
   *
   * @param progress told the size of each chunk that is done
   */
  public float[] read(int[] ids, IntConsumer progress) {
    for (int start = 0, count; start < ids.length - 1; start += count) {
      count = Math.min(chunk, ids.length - 1 - start);
      var _ = lead(APPEND, Arrays.copyOfRange(ids, start, start + count));
      progress.accept(count);
    }
    float[] logits = next(ids[ids.length - 1]);
    progress.accept(1);
    return logits;
  }

  /** Adds one token, and returns the logits of the next. */
  public float[] next(int id) {
    return lead(NEXT, id);
  }

  /** Adds all but the last token, and returns the loss of each but the first, in nats. */
  public float[] losses(int[] ids, IntConsumer progress) {
    float[] losses = new float[ids.length - 1];
    for (int start = 0, count; start < losses.length; start += count) {
      count = Math.min(chunk, losses.length - start);
      float[] part = lead(LOSSES, Arrays.copyOfRange(ids, start, start + count + 1));
      System.arraycopy(part, 0, losses, start, count);
      progress.accept(count);
    }
    return losses;
  }

  /** Reads a short prompt of zeros and decodes a little, for the JIT's sake, and then clears. */
  public void rehearse(int tokens) {
    var _ = read(new int[tokens], _ -> {});
    for (int step = 0; step < tokens / 8; step++) {
      var _ = next(0);
    }
    clear();
  }

  /** Ends the other ranks' {@link #follow}. */
  public void dismiss() {
    var _ = lead(DISMISS);
  }

  /** On any rank but 0: takes part in its calls. */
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
  private float[] lead(int call, int... ids) {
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
