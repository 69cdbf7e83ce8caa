package io.github.ulysses4j.attention.strategy;

import io.github.ulysses4j.attention.mask.VisibleRange;

/**
 * {@link DistFlash}'s load balancing: which rank computes which block, and when.
 *
 * <p>In round {@code t}, a rank's partner is the rank {@code t} places before it, and normally the
 * rank's queries attend over the partner's keys. A block from the later half of the rounds moves to
 * the owner of its keys instead, if that rank is idle in round {@code P - t}, in which the two are
 * paired the other way round. Under a causal mask on a contiguous layout every such block moves, so
 * the pass ends after ⌊P/2⌋ + 1 rounds, counting the ranks' own blocks as one.
 *
 * <p>The schedule ignores packed documents, so that a step's memory does not depend on them.
 */
final class DistFlashSchedule {
  private final RankGroup group;
  private final VisibleRange visible;

  /** What a rank does in a round. */
  enum Job {
    IDLE,
    /** It attends with its own queries over its partner's keys. */
    OWN,
    /** It attends with its partner's queries over its own keys. */
    HELP
  }

  DistFlashSchedule(RankGroup group, VisibleRange visible) {
    this.group = group;
    this.visible = visible.withoutDocuments();
  }

  /** Returns a rank's job in a round. Rounds start at 1. */
  Job job(int member, int round) {
    if (round >= group.size()) {
      return Job.IDLE;
    }
    int partner = Math.floorMod(member - round, group.size());
    boolean partnerHasBlock = hasBlock(partner, member);
    if (hasBlock(member, partner)) {
      return 2 * round > group.size() && !partnerHasBlock ? Job.IDLE : Job.OWN;
    }
    return 2 * round < group.size() && partnerHasBlock ? Job.HELP : Job.IDLE;
  }

  private boolean hasBlock(int queryOwner, int keyOwner) {
    return !visible.blocks(group.queries().of(queryOwner), group.keys().of(keyOwner)).isEmpty();
  }
}
