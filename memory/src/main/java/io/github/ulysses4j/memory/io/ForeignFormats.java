package io.github.ulysses4j.memory.io;

import static java.lang.foreign.ValueLayout.JAVA_BYTE;
import static java.nio.charset.StandardCharsets.ISO_8859_1;

import java.lang.foreign.MemorySegment;
import java.util.Optional;

/** Recognises files that are often mistaken for safetensors, by their first bytes. */
final class ForeignFormats {
  private static final int BYTES_EXAMINED = 64;

  private ForeignFormats() {}

  /**
   * Says what the file is and how to convert it. Call it only for a file that is known not to be
   * safetensors, since the header length of a valid file can look like any short signature.
   */
  static Optional<String> explain(MemorySegment file) {
    long length = Math.min(file.byteSize(), BYTES_EXAMINED);
    String start = new String(file.asSlice(0, length).toArray(JAVA_BYTE), ISO_8859_1);
    if (start.startsWith("PK\3\4") || start.startsWith("PK\5\6")) {
      return Optional.of(
          "it is a zip archive, as torch.save and np.savez write. Load it in Python, and save it"
              + " with safetensors.torch.save_file or safetensors.numpy.save_file.");
    }
    if (start.startsWith("\223NUMPY")) {
      return Optional.of(
          "it is a NumPy .npy file. Load it in Python, and save it with"
              + " safetensors.numpy.save_file.");
    }
    if (start.startsWith("version https://git-lfs")) {
      return Optional.of(
          "it is a Git LFS pointer, not the data. Run 'git lfs pull' in its repository.");
    }
    if (start.startsWith("GGUF")) {
      return Optional.of("it is a GGUF file. Use the model's safetensors weights.");
    }
    if (start.matches("(?is)\\s*<(!doctype|html).*")) {
      return Optional.of("it is a web page. Download the file itself, not the page that shows it.");
    }
    if (start.matches("(?s)\\{\\s*\"[^\\x00]*")) {
      return Optional.of(
          "it is JSON text. If it is a model's index, open the files that it lists.");
    }
    return Optional.empty();
  }
}
