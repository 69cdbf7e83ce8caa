package io.github.ulysses4j.attention;

import static io.github.ulysses4j.attention.AttentionOptions.causal;
import static io.github.ulysses4j.attention.AttentionOptions.full;
import static io.github.ulysses4j.memory.DType.F32;
import static io.github.ulysses4j.memory.DType.I32;
import static org.assertj.core.api.Assertions.assertThat;

import io.github.ulysses4j.memory.Device;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.TensorArena;
import java.lang.foreign.MemorySegment;
import java.util.ArrayList;
import java.util.stream.Stream;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.Arguments;
import org.junit.jupiter.params.provider.MethodSource;

/** Each mask as a picture, with a word for each query and a # for each key that it sees. */
class MaskExamplesTest {
  static Stream<Arguments> pictures() {
    Tensor flags = Tensor.wrap(MemorySegment.ofArray(new int[] {0, 1, 0, 1}), I32, 1, 4);
    int[] edges = {3, 4, 0, 1, 1, 3, 2, 4, 2, 2, 4, 0};
    Tensor listed = Tensor.wrap(MemorySegment.ofArray(edges), I32, 1, 3, 2, 2);
    return Stream.of(
        Arguments.of(causal().withPadding(Padding.right(3)), "#... ##.. ###. ...."),
        Arguments.of(full().withPadding(Padding.left(2)), ".... .... ..## ..##"),
        Arguments.of(causal().withPadding(Padding.leading(3)), "..... ...#. ...##"),
        Arguments.of(causal().withPadding(Padding.right(2), Padding.right(4)), "###.. ####. ....."),
        Arguments.of(causal().withKeyMask(flags), ".... .#.. .#.. .#.#"),
        Arguments.of(
            causal().withDocuments(new long[] {0, 1, 3}, new long[] {0, 2, 5}),
            "##... ..##. ..###"),
        Arguments.of(full().withKeyRanges(KeyRanges.of(listed)), "#..# .### ...."),
        Arguments.of(full().withKeyRanges(KeyRanges.prefixLm(2)), "##.. ##.. ###. ####"),
        Arguments.of(
            full().withKeyRanges(KeyRanges.prefixLm(2)).withPadding(Padding.left(3)),
            ".... .##. .##. .###"),
        Arguments.of(
            full().withKeyRanges(KeyRanges.causalWithSpans(new long[] {1, 3})),
            "#... ###. ###. ####"),
        Arguments.of(causal().withKeyRanges(KeyRanges.chunks(2)), "#... ##.. ..#. ..##"),
        Arguments.of(
            causal().withKeyRanges(KeyRanges.sharedPrefix(new long[] {0, 1, 3, 5})),
            "#.... ##... ###.. #..#. #..##"),
        Arguments.of(
            causal().withKeyRanges(KeyRanges.firstTokensAndWindow(1, 1)),
            "#.... ##... ###.. #.##. #..##"));
  }

  /** With equal scores and V as the identity matrix, the output shows each query's weights. */
  @ParameterizedTest
  @MethodSource("pictures")
  void theShortCallGivesWeightToJustThePicturedKeys(AttentionOptions options, String picture) {
    int queries = picture.split(" ", -1).length;
    int keys = picture.indexOf(' ');
    try (var arena = TensorArena.on(Device.cpu())) {
      Tensor q = arena.allocate(F32, 1, queries, 1, keys).fill(0);
      Tensor kv = arena.allocate(F32, 1, keys, 1, keys).fill(0);
      for (int key = 0; key < keys; key++) {
        kv.set(new long[] {0, key, 0, key}, 1);
      }
      Tensor out = LocalAttention.attend(q, kv, kv, options, arena);
      var words = new ArrayList<String>();
      for (int query = 0; query < queries; query++) {
        var word = new StringBuilder();
        for (float weight : out.select(1, query).toFloatArray()) {
          word.append(weight == 0 ? '.' : '#');
        }
        words.add(word.toString());
      }
      assertThat(String.join(" ", words)).isEqualTo(picture);
    }
  }
}
