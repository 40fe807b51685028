import { SECOND } from '../../src/host/clock.ts';
import { TenderError } from '../../src/host/errors.ts';
import { storeOf } from './store.ts';
import { vaultOf } from './vault.ts';

const NEVER = () => new Promise(() => {});

/** One life of a daemon. It reaches the world only through here, so once it is dead nothing that it awaits returns. */
export class Process {
  isAlive = true;
  isReady = false;
  /** Answers the calls to its host: `(Request) => Response`. */
  fetch;
  #mourners = new Set();

  constructor(host) {
    this.host = host;
    this.world = host.world;
    this.clock = { now: () => host.now(), after: (ms, callback) => this.after(ms, callback) };
    this.runtime = { store: storeOf(this, host.disk), clock: this.clock, log: logOf(host) };
    this.vault = vaultOf(this);
    this.http = this.world.network.clientOf(this);
  }

  kill() {
    this.isAlive = false;
    for (const mourner of this.#mourners) mourner();
  }

  /** Returns a function that cancels the call. */
  onDeath(callback) {
    this.#mourners.add(callback);
    return () => this.#mourners.delete(callback);
  }

  after(ms, callback) {
    const { scheduler } = this.world;
    const fire = () => {
      if (!this.isAlive) return;
      const frozen = this.host.frozenUntil - scheduler.now;
      if (frozen > 0) cancel = scheduler.after(frozen, fire);
      else callback();
    };
    let cancel = scheduler.after(ms, fire);
    return () => cancel();
  }

  sleep(ms) {
    return new Promise((resolve) => this.after(ms, resolve));
  }

  /** What a local call takes. Its length decides the order of work that runs side by side. */
  pause() {
    const { random } = this.world;
    return this.sleep(this.world.strikes('stall') ? random.span(20, 5 * SECOND) : random.int(0, 3));
  }

  /** A crash point. Returns whether the process is still alive after it. */
  survives(when, what) {
    if (this.isAlive && !this.host.isSpared && this.world.isFatal(`${when} ${what}`))
      this.host.crash(`${when} ${what}`);
    return this.isAlive;
  }

  /** Does `work`, which changes nothing. Its answer may be stale by the time that it arrives. */
  async read(work) {
    await this.pause();
    const answer = await work();
    if (this.world.strikes('stall')) await this.sleep(this.world.random.span(5, SECOND));
    return answer;
  }

  /** Does `work`, which changes the world. The process may die before or after it, and the call may fail before or after it. */
  async effect(what, work) {
    await this.pause();
    if (!this.survives('before', what)) return NEVER();
    if (this.world.strikes('failed write', what)) throw this.#failure(`${what} failed`);
    const result = await work();
    if (!this.survives('after', what)) return NEVER();
    await this.pause();
    if (this.world.strikes('unconfirmed write', what)) throw this.#failure(`${what} was not confirmed`);
    return result;
  }

  #failure(message) {
    this.host.note(`FAULT ${message}`);
    return new TenderError('Unavailable', message);
  }
}

function logOf(host) {
  const write = (fields, message) => host.onLog.forEach((listener) => listener(fields, message));
  const warn = (fields, message) => {
    write(fields, message);
    host.world.remark(host.name, `log: ${message}: ${fields.error ?? fields.err?.message}`);
  };
  const log = { debug: write, info: write, warn, error: warn, child: () => log };
  return log;
}
