package io.github.ulysses4j.cli.compare;

import static org.assertj.core.api.Assertions.assertThat;

import java.math.BigDecimal;
import org.junit.jupiter.api.Test;

class ComparisonCsvTest {
  @Test
  void csvTextIsQuotedAndNeverAFormula() {
    assertThat(ComparisonCsv.field("out of memory")).isEqualTo("out of memory");
    assertThat(ComparisonCsv.field("a,\"b\"\nc-d")).isEqualTo("\"a,\"\"b\"\"\nc-d\"");
    for (String formula : new String[] {"=1+1", "+1", "-1", "@SUM(A1)", " =1", "＝1"}) {
      assertThat(ComparisonCsv.field(formula)).isEqualTo("\"'" + formula + '"');
    }
    assertThat(ComparisonCsv.field("\t=1")).isEqualTo("\"'\t'=1\"");
    assertThat(ComparisonCsv.field("a;=1\n+2")).isEqualTo("\"a;'=1\n'+2\"");
  }

  @Test
  void csvNumbersHaveNoExponent() {
    assertThat(ComparisonCsv.field(new BigDecimal("1.5e-9"))).isEqualTo("0.0000000015");
  }
}
