package io.github.ulysses4j.transformer.eval;

import static io.github.ulysses4j.transformer.Refusal.require;

import io.github.ulysses4j.transformer.JsonObject;
import io.github.ulysses4j.transformer.tasks.PromptTemplates;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.stream.Collectors;
import java.util.stream.IntStream;

/**
 * One line of a LongBench, LongBench v2 or ∞Bench file.
 *
 * @param set the name of the data set
 * @param answers the correct answers, any of which counts; for multiple choice, the letter
 * @param replyTokens the benchmark's limit on the length of a reply
 */
record BenchmarkQuestion(
    String set,
    String context,
    String text,
    List<String> choices,
    List<String> answers,
    AnswerMetric metric,
    int replyTokens) {
  private static final String LETTERS = "ABCD";
  private static final int CHOICE_TOKENS = 40;

  /** Sets that ask for summaries, classes, code or arithmetic, which no metric here scores. */
  private static final String UNSUPPORTED_SETS =
      "dureader|gov_report|qmsum|multi_news|vcsum|trec|samsum|lsht|lcc|repobench-p"
          + "|longbook_sum_eng|math_calc|math_find|code_run";

  /** Reads a line. ∞Bench's lines do not name their set, so the file's name does. */
  static BenchmarkQuestion of(JsonObject json, String fileName, String where) {
    String named = json.has("dataset") ? json.text("dataset").strip() : fileName;
    String set = named.toLowerCase(Locale.ROOT).replaceFirst("_e$", ""); // LongBench-E
    require(
        !set.matches(UNSUPPORTED_SETS),
        "On %s: %s is not scored by F1 or by accuracy on a question. Give another set.",
        where,
        set);
    String context = json.text(json.has("content") ? "content" : "context");
    if (json.has("choice_A")) {
      List<String> choices =
          LETTERS.chars().mapToObj(c -> json.text("choice_" + (char) c)).toList();
      return choice(named, context, json.text("question"), choices, json);
    }
    String text = asked(set, json.text("input"));
    json.check(!text.isBlank(), "input", "it must hold the question");
    if (json.has("options") && !json.list("options").isEmpty()) {
      return choice(named, context, text, strings(json, "options"), json);
    }
    json.check(
        json.has("answers") || json.has("answer"),
        "answers",
        "a line needs answers, as in LongBench, or answer, as in InfiniteBench");
    List<String> answers = strings(json, json.has("answers") ? "answers" : "answer");
    boolean chinese =
        json.has("language") ? json.text("language").equals("zh") : set.endsWith("_chn");
    AnswerMetric metric =
        switch (set) {
          case "passkey", "number_string" -> AnswerMetric.FIRST_NUMBER;
          case "passage_count", "passage_retrieval_en", "passage_retrieval_zh" ->
              AnswerMetric.NUMBERS;
          case "kv_retrieval" -> AnswerMetric.WORD;
          case "longdialogue_qa_eng" -> AnswerMetric.NAME;
          default -> chinese ? AnswerMetric.CHARACTERS : AnswerMetric.WORDS;
        };
    int tokens =
        switch (set) {
          case "narrativeqa", "qasper" -> 128;
          case "multifieldqa_en", "multifieldqa_zh" -> 64;
          case "kv_retrieval" -> 50;
          default -> json.has("answers") ? 32 : 40;
        };
    return new BenchmarkQuestion(named, context, text, List.of(), answers, metric, tokens);
  }

  /** Adds the question for the sets whose lines lack it, since LongBench has it in its prompts. */
  private static String asked(String set, String input) {
    return switch (set) {
      case "passage_count" -> "Not counting repeats, how many paragraphs does the text have?";
      case "passage_retrieval_en" ->
          "What is the number of the paragraph that this sums up? " + input;
      case "passage_retrieval_zh" -> "这段摘要概括了第几个段落？" + input;
      default -> input;
    };
  }

  /** The answer is a letter, a choice's text, or a list of the text and perhaps the letter. */
  private static BenchmarkQuestion choice(
      String set, String context, String text, List<String> choices, JsonObject json) {
    json.check(choices.size() <= LETTERS.length(), "options", "there may be at most four");
    List<String> given = strings(json, "answer");
    boolean isLetter =
        given.getLast().matches("[A-D]")
            && (json.has("choice_A") || given.size() > 1 || !choices.contains(given.getLast()));
    int index = isLetter ? LETTERS.indexOf(given.getLast()) : choices.indexOf(given.getFirst());
    json.check(index >= 0 && index < choices.size(), "answer", "it must be one of the choices");
    List<String> letter = List.of(LETTERS.substring(index, index + 1));
    return new BenchmarkQuestion(
        set, context, text, choices, letter, AnswerMetric.LETTER, CHOICE_TOKENS);
  }

  private static List<String> strings(JsonObject json, String field) {
    Object value = json.get(field);
    List<?> items =
        value instanceof List<?> list ? list : value == null ? List.of() : List.of(value);
    json.check(
        !items.isEmpty()
            && items.stream().allMatch(it -> it instanceof String || it instanceof Number),
        field,
        "it must be a text, or a list of at least one");
    return items.stream().map(String::valueOf).toList();
  }

  BenchmarkQuestion withoutContext() {
    return new BenchmarkQuestion(set, "", text, choices, answers, metric, replyTokens);
  }

  /** Returns the prompt, with {@code shown} as its context. */
  String prompt(PromptTemplates templates, String shown) {
    // TriviaQA's context is a list of solved examples, and its input is the next example.
    if (set.matches("(?i)triviaqa(_e)?")) {
      return shown + "\n" + text;
    }
    String listed =
        IntStream.range(0, choices.size())
            .mapToObj(i -> LETTERS.charAt(i) + ". " + choices.get(i))
            .collect(Collectors.joining("\n"));
    return templates.fill(
        choices.isEmpty()
            ? PromptTemplates.Kind.QUESTION_PROMPT
            : PromptTemplates.Kind.CHOICE_PROMPT,
        Map.of("context", shown, "question", text, "choices", listed));
  }

  /** Returns the reply's best score over all the answers. */
  double score(String reply) {
    return answers.stream().mapToDouble(answer -> metric.score(reply, answer)).max().orElse(0);
  }
}
