import type { Link } from './link.ts';

export const MAX_STRANGERS = 64;

/** The links that a server has accepted. Each is a stranger's until it is trusted, and strangers are capped. */
export class Links {
  readonly #all = new Set<Link>();
  readonly #strangers = new Set<Link>();

  add(link: Link): void {
    // The oldest gives way. Refusing the newest would let a few silent connections lock everyone out.
    const [oldest] = this.#strangers;
    if (this.#strangers.size >= MAX_STRANGERS) oldest?.cut('too many strangers');
    this.#all.add(link);
    this.#strangers.add(link);
    link.ended.addEventListener('abort', () => {
      this.#all.delete(link);
      this.#strangers.delete(link);
    });
  }

  trust(link: Link): void {
    this.#strangers.delete(link);
  }

  cut(why: string): void {
    for (const link of this.#all) link.cut(why);
  }
}
