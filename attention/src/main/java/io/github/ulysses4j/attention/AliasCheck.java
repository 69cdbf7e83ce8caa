package io.github.ulysses4j.attention;

import io.github.ulysses4j.attention.internal.Page;
import io.github.ulysses4j.attention.internal.Qkv;
import io.github.ulysses4j.attention.shape.Checks;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.internal.MemoryInternals;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;

/**
 * Refuses a result that shares memory with an input or another result. Such a call happens to work
 * with some strategies and numbers of ranks, and is silently wrong with others.
 */
final class AliasCheck {
  private final Map<String, Tensor> seen = new LinkedHashMap<>();

  /** Starts with the inputs, by name. */
  AliasCheck(Map<String, Tensor> read) {
    seen.putAll(new TreeMap<>(read));
  }

  private AliasCheck(Qkv inputs, AttentionOptions options) {
    seen.put("q", inputs.q());
    seen.put("k", inputs.k());
    seen.put("v", inputs.v());
    options.values().tensors().forEach((name, tensor) -> seen.put("the " + name, tensor));
  }

  static void checkForward(Qkv inputs, AttentionOptions options, AttentionOutput into) {
    new AliasCheck(inputs, options).result("out", into.out()).result("lse", into.lse());
  }

  /** {@code read} names what the pass reads beside q, k, v and the options' tensors. */
  static void checkBackward(
      Qkv inputs, AttentionOptions options, Map<String, Tensor> read, Gradients into) {
    var aliases = new AliasCheck(inputs, options);
    aliases.seen.putAll(new TreeMap<>(read));
    aliases.result("dq", into.dq()).result("dk", into.dk()).result("dv", into.dv());
    into.dsinks().ifPresent(dsinks -> aliases.result("dsinks", dsinks));
    into.dbias().ifPresent(dbias -> aliases.result("dbias", dbias));
  }

  static void checkPages(List<Page> pages, AttentionOutput into) {
    for (Page page : pages) {
      for (Tensor result : List.of(into.out(), into.lse())) {
        Checks.require(
            !MemoryInternals.INTERNALS.overlap(result, page.k())
                && !MemoryInternals.INTERNALS.overlap(result, page.v()),
            "The result shares memory with the page at position %d. Give it its own.",
            page.start());
      }
    }
  }

  AliasCheck result(String name, Tensor result) {
    seen.forEach(
        (otherName, other) ->
            Checks.require(
                !MemoryInternals.INTERNALS.overlap(result, other),
                "%s shares memory with %s, but attention cannot work in place. Give it its own.",
                name,
                otherName));
    seen.put(name, result);
    return this;
  }
}
