package io.github.ulysses4j.cli;

import io.github.ulysses4j.attention.AttentionShape;
import io.github.ulysses4j.attention.Gradients;
import io.github.ulysses4j.attention.SequenceLayout;
import io.github.ulysses4j.collectives.Communicator;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.TensorArena;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.function.Function;
import org.jspecify.annotations.Nullable;

/**
 * What attention gives, for one rank's tokens or for all. It borrows its tensors.
 *
 * @param gradients null without a backward pass
 */
record Results(Tensor out, Tensor lse, @Nullable Gradients gradients) {
  /** Returns the size of a job's whole results. */
  static double wholeBytes(Job job) {
    AttentionShape shape = job.shape();
    double bytes =
        (double) Float.BYTES * (double) shape.batch() * shape.heads() * (double) job.queries();
    // The output has dout's shape, and each gradient has its input's.
    for (Role role : job.backward() ? job.roles() : List.of(Role.DOUT)) {
      bytes += job.bytesOf(job.wholeShape(role));
    }
    return bytes;
  }

  /** Allocates room for a job's whole results. */
  static Results allocateWhole(Job job, TensorArena arena) {
    AttentionShape shape = job.shape();
    Function<Role, Tensor> like = role -> arena.allocate(shape.dtype(), job.wholeShape(role));
    Tensor out = like.apply(Role.DOUT);
    Tensor lse = arena.allocate(DType.F32, shape.batch(), shape.heads(), job.queries());
    if (!job.backward()) {
      return new Results(out, lse, null);
    }
    var gradients = Gradients.of(like.apply(Role.Q), like.apply(Role.K), like.apply(Role.V));
    if (job.options().sinks().isPresent()) {
      gradients = gradients.withSinks(arena.allocate(DType.F32, shape.heads()));
    }
    return new Results(out, lse, gradients);
  }

  /** Copies this rank's results to their places in the whole. Every rank must. */
  void gatherInto(Results whole, SequenceLayout layout, Communicator world) {
    int rank = world.rank();
    layout.unshard(out, 1, rank, whole.out);
    layout.unshard(lse, 2, rank, whole.lse);
    Gradients all = whole.gradients;
    if (gradients == null || all == null) {
      return;
    }
    layout.unshard(gradients.dq(), 1, rank, all.dq());
    layout.keys().unshard(gradients.dk(), 1, rank, all.dk());
    layout.keys().unshard(gradients.dv(), 1, rank, all.dv());
    if (gradients.dsinks().isPresent()) {
      Tensor dsinks = gradients.dsinks().get();
      world.allReduce(dsinks).await(); // each rank has only its own tokens' share
      if (rank == 0) {
        all.dsinks().orElseThrow().copyFrom(dsinks);
      }
    }
  }

  /** Returns views of the tensors as a file holds them, by name. */
  Map<String, Tensor> named(FileLayout layout) {
    var tensors = new HashMap<String, Tensor>();
    tensors.put("out", layout.toFile(out));
    tensors.put("lse", layout.dropBatch(lse));
    if (gradients != null) {
      tensors.put("dq", layout.toFile(gradients.dq()));
      tensors.put("dk", layout.toFile(gradients.dk()));
      tensors.put("dv", layout.toFile(gradients.dv()));
      gradients.dsinks().ifPresent(dsinks -> tensors.put("dsinks", dsinks));
    }
    return tensors;
  }
}
