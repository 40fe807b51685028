import { Hono } from 'hono';
import { Activity, type Pass } from '../../control/activity.ts';
import type { Clock } from '../../host/clock.ts';
import { codeOf, messageOf, TenderError } from '../../host/errors.ts';
import type { Log } from '../../host/log.ts';
import type { Resource } from '../../kinds/kind.ts';
import { type Finding, LOCAL_API } from '../../kinds/local-api.ts';
import { listen } from '../../net/listen.ts';
import type { Components } from '../components.ts';
import { wedged } from './checks.ts';
import { Health, type Probe, PROBES } from './health.ts';
import type { Metrics } from './metrics.ts';
import { type Move, moveOf } from './moves.ts';

/** So many observations wait for a first scrape. Then the metrics are loaded, to take them. */
const BACKLOG = 2000;

/** Health and metrics, on the daemon's socket and on a port. It answers from before the store is open. */
export class Monitor {
  readonly activity = new Activity();
  readonly health: Health;
  /** Only a daemon that is `serving` is ready. */
  state: 'starting' | 'serving' | 'stopping' = 'starting';
  components: Components | undefined;
  /** Of the TCP listener, if there is one. */
  url: string | undefined;
  readonly #clock: Clock;
  readonly #backlog: (Pass | Move)[] = [];
  #observe: Metrics['observe'] = (seen) => void (this.#backlog.push(seen) === BACKLOG && this.#metrics());
  #loading: Promise<Metrics> | undefined;

  constructor(clock: Clock, log: Log) {
    this.#clock = clock;
    this.health = new Health(clock, log);
    this.health.add('queues', () => wedged(this.activity, clock), 'livez');
    this.health.add(
      'serving',
      () => (this.state === 'serving' ? undefined : `it is ${this.state}`),
      'readyz',
    );
    this.activity.on('pass', (pass) => this.#observe(pass));
    this.activity.on('status', (now: Resource, before: Resource) => {
      const move = moveOf(now, before);
      if (move) this.#observe(move);
    });
  }

  /** For the daemon's socket. */
  routes(): Hono {
    return this.#site(({ problem = '' }) => problem.replace(/\p{Cc}+/gu, ' ')).get(
      `${LOCAL_API}/health`,
      async (c) => c.json(await this.health.examine('readyz')),
    );
  }

  /** Whoever can reach the port may ask, so it names a check that fails and keeps the reason for the log. */
  async listen(address: { host: string; port: number }): Promise<void> {
    const listener = await listen(address).catch((error: unknown) => {
      const cause = codeOf(error) === 'EADDRINUSE' ? 'it is in use' : messageOf(error);
      throw new TenderError(
        'MonitorAddress',
        `cannot listen on port ${address.port} of ${address.host}: ${cause}`,
        {
          next: 'Choose another address in TENDER_MONITOR, or as "monitor" in config.yaml.',
        },
      );
    });
    listener.serve(this.#site(() => 'see "tender status" or the log'));
    this.url = listener.url;
  }

  #site(explain: (finding: Finding) => string): Hono {
    const app = new Hono().get('/metrics', async (c) => {
      const { registry } = await this.#metrics();
      return c.body(await registry.metrics(), 200, { 'content-type': registry.contentType });
    });
    for (const probe of PROBES) {
      app.get(`/${probe}`, async (c) => {
        const findings = await this.health.examine(probe, c.req.queries('exclude'));
        const passed = findings.every(({ problem }) => !problem);
        if (passed && c.req.query('verbose') === undefined) return c.text('ok');
        return c.text(report(probe, findings, passed, explain), passed ? 200 : 503);
      });
    }
    return app;
  }

  /** Most daemons are never scraped, and should not pay for prom-client. */
  #metrics(): Promise<Metrics> {
    return (this.#loading ??= import('./metrics.ts').then(({ defineMetrics }) => {
      const { activity, health } = this;
      const metrics = defineMetrics({
        activity,
        health,
        clock: this.#clock,
        components: () => this.components,
      });
      this.#observe = metrics.observe;
      for (const seen of this.#backlog.splice(0)) metrics.observe(seen);
      return metrics;
    }));
  }
}

/** In the form that Kubernetes' own servers use. */
function report(probe: Probe, findings: Finding[], passed: boolean, explain: (finding: Finding) => string) {
  const lines = findings.map((each) =>
    each.problem ? `[-]${each.name} failed: ${explain(each)}` : `[+]${each.name} ok`,
  );
  return `${lines.join('\n')}\n${probe} check ${passed ? 'passed' : 'failed'}\n`;
}
