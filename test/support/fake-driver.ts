import { Duplex } from 'node:stream';
import { text } from 'node:stream/consumers';
import { TenderError } from '../../src/host/errors.ts';
import { Mux } from '../../src/machines/mux/mux.ts';
import { HOST_KEY } from './party.ts';

/** Machines that exist only in memory. Each has an agent that speaks the real channel protocol and echoes on its ports. */
export class FakeDriver {
  sharesKernel = false;
  flavors = ['node'];
  findings = [];
  report = { hostKeys: [{ type: HOST_KEY.type, publicKey: HOST_KEY.publicKey }], warnings: [] };
  machines = new Map();
  /** The id of each machine that was ever started. */
  started = [];
  calls = { check: 0, start: 0, connect: 0, provision: 0, destroy: 0 };
  #next = new Map();
  #hanging = new Set<() => void>();

  failNext(call, message = `${call} failed`) {
    this.#next.set(call, () => Promise.reject(new Error(message)));
  }

  /** Returns a function that lets the call go on. */
  hangNext(call) {
    const { promise, resume } = gate();
    this.#next.set(call, () => promise);
    this.#hanging.add(resume);
    return resume;
  }

  resumeAll() {
    for (const resume of this.#hanging) resume();
  }

  /** The machine that was started last. */
  get guest() {
    return this.machines.get(this.started.at(-1));
  }

  die(reason) {
    this.guest.ended = reason;
    this.guest.agent?.close('the guest died');
    this.guest.vigil?.destroy();
  }

  /** Ends the program of the sandbox that was started last. */
  finish(result) {
    this.guest.result = { exitCode: 0, stdout: '', stderr: '', ...result };
    this.guest.vigil?.destroy();
  }

  async check() {
    await this.#enter('check');
    return this.findings;
  }

  async start(spec) {
    await this.#enter('start');
    if (this.machines.get(spec.id)?.ended) throw new TenderError('MachineEnded', 'it has run before');
    if (this.machines.has(spec.id)) return;
    this.machines.set(spec.id, { spec });
    this.started.push(spec.id);
  }

  async inspect(id) {
    const machine = this.machines.get(id);
    if (!machine) return { state: 'Absent' };
    if (machine.result) return { state: 'Finished', result: machine.result };
    return machine.ended ? { state: 'Ended', reason: machine.ended } : { state: 'Running' };
  }

  async connect(id) {
    await this.#enter('connect');
    const machine = this.machines.get(id);
    if (!machine || machine.ended || machine.result) throw new TenderError('NotRunning', 'there is no agent');
    if (machine.spec.program) return (machine.vigil = wire()[0]);
    const provision = async (stream) => {
      machine.plan = JSON.parse(await text(stream.iterator({ destroyOnReturn: false })));
      await this.#enter('provision');
      stream.end(JSON.stringify(this.report));
    };
    const route = async (target) => (stream) => {
      stream.on('error', () => {});
      if (target === 'provision') provision(stream).catch(() => stream.destroy());
      else stream.pipe(stream);
    };
    const [host, guest] = wire();
    machine.agent = new Mux(guest, { side: 'guest', maxIncoming: 32, route });
    machine.agent.ready.catch(() => {});
    return host;
  }

  async destroy(id) {
    await this.#enter('destroy');
    this.machines.get(id)?.agent?.close('the guest was destroyed');
    this.machines.delete(id);
  }

  async list() {
    return [...this.machines.keys()];
  }

  async #enter(call) {
    this.calls[call]++;
    const fault = this.#next.get(call);
    this.#next.delete(call);
    await fault?.();
  }
}

function gate() {
  let resume;
  const promise = new Promise((resolve) => (resume = resolve));
  return { promise, resume };
}

function wire() {
  const ends = [1, 0].map(
    (other) =>
      new Duplex({
        read() {},
        write(chunk, _encoding, done) {
          setImmediate(() => ends[other].destroyed || ends[other].push(chunk));
          done();
        },
        destroy(error, done) {
          setImmediate(() => ends[other].destroy());
          done(error);
        },
      }),
  );
  return ends;
}
