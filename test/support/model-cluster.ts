// A cluster small enough to reason about, which does whatever the scaler decides and checks each decision.
// Its scheduler and its sums are its own, and its drains protect nothing, so only the decision keeps the rules.
import { allocatableOf } from '../../src/kinds/node-resources.ts';
import { MiB } from '../../src/kinds/quantity.ts';
import { avoiding, budget, joined, ownedBy, pod } from './scaler.ts';

const TICK = 10_000;
const MOST_STEPS = 400;

const sum = (items, of) => items.reduce((total, item) => total + of(item), 0);

function check(rule, holds) {
  if (!holds) throw new Error(`broken: ${rule}`);
}

export class ModelCluster {
  now = 0;
  nodes = [];
  pods = [];
  /** How often each thing has happened. */
  seen = { rented: 0, released: 0, Underused: 0, Expiring: 0 };
  #serial = 0;
  #memory = {};

  /** An app is `{ name, cpu, mem, kind, apart, team, tolerant }`. A node's contract lasts `life`. */
  constructor(decide, { apps, life = Infinity, ...settings }) {
    Object.assign(this, { decide, apps, life, settings });
  }

  /** Sets each app's replicas, and runs until nothing more happens or `duration` is over. */
  scale(replicas, duration = Infinity) {
    this.replicas = replicas;
    const end = this.now + duration;
    let rentedAtFirstDrain;
    for (let step = 0; this.now < end; step++) {
      check('it settles', step < MOST_STEPS);
      this.#runKubernetes();
      const decision = this.decide(this.#observed());
      this.#judge(decision);
      this.#obey(decision);
      // A drain may make way for a pod that waits at a limit.
      if (decision.drain.length > 0 && decision.waiting.every(({ hopeless }) => hopeless))
        rentedAtFirstDrain ??= this.seen.rented;
      if (this.life === Infinity)
        check(
          'it settles, and rents no node in place of one that it drained',
          !(this.seen.rented > rentedAtFirstDrain),
        );

      const isBusy = this.nodes.some(({ state, draining }) => state !== 'Joined' || draining);
      const wait = isBusy ? TICK : decision.after;
      if (wait === undefined) return this.#judgeRest(decision);
      this.now += wait;
    }
  }

  #runKubernetes() {
    for (const node of this.nodes) {
      if (node.state === 'Coming' && this.now >= node.rentedAt + 2 * TICK) node.state = 'Joined';
      check(
        'a node is drained before its contract ends',
        this.now < node.expiresAt || node.draining || node.state === 'Leaving',
      );
    }
    const gone = this.nodes.filter(({ state, expiresAt }) => state === 'Leaving' || this.now >= expiresAt);
    this.nodes = this.nodes.filter((node) => !gone.includes(node));
    const evicted = this.nodes
      .filter(({ draining }) => draining)
      .flatMap((node) =>
        this.#on(node).filter(({ app }) => node.draining === 'Underused' || app.kind === 'web'),
      );
    this.pods = this.pods.filter((each) => !gone.includes(each.node) && !evicted.includes(each));
    for (const node of this.nodes) if (node.draining && this.#on(node).length === 0) node.state = 'Leaving';

    for (const [index, app] of this.apps.entries()) {
      const own = this.pods.filter((each) => each.app === app);
      // Every other pod goes first, which leaves nodes half empty.
      const surplus = own
        .toSorted((a, b) => (own.indexOf(a) % 2) - (own.indexOf(b) % 2))
        .slice(this.replicas[index] ?? 0);
      this.pods = this.pods.filter((each) => !surplus.includes(each));
      for (let count = own.length; count < this.replicas[index]; count++)
        this.pods.push({ name: `${app.name}-${this.#serial++}`, app, bornAt: this.now });
    }
    // As in Kubernetes, each pod in turn goes to the emptiest node that takes it.
    for (const each of this.pods.filter(({ node }) => !node)) {
      const load = (node) =>
        sum(
          this.#on(node),
          ({ app }) =>
            app.cpu / allocatableOf(node.size).cpu + (app.mem * MiB) / allocatableOf(node.size).mem,
        );
      [each.node] = this.nodes
        .filter(
          (node) =>
            node.state === 'Joined' && !node.draining && this.#holds(node.size, [...this.#on(node), each]),
        )
        .toSorted((a, b) => load(a) - load(b));
    }
  }

  #on(node) {
    return this.pods.filter((each) => each.node === node);
  }

  #holds(size, pods) {
    const { labels = {}, taints = [] } = this.settings;
    const room = allocatableOf(size);
    return (
      sum(pods, ({ app }) => app.cpu) <= room.cpu &&
      sum(pods, ({ app }) => app.mem * MiB) <= room.mem &&
      pods.every(
        ({ app }) => (!app.team || app.team === labels.team) && (app.tolerant || taints.length === 0),
      ) &&
      pods.every(({ app }) => !app.apart || pods.filter((other) => other.app === app).length === 1)
    );
  }

  #observed() {
    const { labels, taints } = this.settings;
    const pods = this.pods.map(({ name, app, node, bornAt }) =>
      pod(name, {
        app: app.name,
        cpu: `${app.cpu}m`,
        memory: `${app.mem}Mi`,
        nodeName: node?.name,
        nodeSelector: app.team && { team: app.team },
        tolerations: app.tolerant ? [{ operator: 'Exists' }] : [],
        ...(app.apart && avoiding(app.name)),
        status: { phase: node ? 'Running' : 'Pending' },
        metadata: {
          creationTimestamp: new Date(bornAt).toISOString(),
          ...(app.kind !== 'bare' && ownedBy(app.kind === 'job' ? 'Job' : 'ReplicaSet')),
          annotations: app.kind === 'annotated' ? { 'karpenter.sh/do-not-disrupt': 'true' } : {},
        },
      }),
    );
    const nodes = this.nodes.map((node) => ({
      ...(node.state === 'Joined' && joined(node.name, { labels, taints })),
      ...node,
    }));
    const budgets = this.apps.map(({ name, kind }) => budget(name, kind === 'budgeted' ? 0 : 1));
    return { ...this.settings, ...this.#memory, now: this.now, pods, nodes, budgets, daemonSets: [] };
  }

  #judge({ rent, release, drain }) {
    const { minNodes, maxNodes, maxCpus = Infinity, maxMem = Infinity, maxDraining } = this.settings;
    const { sizes, offers, bidders, denied, replaceBeforeMs } = this.settings;
    const all = [...this.nodes, ...rent];
    check('the limit of nodes', all.length <= maxNodes);
    check('the limit of CPUs', sum(all, ({ size }) => size.cpus) <= maxCpus);
    check('the limit of memory', sum(all, ({ size }) => size.mem) <= maxMem);
    check('the limit of drains', drain.filter(({ reason }) => reason === 'Underused').length <= maxDraining);

    const lasting = all.filter(
      ({ state, expiresAt = Infinity }) => state !== 'Leaving' && this.now < expiresAt - replaceBeforeMs,
    );
    for (const { size, pods: names, bidders: asked } of rent) {
      const sells = (did) =>
        offers.some((offer) => offer.did === did && offer.cpus >= size.cpus && offer.mem >= size.mem);
      const isAllowed = (did) => (bidders.length === 0 || bidders.includes(did)) && !denied.includes(did);
      check(
        'the limit of sizes',
        sizes.length === 0 || sizes.some(({ cpus, mem }) => cpus === size.cpus && mem === size.mem),
      );
      check('the limit of bidders', asked.length > 0 && asked.every((did) => sells(did) && isAllowed(did)));
      const pods = this.pods.filter(({ name }) => names.includes(`default/${name}`));
      check('a node is rented only for pods that fit', this.#holds(size, pods));
      check(
        'a node is rented only for pods, or for the minimum',
        pods.length > 0 || lasting.length <= minNodes,
      );
    }

    const named = (name) => this.nodes.find((node) => node.name === name);
    for (const name of release) check('protected work keeps its node', this.#on(named(name)).length === 0);
    for (const { name, reason } of drain) {
      const node = named(name);
      if (reason === 'Expiring')
        check('a node is replaced only near its end', this.now >= node.expiresAt - replaceBeforeMs);
      else
        check(
          'protected work keeps its node',
          this.#on(node).every(({ app }) => app.kind === 'web'),
        );
    }
  }

  /** Doing nothing keeps every other rule. */
  #judgeRest({ waiting, notices }) {
    const { minNodes, maxNodes, maxCpus, maxMem } = this.settings;
    check(
      'the minimum is kept, or it says why not',
      this.nodes.length >= minNodes || notices.some(({ next }) => next),
    );
    check(
      'no empty node is kept above the minimum',
      this.nodes.length <= minNodes || this.nodes.every((node) => this.#on(node).length > 0),
    );
    for (const { name } of this.pods.filter(({ node }) => !node)) {
      const { reason, next } = waiting.find((each) => each.pod.metadata.name === name) ?? {};
      const isTrue =
        { MaxNodes: this.nodes.length === maxNodes, MaxCpus: !!maxCpus, MaxMem: !!maxMem }[reason] ?? true;
      check('a pod runs, or is told the next step', next && isTrue);
    }
  }

  #obey({ rent, release, drain, idle, underused, refused, pausedUntil }) {
    const { now } = this;
    Object.assign(this.#memory, { refused, pausedUntil });
    for (const node of this.nodes.filter(({ state }) => state !== 'Leaving')) {
      const { reason } = drain.find(({ name }) => name === node.name) ?? {};
      if (reason && !node.draining) this.seen[reason]++;
      if (reason === 'Underused' && !node.draining) this.#memory.consolidatedAt = now;
      node.draining = reason;
      node.drainingSince = reason && (node.drainingSince ?? now);
      node.idleSince = idle.includes(node.name) ? (node.idleSince ?? now) : undefined;
      node.underusedSince = underused.includes(node.name) ? (node.underusedSince ?? now) : undefined;
      if (release.includes(node.name)) node.state = 'Leaving';
    }
    this.seen.released += release.length;
    for (const { size } of rent)
      this.nodes.push({
        name: `n${this.seen.rented++}`,
        size,
        state: 'Coming',
        rentedAt: now,
        expiresAt: now + this.life,
      });
  }
}
