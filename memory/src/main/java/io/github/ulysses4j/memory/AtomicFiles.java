package io.github.ulysses4j.memory;

import io.github.ulysses4j.memory.io.FileReplacement;
import io.github.ulysses4j.memory.io.FileReplacement.Mode;
import java.io.IOException;
import java.nio.file.LinkOption;
import java.nio.file.Path;
import java.util.LinkedHashMap;
import java.util.Map;

/**
 * Writes small files, such as a checkpoint's index, with the guarantees of {@link
 * Safetensors#write(Path, Map, Map)}: a file appears whole and on disk, or not at all. It borrows
 * the arrays, and any thread may call it.
 */
public final class AtomicFiles {
  private AtomicFiles() {}

  /**
   * Creates or replaces each file in one step, in the map's order. None is replaced until all the
   * new contents are on disk.
   *
   * @param options {@link LinkOption#NOFOLLOW_LINKS} replaces a symbolic link itself, instead of
   *     the file that it leads to
   * @throws IOException if writing fails, or a path names something other than a regular file
   */
  public static void write(Map<Path, byte[]> files, LinkOption... options) throws IOException {
    var contents = new LinkedHashMap<Path, FileReplacement.Contents>();
    files.forEach((path, bytes) -> contents.put(path, FileReplacement.Contents.of(bytes)));
    FileReplacement.replace(contents, options.length == 0 ? Mode.FOLLOW_LINKS : Mode.REPLACE_LINKS);
  }
}
