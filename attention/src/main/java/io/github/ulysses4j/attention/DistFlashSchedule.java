package io.github.ulysses4j.attention;

/**
 * Who computes which block under {@link DistFlash}. In round {@code t} a member's partner is the
 * one {@code t} places before it, and its own queries meet the partner's keys. A block of the later
 * half of the rounds moves to the owner of its keys, if that member is idle in the round in which
 * the two are paired the other way. Under a causal mask on a contiguous layout that holds for them
 * all, so the pass ends after ⌊P/2⌋ + 1 rounds, the members' own blocks included.
 *
 * <p>Documents are left out of it, so that a step's memory does not follow them.
 */
final class DistFlashSchedule {
  private final Team team;
  private final Reach reach;

  /** What a member does in a round. */
  enum Job {
    IDLE,
    /** Its queries on its partner's keys. */
    OWN,
    /** Its partner's queries on its keys. */
    HELP
  }

  DistFlashSchedule(Team team, Reach reach) {
    this.team = team;
    this.reach = reach.withoutDocuments();
  }

  /** Returns a member's job in a round from 1 on. */
  Job job(int member, int round) {
    if (round >= team.size()) {
      return Job.IDLE;
    }
    int partner = Math.floorMod(member - round, team.size());
    boolean own = hasBlock(member, partner);
    boolean partners = hasBlock(partner, member);
    if (own) {
      return 2 * round > team.size() && !partners ? Job.IDLE : Job.OWN;
    }
    return 2 * round < team.size() && partners ? Job.HELP : Job.IDLE;
  }

  private boolean hasBlock(int queries, int keys) {
    return !reach.between(team.queries().chunks(queries), team.keys().chunks(keys)).isEmpty();
  }
}
