/** Turns counts of messages into rates, over the last few readings. */
export class Rates {
  /** @type {{at: number, counts: Map<string, number>}[]} */
  #readings = [];

  /**
   * Returns the items, each with its messages a second. The first reading gives no rates.
   * @template {{messages: number}} T
   * @param {T[]} items @param {(item: T) => string} keyOf @returns {(T & {rate?: number})[]}
   */
  measure(items, keyOf) {
    const [at, oldest] = [performance.now(), this.#readings[0]];
    this.#readings = [...this.#readings.slice(-3), { at, counts: new Map(items.map((item) => [keyOf(item), item.messages])) }];
    if (!oldest) {
      return items;
    }
    return items.map((item) => {
      const added = item.messages - (oldest.counts.get(keyOf(item)) ?? 0);
      return { ...item, rate: (Math.max(added, 0) * 1000) / (at - oldest.at) };
    });
  }
}

/** Orders the busiest first. @param {{rate?: number, messages: number}} a @param {{rate?: number, messages: number}} b */
export const byRate = (a, b) => (b.rate ?? 0) - (a.rate ?? 0) || b.messages - a.messages;
