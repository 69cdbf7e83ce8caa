package io.github.ulysses4j.attention.internal;

import java.util.Arrays;
import java.util.List;

/**
 * Numbers the tokens of some pages consecutively, skipping the positions that no page holds. The
 * pages must be in order of position, and none may be empty.
 */
public final class PageIndex {
  private final List<Page> pages;
  private final long[] starts;
  private final long[] tokensBefore;

  /** Copies the list. */
  public PageIndex(List<Page> pages) {
    this.pages = List.copyOf(pages);
    starts = pages.stream().mapToLong(Page::start).toArray();
    tokensBefore = new long[starts.length + 1];
    for (int i = 0; i < starts.length; i++) {
      tokensBefore[i + 1] = tokensBefore[i] + this.pages.get(i).tokens();
    }
  }

  public List<Page> pages() {
    return pages;
  }

  /** Returns the index of a page's first token. */
  public long firstOf(int page) {
    return tokensBefore[page];
  }

  /** Returns how many of the pages' tokens come before a position. */
  public long countBefore(long position) {
    int page = floor(starts, position);
    return page < 0
        ? 0
        : Math.min(tokensBefore[page] + position - starts[page], tokensBefore[page + 1]);
  }

  /** Returns the page that has the token of this index. */
  public int pageOf(long index) {
    return floor(tokensBefore, index);
  }

  private static int floor(long[] ascending, long value) {
    int found = Arrays.binarySearch(ascending, value);
    return found >= 0 ? found : -found - 2;
  }
}
