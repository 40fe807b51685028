import { SECOND } from '../../src/host/clock.ts';
import { TenderError } from '../../src/host/errors.ts';
import { SqliteStore } from '../../src/store/sqlite-store.ts';

/** The real embedded store, over a table in memory. The world and its users reach `store` with no delay or fault. */
export class Disk {
  /** By kind, and then by `namespace/name`. */
  rows = new Map();
  /** Each gets `{ before, object, removed }` as the change is made. */
  listeners = [];

  /** `owner` has `now()` and `note(what)`, as a host does. */
  constructor(owner) {
    this.store = new SqliteStore(this, owner);
    this.listeners.push((change) => owner.note(describe(change)));
  }

  all(kind) {
    return [...(this.rows.get(kind.kind)?.values() ?? [])];
  }

  get(kind, name, namespace = 'default') {
    return this.rows.get(kind.kind)?.get(`${namespace}/${name}`);
  }
}

/** A disk's store as one process sees it. */
export function storeOf(process, { store }) {
  const { world } = process;
  const write =
    (verb) =>
    (kind, subject, ...rest) =>
      process.effect(`${verb} ${kind.kind}/${(subject.metadata ?? subject).name}`, () =>
        store[verb](kind, subject, ...rest),
      );
  return {
    get: (...args) => process.read(() => store.get(...args)),
    list: (...args) => process.read(() => store.list(...args)),
    ...Object.fromEntries(
      ['create', 'update', 'patch', 'apply', 'delete'].map((verb) => [verb, write(verb)]),
    ),
    async *watch(kind, selector, version, signal) {
      for await (const event of store.watch(kind, selector, version, signal)) {
        await (world.strikes('lagging watch', kind.kind)
          ? process.sleep(world.random.span(20, 20 * SECOND))
          : process.sleep(0));
        if (signal.aborted) return;
        if (world.strikes('expired watch')) throw new TenderError('Expired', 'the watch has expired');
        yield event;
      }
    },
  };
}

function describe({ before, object: { kind, metadata, spec, status }, removed }) {
  const verb = removed ? 'removed' : before ? 'wrote' : 'created';
  const state = [
    status?.phase,
    status?.contract?.phase,
    status?.reason,
    spec?.release && '(release)',
    spec?.suspend && '(held back)',
    metadata.deletionTimestamp && '(deleting)',
  ];
  return [`${verb} ${kind}/${metadata.name}`, ...state].filter(Boolean).join(' ');
}
