package io.github.ulysses4j.jmh.support;

/** What sets a causal attention problem apart. */
public enum AttentionVariant {
  /** Unit-normal inputs. */
  PLAIN,
  /** Q is 30 times larger, so that most weights underflow, which slows some exponentials. */
  SPREAD,
  /** A query sees only the quarter of the sequence before it. */
  WINDOW,
  /** A window that keeps a tenth of the causal pairs. */
  NARROW,
  /** A scattered mask of 128-token blocks, which at 16K tokens keeps a tenth of them too. */
  BLOCKS
}
