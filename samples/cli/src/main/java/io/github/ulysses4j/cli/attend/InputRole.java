package io.github.ulysses4j.cli.attend;

import java.util.Arrays;
import java.util.List;
import java.util.Locale;
import java.util.Optional;
import java.util.regex.Pattern;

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
  KEY_RANGES("key_ranges"),
  ATTENTION_MASK("attention_mask"),
  KEY_PADDING_MASK("key_padding_mask", "src_key_padding_mask"),
  ATTN_MASK("attn_mask"),
  BIAS("bias", "attn_bias", "attention_bias", "position_bias"),
  DLSE("dlse", "d_lse", "grad_lse", "lse_grad");

  private static final Pattern MASK_WORDS =
      Pattern.compile("mask|bias|padding|ranges|seq_?(lens|used)|lengths|segment_ids");

  /** A gradient, such as dbias, or a layer's parameter, such as q_proj.bias. */
  private static final Pattern NO_MASK = Pattern.compile("grad|(^|[_.])d_?bias|\\.bias$");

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

  /** Returns whether a tensor of this name is probably meant to change the scores. */
  static boolean looksLikeMask(String name) {
    String lower = name.toLowerCase(Locale.ROOT);
    return MASK_WORDS.matcher(lower).find() && !NO_MASK.matcher(lower).find();
  }

  /** Returns whether this is one of the role's first two names, which are unambiguous. */
  boolean isPrimaryName(String name) {
    return names.stream().limit(2).anyMatch(name::equalsIgnoreCase);
  }

  List<String> names() {
    return names;
  }

  @Override
  public String toString() {
    return names.getFirst();
  }
}
