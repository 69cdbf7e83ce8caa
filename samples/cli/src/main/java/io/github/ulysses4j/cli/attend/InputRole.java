package io.github.ulysses4j.cli.attend;

import java.util.Arrays;
import java.util.List;
import java.util.Locale;
import java.util.Optional;

/** What an input tensor is for, and the names that it goes by in files. */
enum InputRole {
  Q("q", "query", "queries", "query_states"),
  K("k", "key", "keys", "key_states"),
  V("v", "value", "values", "value_states"),
  DOUT("dout", "do", "d_out", "doutput", "grad_out", "grad_output", "grad_o", "out_grad"),
  CU_SEQLENS("cu_seqlens", "cu_seq_lens", "cu_seqlens_q", "cu_seq_lens_q"),
  CU_SEQLENS_K("cu_seqlens_k", "cu_seq_lens_k", "cu_seqlens_kv"),
  ALIBI_SLOPES("alibi_slopes", "alibi", "slopes"),
  SINKS("sinks", "sink"),
  BLOCK_MASK("block_mask", "blockmask"),
  /** A tensor that should change the results but that attend cannot apply, so it is refused. */
  UNSUPPORTED(
      "attn_mask",
      "attention_mask",
      "attn_bias",
      "attention_bias",
      "key_padding_mask",
      "mask",
      "padding_mask",
      "causal_mask",
      "bias",
      "position_bias",
      "key_ranges",
      "dlse");

  @SuppressWarnings("ImmutableEnumChecker") // List.of is immutable
  private final List<String> names;

  InputRole(String... names) {
    this.names = List.of(names);
  }

  /** Returns the role of a tensor's name, in any case. */
  static Optional<InputRole> of(String name) {
    String lower = name.toLowerCase(Locale.ROOT);
    return Arrays.stream(values()).filter(role -> role.names.contains(lower)).findFirst();
  }

  /** Returns whether this is one of the role's first two names, which are unambiguous. */
  boolean isPrimaryName(String name) {
    return names.subList(0, 2).contains(name.toLowerCase(Locale.ROOT));
  }

  List<String> names() {
    return names;
  }

  @Override
  public String toString() {
    return names.getFirst();
  }
}
