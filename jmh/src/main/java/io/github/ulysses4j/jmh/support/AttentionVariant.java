package io.github.ulysses4j.jmh.support;

/** The inputs, the mask and the options of a causal attention benchmark. */
public enum AttentionVariant {
  /** Unit-normal inputs. */
  PLAIN,
  /** The same with the deterministic backward pass, which makes a difference only on a GPU. */
  DETERMINISTIC,
  /** Q is 30 times larger, so that most weights underflow, which slows some exponentials. */
  SPREAD,
  /** A sliding window of a quarter of the sequence. */
  WINDOW,
  /** A sliding window that keeps a tenth of the causal query-key pairs. */
  NARROW,
  /** A mask of scattered 128-token blocks, which at 16K tokens also keeps a tenth of the pairs. */
  BLOCKS
}
