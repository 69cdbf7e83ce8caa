package io.github.ulysses4j.transformer.data;

import static io.github.ulysses4j.transformer.Refusal.require;
import static java.nio.charset.StandardCharsets.UTF_8;

import io.github.ulysses4j.transformer.Refusal;
import java.io.IOException;
import java.io.InputStream;
import java.lang.foreign.MemorySegment;
import java.nio.ByteBuffer;
import java.nio.charset.CharacterCodingException;
import java.nio.file.Files;
import java.nio.file.Path;

/** Reads a whole text, from a file or a pipe. */
public final class Utf8File {
  private static final int MOST_BYTES = 256 << 20;

  private Utf8File() {}

  /** Returns the text with line feeds for its line ends, and without a byte-order mark. */
  public static String read(Path path) {
    try (InputStream in = Files.newInputStream(path)) {
      byte[] bytes = in.readNBytes(MOST_BYTES + 1);
      require(bytes.length <= MOST_BYTES, "%s is over 256 MiB. Give a part of it.", path);
      DataFile.requireUtf8Start(path.toString(), MemorySegment.ofArray(bytes));
      String text = UTF_8.newDecoder().decode(ByteBuffer.wrap(bytes)).toString();
      return text.substring(text.startsWith("\ufeff") ? 1 : 0).replaceAll("\r\n?", "\n");
    } catch (CharacterCodingException _) {
      throw new Refusal("%s is not UTF-8. Save it as that.", path);
    } catch (IOException e) {
      throw Refusal.unreadable(path, e);
    }
  }
}
