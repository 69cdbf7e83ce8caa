package io.github.ulysses4j.transformer;

import static io.github.ulysses4j.transformer.Refusal.require;
import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.IOException;
import java.io.InputStream;
import java.nio.ByteBuffer;
import java.nio.charset.CharacterCodingException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.HexFormat;
import java.util.Map;

/** Reads a whole text, from a file or a pipe. */
public final class Utf8File {
  private static final int MAX_BYTES = 256 << 20;

  /** By a format's magic bytes in hex: the format's name, and what the user should do. */
  private static final Map<String, String> OTHER_FORMATS =
      Map.of(
          "fffe", "UTF-16. Save it as UTF-8",
          "feff", "UTF-16. Save it as UTF-8",
          "1f8b", "compressed with gzip. Unpack it",
          "28b52ffd", "compressed with zstd. Unpack it",
          "504b0304", "a zip archive. Unpack it",
          "5041523115", "Parquet. Export it as JSON Lines",
          "ffffffff", "Arrow. Export it as JSON Lines");

  private Utf8File() {}

  /** Returns the text with line feeds for its line ends, and without a byte-order mark. */
  public static String read(Path path) {
    try (InputStream in = Files.newInputStream(path)) {
      byte[] bytes = in.readNBytes(MAX_BYTES + 1);
      require(bytes.length <= MAX_BYTES, "%s is over 256 MiB. Give a part of it.", path);
      requireUtf8Start(path.toString(), bytes);
      String text = UTF_8.newDecoder().decode(ByteBuffer.wrap(bytes)).toString();
      return text.substring(text.startsWith("\ufeff") ? 1 : 0).replaceAll("\r\n?", "\n");
    } catch (CharacterCodingException _) {
      throw new Refusal("%s is not UTF-8. Save it as that.", path);
    } catch (IOException e) {
      throw Refusal.unreadable(path, e);
    }
  }

  /** Refuses a file whose first bytes are those of another format. */
  public static void requireUtf8Start(String name, byte[] start) {
    String hex = HexFormat.of().formatHex(start, 0, Math.min(8, start.length));
    OTHER_FORMATS.forEach(
        (magic, what) -> require(!hex.startsWith(magic), "%s is %s.", name, what));
  }
}
