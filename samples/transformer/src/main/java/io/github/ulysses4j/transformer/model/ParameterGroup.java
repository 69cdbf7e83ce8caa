package io.github.ulysses4j.transformer.model;

import io.github.ulysses4j.transformer.model.ModelConfig.Feature;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;

/**
 * Parameters that ZeRO shards and all-gathers together, as one flat vector: the embedding, a layer,
 * or the head. As in FSDP, the code calls such a group a unit. Matrices come first, so that weight
 * decay covers one range. Q, K and V are adjacent, as are gate and up, so each set is one matmul.
 */
public final class ParameterGroup {
  public static final String EMBEDDING = "model.embed_tokens.weight";
  public static final String HEAD = "lm_head.weight";
  static final String FINAL_NORM = "model.norm.weight";

  private final String prefix;
  private final Map<String, Parameter> parameters = new LinkedHashMap<>();
  private long size;
  private long matrixSize;

  private ParameterGroup(String prefix) {
    this.prefix = prefix;
  }

  /** Returns the embedding, the layers and the head. A tied head shares the embedding's group. */
  public static List<ParameterGroup> of(ModelConfig config) {
    var units = new ArrayList<>(embeddingAndHead(config));
    for (int layer = 0; layer < config.layers(); layer++) {
      units.add(1 + layer, layer(config, layer));
    }
    return List.copyOf(units);
  }

  /** Returns the embedding and, unless it is tied, the head. */
  public static List<ParameterGroup> embeddingAndHead(ModelConfig config) {
    ParameterGroup embedding =
        new ParameterGroup("").add(EMBEDDING, config.vocabulary(), config.hidden());
    if (config.has(Feature.TIED_EMBEDDINGS)) {
      return List.of(embedding.add(FINAL_NORM, 0, config.hidden()));
    }
    ParameterGroup head = new ParameterGroup("").add(HEAD, config.vocabulary(), config.hidden());
    return List.of(embedding, head.add(FINAL_NORM, 0, config.hidden()));
  }

  /** Returns how many weights a model has. */
  public static long parameterCount(ModelConfig config) {
    return embeddingAndHead(config).stream().mapToLong(ParameterGroup::size).sum()
        + config.layers() * layer(config, 0).size();
  }

  /** Returns one layer's group. All layers have the same sizes. */
  public static ParameterGroup layer(ModelConfig c, int index) {
    ParameterGroup unit =
        new ParameterGroup("model.layers." + index + ".")
            .add("self_attn.q_proj.weight", c.queryWidth(), c.hidden())
            .add("self_attn.k_proj.weight", c.keyWidth(), c.hidden())
            .add("self_attn.v_proj.weight", c.keyWidth(), c.hidden())
            .add("self_attn.o_proj.weight", c.hidden(), c.queryWidth())
            .add("mlp.gate_proj.weight", c.inner(), c.hidden())
            .add("mlp.up_proj.weight", c.inner(), c.hidden())
            .add("mlp.down_proj.weight", c.hidden(), c.inner())
            .add("input_layernorm.weight", 0, c.hidden())
            .add("post_attention_layernorm.weight", 0, c.hidden());
    if (c.has(Feature.QK_NORM)) {
      unit.add("self_attn.q_norm.weight", 0, c.dim()).add("self_attn.k_norm.weight", 0, c.dim());
    }
    if (c.has(Feature.QKV_BIAS)) {
      unit.add("self_attn.q_proj.bias", 0, c.queryWidth())
          .add("self_attn.k_proj.bias", 0, c.keyWidth())
          .add("self_attn.v_proj.bias", 0, c.keyWidth());
    }
    if (c.has(Feature.OUTPUT_BIAS)) {
      unit.add("self_attn.o_proj.bias", 0, c.hidden());
    }
    if (c.has(Feature.MLP_BIAS)) {
      unit.add("mlp.gate_proj.bias", 0, c.inner())
          .add("mlp.up_proj.bias", 0, c.inner())
          .add("mlp.down_proj.bias", 0, c.hidden());
    }
    return unit;
  }

  @SuppressWarnings("CanIgnoreReturnValueSuggester")
  private ParameterGroup add(String name, long rows, long columns) {
    var parameter = new Parameter(prefix + name, size, rows, columns);
    parameters.put(name, parameter);
    size = parameter.end();
    matrixSize = rows == 0 ? matrixSize : size;
    return this;
  }

  /** Returns the parameters, in the vector's order. */
  public List<Parameter> parameters() {
    return List.copyOf(parameters.values());
  }

  /** Returns the vector's length. */
  public long size() {
    return size;
  }

  /** Returns the offset at which the matrices end, and the norms and biases start. */
  public long matrixSize() {
    return matrixSize;
  }

  /** Finds a parameter by its name within the layer. */
  Optional<Parameter> find(String name) {
    return Optional.ofNullable(parameters.get(name));
  }

  Parameter get(String name) {
    return find(name).orElseThrow();
  }
}
