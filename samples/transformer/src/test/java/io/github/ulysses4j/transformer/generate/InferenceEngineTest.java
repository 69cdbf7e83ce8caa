package io.github.ulysses4j.transformer.generate;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.within;

import io.github.ulysses4j.attention.KvCacheOptions;
import io.github.ulysses4j.bindings.testing.NeedsGpu;
import io.github.ulysses4j.collectives.Communicator;
import io.github.ulysses4j.collectives.Ranks;
import io.github.ulysses4j.memory.CudaDevice;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Safetensors;
import io.github.ulysses4j.transformer.JsonObject;
import io.github.ulysses4j.transformer.files.ModelFolder;
import io.github.ulysses4j.transformer.files.StoredWeights;
import io.github.ulysses4j.transformer.model.Decoder;
import io.github.ulysses4j.transformer.model.LayerCaches;
import io.github.ulysses4j.transformer.model.ModelConfig;
import io.github.ulysses4j.transformer.model.PassOptions;
import io.github.ulysses4j.transformer.model.ResidentWeights;
import java.io.IOException;
import java.net.URI;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.List;
import java.util.OptionalInt;
import java.util.Random;
import java.util.Set;
import java.util.function.Consumer;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Inference against what transformers computes in one float64 pass over the whole sequence. */
class InferenceEngineTest {
  private static final Generator.Listener IGNORING = new Generator.Listener() {};

  private static Path folderOf(String name) {
    return Path.of(
        URI.create(InferenceEngineTest.class.getResource("/model-cases/" + name).toString()));
  }

  private static int[] ints(JsonObject json, String name) {
    return json.list(name).stream().mapToInt(value -> ((Number) value).intValue()).toArray();
  }

  /** Also checks the rank's peak memory against the bound that the command line uses. */
  static void lead(
      Communicator world,
      String name,
      int length,
      int chunk,
      int page,
      Consumer<InferenceEngine> onLeader) {
    ModelFolder model = ModelFolder.open(folderOf(name));
    ModelConfig config = model.config();
    var passOptions = new PassOptions(DType.F32, OptionalInt.empty(), false, false);
    try (var stored = StoredWeights.open(model.weightFiles(), config);
        var weights = new ResidentWeights(config, stored, DType.F32, world.device());
        var caches =
            new LayerCaches(
                world, config, passOptions, KvCacheOptions.defaults().withPageTokens(page));
        var decoder = new Decoder(world, config, passOptions, weights, caches)) {
      caches.prepare(length);
      var engine = new InferenceEngine(world, decoder, caches, chunk);
      if (world.rank() == 0) {
        onLeader.accept(engine);
        engine.dismiss();
      } else {
        engine.follow();
      }
      assertThat((double) world.device().memory().peakBytes())
          .isLessThanOrEqualTo(
              ResidentWeights.bytes(config, DType.F32)
                  + caches.bytesFor(length, chunk)
                  + caches.scratchBytes(length, chunk)
                  + Decoder.activationBytes(
                      config, passOptions, Math.ceilDiv(chunk, world.size()), true));
    }
  }

  private static Consumer<InferenceEngine> checkLogitsAndLoss(String name, int[] ids, int decoded)
      throws IOException {
    float[] expected;
    try (var tensors = Safetensors.open(folderOf(name).resolve("reference.safetensors"))) {
      expected = tensors.get("logits").toFloatArray();
    }
    int width = expected.length / referenceIds(name).length;
    return engine -> {
      int asked = ids.length - decoded;
      for (int at = asked - 1; at < ids.length; at++) {
        float[] found =
            at < asked ? engine.prefill(Arrays.copyOf(ids, asked), _ -> {}) : engine.next(ids[at]);
        assertThat(found)
            .as("logits at %d", at)
            .containsExactly(
                Arrays.copyOfRange(expected, at * width, (at + 1) * width), within(1e-4f));
      }
      engine.clear();
      float[] losses = engine.losses(ids, _ -> {});
      assertThat(losses).hasSize(ids.length - 1);
      for (int at = 0; at < losses.length; at++) {
        double sum =
            IntStream.range(at * width, (at + 1) * width)
                .mapToDouble(i -> Math.exp(expected[i]))
                .sum();
        assertThat((double) losses[at])
            .isCloseTo(Math.log(sum) - expected[at * width + ids[at + 1]], within(2e-4));
      }
    };
  }

  private static int[] referenceIds(String name) {
    return ints(JsonObject.read(folderOf(name).resolve("reference.json")), "input_ids");
  }

  @ParameterizedTest
  @ValueSource(
      strings = {
        "tiny-llama",
        "tiny-qwen2",
        "tiny-qwen3",
        "tiny-mistral",
        "tiny-yarn",
        "tiny-biased"
      })
  void prefillPlusDecodeEqualsOneFullPass(String name) throws IOException {
    var random = new Random(Long.getLong("ulysses4j.test.seed", 1) + name.hashCode());
    int[] ids = referenceIds(name);
    for (int run = 0; run < (Boolean.getBoolean("ulysses4j.test.long") ? 40 : 2); run++) {
      int chunk = 1 + random.nextInt(run % 2 == 0 ? 4 : ids.length); // some ranks get no token
      int page = 1 + random.nextInt(40);
      Consumer<InferenceEngine> check = checkLogitsAndLoss(name, ids, random.nextInt(20));
      Ranks.run(1 + random.nextInt(5), world -> lead(world, name, ids.length, chunk, page, check));
    }
  }

  @Test
  @NeedsGpu
  void ranksOnAGpuEqualOneFullPass() throws IOException {
    int[] ids = Arrays.copyOf(referenceIds("tiny-qwen3"), 24);
    Consumer<InferenceEngine> check = checkLogitsAndLoss("tiny-qwen3", ids, 2);
    try (var first = CudaDevice.open(0);
        var second = CudaDevice.open(0)) {
      Ranks.of(2)
          .withDevices(List.of(first, second)::get)
          .run(world -> lead(world, "tiny-qwen3", ids.length, 20, 7, check));
    }
  }

  @ParameterizedTest
  @ValueSource(ints = {1, 2, 3, 4})
  void greedyTokensMatchAndStopAtAnEndToken(int ranks) {
    for (String name : List.of("tiny-llama", "tiny-qwen2")) {
      JsonObject greedy =
          JsonObject.read(folderOf(name).resolve("reference.json")).object("greedy");
      int[] prompt = ints(greedy, "prompt_ids");
      List<Integer> expected = Arrays.stream(ints(greedy, "new_ids")).boxed().toList();
      Consumer<InferenceEngine> check =
          engine -> {
            var endless = new Generator(engine, Penalties.NONE, Sampler.greedy(), Set.of());
            var ending =
                new Generator(engine, Penalties.NONE, Sampler.greedy(), Set.of(expected.get(3), 0));
            assertThat(endless.generate(prompt, 32, IGNORING).ids()).isEqualTo(expected);
            assertThat(ending.generate(prompt, 32, IGNORING).ids())
                .isEqualTo(expected.subList(0, 4));
          };
      Ranks.run(ranks, world -> lead(world, name, prompt.length + 32, 128, 32, check));
    }
  }
}
