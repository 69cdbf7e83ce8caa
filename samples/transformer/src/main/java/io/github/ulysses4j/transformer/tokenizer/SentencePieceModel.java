package io.github.ulysses4j.transformer.tokenizer;

import static io.github.ulysses4j.transformer.Refusal.require;
import static java.nio.charset.StandardCharsets.ISO_8859_1;

import com.google.protobuf.ByteString;
import com.google.protobuf.CodedInputStream;
import com.google.protobuf.WireFormat;
import io.github.ulysses4j.transformer.Refusal;
import io.github.ulysses4j.transformer.tokenizer.AddedTokens.Token;
import java.io.IOException;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Base64;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.regex.Pattern;
import org.jspecify.annotations.Nullable;

/**
 * A SentencePiece {@code tokenizer.model}, converted as {@code transformers} 5.17 converts it. That
 * conversion ranks merges by id, and ignores the model's scores and whitespace rules.
 */
final class SentencePieceModel {
  private static final Pattern TIKTOKEN = Pattern.compile("[A-Za-z0-9+/]+=* \\d+\\r?\\n");

  // The numbers of fields and of enum values in sentencepiece_model.proto.
  private static final int PIECES = 1;
  private static final int TRAINER = 2;
  private static final int NORMALIZER = 3;
  private static final int PIECE_TEXT = 1;
  private static final int PIECE_TYPE = 3;
  private static final int CONTROL = 3;
  private static final int USER_DEFINED = 4;
  private static final int MODEL_TYPE = 3;
  private static final int BPE = 2;
  private static final int BYTE_FALLBACK = 35;
  private static final int UNKNOWN_ID = 40;
  private static final int UNKNOWN_PIECE = 45;
  private static final int CHARACTER_MAP = 2;

  private final List<String> pieces = new ArrayList<>();
  private final Map<Long, Token> added = new LinkedHashMap<>();
  private final Message trainer;
  private final Message normalizer;

  /** A protobuf message's integer and length-delimited fields, by their numbers. */
  private static final class Message {
    final Map<Integer, Integer> integers = new HashMap<>();
    final Map<Integer, List<ByteString>> strings = new HashMap<>();

    Message(ByteString bytes) throws IOException {
      CodedInputStream in = bytes.newCodedInput();
      for (int tag = in.readTag(); tag != 0; tag = in.readTag()) {
        int field = WireFormat.getTagFieldNumber(tag);
        switch (WireFormat.getTagWireType(tag)) {
          case WireFormat.WIRETYPE_VARINT -> integers.put(field, in.readInt32());
          case WireFormat.WIRETYPE_LENGTH_DELIMITED ->
              strings.computeIfAbsent(field, _ -> new ArrayList<>()).add(in.readBytes());
          default -> in.skipField(tag);
        }
      }
    }

    ByteString bytes(int field) {
      return strings.getOrDefault(field, List.of(ByteString.EMPTY)).getLast();
    }

    String text(int field, String fallback) {
      return bytes(field).isEmpty() ? fallback : bytes(field).toStringUtf8();
    }
  }

  /** Refuses anything but a complete BPE model. */
  SentencePieceModel(Path file, byte[] bytes) {
    Refusal.requireNoLfsPointer(file, bytes);
    String wayOut = "Add the tokenizer.json that transformers writes when it saves the tokenizer";
    require(
        !TIKTOKEN.matcher(new String(bytes, ISO_8859_1)).lookingAt(),
        "%s is a tiktoken file, but only SentencePiece's are read. %s.",
        file,
        wayOut);
    try {
      var model = new Message(ByteString.copyFrom(bytes));
      for (ByteString each : model.strings.getOrDefault(PIECES, List.of())) {
        var piece = new Message(each);
        String text = piece.text(PIECE_TEXT, "");
        int type = piece.integers.getOrDefault(PIECE_TYPE, 0);
        if (type == CONTROL || type == USER_DEFINED) {
          added.put(
              (long) pieces.size(), new Token(text, false, false, false, false, type == CONTROL));
        }
        pieces.add(text);
      }
      if (!model.strings.keySet().containsAll(List.of(PIECES, TRAINER, NORMALIZER))) {
        throw new IOException("a part is missing");
      }
      trainer = new Message(model.bytes(TRAINER));
      normalizer = new Message(model.bytes(NORMALIZER));
    } catch (IOException _) {
      throw new Refusal(
          "%s is cut short or damaged, or is no SentencePiece model. Download it again.", file);
    }
    require(
        trainer.integers.getOrDefault(MODEL_TYPE, 0) == BPE,
        "%s is a unigram, word or character model, but only BPE is read. %s.",
        file,
        wayOut);
  }

  /** Returns the control pieces, which are special, and the user-defined ones, by their ids. */
  Map<Long, Token> addedTokens() {
    return added;
  }

  /** Returns the model's unknown, start and end tokens, by their names in the settings. */
  Map<String, String> specialTokens() {
    var tokens = new HashMap<String, String>();
    List<String> roles = List.of("unk_token", "bos_token", "eos_token");
    List<String> usual = List.of("<unk>", "<s>", "</s>");
    for (int i = 0; i < roles.size(); i++) {
      if (trainer.integers.getOrDefault(UNKNOWN_ID + i, i) >= 0) {
        tokens.put(roles.get(i), trainer.text(UNKNOWN_PIECE + i, usual.get(i)));
      }
    }
    return tokens;
  }

  /**
   * Returns the fields of a {@code tokenizer.json}, without added tokens.
   *
   * @param renamed by id, the tokens that replace the model's pieces of the same ids
   */
  Map<String, @Nullable Object> json(Map<Long, Token> renamed) {
    var vocabulary = new HashMap<String, Long>();
    for (int id = 0; id < pieces.size(); id++) {
      vocabulary.put(pieces.get(id), (long) id);
    }
    var merges = new ArrayList<List<String>>();
    for (String piece : pieces) {
      for (int cut = 1; cut < piece.length(); cut++) {
        List<String> halves = List.of(piece.substring(0, cut), piece.substring(cut));
        if (vocabulary.keySet().containsAll(halves)) {
          merges.add(halves);
        }
      }
    }
    renamed.forEach(
        (id, token) -> {
          if (id < pieces.size() && vocabulary.putIfAbsent(token.text(), id) == null) {
            vocabulary.remove(pieces.get(id.intValue()));
          }
        });

    boolean hasBytes = trainer.integers.getOrDefault(BYTE_FALLBACK, 0) != 0;
    var bpe = new HashMap<String, Object>(Map.of("type", "BPE", "fuse_unk", true));
    bpe.putAll(Map.of("vocab", vocabulary, "merges", merges, "byte_fallback", hasBytes));
    bpe.put("unk_token", trainer.text(UNKNOWN_PIECE, "<unk>"));
    var steps = new ArrayList<Map<String, Object>>();
    if (!normalizer.bytes(CHARACTER_MAP).isEmpty()) {
      String map =
          Base64.getEncoder().encodeToString(normalizer.bytes(CHARACTER_MAP).toByteArray());
      steps.add(Map.of("type", "Precompiled", "precompiled_charsmap", map));
    }
    steps.add(TokenizerClass.replacing(" ", TokenizerClass.SPACE));
    var json = new LinkedHashMap<String, @Nullable Object>(Map.of("version", "1.0", "model", bpe));
    json.put("normalizer", Map.of("type", "Sequence", "normalizers", steps));
    json.put("decoder", TokenizerClass.decoder(hasBytes, false));
    return json;
  }
}
