package io.github.ulysses4j.collectives.transport;

import static org.assertj.core.api.Assertions.assertThat;

import java.nio.ByteBuffer;
import java.util.Random;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

class FingerprintTest {
  @ParameterizedTest
  @ValueSource(strings = {"a", "\u00e9", "\u4e2d", "\ud83d\ude00", "\ud83d"})
  void textsOfAnyLengthFitAndStayApart(String letter) {
    for (int length = 0; length < 900; length++) {
      String text = letter.repeat(length);
      var fingerprint = new Fingerprint(Fingerprint.callText(text), Fingerprint.viewsText(text), 7);
      ByteBuffer buffer = ByteBuffer.allocate(Fingerprint.BYTES);
      fingerprint.writeTo(buffer);
      assertThat(Fingerprint.readFrom(buffer.rewind())).contains(fingerprint);
      assertThat(Fingerprint.callText(text + "x")).isNotEqualTo(Fingerprint.callText(text + "y"));
    }
  }

  @Test
  void zerosAndNoiseAreNotFingerprints() {
    byte[] bytes = new byte[Fingerprint.BYTES];
    var random = new Random(1);
    for (int i = 0; i < 100; i++) {
      assertThat(Fingerprint.readFrom(ByteBuffer.wrap(bytes))).isEmpty();
      random.nextBytes(bytes);
    }
  }
}
