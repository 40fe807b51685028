import { SECOND } from '../../src/host/clock.ts';
import { TenderError } from '../../src/host/errors.ts';

const TIMEOUT = 10 * SECOND;
/** Longer than a caller waits, so a message can arrive after its sender has given up on it, or died. */
export const LONGEST_DELAY = 30 * SECOND;

/** Carries requests to the hosts' sites and to the atmosphere's servers. */
export class Network {
  /** Each gets the text of every request and reply, but for those inside a tunnel. */
  taps = [];
  #world;
  /** Until when each pair of names is cut off. */
  #cuts = new Map();

  constructor(world) {
    this.#world = world;
  }

  /** Nothing passes between these two for `ms`. A name is a host's, or `pds`, `plc` or `relay`. */
  cut(one, other, ms) {
    this.#world.note('network', `PARTITION of ${one} from ${other} for ${ms} ms`);
    for (const pair of [`${one} ${other}`, `${other} ${one}`]) this.#cuts.set(pair, this.#world.now + ms);
  }

  isCut(one, other) {
    return this.#cuts.get(`${one} ${other}`) > this.#world.now;
  }

  heal() {
    this.#cuts.clear();
  }

  /** The `Http` of a process. A request with `tunnelFrom` goes inside a tunnel that this DID has opened. */
  clientOf(process) {
    return {
      request: (url, request = {}) => this.#request(process, new URL(url), request),
      socket: async () => Promise.reject(new TenderError('Unreachable', 'the simulation has no sockets')),
      close() {},
    };
  }

  #request(process, url, request) {
    const world = this.#world;
    const [from, to] = [process.host.name, url.hostname.replace(/\.sim$/, '')];
    const what = `${url.pathname.split('.').at(-1)} from ${from} to ${to}`;
    const isEffect = request.method === 'POST';
    const tap = (text) => request.tunnelFrom || this.taps.forEach((each) => each(text));

    return new Promise((resolve, reject) => {
      if (!process.isAlive || (isEffect && !process.survives('before', what))) return;
      const fail = (why) => reject(new TenderError('Unreachable', `cannot reach ${url.host}: ${why}`));
      const cancel = process.after(request.timeoutMs ?? TIMEOUT, () => fail('no answer in time'));
      tap(`${url} ${request.body ?? ''}`);

      const answer = (reply) => {
        if (isEffect && !process.survives('after', what)) return;
        if (reply) tap(reply.text);
        this.#carry(to, from, 'lost reply', what, () =>
          process.after(0, () => {
            cancel();
            if (reply)
              resolve({ status: reply.status, headers: reply.headers, body: Buffer.from(reply.text) });
            else fail('the connection was closed');
          }),
        );
      };
      this.#carry(from, to, 'dropped request', what, () => this.#deliver(from, to, url, request, answer));
      if (isEffect && world.strikes('duplicate', what)) {
        world.note(from, `DUPLICATE of ${what}`);
        world.scheduler.after(world.random.span(1, LONGEST_DELAY), () =>
          this.#deliver(from, to, url, request, () => {}),
        );
      }
    });
  }

  /** Each message takes a time of its own, so they overtake each other. */
  #carry(from, to, loss, what, arrive) {
    const world = this.#world;
    if (this.isCut(from, to)) return;
    if (world.strikes(loss, what)) return world.note('network', `FAULT ${loss}: ${what}`);
    let ms = world.strikes('delay', what) ? world.random.span(50, LONGEST_DELAY) : world.random.int(1, 15);
    // Only ever planned.
    if (world.strikes('long delay', what)) ms = LONGEST_DELAY;
    if (ms > SECOND) world.note('network', `DELAY of ${ms} ms: ${what}`);
    world.scheduler.after(ms, arrive);
  }

  /** `answer` gets nothing if the server is down, or dies first. */
  #deliver(from, to, url, { method = 'GET', headers, body, tunnelFrom }, answer) {
    const world = this.#world;
    const host = world.hosts.find(({ name }) => name === to);
    if (!host) return void world.atmosphere.serve(to, url, headers, body).then(answer);
    const { process } = host;
    if (!process?.fetch) return answer();
    const forget = process.onDeath(() => world.scheduler.after(0, answer));
    process.after(0, async () => {
      const length = body && { 'content-length': String(body.length) };
      const request = new Request(url, { method, headers: { ...headers, ...length }, body });
      const response = await (tunnelFrom ? process.tunnel(request, tunnelFrom) : process.fetch(request));
      const text = await response.text();
      host.note(`answered ${url.pathname.split('.').at(-1)} from ${from} with ${response.status}`);
      forget();
      answer({ status: response.status, headers: Object.fromEntries(response.headers), text });
    });
  }
}
