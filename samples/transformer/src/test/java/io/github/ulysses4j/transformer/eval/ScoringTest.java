package io.github.ulysses4j.transformer.eval;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.Assertions.within;

import io.github.ulysses4j.transformer.JsonObject;
import io.github.ulysses4j.transformer.tasks.PromptTemplates;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/** The test lines use the benchmarks' fields, with text written for these tests. */
class ScoringTest {
  private static BenchmarkQuestion parse(String file, String fields) {
    String json = "{'context': 'A log.', 'input': 'Who?', %s}".formatted(fields).replace('\'', '"');
    return BenchmarkQuestion.of(JsonObject.parse("line 1", json.getBytes(UTF_8)), file, "line 1");
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      quoteCharacter = '`',
      textBlock =
          """
          x | 'dataset': 'hotpotqa', 'answers': ['The old cook', 'cook'], 'all_classes': null | An old, OLD cook! | 0.8
          x | 'dataset': 'qasper_e', 'answers': ['a-frame'] | the a frame | 0
          x | 'dataset': 'qasper', 'answers': ['the'] | the | 0
          x | 'dataset': 'multifieldqa_zh', 'language': 'zh', 'answers': ['北风，很冷。'] | 北 风！ | 0.6667
          x | 'dataset': 'passage_retrieval_en', 'answers': ['Paragraph 12'] | 12, not 1 or 120 | 0.3333
          x | 'dataset': 'passage_count', 'answers': ['7'] | none | 0
          passkey | 'id': 0, 'answer': ['71432'], 'options': [] | It is 71432. | 1
          passkey | 'answer': '71432' | 1: 71432 | 0
          kv_retrieval | 'answer': ['ab-12'] | value: "ab-12". | 1
          kv_retrieval | 'answer': ['ab-12'] | ab-123 | 0
          longdialogue_qa_eng | 'answer': ['ORLA'] | It is Orla. | 1
          longbook_qa_eng | 'answer': ['two figs'] | figs | 0.6667
          longbook_qa_chn | 'answer': ['北风'] | 「北风」 | 1
          longbook_choice_eng | 'answer': ['oil'], 'options': ['salt', 'oil', 'figs', 'A'] | B. oil | 1
          longbook_choice_eng | 'answer': ['A'], 'options': ['salt', 'oil', 'figs', 'A'] | D | 1
          code_debug | 'answer': ['f', 'C'], 'options': ['d', 'e', 'f', 'g'] | A guess: the answer is: C | 1
          data | 'question': 'Q', 'choice_A': 'B', 'choice_B': 'b', 'choice_C': 'c', 'choice_D': 'd', 'answer': 'B' | The correct answer is **(B)** | 1
          data | 'question': 'Q', 'choice_A': 'a', 'choice_B': 'b', 'choice_C': 'c', 'choice_D': 'd', 'answer': 'B' | Because | 0
          x | 'answer': ['y'], 'options': ['x', 'y'] | 答案是B。 | 1
          """)
  void scoresByTheSetsOwnRule(String file, String fields, String reply, double score) {
    assertThat(parse(file, fields).score(reply)).isCloseTo(score, within(1e-4));
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      quoteCharacter = '`',
      textBlock =
          """
          'dataset': 'gov_report', 'answers': ['x'] | gov_report is not scored by F1
          'id': 1 | a line needs answers
          'answers': [] | at least one
          'answer': ['z'], 'options': ['x', 'y'] | one of the choices
          """)
  void refusesALineThatItCannotScore(String fields, String message) {
    assertThatThrownBy(() -> parse("x", fields)).hasMessageContainingAll("line 1", message);
  }

  @Test
  void aPromptListsTheChoicesAndLosesItsMiddle() {
    BenchmarkQuestion question = parse("x", "'answer': 'y', 'options': ['x', 'y']");

    assertThat(question.prompt(PromptTemplates.builtIn(), "{question}"))
        .startsWith("{question}\n")
        .contains("Who?\nA. x\nB. y\n");
    assertThat(QuestionAnswering.cut(new int[] {1, 2, 3, 4, 5, 6}, 3)).containsExactly(1, 5, 6);
  }

  @ParameterizedTest
  @CsvSource({
    "passage_count, how many paragraphs",
    "passage_retrieval_en_e, number of the paragraph that this sums up? Who?",
    "passage_retrieval_zh, 第几个段落？Who?"
  })
  void aSetWhoseLinesAskNothingGetsItsQuestion(String set, String asked) {
    assertThat(parse(set, "'answers': ['1']").prompt(PromptTemplates.builtIn(), ""))
        .contains(asked);
  }

  @ParameterizedTest
  @ValueSource(strings = {"triviaqa", "TriviaQA_E", " triviaqa "})
  void aSetIsKnownInAnyCaseAndSpacing(String set) {
    String fields = "'dataset': '%s', 'answers': ['1']".formatted(set);
    assertThat(parse("file", fields).prompt(PromptTemplates.builtIn(), "x")).isEqualTo("x\nWho?");
  }

  @Test
  void recallCountsTheAnswersInAnyCase() {
    assertThat(RetrievalTask.recall(" abcde, XQRST.", List.of("ABCDE", "QRST", "NONE", "ABCDF")))
        .isEqualTo(0.5);
  }
}
