package io.github.ulysses4j.cli.attend;

import io.github.ulysses4j.attention.TokenLayout;
import io.github.ulysses4j.cli.console.Text;
import io.github.ulysses4j.cli.ranks.MemoryCheck;
import io.github.ulysses4j.memory.CudaDevice;
import io.github.ulysses4j.memory.Device;
import io.github.ulysses4j.memory.MemoryPool;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.TensorArena;
import io.github.ulysses4j.transformer.Refusal;
import org.jspecify.annotations.Nullable;

/**
 * One rank's tokens of a job's inputs, each {@code [batch, seq / ranks, heads, dim]}.
 *
 * @param dout null without a backward pass
 * @param dlse {@code [batch, heads, seq / ranks]}; null if the loss does not depend on the lse
 */
public record InputShard(
    Tensor q, Tensor k, Tensor v, @Nullable Tensor dout, @Nullable Tensor dlse) {

  /** No machine holds inputs this large, and their step's byte count could overflow a long. */
  private static final double UNCOUNTABLE_BYTES = 0x1p56;

  /** Refuses a job whose sizes would overflow. */
  public static AttentionJob requireCountable(AttentionJob job) {
    double inputs = job.roles().stream().map(job::wholeShape).mapToDouble(job::bytesOf).sum();
    Refusal.require(
        inputs < UNCOUNTABLE_BYTES,
        "This job needs %s of memory for its inputs alone."
            + " Use a shorter sequence or a smaller batch.",
        Text.bytes(inputs));
    return job;
  }

  /** Returns how many bytes a rank's shard takes in the device's memory pool. */
  public static long poolBytes(AttentionJob job, TokenLayout layout, int rank) {
    long rows =
        job.roles().stream()
            .mapToLong(
                role ->
                    MemoryPool.blockSize((long) job.bytesOf(job.shardShape(role, layout, rank))))
            .sum();
    Tensor dlse = job.dlse();
    return dlse == null
        ? rows
        : rows + MemoryPool.blockSize(dlse.byteSize() / job.queries() * layout.localLength(rank));
  }

  /** Reads a rank's shard into the arena. */
  public static InputShard load(AttentionJob job, TokenLayout layout, int rank, TensorArena arena) {
    return new InputShard(
        load(job, InputRole.Q, layout, rank, arena),
        load(job, InputRole.K, layout, rank, arena),
        load(job, InputRole.V, layout, rank, arena),
        job.backward() ? load(job, InputRole.DOUT, layout, rank, arena) : null,
        loadDlse(job.dlse(), layout, rank, arena));
  }

  private static @Nullable Tensor loadDlse(
      @Nullable Tensor whole, TokenLayout layout, int rank, TensorArena arena) {
    if (whole == null) {
      return null;
    }
    Tensor shard =
        arena.allocate(whole.dtype(), whole.size(0), whole.size(1), layout.localLength(rank));
    for (TokenLayout.Chunk chunk : layout.chunks(rank)) {
      shard
          .slice(2, chunk.localStart(), chunk.length())
          .copyFrom(whole.slice(2, chunk.start(), chunk.length()));
    }
    return shard;
  }

  private static Tensor load(
      AttentionJob job, InputRole role, TokenLayout layout, int rank, TensorArena arena) {
    Tensor shard = arena.allocate(job.shape().dtype(), job.shardShape(role, layout, rank));
    for (TokenLayout.Chunk chunk : AttentionJob.layoutOf(role, layout).chunks(rank)) {
      Tensor part = shard.slice(1, chunk.localStart(), chunk.length());
      if (arena.device() instanceof CudaDevice) {
        upload(job.inputs(), role, chunk.start(), part);
      } else {
        job.inputs().read(role, chunk.start(), part);
      }
    }
    return shard;
  }

  /** Java cannot write device memory, so the tokens pass through a buffer on the host. */
  private static void upload(InputSource inputs, InputRole role, long start, Tensor part) {
    long tokens = part.size(1);
    if (tokens == 0) {
      return;
    }
    long piece = Math.clamp(MemoryCheck.UPLOAD_BYTES / (part.byteSize() / tokens), 1, tokens);
    try (var arena = TensorArena.on(Device.cpu())) {
      Tensor buffer = arena.allocate(part.dtype(), part.slice(1, 0, piece).shape());
      for (long done = 0; done < tokens; done += piece) {
        Tensor staged = buffer.slice(1, 0, Math.min(piece, tokens - done));
        inputs.read(role, start + done, staged);
        part.slice(1, done, staged.size(1)).copyFrom(staged);
      }
    }
  }
}
