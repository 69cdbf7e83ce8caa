package io.github.ulysses4j.attention;

/**
 * Runs stages of an all-to-all in, a computation and an all-to-all out. A stage computes while the
 * next one's inputs arrive and the last one's results leave, so two of each are held at most.
 */
final class Pipeline {
  private Pipeline() {}

  /** Allocates a stage's inputs, and adds the moves that fill them. */
  interface Fetch<T> {
    T inputs(int stage, Exchange incoming);
  }

  /** Computes a stage, and adds the moves of its results. */
  interface Compute<T> {
    void run(int stage, T inputs, Exchange outgoing);
  }

  static <T> void run(Work work, Team team, int stages, Fetch<T> fetch, Compute<T> compute) {
    var incoming = new Exchange(work, team);
    var outgoing = new Exchange(work, team);
    T next = fetch.inputs(0, incoming);
    incoming.startAllToAll();
    for (int stage = 0; stage < stages; stage++) {
      T inputs = next;
      Exchange arriving = incoming;
      if (stage + 1 < stages) {
        incoming = new Exchange(work, team);
        next = fetch.inputs(stage + 1, incoming);
        incoming.startAllToAll();
      }
      arriving.await();
      var results = new Exchange(work, team);
      compute.run(stage, inputs, results);
      outgoing.await();
      outgoing = results.startAllToAll();
    }
    outgoing.await();
  }
}
