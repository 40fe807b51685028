import { SECOND } from '../../src/host/clock.ts';
import { messageOf } from '../../src/host/errors.ts';
import { Process } from './process.ts';
import { Disk } from './store.ts';

/** What outlives a process: its objects, its secrets, its account and its clock. */
export class Host {
  /** Each is run, in turn, with every new process. */
  programs = [];
  /** By `workspace/path`, the values by key. */
  secrets = new Map();
  /** Each gets every value that is put in the vault. */
  onSecret = [];
  /** Each gets every `fields, message` that is logged. */
  onLog = [];
  /** How far its clock is ahead, in ms. */
  skew = 0;
  frozenUntil = 0;
  /** Its processes pass no crash points. */
  isSpared = false;
  /** Undefined while it is down. */
  process;

  constructor(world, name) {
    this.world = world;
    this.name = name;
    this.url = `https://${name}.sim`;
    this.disk = new Disk(this);
    this.account = world.atmosphere.newAccount(name);
    this.did = this.account.did;
  }

  now() {
    return this.world.now + this.skew;
  }

  note(what) {
    this.world.note(this.name, what);
  }

  /** Resolves when this process, or one after it, is ready. */
  start() {
    void this.#run((this.process = new Process(this)));
    return this.world.until(() => this.process?.isReady, Infinity);
  }

  /** Kills the process. Another starts after `downtime` ms. */
  crash(why, downtime = this.world.random.span(50, 90 * SECOND)) {
    if (!this.process) return;
    this.note(`CRASH ${why}`);
    this.world.count('crash');
    this.process.kill();
    this.process = undefined;
    this.world.scheduler.after(downtime, () => void this.#run((this.process = new Process(this))));
  }

  /** As SIGSTOP does: what falls due meanwhile happens afterwards. */
  freeze(ms) {
    this.note(`FREEZE for ${ms} ms`);
    this.frozenUntil = Math.max(this.frozenUntil, this.world.now + ms);
  }

  async #run(process) {
    this.note('starts');
    try {
      for (const program of this.programs) await program(process);
      process.isReady = true;
    } catch (error) {
      if (error.reason === undefined) throw error;
      if (this.process === process) this.crash(`cannot start: ${messageOf(error)}`);
    }
  }
}
