import { chmodSync, lchownSync, mkdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname } from 'node:path';

/** Makes files with their parents, with exact modes whatever the umask is. Each method returns the path. */
export class Tree {
  readonly #root: string;
  readonly #owner: number | undefined;
  readonly #folders = new Set<string>();

  constructor(root: string, owner: number | undefined) {
    this.#root = root;
    this.#owner = owner;
  }

  folder(path: string, mode = 0o755): string {
    if (this.#folders.has(path)) return path;
    this.#folders.add(path);
    return this.#make(path, (at) => mkdirSync(at, { recursive: true }), mode);
  }

  file(path: string, content: string | Buffer = ''): string {
    return this.#make(path, (at) => writeFileSync(at, content), 0o644);
  }

  link(path: string, target: string): string {
    return this.#make(path, (at) => symlinkSync(target, at));
  }

  #make(path: string, create: (at: string) => void, mode?: number): string {
    this.folder(dirname(path));
    const at = this.#root + path;
    create(at);
    if (mode !== undefined) chmodSync(at, mode);
    if (this.#owner !== undefined) lchownSync(at, this.#owner, this.#owner);
    return path;
  }
}
