package io.github.ulysses4j.attention.cache;

import io.github.ulysses4j.attention.internal.Page;
import io.github.ulysses4j.attention.mask.RowPadding;
import io.github.ulysses4j.memory.Device;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.TensorArena;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Deque;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import org.jspecify.annotations.Nullable;

/**
 * The pages that one rank owns, on its device or spilled. A page stays where it was allocated.
 * Every step reads all the pages, so moving one to the device would gain nothing.
 */
public final class PageStore implements AutoCloseable {
  /** Spilled pages are allocated an eighth of their number at a time, to keep file mappings few. */
  private static final int GROWTH = 8;

  private final PageShape shape;
  private final int pageTokens;
  private final long pageBytes;
  private final long mostResident;
  private final TensorArena resident;
  private final TreeMap<Long, Slot> slots = new TreeMap<>();
  private final Deque<Page> spare = new ArrayDeque<>();
  private TensorArena spilled;
  private long spilledCount;
  private long changes;

  private record Slot(Page page, boolean isSpilled) {}

  public PageStore(
      Device device, PageShape shape, int pageTokens, @Nullable Device spill, long residentBytes) {
    this.shape = shape;
    this.pageTokens = pageTokens;
    pageBytes = shape.bytes(pageTokens);
    mostResident = spill == null ? Long.MAX_VALUE : residentBytes / Math.max(1, pageBytes);
    resident = TensorArena.on(device);
    spilled = TensorArena.on(spill == null ? device : spill);
  }

  /** Returns the pages, in order. */
  public List<Page> pages() {
    return slots.values().stream().map(Slot::page).toList();
  }

  /** Returns a number that changes whenever the list of pages does. */
  public long changes() {
    return changes;
  }

  public long bytes() {
    return slots.size() * pageBytes;
  }

  public long spilledBytes() {
    return spilledCount * pageBytes;
  }

  /**
   * Appends runs of unquantized tokens. Each run belongs to another page, and continues that page.
   *
   * @param padding the leading padding of the sequence
   */
  public void write(List<Page> runs, RowPadding padding) {
    if (shape.int8()) {
      List<Page> pages = runs.stream().map(run -> pageAt(run.start())).toList();
      new Int8Pages(resident.device(), shape, padding::size).write(pages, runs);
      return;
    }
    var targets = new ArrayList<Tensor>();
    var sources = new ArrayList<Tensor>();
    for (Page run : runs) {
      targets.addAll(pageAt(run.start()).within(run.start(), run.end()).tensors());
      sources.addAll(run.tensors());
    }
    resident.device().copyAll(targets, sources);
  }

  private Page pageAt(long position) {
    long start = position - position % pageTokens;
    Slot slot = slots.get(start);
    if (slot == null) {
      boolean spills = slots.size() - spilledCount >= mostResident;
      Page blank = spills ? takeSpilled() : shape.allocate(resident, pageTokens);
      slot = new Slot(blank.part(0, pageTokens, start), spills);
      slots.put(start, slot);
      spilledCount += spills ? 1 : 0;
      changes++;
    }
    return slot.page();
  }

  private Page takeSpilled() {
    if (spare.isEmpty()) {
      spare.addAll(shape.allocate(spilled, pageTokens, 1 + spilledCount / GROWTH));
    }
    return spare.pop();
  }

  /** Drops the pages that lie wholly before a position. */
  public void dropBefore(long position) {
    drop(slots.headMap(position - pageTokens, true));
  }

  /** Drops the pages that start at a position or later. */
  public void dropFrom(long position) {
    drop(slots.tailMap(position, true));
  }

  private void drop(Map<Long, Slot> dropped) {
    for (Slot slot : dropped.values()) {
      if (slot.isSpilled()) {
        spare.push(slot.page());
        spilledCount--;
      } else {
        slot.page().tensors().forEach(resident::release);
      }
      changes++;
    }
    dropped.clear();
    if (slots.isEmpty() && !spare.isEmpty()) {
      spare.clear();
      spilled.close();
      spilled = TensorArena.on(spilled.device());
    }
  }

  @Override
  public void close() {
    slots.clear();
    spilledCount = 0;
    resident.close();
    spilled.close();
  }
}
