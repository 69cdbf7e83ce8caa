package io.github.ulysses4j.transformer.files;

import static java.nio.charset.StandardCharsets.UTF_8;
import static net.razorvine.pickle.Opcodes.BINUNICODE;
import static net.razorvine.pickle.Opcodes.BUILD;
import static net.razorvine.pickle.Opcodes.GLOBAL;

import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.transformer.JsonObject;
import io.github.ulysses4j.transformer.Refusal;
import java.io.EOFException;
import java.io.IOException;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.HashMap;
import java.util.Map;
import net.razorvine.pickle.IObjectConstructor;
import net.razorvine.pickle.PickleUtils;
import net.razorvine.pickle.Unpickler;

/**
 * Reads a pickle of {@code torch.save} as {@code weights_only=True} does. A pickle can ask for any
 * Python object, but gets only containers, numbers, strings and the records here.
 */
final class TorchPickle extends Unpickler {
  /** The opcodes that {@code weights_only} allows, and that the library carries out. */
  private static final String PLAIN_OPCODES =
      "().GJKMNQRU]aehjqrstu}\u0080\u0085\u0086\u0087\u0088\u0089\u008a";

  private static final Map<String, DType> STORAGE_TYPES =
      Map.of(
          "torch.FloatStorage", DType.F32,
          "torch.BFloat16Storage", DType.BF16,
          "torch.HalfStorage", DType.F16,
          "torch.DoubleStorage", DType.F64,
          "torch.IntStorage", DType.I32,
          "torch.LongStorage", DType.I64,
          "torch.ByteStorage", DType.U8,
          "torch.BoolStorage", DType.BOOL);

  /** The memory behind tensors. Its bytes are elsewhere in the file, under this key. */
  record Storage(String key, DType dtype, long elements) {
    long byteSize() {
      return Math.multiplyExact(elements, dtype.byteSize());
    }
  }

  /** A tensor. Its offset and strides count elements. */
  @SuppressWarnings("ArrayRecordComponent") // never compared
  record View(Storage storage, long offset, long[] shape, long[] strides) {}

  /** Every storage that the pickles have named, by its key. */
  final Map<String, Storage> storages = new HashMap<>();

  private final Path file;

  TorchPickle(Path file) {
    this.file = file;
  }

  @Override
  protected Object dispatch(short opcode) throws IOException {
    switch (opcode) {
      case GLOBAL -> {
        String name = PickleUtils.readline(input) + "." + PickleUtils.readline(input);
        if (input.available() == 0) {
          throw new EOFException(); // the name may be cut short
        }
        stack.add(global(name));
      }
      case BUILD -> stack.pop(); // a state dict's _metadata, which no tensor depends on
      case BINUNICODE -> {
        // The library would allocate whatever length a damaged file gives.
        int length = PickleUtils.bytes_to_integer(PickleUtils.readbytes(input, 4));
        stack.add(new String(input.readNBytes(length), UTF_8));
      }
      default -> {
        Refusal.require(
            PLAIN_OPCODES.indexOf(opcode) >= 0,
            "%s has the pickle opcode %d, so it is damaged, or was not saved with torch.save's"
                + " default protocol. Download or save it again.",
            file,
            opcode);
        return super.dispatch(opcode);
      }
    }
    return NO_RETURN_VALUE;
  }

  private Object global(String name) {
    return switch (name) {
      case "collections.OrderedDict" -> (IObjectConstructor) _ -> new HashMap<>();
      case "torch._utils._rebuild_tensor_v2" -> (IObjectConstructor) this::view;
      case "torch._utils._rebuild_parameter", "torch._utils._rebuild_parameter_with_state" ->
          (IObjectConstructor) arguments -> arguments[0];
      // A tensor with attributes gives a function, its class, and that function's arguments.
      case "torch._tensor._rebuild_from_type_v2" ->
          (IObjectConstructor) it -> ((IObjectConstructor) it[0]).construct((Object[]) it[2]);
      case "torch.Tensor" -> name;
      default -> {
        DType dtype = STORAGE_TYPES.get(name);
        if (dtype == null) {
          throw new Refusal(
              "%s asks for %s, but only plain tensors are read, and no code is run. Save the"
                  + " model's state_dict() in f32, bf16 or f16.",
              file, JsonObject.show(name));
        }
        yield dtype;
      }
    };
  }

  /** The id is {@code ("storage", type, key, device, elements)}. */
  @Override
  protected Object persistentLoad(Object id) {
    Object[] parts = (Object[]) id;
    if (parts.length > 5 && parts[5] != null) {
      throw new Refusal(
          "%s has a view of a storage, from before PyTorch 1.0. Save it again.", file);
    }
    return storages.computeIfAbsent(
        (String) parts[2], key -> new Storage(key, (DType) parts[1], longOf(parts[4])));
  }

  private View view(Object[] arguments) {
    Refusal.require(
        arguments.length < 7 || Map.of().equals(arguments[6]),
        "%s has a tensor that is marked as negated. Save it after resolve_neg().",
        file);
    return new View(
        (Storage) arguments[0], longOf(arguments[1]), longs(arguments[2]), longs(arguments[3]));
  }

  private static long[] longs(Object tuple) {
    return Arrays.stream((Object[]) tuple).mapToLong(TorchPickle::longOf).toArray();
  }

  private static long longOf(Object number) {
    return ((Number) number).longValue();
  }
}
