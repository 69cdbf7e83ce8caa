package io.github.ulysses4j.attention.strategy;

/**
 * Runs "all-to-all, compute, all-to-all" in stages, one for each group of heads. While a stage
 * computes, the next stage's inputs arrive and the previous stage's results leave. So at most two
 * stages' inputs and two stages' results exist at once. With one stage, the steps run in turn.
 */
final class Pipeline {
  private Pipeline() {}

  /** Allocates a stage's inputs, and adds the messages that fill them. */
  interface Fetch<I> {
    I inputs(int stage, Exchange allToAll);
  }

  interface Compute<I, R> {
    R results(int stage, I inputs);
  }

  /** Adds the messages that return a stage's results to the owners of their tokens. */
  interface Return<R> {
    void send(int stage, R results, Exchange allToAll);
  }

  static <I, R> void run(
      PassContext context,
      RankGroup group,
      int stages,
      Fetch<I> fetch,
      Compute<I, R> compute,
      Return<R> returnResults) {
    var incoming = new Exchange(context, group);
    var outgoing = new Exchange(context, group);
    I next = fetch.inputs(0, incoming);
    incoming.startAllToAll();
    for (int stage = 0; stage < stages; stage++) {
      I inputs = next;
      Exchange arriving = incoming;
      if (stage + 1 < stages) {
        incoming = new Exchange(context, group);
        next = fetch.inputs(stage + 1, incoming);
        incoming.startAllToAll();
      }
      arriving.await();
      context.beginPhase();
      var leaving = new Exchange(context, group);
      returnResults.send(stage, compute.results(stage, inputs), leaving);
      outgoing.await();
      outgoing = leaving.startAllToAll();
    }
    outgoing.await();
  }
}
