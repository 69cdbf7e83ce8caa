package io.github.ulysses4j.attention.cost;

import static io.github.ulysses4j.attention.cost.MemoryCounter.bytes;
import static io.github.ulysses4j.attention.cost.MemoryCounter.elements;
import static io.github.ulysses4j.memory.DType.F32;

import io.github.ulysses4j.attention.AttentionCall;
import io.github.ulysses4j.attention.AttentionShape;
import io.github.ulysses4j.attention.CostModel;
import io.github.ulysses4j.attention.Gradients;
import io.github.ulysses4j.attention.Strategy;
import io.github.ulysses4j.attention.cost.PassEstimate.ExchangeTime;
import io.github.ulysses4j.attention.cost.PassEstimate.Phase;
import io.github.ulysses4j.attention.internal.Allocator;
import io.github.ulysses4j.attention.internal.BackwardInputs;
import io.github.ulysses4j.attention.internal.BackwardItems;
import io.github.ulysses4j.attention.internal.DecodeCalls;
import io.github.ulysses4j.attention.internal.ForwardResult;
import io.github.ulysses4j.attention.internal.HopperDims;
import io.github.ulysses4j.attention.internal.Kv;
import io.github.ulysses4j.attention.internal.RowSegments;
import io.github.ulysses4j.attention.mask.VisibleRange;
import io.github.ulysses4j.attention.shape.Axes;
import io.github.ulysses4j.attention.shape.TokenRange;
import io.github.ulysses4j.attention.strategy.Exchange;
import io.github.ulysses4j.attention.strategy.Exchange.Message;
import io.github.ulysses4j.attention.strategy.PassContext;
import io.github.ulysses4j.attention.strategy.RankGroup;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Tensor;
import java.util.Collections;
import java.util.HashMap;
import java.util.IdentityHashMap;
import java.util.List;
import java.util.Map;
import java.util.NavigableMap;
import java.util.Objects;
import java.util.Set;
import java.util.TreeMap;
import java.util.function.IntConsumer;
import org.jspecify.annotations.Nullable;

/** Runs one rank's pass without data, and records what each of its operations would cost. */
final class PricingContext extends PassContext {
  private final LayerPricing layer;
  private final HardwareRates rates;
  private final DecodeCalls decoding;
  private final AttentionShape shape;
  private final boolean sampled;
  private final boolean isBackward;
  private final MemoryCounter memory;
  private final double liveAtStart;
  private final PassEstimate estimate;

  // A pass has at most one ring and one all-to-all group, so each is sampled once.
  private NavigableMap<Integer, Integer> steps = new TreeMap<>();
  private NavigableMap<Integer, Integer> members = new TreeMap<>();

  private boolean visitingMembers;

  PricingContext(
      LayerPricing layer,
      boolean sampled,
      boolean isBackward,
      MemoryCounter memory,
      @Nullable Allocator kept,
      PassEstimate estimate) {
    super(memory, kept);
    this.layer = layer;
    this.sampled = sampled;
    this.isBackward = isBackward;
    this.memory = memory;
    this.estimate = estimate;
    rates = layer.rates();
    decoding = new DecodeCalls(rates.multiprocessors());
    shape = layer.problem().shape();
    liveAtStart = memory.live();
    memory.takeRecentPeak();
  }

  @Override
  protected void forward(AttentionCall call, ForwardResult into) {
    priceKernel(call, null);
  }

  /** The papers' software merges in a pass of its own. */
  @Override
  protected boolean kernelMerges() {
    return rates.isGpu() && !rates.published();
  }

  @Override
  protected void forwardAndMerge(AttentionCall call, ForwardResult merged) {
    if (!decodes(call)) {
      priceKernel(call, null);
      addCompute(rates.extraRead(bytes(merged.out())), 0);
      return;
    }
    // The decode kernels cannot merge, so they write a partial result.
    ForwardResult partial = merged.map(each -> allocate(F32, each.shape()));
    priceKernel(call, null);
    merge(merged, partial);
    release(partial.tensors());
  }

  @Override
  protected void backward(
      AttentionCall call, BackwardInputs upstream, Gradients into, boolean accumulate) {
    Tensor dq = into.dq();
    BackwardItems items = BackwardItems.of(call, rates.multiprocessors());
    boolean wide = HopperDims.areWide(shape.dim(), shape.valueDim());
    if (!kernelMerges() || shape.dtype() == F32 || wide || elements(dq) == 0) {
      if (!accumulate) {
        priceElementwise(dq); // the kernel zeroes it
      }
      priceBackwardKernel(call, items, into);
      return;
    }
    // Hopper sums dQ in f32 scratch, which is zeroed first, and last written or added to dq. The
    // hardware's figures do not name its architecture, so every GPU is priced as Hopper.
    Tensor sums = allocate(F32, BackwardItems.querySumShape(call, BackwardItems.USUAL_PADDING));
    priceElementwise(sums);
    boolean inOrder = call.options().hasDeterministicBackward();
    priceBackwardKernel(call, inOrder ? items.inOrder() : items, into);
    priceElementwise(accumulate ? new Tensor[] {sums, dq, dq} : new Tensor[] {sums, dq});
    release(sums);
  }

  private void priceBackwardKernel(AttentionCall call, BackwardItems items, Gradients into) {
    priceKernel(call, items);
    if (rates.isGpu() && items.shareKeys() && into.dk().dtype() != F32) {
      // The work items add up dK and dV in f32 scratch, which is zeroed first and rounded last.
      Kv sums = Kv.of(into).like(this, F32, into.dk().size(1));
      priceElementwise(sums.tensors());
      priceElementwise(sums.k(), sums.v(), into.dk(), into.dv());
      release(sums.tensors());
    }
  }

  private void priceKernel(AttentionCall call, @Nullable BackwardItems backward) {
    Tensor q = call.q();
    double rows = elements(q) / shape.dim();
    if (rows == 0) {
      return;
    }
    var block =
        new VisibleRange.Block(
            new TokenRange(call.firstQuery(), q.size(1), 0),
            new TokenRange(call.firstKey(), call.k().size(1), 0));
    double pairs = layer.pairs(block, q.size(2));
    double flops = 2 * pairs * (shape.dim() + shape.valueDim());
    if (backward == null && decodes(call)) {
      double share = RowSegments.of(call).meanKeys() / (double) call.k().size(1);
      addCompute(rates.decode(shape, pairs, share * (bytes(call.k()) + bytes(call.v()))), flops);
      release(allocate(DType.U8, decoding.partialBytes(shape.valueDim())));
    } else if (backward == null) {
      addCompute(rates.forward(shape, pairs, rows), flops);
    } else {
      addCompute(
          rates.backward(shape, pairs, rows, backward), HardwareRates.BACKWARD_FLOPS * flops);
    }
  }

  private boolean decodes(AttentionCall call) {
    return rates.isGpu() && decoding.includes(call);
  }

  @Override
  protected void scoreProduct(Tensor scores, long dim, Runnable body) {
    double flops = 2 * elements(scores) * (double) dim;
    addCompute(rates.scoreProduct(elements(scores), flops, isBackward), flops);
  }

  @Override
  protected void elementwise(String name, Runnable body, Tensor... touched) {
    // A loop over the members adds up a reduce-scatter's terms, which NCCL's own does in transit.
    if (!(rates.published() && visitingMembers)) {
      priceElementwise(touched);
    }
  }

  private void priceElementwise(Tensor... touched) {
    double bytes = 0;
    boolean converts = false;
    for (Tensor tensor : touched) {
      bytes += bytes(tensor);
      converts |= tensor.dtype() != F32;
    }
    addCompute(memory.multiplicity * rates.elementwise(bytes, converts), 0);
  }

  private void addCompute(double seconds, double flops) {
    phase().compute += seconds;
    estimate.flops += flops * phase().repeats;
  }

  /**
   * An exchange's time counts in the phase that awaits it. An all-to-all that started in that same
   * phase has nothing to overlap, so it blocks.
   */
  @Override
  protected Runnable start(Exchange exchange) {
    Direction sent = direction(exchange, exchange.sends());
    Direction received = direction(exchange, exchange.receives());
    double strided = sent.stridedBytes() + received.stridedBytes();
    Traffic node = Traffic.busier(sent.node(), received.node());
    Traffic network = Traffic.busier(sent.network(), received.network());
    var time =
        new ExchangeTime(
            rates.links(node, network, isGatherOrSum(exchange)),
            rates.copies(node, network),
            rates.elementwise(2 * strided, false));
    // NCCL packs strided views in pool memory. The other transports need almost none.
    Tensor packed = allocate(DType.U8, rates.isGpu() ? (long) strided : 0);
    Phase startedIn = phase();
    estimate.nodeBytes += sent.node().bytes() * startedIn.repeats;
    estimate.networkBytes += sent.network().bytes() * startedIn.repeats;
    estimate.nodeMessages += (double) sent.node().peers() * startedIn.repeats;
    estimate.networkMessages += (double) sent.network().peers() * startedIn.repeats;
    return () -> {
      release(packed);
      Phase now = phase();
      if ((exchange.isAllToAll() && now.equals(startedIn)) || isPublished(Strategy.COLAI)) {
        now.blocking = now.blocking.plus(time);
      } else {
        now.overlapped = now.overlapped.plus(time);
      }
    };
  }

  /**
   * What an exchange sends, or receives. As on the meter, the traffic leaves out row statistics.
   *
   * @param stridedBytes the bytes of the views that must be packed
   */
  private record Direction(Traffic node, Traffic network, double stridedBytes) {}

  private Direction direction(Exchange exchange, List<Message> messages) {
    double stridedBytes = 0;
    RankGroup group = exchange.group();
    Map<Integer, Integer> counts = exchange.isAllToAll() ? members : Map.of();
    Map<Integer, Double> bytesByMember = new HashMap<>();
    Set<Tensor> packed = Collections.newSetFromMap(new IdentityHashMap<>());
    for (Message message : messages) {
      Tensor view = message.view();
      if (message.member() == group.me()) {
        continue;
      }
      if (!view.isContiguous() && packed.add(view)) {
        stridedBytes += bytes(view) * counts.getOrDefault(message.member(), 1);
      }
      if (!Axes.isRowStatistic(view)) {
        DType sentAs = isPublished(Strategy.DISTFLASH) ? shape.dtype() : view.dtype();
        bytesByMember.merge(message.member(), elements(view) * sentAs.byteSize(), Double::sum);
      }
    }
    Traffic node = Traffic.NONE;
    Traffic network = Traffic.NONE;
    for (Map.Entry<Integer, Double> peer : bytesByMember.entrySet()) {
      int count = counts.getOrDefault(peer.getKey(), 1);
      if (group.rankOf(peer.getKey()) / rates.nodeRanks()
          == group.rankOf(group.me()) / rates.nodeRanks()) {
        node = node.plus(peer.getValue(), count);
      } else {
        network = network.plus(peer.getValue(), count);
      }
    }
    return new Direction(node, network, stridedBytes);
  }

  /** Only Ulysses has a true all-to-all. The others' are all-gathers and reduce-scatters. */
  private boolean isGatherOrSum(Exchange exchange) {
    Strategy strategy = layer.scheme().strategy();
    return exchange.isAllToAll() && strategy != Strategy.ULYSSES && strategy != Strategy.USP;
  }

  /** Returns whether this is the given strategy, priced {@link CostModel#asPublished}. */
  private boolean isPublished(Strategy strategy) {
    return rates.published() && layer.scheme().strategy() == strategy;
  }

  @Override
  protected int stepAfter(int step, int ringSize) {
    return sampled
        ? Objects.requireNonNullElse(steps(ringSize).higherKey(step), ringSize)
        : step + 1;
  }

  private NavigableMap<Integer, Integer> steps(int ringSize) {
    if (steps.isEmpty()) {
      steps = Sampling.ringSteps(ringSize, layer.problem().hasLocalMask());
    }
    return steps;
  }

  @Override
  protected void forEachMember(RankGroup group, IntConsumer action) {
    if (members.isEmpty()) {
      // In an all-gather every peer gets the same view. The first two members count once each, so
      // that the view's packing is priced once, even if one of the two is this rank.
      int distinct =
          layer.scheme().strategy() == Strategy.ALLGATHER ? 2 : Math.max(2, shape.heads());
      members = Sampling.members(group, sampled ? distinct : group.size(), rates.nodeRanks());
    }
    visitingMembers = true;
    members.forEach(
        (member, count) -> {
          memory.multiplicity = count;
          action.accept(member);
        });
    memory.multiplicity = 1;
    visitingMembers = false;
  }

  @Override
  protected void beginPhase() {
    estimate.phases.add(new Phase(1));
  }

  @Override
  protected void beginStep(int step, int ringSize) {
    estimate.phases.add(new Phase(sampled ? steps(ringSize).getOrDefault(step, 1) : 1));
  }

  private Phase phase() {
    return estimate.phases.getLast();
  }

  @Override
  public void close() {
    super.close();
    estimate.scratchBytes = memory.takeRecentPeak() - liveAtStart;
    estimate.keptBytes = memory.live() - liveAtStart;
  }
}
