package io.github.ulysses4j.transformer.files;

import static io.github.ulysses4j.transformer.Refusal.require;
import static java.nio.charset.StandardCharsets.ISO_8859_1;

import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.transformer.Refusal;
import java.io.ByteArrayInputStream;
import java.io.IOException;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;
import java.nio.channels.FileChannel;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;

/**
 * A state dict that {@code torch.save} wrote, as a zip file or in the format before PyTorch 1.6.
 */
final class TorchFile {
  /** A pickle has only names and shapes, about 200 bytes for a tensor. */
  private static final int MAX_PICKLE_BYTES = 16 << 20;

  /** The older format starts with a pickle of its magic number. */
  private static final String OLDER_START =
      "\u0080\u0002\u008a\nl\u00fc\u009cF\u00f9 j\u00a8P\u0019";

  private static final String STORAGES = "data/";

  private TorchFile() {}

  /** Returns the tensors by name, as views of the file, which stays mapped while the arena is. */
  static Map<String, Tensor> map(Path path, Arena arena) {
    require(
        Files.isRegularFile(path) || Files.notExists(path),
        "%s is not a regular file. Check the folder.",
        path);
    MemorySegment file;
    try (var channel = FileChannel.open(path)) {
      file = channel.map(FileChannel.MapMode.READ_ONLY, 0, channel.size(), arena);
    } catch (IOException e) {
      throw Refusal.unreadable(path, e);
    }
    Refusal.requireNoLfsPointer(path, start(file, 64));
    try {
      return ZipIndex.isZip(file) ? readZip(path, file) : readOlder(path, file);
    } catch (Refusal e) {
      throw e;
    } catch (IOException | RuntimeException | StackOverflowError _) {
      // Any value of a pickle may have the wrong type, and any offset may point outside the file.
      throw new Refusal(
          "%s is cut short or damaged, or holds no state dict. Download or save it again.", path);
    }
  }

  private static Map<String, Tensor> readZip(Path path, MemorySegment file) throws IOException {
    Map<String, MemorySegment> entries = ZipIndex.entries(path, file);
    MemorySegment order = entries.get("byteorder");
    require(
        order == null || new String(start(order, 8), ISO_8859_1).equals("little"),
        "%s is big-endian. Load and save it with PyTorch on this machine.",
        path);
    byte[] pickle = start(Objects.requireNonNull(entries.get("data.pkl")), MAX_PICKLE_BYTES);
    return tensors(new TorchPickle(path).loads(pickle), entries);
  }

  /** Five pickles come first. The last lists the storages, which follow, each after its length. */
  private static Map<String, Tensor> readOlder(Path path, MemorySegment file) throws IOException {
    require(
        new String(start(file, OLDER_START.length()), ISO_8859_1).equals(OLDER_START),
        "%s does not start as a file of torch.save does. Download or save it again.",
        path);
    byte[] pickles = start(file, MAX_PICKLE_BYTES);
    var input = new ByteArrayInputStream(pickles);
    var reader = new TorchPickle(path);
    for (int i = 0; i < 3; i++) {
      reader.load(input); // the magic number, a version, and the machine's integer sizes
    }
    Object stateDict = reader.load(input);
    List<?> keys = (List<?>) reader.load(input);
    var entries = new HashMap<String, MemorySegment>();
    long at = (long) pickles.length - input.available();
    for (Object key : keys) {
      long bytes = Objects.requireNonNull(reader.storages.get(key)).byteSize();
      entries.put(STORAGES + key, file.asSlice(at + Long.BYTES, bytes));
      at += Long.BYTES + bytes;
    }
    return tensors(stateDict, entries);
  }

  private static Map<String, Tensor> tensors(Object stateDict, Map<String, MemorySegment> entries) {
    var tensors = new HashMap<String, Tensor>();
    for (Map.Entry<?, ?> entry : ((Map<?, ?>) stateDict).entrySet()) {
      if (entry.getValue() instanceof TorchPickle.View view) {
        DType dtype = view.storage().dtype();
        MemorySegment bytes =
            Objects.requireNonNull(entries.get(STORAGES + view.storage().key()))
                .asSlice(Math.multiplyExact(view.offset(), dtype.byteSize()));
        tensors.put(
            (String) entry.getKey(), Tensor.wrap(bytes, dtype, view.shape(), view.strides()));
      }
    }
    return tensors;
  }

  private static byte[] start(MemorySegment bytes, int max) {
    return bytes.asSlice(0, Math.min(max, bytes.byteSize())).toArray(ValueLayout.JAVA_BYTE);
  }
}
