package io.github.ulysses4j.transformer.model;

import io.github.ulysses4j.memory.Tensor;
import java.util.List;
import java.util.stream.Stream;

/**
 * Named views of one layer's flat vector of weights, or of its gradients.
 *
 * @param headNorms the weights of QK-norm for q and for k, or none
 */
record LayerWeights(
    Tensor inputNorm,
    Linear qkv,
    List<Tensor> headNorms,
    Linear output,
    Tensor mlpNorm,
    Linear gateUp,
    Linear down) {

  static LayerWeights in(ParameterGroup unit, Tensor vector) {
    return new LayerWeights(
        unit.get("input_layernorm.weight").in(vector),
        Linear.in(unit, vector, "self_attn.q_proj", "self_attn.v_proj"),
        Stream.of("self_attn.q_norm.weight", "self_attn.k_norm.weight")
            .flatMap(name -> unit.find(name).stream())
            .map(norm -> norm.in(vector))
            .toList(),
        Linear.in(unit, vector, "self_attn.o_proj", "self_attn.o_proj"),
        unit.get("post_attention_layernorm.weight").in(vector),
        Linear.in(unit, vector, "mlp.gate_proj", "mlp.up_proj"),
        Linear.in(unit, vector, "mlp.down_proj", "mlp.down_proj"));
  }
}
