package io.github.ulysses4j.attention.testing;

import static io.github.ulysses4j.memory.DType.F32;

import io.github.ulysses4j.attention.AttentionCall;
import io.github.ulysses4j.attention.AttentionOutput;
import io.github.ulysses4j.attention.Gradients;
import io.github.ulysses4j.attention.LocalAttention;
import io.github.ulysses4j.attention.internal.MergingAttention;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.TensorArena;
import java.util.ArrayList;
import java.util.List;
import java.util.Random;

/** Runs a forward and backward pass on a one-rank attention, whole or in pieces. */
public final class LocalAttentionRunner {
  private final LocalAttention attention;
  private final TensorArena arena;

  public LocalAttentionRunner(LocalAttention attention, TensorArena arena) {
    this.attention = attention;
    this.arena = arena;
  }

  public CaseResults whole(CaseInputs inputs) {
    return whole(inputs, StridePattern.CONTIGUOUS, inputs.spec.dtype);
  }

  public CaseResults whole(CaseInputs inputs, StridePattern strides, DType resultType) {
    var tensors = CaseTensors.of(inputs, strides, arena);
    return run(tensors.call(), tensors, strides, resultType);
  }

  public CaseResults run(
      AttentionCall call, CaseTensors tensors, StridePattern strides, DType resultType) {
    AttentionOutput output = tensors.newOutput(resultType, strides, arena);
    Gradients gradients = tensors.newGradients(resultType, strides, arena);
    passes(call, tensors, output, gradients, strides.allocate(arena, F32, output.lse().shape()))
        .run();
    return new CaseResults(output, gradients);
  }

  /** Allocates all tensors now, and returns both passes to be run any number of times. */
  public Runnable repeatable(CaseInputs inputs) {
    var strides = StridePattern.CONTIGUOUS;
    var tensors = CaseTensors.of(inputs, strides, arena);
    AttentionOutput output = tensors.newOutput(inputs.spec.dtype, strides, arena);
    Gradients gradients = tensors.newGradients(inputs.spec.dtype, strides, arena);
    return passes(tensors.call(), tensors, output, gradients, arena.copyOf(output.lse()));
  }

  private Runnable passes(
      AttentionCall call,
      CaseTensors tensors,
      AttentionOutput output,
      Gradients into,
      Tensor delta) {
    return () -> {
      attention.forward(call, output);
      writeDelta(tensors, output, into, delta);
      attention.backward(
          call,
          tensors.dout(),
          output.lse(),
          delta,
          withBiasGradientOf(into, Gradients.of(into.dq(), into.dk(), into.dv())),
          false);
    };
  }

  private static Gradients withBiasGradientOf(Gradients all, Gradients part) {
    return all.dbias().map(part::withBiasGradient).orElse(part);
  }

  private static void writeDelta(
      CaseTensors tensors, AttentionOutput output, Gradients into, Tensor delta) {
    if (tensors.dlse() == null) {
      output.writeDelta(tensors.dout(), delta);
    } else {
      output.writeDelta(tensors.dout(), tensors.dlse(), delta);
    }
    into.dsinks()
        .ifPresent(
            dsinks ->
                output.writeSinkGradient(tensors.options().sinks().orElseThrow(), delta, dsinks));
  }

  /**
   * Cuts the batch, the queries, the heads and the keys at random. Each piece is a call of its own,
   * on copies that are surrounded by NaN. The outputs are merged, and the gradients are
   * accumulated. A kernel that can merge does so itself for about half of the pieces.
   */
  public CaseResults inPieces(CaseInputs inputs, StridePattern padding) {
    var strides = StridePattern.CONTIGUOUS;
    var tensors = CaseTensors.of(inputs, strides, arena);
    AttentionOutput output = tensors.newOutput(F32, strides, arena);
    Gradients sums = tensors.newGradients(F32, strides, arena);
    List<Piece> pieces = Piece.cut(inputs.spec);
    output.out().fill(0);
    output.lse().fill(Double.NEGATIVE_INFINITY);
    var random = new Random(~inputs.spec.seed);
    for (Piece piece : pieces) {
      var merged =
          AttentionOutput.of(piece.ofQueries(output.out()), piece.ofStatistics(output.lse()));
      if (attention instanceof MergingAttention merging && random.nextBoolean()) {
        merging.forwardAndMerge(call(piece, tensors, padding), merged);
        continue;
      }
      var partial =
          AttentionOutput.of(
              padding.allocate(arena, F32, merged.out().shape()),
              padding.allocate(arena, F32, merged.lse().shape()));
      attention.forward(call(piece, tensors, padding), partial);
      merged.merge(partial);
    }
    Tensor delta = arena.copyOf(output.lse());
    writeDelta(tensors, output, sums, delta);
    List.of(sums.dq(), sums.dk(), sums.dv()).forEach(sum -> sum.fill(0));
    sums.dbias().ifPresent(sum -> sum.fill(0));
    for (Piece piece : pieces) {
      attention.backward(
          call(piece, tensors, padding),
          copyInsideNan(padding, piece.ofQueries(tensors.dout())),
          copyInsideNan(padding, piece.ofStatistics(output.lse())),
          copyInsideNan(padding, piece.ofStatistics(delta)),
          withBiasGradientOf(
              sums,
              Gradients.of(
                  piece.ofQueries(sums.dq()), piece.ofKeys(sums.dk()), piece.ofKeys(sums.dv()))),
          true);
    }
    return new CaseResults(output, sums);
  }

  private AttentionCall call(Piece piece, CaseTensors whole, StridePattern padding) {
    AttentionCase spec = piece.spec();
    return AttentionCall.of(
            copyInsideNan(padding, piece.ofQueries(whole.q())),
            copyInsideNan(padding, piece.ofKeys(whole.k())),
            copyInsideNan(padding, piece.ofKeys(whole.v())),
            piece.hasSinks() ? whole.options() : whole.options().withoutSinks())
        .withFirstBatchRow(piece.rows().first())
        .withQueries(piece.queries().first(), spec.queries)
        .withKeys(piece.keys().first(), spec.keys)
        .withHeads(piece.heads().first(), spec.heads, spec.kvHeads);
  }

  private Tensor copyInsideNan(StridePattern padding, Tensor tensor) {
    return padding.copyOf(arena, tensor.dtype(), tensor);
  }

  private record Span(int first, int end) {
    /** Cuts a range in two non-empty parts, unless it has fewer than two elements. */
    static List<Span> cut(int count, Random random) {
      if (count < 2) {
        return List.of(new Span(0, count));
      }
      int cut = random.nextInt(1, count);
      return List.of(new Span(0, cut), new Span(cut, count));
    }

    Tensor of(Tensor tensor, int axis) {
      return tensor.slice(axis, first, end - first);
    }
  }

  private record Piece(AttentionCase spec, Span rows, Span queries, Span heads, Span keys) {
    static List<Piece> cut(AttentionCase spec) {
      var random = new Random(spec.seed);
      var pieces = new ArrayList<Piece>();
      for (Span rows : Span.cut(spec.batch, random)) {
        for (Span queries : Span.cut(spec.queries, random)) {
          for (Span heads : Span.cut(spec.heads, random)) {
            for (Span keys : Span.cut(spec.keys, random)) {
              pieces.add(new Piece(spec, rows, queries, heads, keys));
            }
          }
        }
      }
      return pieces;
    }

    boolean hasSinks() {
      return keys.first() == 0;
    }

    Tensor ofQueries(Tensor whole) {
      return heads.of(queries.of(rows.of(whole, 0), 1), 2);
    }

    Tensor ofStatistics(Tensor whole) {
      return queries.of(heads.of(rows.of(whole, 0), 1), 2);
    }

    Tensor ofKeys(Tensor whole) {
      int group = spec.heads / spec.kvHeads;
      var kvHeads = new Span(heads.first() / group, Math.ceilDiv(heads.end(), group));
      return kvHeads.of(keys.of(rows.of(whole, 0), 1), 2);
    }
  }
}
