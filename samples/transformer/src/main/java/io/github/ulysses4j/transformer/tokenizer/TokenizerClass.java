package io.github.ulysses4j.transformer.tokenizer;

import io.github.ulysses4j.transformer.JsonObject;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * The tokenizer classes of {@code transformers} that the four model families use. All but {@link
 * #PLAIN} take only the vocabulary and the merges from a folder, and bring their own rules for
 * normalizing, splitting and decoding.
 */
enum TokenizerClass {
  PLAIN("PreTrainedTokenizer|TokenizersBackend|PythonBackend|BloomTokenizer"),
  LLAMA("LlamaTokenizer"),
  CODE_LLAMA("CodeLlamaTokenizer"),
  GPT2("GPT2Tokenizer"),
  QWEN2("Qwen2Tokenizer");

  static final String SPACE = "\u2581";
  private static final String QWEN2_WORDS =
      "(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\\r\\n\\p{L}\\p{N}]?\\p{L}+|\\p{N}"
          + "| ?[^\\s\\p{L}\\p{N}]+[\\r\\n]*|\\s*[\\r\\n]+|\\s+(?!\\S)|\\s+";

  private final String names;

  TokenizerClass(String names) {
    this.names = "(" + names + ")(Fast)?";
  }

  /** Chooses as {@code AutoTokenizer} does, from {@code tokenizer_config.json} and the config. */
  static TokenizerClass of(JsonObject settings, JsonObject config) {
    String field = "tokenizer_class";
    String family = config.text("model_type");
    JsonObject source = settings.has(field) ? settings : config;
    if (!source.has(field)) {
      return family.startsWith("qwen") ? QWEN2 : PLAIN;
    }
    // For these two, model_type overrides the class name, unless the folder has custom code.
    if (!settings.has("auto_map") && (family.equals("mistral") || family.equals("qwen2"))) {
      return family.equals("qwen2") ? QWEN2 : PLAIN;
    }
    return Arrays.stream(values())
        .filter(each -> source.text(field).matches(each.names))
        .findFirst()
        .orElseThrow(
            () ->
                source.refusal(
                    field,
                    "only the Llama, CodeLlama, GPT2 and Qwen2 tokenizers are supported. To use"
                        + " tokenizer.json as it is, set it to PreTrainedTokenizerFast"));
  }

  /** Returns whether the vocabulary is made of bytes, as GPT-2's is, and not of characters. */
  boolean isByteLevel() {
    return this == GPT2 || this == QWEN2;
  }

  /** Returns the class's default special tokens, which the settings may replace. */
  Map<String, String> specialTokens() {
    var tokens = new LinkedHashMap<String, String>();
    if (this == LLAMA || this == CODE_LLAMA) {
      tokens.putAll(Map.of("bos_token", "<s>", "eos_token", "</s>", "unk_token", "<unk>"));
    } else if (isByteLevel()) {
      Stream.of("eos_token", "unk_token", this == GPT2 ? "bos_token" : "pad_token")
          .forEach(role -> tokens.put(role, "<|endoftext|>"));
    }
    if (this == CODE_LLAMA) {
      tokens.put("prefix_token", SPACE + "<PRE>");
      tokens.put("middle_token", SPACE + "<MID>");
      tokens.put("suffix_token", SPACE + "<SUF>");
      tokens.put("eot_token", SPACE + "<EOT>");
      tokens.put("fill_token", "<FILL_ME>");
    }
    return tokens;
  }

  /** Overwrites the model, normalizer, pre-tokenizer and decoder with this class's own. */
  void rebuild(Map<String, @Nullable Object> json, JsonObject model, JsonObject settings) {
    var bpe = new LinkedHashMap<String, @Nullable Object>();
    bpe.put("type", "BPE");
    bpe.put("vocab", model.get("vocab"));
    bpe.put("merges", Objects.requireNonNullElse(model.get("merges"), List.of()));
    bpe.put("byte_fallback", !isByteLevel());
    bpe.put("fuse_unk", !isByteLevel());
    bpe.put("unk_token", this == CODE_LLAMA ? AddedTokens.textOf(settings.get("unk_token")) : null);
    json.put("model", bpe);
    json.put("normalizer", this == QWEN2 ? Map.of("type", "NFC") : null);

    boolean addsSpace = settings.flag("add_prefix_space", !isByteLevel());
    if (isByteLevel()) {
      Map<String, Object> bytes =
          Map.of(
              "type",
              "ByteLevel",
              "add_prefix_space",
              addsSpace,
              "trim_offsets",
              true,
              "use_regex",
              this == GPT2);
      Map<String, Object> words =
          Map.of(
              "type",
              "Split",
              "pattern",
              Map.of("Regex", QWEN2_WORDS),
              "behavior",
              "Isolated",
              "invert",
              false);
      json.put(
          "pre_tokenizer",
          this == GPT2
              ? bytes
              : Map.of("type", "Sequence", "pretokenizers", List.of(words, bytes)));
      json.put("decoder", bytes);
      return;
    }
    boolean afterSpecialTokensToo = this == LLAMA && settings.flag("legacy", false);
    String scheme = !addsSpace ? "never" : afterSpecialTokensToo ? "always" : "first";
    json.put(
        "pre_tokenizer",
        Map.of(
            "type", "Metaspace", "replacement", SPACE, "prepend_scheme", scheme, "split", false));
    json.put("decoder", decoder(true, addsSpace || this == CODE_LLAMA));
  }

  static Map<String, Object> replacing(String text, String replacement) {
    return Map.of("type", "Replace", "pattern", Map.of("String", text), "content", replacement);
  }

  /** Returns the decoder for a vocabulary of characters. */
  static Map<String, Object> decoder(boolean hasBytes, boolean stripsFirstSpace) {
    var steps = new ArrayList<>(List.of(replacing(SPACE, " ")));
    if (hasBytes) {
      steps.add(Map.of("type", "ByteFallback"));
      steps.add(Map.of("type", "Fuse"));
    }
    if (stripsFirstSpace) {
      steps.add(Map.of("type", "Strip", "content", " ", "start", 1, "stop", 0));
    }
    return Map.of("type", "Sequence", "decoders", steps);
  }

  /** Returns a post-processor that puts the settings' start and end tokens around a text. */
  static Map<String, Object> framing(
      JsonObject settings, boolean starts, boolean ends, JsonObject vocabulary) {
    var template =
        new ArrayList<Object>(List.of(Map.of("Sequence", Map.of("id", "A", "type_id", 0))));
    var tokens = new HashMap<String, Object>();
    for (String role : List.of("bos_token", "eos_token")) {
      boolean isStart = role.equals("bos_token");
      String token = AddedTokens.textOf(settings.get(role));
      if (token != null && (isStart ? starts : ends)) {
        long id = vocabulary.integer(token, 0, Integer.MAX_VALUE);
        tokens.put(token, Map.of("id", token, "ids", List.of(id), "tokens", List.of(token)));
        template.add(
            isStart ? 0 : template.size(),
            Map.of("SpecialToken", Map.of("id", token, "type_id", 0)));
      }
    }
    return Map.of(
        "type", "TemplateProcessing",
        "single", template,
        "pair", template,
        "special_tokens", tokens);
  }
}
