/** A seeded generator (sfc32). */
export class Random {
  #a = 0x9e3779b9;
  #b = 0x243f6a88;
  #c = 0xb7e15162;
  #d;

  constructor(seed) {
    this.#d = seed;
    for (let round = 0; round < 20; round++) this.fraction();
  }

  /** From 0 up to, but not including, 1. */
  fraction() {
    const sum = (this.#a + this.#b + this.#d) | 0;
    this.#d = (this.#d + 1) | 0;
    this.#a = this.#b ^ (this.#b >>> 9);
    this.#b = (this.#c + (this.#c << 3)) | 0;
    this.#c = (((this.#c << 21) | (this.#c >>> 11)) + sum) | 0;
    return (sum >>> 0) / 2 ** 32;
  }

  /** Both ends are included. */
  int(least, most) {
    return least + Math.floor(this.fraction() * (most - least + 1));
  }

  /** Each order of magnitude is as likely as any other. */
  span(least, most) {
    return Math.round(least * (most / least) ** this.fraction());
  }

  chance(probability) {
    return this.fraction() < probability;
  }

  pick(items) {
    return items[this.int(0, items.length - 1)];
  }

  /** A key of `weights`. */
  weighted(weights) {
    return this.pick(Object.entries(weights).flatMap(([key, weight]) => Array(weight).fill(key)));
  }

  bytes(count) {
    return Buffer.from(Array.from({ length: count }, () => this.int(0, 255)));
  }
}
