package io.github.ulysses4j.attention.cuda;

import io.github.ulysses4j.attention.shape.Checks;
import java.util.Arrays;
import java.util.Locale;

/**
 * The system properties that choose and tune the kernels. docs/gpu.md lists them.
 *
 * @param waitLimit after how many polls, of up to a microsecond each, a wait in a Hopper kernel
 *     traps; 0 for no limit
 * @param blocks the most blocks of a Hopper launch, which then never exit early; 0 for no limit
 * @param stripsPerBlock after how many strips a Hopper block exits; 0 to choose by the launch's
 *     estimated duration
 * @param queriesPerItem the most queries of a backward work item; 0 to choose by the call's shape
 */
record KernelSettings(
    Kernels kernels,
    int tiling,
    int waitLimit,
    int blocks,
    int stripsPerBlock,
    int queriesPerItem) {
  static final String KERNELS = "ulysses4j.cuda.kernels";
  private static final String TILING = "ulysses4j.cuda.tiling";
  private static final String WAIT_LIMIT = "ulysses4j.cuda.waitLimit";
  private static final String BLOCKS = "ulysses4j.cuda.blocks";
  private static final String STRIPS_PER_BLOCK = "ulysses4j.cuda.stripsPerBlock";
  private static final String QUERIES_PER_ITEM = "ulysses4j.cuda.queriesPerItem";

  /** So few blocks that each must work on several strips. */
  private static final int SELF_TEST_BLOCKS = 2;

  /** Up to four seconds, which is far longer than any wait in the self-test takes. */
  private static final int SELF_TEST_WAIT_LIMIT = 4_000_000;

  enum Kernels {
    AUTO,
    AMPERE,
    HOPPER
  }

  static KernelSettings fromProperties() {
    String text = System.getProperty(KERNELS, "auto");
    Kernels kernels =
        Arrays.stream(Kernels.values())
            .filter(each -> each.name().toLowerCase(Locale.ROOT).equals(text))
            .findFirst()
            .orElseThrow(
                () ->
                    Checks.refusal(
                        "%s is '%s', but it must be auto, ampere or hopper.", KERNELS, text));
    return new KernelSettings(
        kernels,
        number(TILING, HopperFamily.TILINGS - 1),
        number(WAIT_LIMIT, Integer.MAX_VALUE),
        number(BLOCKS, Integer.MAX_VALUE),
        number(STRIPS_PER_BLOCK, Integer.MAX_VALUE),
        number(QUERIES_PER_ITEM, AttentionParams.MAX_LENGTH));
  }

  /** Returns settings that send the self-test's calls to this family, and limit its waits. */
  KernelSettings forSelfTest(KernelFamily family) {
    return new KernelSettings(
        family.needsHopper() ? Kernels.AUTO : Kernels.AMPERE,
        tiling,
        SELF_TEST_WAIT_LIMIT,
        SELF_TEST_BLOCKS,
        0,
        0);
  }

  private static int number(String property, int most) {
    String text = System.getProperty(property, "0");
    Checks.require(
        text.matches("[0-9]{1,10}") && Long.parseLong(text) <= most,
        "%s is '%s', but it must be a number from 0 to %d. Leave it out for the default.",
        property,
        text,
        most);
    return Integer.parseInt(text);
  }
}
