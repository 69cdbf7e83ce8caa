package io.github.ulysses4j.attention.strategy;

import io.github.ulysses4j.attention.AttentionShape;
import io.github.ulysses4j.attention.shape.HeadRange;

/**
 * Which heads each member of a group computes, and in which stage of a pipeline. Query heads are
 * split evenly and in order, so a member may get none. A member holds the KV heads that its query
 * heads use, so under GQA several members may hold the same KV head.
 */
public record HeadSplit(int heads, int kvHeads, int members, int stages) {
  public HeadSplit {
    stages = Math.min(stages, Math.ceilDiv(heads, members));
  }

  /**
   * One member's heads in one stage. Consecutive stages may use the same KV head. It then arrives
   * for the first of them, and its gradient leaves after the last.
   */
  record Stage(HeadRange queries, HeadRange kv, boolean isFirstForKv, boolean isLastForKv) {
    private static final Stage IDLE = new Stage(HeadRange.NONE, HeadRange.NONE, true, true);

    HeadRange arrivingKv() {
      return isFirstForKv ? kv : HeadRange.NONE;
    }

    HeadRange leavingKv() {
      return isLastForKv ? kv : HeadRange.NONE;
    }
  }

  public static HeadSplit of(AttentionShape shape, int members, int stages) {
    return new HeadSplit(shape.heads(), shape.kvHeads(), members, stages);
  }

  HeadRange queryHeads(int member) {
    return HeadRange.all(heads).part(member, members);
  }

  HeadRange kvHeads(int member) {
    return queryHeads(member).kvHeads(heads / kvHeads);
  }

  /** Stages get whole KV heads. One KV head's queries are split only if stages are left over. */
  Stage stage(int member, int stage) {
    HeadRange held = kvHeads(member);
    int kvParts = Math.min(stages, held.count());
    int stagesPerPart = stages / Math.max(1, kvParts);
    if (stage >= kvParts * stagesPerPart) {
      return Stage.IDLE;
    }
    HeadRange kv = held.part(stage / stagesPerPart, kvParts);
    HeadRange queries = queryHeads(member).using(kv, heads / kvHeads);
    int parts = Math.min(stagesPerPart, queries.count());
    int part = stage % stagesPerPart;
    return part < parts
        ? new Stage(queries.part(part, parts), kv, part == 0, part == parts - 1)
        : Stage.IDLE;
  }

  /** Returns whether some KV head is on more than one member. */
  boolean replicatesKvHeads() {
    long held = 0;
    for (int member = 0; member < Math.min(members, heads); member++) {
      held += kvHeads(member).count();
    }
    return held > kvHeads;
  }
}
