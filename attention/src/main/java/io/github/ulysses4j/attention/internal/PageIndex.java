package io.github.ulysses4j.attention.internal;

import java.util.Arrays;
import java.util.List;

/** Numbers the tokens of some pages, which are in order and not empty, without their gaps. */
public final class PageIndex {
  private final List<Page> pages;
  private final long[] starts;
  private final long[] before;

  /** Copies the list. */
  public PageIndex(List<Page> pages) {
    this.pages = List.copyOf(pages);
    starts = pages.stream().mapToLong(Page::start).toArray();
    before = new long[starts.length + 1];
    for (int i = 0; i < starts.length; i++) {
      before[i + 1] = before[i] + this.pages.get(i).tokens();
    }
  }

  public List<Page> pages() {
    return pages;
  }

  /** Returns the index of a page's first token. */
  public long firstOf(int page) {
    return before[page];
  }

  /** Returns how many of the tokens lie before a position. */
  public long countBefore(long position) {
    int page = floor(starts, position);
    return page < 0 ? 0 : Math.min(before[page] + position - starts[page], before[page + 1]);
  }

  /** Returns the page that has the token of this index. */
  public int pageOf(long index) {
    return floor(before, index);
  }

  private static int floor(long[] rising, long value) {
    int found = Arrays.binarySearch(rising, value);
    return found >= 0 ? found : -found - 2;
  }
}
