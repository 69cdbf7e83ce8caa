package io.github.ulysses4j.transformer.fuzz;

import static java.nio.charset.StandardCharsets.ISO_8859_1;

import io.github.ulysses4j.attention.AttentionOptions;
import io.github.ulysses4j.attention.AttentionShape;
import io.github.ulysses4j.attention.CostModel;
import io.github.ulysses4j.attention.Hardware;
import io.github.ulysses4j.attention.Scheme;
import io.github.ulysses4j.attention.Strategy;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Safetensors;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.transformer.Refusal;
import io.github.ulysses4j.transformer.checkpoint.CheckpointManifest;
import io.github.ulysses4j.transformer.checkpoint.CheckpointState;
import io.github.ulysses4j.transformer.checkpoint.StartingPoint;
import io.github.ulysses4j.transformer.data.PackedRow;
import io.github.ulysses4j.transformer.data.PackingOptions;
import io.github.ulysses4j.transformer.data.RowStream;
import io.github.ulysses4j.transformer.eval.QuestionAnswering;
import io.github.ulysses4j.transformer.files.ModelFolder;
import io.github.ulysses4j.transformer.model.ModelConfig;
import io.github.ulysses4j.transformer.model.ParameterGroup;
import io.github.ulysses4j.transformer.plan.ModelCatalog;
import io.github.ulysses4j.transformer.tasks.GeneratedTask;
import io.github.ulysses4j.transformer.tasks.Haystack;
import io.github.ulysses4j.transformer.tasks.PromptTemplates;
import io.github.ulysses4j.transformer.tokenizer.ByteTokenizer;
import io.github.ulysses4j.transformer.tokenizer.Tokenizer;
import io.github.ulysses4j.transformer.train.TrainingRecipe;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Optional;
import java.util.OptionalLong;
import java.util.zip.CRC32C;

/**
 * Each of our parsers, with the first uses of what it returns. An input is either refused in the
 * documented way, or gives valid values. Any other outcome is thrown as a failure.
 */
enum FuzzTarget {
  /**
   * A whole file; or a header, a line feed and the data, so that mutated headers keep a valid
   * length.
   */
  SAFETENSORS {
    @Override
    void read(byte[] input, Path folder) throws IOException {
      Path path = Files.write(folder.resolve("input.safetensors"), withHeaderLength(input));
      try (var file = Safetensors.open(path)) {
        for (String name : file.names()) {
          readCorners(file, name);
        }
      } catch (IOException e) {
        throw refused(e);
      }
    }
  },

  /** As {@code plan} reads it, and then as the commands that run a model do. */
  CONFIG {
    @Override
    void read(byte[] input, Path folder) throws IOException {
      Files.write(folder.resolve(ModelFolder.CONFIG), input);
      checkConfig(ModelCatalog.read(folder, new ArrayList<>()));
      ModelFolder model = ModelFolder.open(folder);
      checkConfig(model.config());
      var _ = model.endIds();
    }
  },

  /** An index, a zero byte and a state. In the index, $C and $S stand for the right checksums. */
  CHECKPOINT {
    @Override
    void read(byte[] input, Path folder) throws IOException {
      String[] parts = (new String(input, ISO_8859_1) + "\0").split("\0", -1);
      Files.createDirectories(folder.resolve("training"));
      String index =
          parts[0]
              .replace("$C", write(folder.resolve(ModelFolder.CONFIG), FuzzSeeds.CONFIG))
              .replace("$S", write(folder.resolve("training/state-step2.json"), parts[1]));
      var _ = write(folder.resolve(ModelFolder.INDEX), index);
      var _ = StartingPoint.ofModel(folder);
      CheckpointManifest.find(folder)
          .flatMap(it -> StartingPoint.resuming(it).resumed())
          .ifPresent(FuzzTarget::resume);
    }
  },

  /** As training data, and as a haystack or a prompt. */
  TEXT {
    @Override
    void read(byte[] input, Path folder) throws IOException {
      Path file = Files.write(folder.resolve("data.txt"), input);
      readRows(file);
      sampleTasks(Haystack.of(List.of(file)), PromptTemplates.builtIn());
    }
  },

  JSONL {
    @Override
    void read(byte[] input, Path folder) throws IOException {
      readRows(Files.write(folder.resolve("data.jsonl"), input));
    }
  },

  QUESTIONS {
    @Override
    void read(byte[] input, Path folder) throws IOException {
      List<Path> files = List.of(Files.write(folder.resolve("passkey.jsonl"), input));
      var questions =
          new QuestionAnswering(files, PromptTemplates.builtIn(), BYTES, List.of(512), 100);
      check(questions.chance() >= 0 && questions.chance() <= 1, questions.chance());
      check(questions.longest() <= 512 + 128, questions.longest());
    }
  },

  TEMPLATES {
    @Override
    void read(byte[] input, Path folder) throws IOException {
      sampleTasks(
          HAYSTACK, PromptTemplates.read(Files.write(folder.resolve("templates.json"), input)));
    }
  },

  HARDWARE {
    @Override
    void read(byte[] input, Path folder) throws IOException {
      Path file = Files.write(folder.resolve("hardware.txt"), input);
      Hardware hardware;
      CostModel model;
      try {
        hardware = Hardware.read(file);
        model = CostModel.of(hardware, 2);
      } catch (IllegalArgumentException e) {
        throw refused(e);
      }
      Hardware again = Hardware.read(Files.writeString(file, hardware.toString()));
      check(again.equals(hardware), again);
      Scheme scheme = Scheme.of(Strategy.ULYSSES);
      var shape = AttentionShape.of(DType.BF16, 1, 2, 64);
      double seconds =
          model.layer(scheme, shape, scheme.layout(64, 2), AttentionOptions.causal()).seconds();
      check(seconds > 0 && Double.isFinite(seconds), seconds);
    }
  };

  private static final Tokenizer BYTES = new ByteTokenizer(256);
  private static final Haystack HAYSTACK = Haystack.of(List.of());
  private static final int ROW = 16;

  abstract void read(byte[] input, Path folder) throws IOException;

  /** Reads the input as a file of this folder, and returns why it was refused, if it was. */
  Optional<String> refusalOf(byte[] input, Path folder) throws IOException {
    try {
      read(input, folder);
      return Optional.empty();
    } catch (Refusal e) {
      check(e.getMessage().length() < 2000, "a message of " + e.getMessage().length());
      return Optional.of(e.getMessage());
    }
  }

  private static Refusal refused(Exception e) {
    return new Refusal("%s", e.getMessage());
  }

  private static void check(boolean holds, Object value) {
    if (!holds) {
      throw new AssertionError("It gave " + value);
    }
  }

  private static byte[] withHeaderLength(byte[] input) {
    int end = new String(input, ISO_8859_1).indexOf('\n');
    if (end < 1 || input[0] != '{') {
      return input;
    }
    var file = ByteBuffer.allocate(Long.BYTES + input.length).order(ByteOrder.LITTLE_ENDIAN);
    return file.putLong(end + 1L).put(input).array();
  }

  private static void readCorners(Safetensors file, String name) {
    Tensor tensor;
    try {
      tensor = file.get(name);
    } catch (IllegalArgumentException e) {
      check(e.getMessage().contains("has type"), e);
      return;
    }
    if (tensor.elementCount() > 0) {
      var _ = tensor.get(new long[tensor.axes()]);
      var _ = tensor.get(Arrays.stream(tensor.shape()).map(size -> size - 1).toArray());
    }
  }

  private static void checkConfig(ModelConfig config) {
    check(ParameterGroup.parameterCount(config) > 0, config);
    check(config.eps() > 0 && Float.isFinite(config.eps()), config.eps());
    check(Float.isFinite((float) config.initialDeviation()), config.initialDeviation());
    check(Float.isFinite(config.rotary().scale()), config.rotary());
    check(config.rotary().frequencies().stream().allMatch(f -> f >= 0 && f <= 1), config.rotary());
  }

  /** Returns the file's checksum. */
  private static String write(Path file, String bytes) throws IOException {
    var sum = new CRC32C();
    sum.update(bytes.getBytes(ISO_8859_1));
    Files.writeString(file, bytes, ISO_8859_1);
    return Long.toString(sum.getValue());
  }

  /** Never opens the data files that the state names, since a mutated state may name any path. */
  private static void resume(CheckpointState state) {
    TrainingRecipe recipe = state.recipe().regrouped(state.dataParallel(), 2);
    check(recipe.rowsPerStep(2) > 0, recipe);
    if (state.step() < recipe.steps()) {
      double rate = recipe.rateAt(state.step() + 1);
      check(rate >= 0 && Double.isFinite(rate), rate);
    }
    OptionalLong seed = recipe.shuffle() ? OptionalLong.of(recipe.seed()) : OptionalLong.empty();
    try (var rows = RowStream.open(List.of(), new PackingOptions(BYTES, ROW, true), seed)) {
      if (rows.seek(state.position(), state.dataFingerprint())) {
        checkRow(rows.next());
      }
    }
  }

  /** A second stream that seeks to the first one's position must give the same next row. */
  private static void readRows(Path file) {
    for (OptionalLong seed : List.of(OptionalLong.empty(), OptionalLong.of(1))) {
      try (var rows = RowStream.open(List.of(file), new PackingOptions(BYTES, ROW, true), seed);
          var resumed = RowStream.open(List.of(file), new PackingOptions(BYTES, ROW, true), seed)) {
        var _ = rows.checkStart();
        checkRow(rows.next());
        checkRow(rows.next());
        check(resumed.seek(rows.position(), rows.fingerprint(rows.position())), rows.position());
        check(Arrays.equals(resumed.next().ids(), rows.next().ids()), rows.position());
      }
    }
  }

  private static void checkRow(PackedRow row) {
    check(Arrays.stream(row.ids()).allMatch(id -> id >= 0 && id < 256), row);
    check(Arrays.stream(row.targets()).allMatch(id -> id == -100 || (id >= 0 && id < 256)), row);
  }

  private static void sampleTasks(Haystack haystack, PromptTemplates templates) {
    var source = new GeneratedTask.Source(haystack, templates, BYTES);
    for (GeneratedTask task : GeneratedTask.values()) {
      GeneratedTask.Sample sample = task.sample(source, 400, 0.5, 1);
      String prompt = BYTES.decode(Arrays.stream(sample.prompt()).boxed().toList());
      check(sample.answers().stream().allMatch(prompt::contains), prompt);
    }
  }
}
