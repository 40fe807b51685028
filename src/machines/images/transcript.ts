import { TenderError } from '../../host/errors.ts';
import { STEP } from './script.ts';
import { MAKE_ROOM } from './tools.ts';

const STEPS: [string, string][] = [
  ['I: running apt-get update', 'fetching the list of packages'],
  ['I: downloading packages', 'downloading the essential packages'],
  ['I: extracting archives', 'installing the essential packages'],
  ['I: installing remaining packages', 'downloading packages'],
];
const COUNT_EVERY = 25;
const KEPT_LINES = 200;

/** Reads a build's output, for its progress and for why it failed. */
export class Transcript {
  readonly #onProgress: (step: string) => void;
  readonly #lines: string[] = [];
  #step = 'starting';
  #total = 0;
  #counts = { unpacking: 0, configuring: 0 };
  #diskFull = false;

  constructor(onProgress: (step: string) => void) {
    this.#onProgress = onProgress;
  }

  read(line: string): void {
    if (line.trim() && this.#lines.push(line.trim().slice(0, 300)) > KEPT_LINES) this.#lines.shift();
    this.#diskFull ||= /No space left on device|Disk quota exceeded|enough free space/.test(line);
    const step = line.startsWith(STEP)
      ? line.slice(STEP.length)
      : STEPS.find(([start]) => line.startsWith(start))?.[1];
    if (step) {
      this.#total = 0;
      return this.#onProgress((this.#step = step));
    }
    // Only apt's own install says how many there are.
    const total = /^\d+ upgraded, (\d+) newly installed/.exec(line)?.[1];
    if (total && this.#step === 'downloading packages') this.#total = Number(total);
    const verb = line.startsWith('Unpacking ')
      ? 'unpacking'
      : line.startsWith('Setting up ') && 'configuring';
    if (!verb || !this.#total) return;
    this.#step = `${verb} packages`;
    const count = ++this.#counts[verb];
    if (count % COUNT_EVERY === 1 && count <= this.#total)
      this.#onProgress(`${this.#step} (${count} of ${this.#total})`);
  }

  failure(what: string, mirror: string): TenderError {
    if (this.#diskFull) return diskFull(what);
    const unfetched = this.#lines.find((line) =>
      /^[EW]: (Failed to fetch|GPG error|Release file|The repository)/.test(line),
    );
    if (unfetched) {
      // apt leaves a URL's password out of what it prints.
      return new TenderError(
        'Unreachable',
        `${what}: ${new URL(mirror).host} did not give Debian's packages: ${unfetched.slice(3)}`,
        {
          next: 'Check the network and the clock, or set TENDER_DEBIAN_MIRROR to another mirror.',
        },
      );
    }
    const errors = this.#lines.filter((line) => /^(E: |dpkg: error)/.test(line));
    const lastWords = (errors.length > 0 ? errors.slice(0, 2) : this.#lines.slice(-3)).join(' ');
    return new TenderError('BuildFailed', `${what}, while ${this.#step}: ${lastWords || 'it was killed'}`, {
      next: 'To see all that the build prints, run "tender image build" with TENDER_DEBUG=1.',
    });
  }
}

export function diskFull(what: string): TenderError {
  return new TenderError('DiskFull', `${what}: the cache's disk is full`, { next: MAKE_ROOM });
}
