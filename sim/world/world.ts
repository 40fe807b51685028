import { createHash } from 'node:crypto';
import { ambient } from './ambient.ts';
import { Atmosphere } from './atmosphere.ts';
import { Host } from './host.ts';
import { Network } from './network.ts';
import { Random } from './random.ts';
import { EPOCH, Scheduler } from './scheduler.ts';

/** Many times what any scenario takes. More is a loop that does not rest. */
const MAX_STEPS = 500_000;

export class Violation extends Error {
  constructor(property, detail) {
    super(detail);
    this.property = property;
  }
}

/** All that exists in one run. One world runs at a time. */
export class World {
  scheduler = new Scheduler();
  hosts = [];
  trace = [];
  /** How often each thing of note has happened. */
  counts = {};
  /** The chance of each fault, each time that it could happen. */
  rates = {};
  /** How many crash points have been passed. */
  points = 0;
  isCalm = false;
  #crashAt;
  #planned = [];
  #always = [];
  #atRest = [];
  #isChanged = false;

  /** With `crashAt`, whoever reaches the crash point of that number dies there. */
  constructor(seed, { crashAt } = {}) {
    this.random = new Random(seed);
    this.#crashAt = crashAt;
    Object.assign(ambient, { scheduler: this.scheduler, random: this.random });
    this.network = new Network(this);
    this.atmosphere = new Atmosphere(this);
  }

  /** The true time, which no host knows. */
  get now() {
    return this.scheduler.now;
  }

  addHost(name) {
    const host = new Host(this, name);
    this.hosts.push(host);
    return host;
  }

  sleep(ms) {
    return new Promise((resolve) => this.scheduler.after(ms, resolve));
  }

  /** Resolves to whether `holds()` came true within `limit` ms. */
  async until(holds, limit) {
    const start = this.now;
    while (!holds()) {
      if (this.now - start >= limit) return false;
      await this.sleep(Math.max(20, (this.now - start) / 10));
    }
    return true;
  }

  /** Adds a line to the trace. Every change to what the properties look at must have one. */
  note(who, what) {
    this.#isChanged = true;
    this.remark(who, what);
  }

  /** Adds a line to the trace that changes nothing. */
  remark(who, what) {
    this.trace.push(`${((this.now - EPOCH) / 1000).toFixed(3).padStart(9)} ${who.padEnd(9)} ${what}`);
  }

  count(what) {
    this.counts[what] = (this.counts[what] ?? 0) + 1;
  }

  /** Has a fault happen the next `times` times that it could, to something that matches `pattern`. */
  plan(fault, pattern, times = 1) {
    for (let each = 0; each < times; each++) this.#planned.push({ fault, pattern });
  }

  /** Whether this fault happens now, to `what`. */
  strikes(fault, what = '') {
    const rate = this.rates[fault];
    const planned = this.#planned.findIndex((each) => each.fault === fault && each.pattern.test(what));
    if (planned >= 0) this.#planned.splice(planned, 1);
    else if (!rate || !this.random.chance(rate)) return false;
    this.count(`fault: ${fault}`);
    return true;
  }

  /** Whether the process that has come to a crash point dies there. */
  isFatal(what) {
    return this.points++ === this.#crashAt || this.strikes('crash', what);
  }

  /** `faultOf()` says what is wrong, if anything is. It is asked after every step that changed something. */
  always(property, faultOf) {
    this.#always.push({ property, faultOf });
  }

  /** As `always`, for what must come true once the faults have stopped. */
  atRest(property, faultOf) {
    this.#atRest.push({ property, faultOf });
  }

  /** Ends every fault. Hosts that are down come back by themselves. */
  calm() {
    if (this.#planned[0]) throw new Violation('planned faults happen', `no ${this.#planned[0].fault} did`);
    this.note('world', 'the faults stop');
    this.isCalm = true;
    this.rates = {};
    this.network.heal();
    for (const host of this.hosts) host.skew = 0;
  }

  /** Throws unless all that `atRest` asks for comes true within `limit` ms. */
  async settle(limit) {
    const isUp = () => this.hosts.every((host) => host.process?.isReady);
    if (await this.until(() => isUp() && !violationOf(this.#atRest), limit)) return;
    throw isUp() ? violationOf(this.#atRest) : new Violation('every process starts', 'one is still down');
  }

  /** Plays `scenario(world)` to its end. Throws at the first violation. */
  async run(scenario) {
    let ending;
    scenario(this).then(
      () => (ending = {}),
      (error) => (ending = { error }),
    );
    await this.scheduler.run(() => {
      const violation = this.#isChanged && violationOf(this.#always);
      this.#isChanged = false;
      if (violation) throw violation;
      if (this.scheduler.steps > MAX_STEPS) throw new Violation('work comes to rest', `${MAX_STEPS} steps`);
      return !ending;
    });
    if (ending.error) throw ending.error;
  }

  /** The same for two runs only if they did the same things at the same times. */
  get hash() {
    const text = [...this.trace, this.scheduler.steps].join('\n');
    return createHash('sha256').update(text).digest('hex').slice(0, 16);
  }
}

function violationOf(properties) {
  for (const { property, faultOf } of properties) {
    const fault = faultOf();
    if (fault) return new Violation(property, fault);
  }
}
