import fc from 'fast-check';
import { expect, test } from 'vitest';
import { MINUTE, SECOND, timestamp } from '../host/clock.ts';
import { ComputeContract } from '../kinds/compute-contract.ts';
import { isFinished } from '../kinds/contract-phase.ts';
import { EphemeralInfra, Infra } from '../kinds/infra.ts';
import { isOwnedBy } from '../kinds/kind.ts';
import { validate } from '../kinds/validate.ts';
import { childOf } from './child.ts';
import { plan } from './plan.ts';

const NOW = Date.parse('2026-01-01T00:00:00Z');
const [STAMP, OLD_STAMP] = [timestamp(NOW), timestamp(NOW - MINUTE)];
const STORED = { namespace: 'default', resourceVersion: '1', generation: 1, creationTimestamp: STAMP };

function infraOf(contracts, { kind = Infra, status, metadata, ...spec } = {}) {
  return validate(kind, {
    apiVersion: kind.apiVersion,
    kind: kind.kind,
    metadata: { ...STORED, name: 'shop', uid: 'parent', ...metadata },
    spec: { contracts, ...spec },
    status,
  });
}

function contractOf(infra, name, phase, { spec, metadata, status } = {}) {
  const draft = childOf(infra, { name });
  const object = validate(ComputeContract, {
    apiVersion: ComputeContract.apiVersion,
    kind: ComputeContract.kind,
    metadata: { ...STORED, ...draft.metadata, uid: name, ...metadata },
    spec,
  });
  return { ...object, status: { phase, ...status } };
}

const released = { release: true, releaseRequestedAt: OLD_STAMP };

// prettier-ignore
test.each([
  // state, the entry's stamp, previous phase, child's phase, child's spec => action, phase
  ['Requested', undefined, undefined, undefined, {}, 'create', 'Requesting'],
  ['Requested', undefined, 'Staged', undefined, {}, 'create', 'Requesting'],
  ['Requested', undefined, 'Requesting', undefined, {}, 'create', 'Requesting'],
  ['Requested', undefined, 'Deployed', undefined, {}, undefined, 'Released'],
  ['Requested', undefined, 'Failed', undefined, {}, undefined, 'Released'],
  ['Requested', undefined, undefined, 'Pending', {}, undefined, 'Requesting'],
  ['Requested', undefined, 'Requesting', 'Held', {}, undefined, 'Deployed'],
  ['Requested', undefined, 'Deployed', 'Held', released, undefined, 'Releasing'],
  ['Requested', undefined, 'Requesting', 'Failed', {}, undefined, 'Failed'],
  ['Staged', undefined, 'Released', undefined, {}, undefined, 'Staged'],
  ['Released', undefined, undefined, undefined, {}, undefined, 'Staged'],
  ['Released', undefined, 'Releasing', undefined, {}, undefined, 'Released'],
  ['Staged', undefined, 'Deployed', 'Held', {}, 'release', 'Deployed'],
  ['Released', STAMP, 'Releasing', 'Releasing', released, 'release', 'Releasing'],
  ['Released', OLD_STAMP, 'Releasing', 'Releasing', released, undefined, 'Releasing'],
  ['Released', undefined, 'Deployed', 'Held', released, undefined, 'Releasing'],
  ['Staged', undefined, 'Releasing', 'Released', released, 'delete', 'Staged'],
  ['Staged', undefined, 'Failed', 'Failed', {}, 'delete', 'Staged'],
  ['Staged', undefined, 'Releasing', 'Abandoned', released, 'delete', 'Abandoned'],
  ['Released', STAMP, 'Failed', 'Failed', released, 'release', 'Failed'],
  ['Released', OLD_STAMP, 'Failed', 'Failed', released, undefined, 'Failed'],
  ['Released', STAMP, 'Releasing', 'Released', released, undefined, 'Released'],
])('a %s entry (stamp %s, was %s) with a child that is %s %j: %s, and %s', (state, releaseRequestedAt, previous, childPhase, spec, action, phase) => {
  const status = { contracts: previous && [{ name: 'a', phase: previous }] };
  const infra = infraOf([{ name: 'a', state, releaseRequestedAt }], { status });
  const result = plan(infra, childPhase ? [contractOf(infra, 'a', childPhase, { spec })] : [], NOW);
  expect([result.actions[0]?.type, result.status.contracts[0].phase]).toEqual([action, phase]);
});

test.each([
  ['Held', {}, 'release'],
  ['Releasing', released, undefined],
  ['Released', released, 'delete'],
  ['Failed', {}, 'delete'],
])(
  'a child with no entry that is %s %j: %s, and listed only while the parent is deleting',
  (phase, spec, action) => {
    const deleting = infraOf([{ name: 'a', state: 'Requested' }], { metadata: { deletionTimestamp: STAMP } });
    for (const [infra, listed] of [
      [infraOf([]), []],
      [deleting, ['a']],
    ]) {
      const { actions, status, over } = plan(infra, [contractOf(infra, 'a', phase, { spec })], NOW);
      expect([actions[0]?.type, status.contracts.map(({ name }) => name), over]).toEqual([
        action,
        listed,
        false,
      ]);
    }
  },
);

test('a child gets its template, its own secrets and node item, and the finalizer', () => {
  const nodeJoin = { clusterRef: { name: 'demo' } };
  const infra = infraOf([{ name: 'a', state: 'Requested', cpus: 2 }], {
    secrets: ['stray', 'a'].map((contract) => ({ contract, secretsRef: { path: contract } })),
    nodes: [{ contract: 'a', nodeClaimRef: { name: 'n', uid: 'u' }, nodeJoin }],
  });
  expect(plan(infra, [], NOW).actions[0].draft).toMatchObject({
    metadata: {
      name: 'infra-shop-a',
      labels: {
        'infra.socialweb.computer/kind': 'Infra',
        'infra.socialweb.computer/name': 'shop',
        'infra.socialweb.computer/contract': 'a',
      },
      finalizers: ['computecontract.socialweb.computer/release'],
      ownerReferences: [{ uid: 'parent', controller: true }],
    },
    spec: { cpus: 2, secretsRef: { path: 'a' }, nodeJoin },
  });
});

test.each([64, 233, 234, 253])(
  'a parent whose name has %i characters before a dot has valid, distinct children',
  (length) => {
    const infra = infraOf([], {
      metadata: { name: `${'p'.repeat(length)}.${'q'.repeat(253)}`.slice(0, 253) },
    });
    const [a, b] = ['a', 'b'].map((name) => contractOf(infra, name, 'Pending').metadata.name);
    expect(a).not.toBe(b);
  },
);

test('an edit is reported as drift, but another spelling of a size is not', () => {
  const infra = infraOf([{ name: 'a', state: 'Requested', cpus: 2, mem: 1024 }]);
  const { actions, status } = plan(infra, [contractOf(infra, 'a', 'Held')], NOW);
  expect([actions, status.contracts[0].drift]).toEqual([[], ['cpus']]);
  expect(status.conditions[1]).toMatchObject({ status: 'False', reason: 'TemplateDrift' });
});

test('an entry is renewed unless it names a lifetime, even the usual one', () => {
  const [open, fixed] = [{}, { ttlSeconds: 86_400 }].map((more) =>
    infraOf([{ name: 'a', state: 'Requested', ...more }]),
  );
  const [renewed, ending] = [open, fixed].map((infra) => plan(infra, [], NOW).actions[0].draft.spec);
  expect([renewed.renew, ending.renew, ending.ttlSeconds]).toEqual([true, undefined, 86_400]);
  const child = contractOf(open, 'a', 'Held', { spec: { renew: true, extendTo: STAMP } });
  const drifts = [open, fixed].map((infra) => plan(infra, [child], NOW).status.contracts[0].drift);
  expect(drifts).toEqual([undefined, ['ttlSeconds']]);
});

test('an entry that is Requested again while its old contract is going waits, and is then rented', () => {
  let infra = infraOf([{ name: 'a', state: 'Requested' }], {
    status: { contracts: [{ name: 'a', phase: 'Staged' }] },
  });
  const old = contractOf(infra, 'a', 'Released', { metadata: { deletionTimestamp: STAMP } });
  for (let passes = 0; passes < 2; passes++) infra = { ...infra, status: plan(infra, [old], NOW).status };
  expect(plan(infra, [], NOW).actions).toMatchObject([{ type: 'create' }]);
});

const ended = (reason, ranMs = 0) => ({
  finishedAt: STAMP,
  contract: {
    winner: { did: 'did:plc:b' },
    termination: { reason },
    timestamps: { network: timestamp(NOW - ranMs) },
  },
});

test.each([
  ['is lost', 'Released', { status: ended('vmm_exited') }, 16 * SECOND],
  ['is lost after a long run', 'Released', { status: ended('oom', 10 * MINUTE) }, 2 * SECOND],
  ['fails to boot', 'Failed', { status: ended('deleted_on_request') }, 16 * SECOND],
  ['finds no other bidder', 'Failed', {}, 0],
  ['shuts itself down', 'Released', { status: ended('guest_poweroff') }, undefined],
  ['expires', 'Released', { status: ended('expired') }, undefined],
  ['is released by hand', 'Failed', { spec: released }, undefined],
])(
  'after three failures, a machine that %s (%s) gets the wait that it should',
  (_title, phase, child, wait) => {
    const restart = { failures: 3, avoid: ['did:plc:a'] };
    const infra = infraOf([{ name: 'a', state: 'Requested', restartPolicy: 'OnFailure' }], {
      status: { contracts: [{ name: 'a', phase: 'Deployed', restart }] },
    });
    const { actions, dueAt } = plan(infra, [contractOf(infra, 'a', phase, child)], NOW);
    expect([actions, dueAt && dueAt - NOW]).toEqual([[], wait]);
  },
);

test.each([
  ['Complete', ['Released', 'Failed'], 0, 'Complete'],
  ['Complete', ['Released', 'Held'], 0, undefined],
  ['Complete', [], 0, undefined],
  ['Deadline', ['Released'], MINUTE - 1, undefined],
  ['Complete', ['Released'], MINUTE, 'Deadline'],
])('an EphemeralInfra that ends when %s, with %j, at %i ms: %s', (endWhen, phases, age, reason) => {
  const entries = phases.map((_, index) => ({ name: `e${index}`, state: 'Requested' }));
  const infra = infraOf([...entries, { name: 'staged' }], { kind: EphemeralInfra, ttlSeconds: 60, endWhen });
  const children = phases.map((phase, index) => contractOf(infra, `e${index}`, phase));
  const { status, over } = plan(infra, children, NOW + age);
  expect([status.endReason, over]).toEqual([reason, reason !== undefined]);
});

const maybe = (arbitrary) => fc.option(arbitrary, { nil: undefined });
const slot = fc.record({
  state: maybe(fc.constantFrom('Staged', 'Requested', 'Released')),
  restartPolicy: fc.constantFrom('Never', 'OnFailure'),
  releaseRequestedAt: maybe(fc.constantFrom(STAMP, OLD_STAMP)),
  previous: maybe(fc.constantFrom('Staged', 'Requesting', 'Deployed', 'Releasing', 'Released', 'Failed')),
  child: fc.constantFrom(undefined, 'Pending', 'Requesting', 'Held', 'Releasing', 'Released', 'Failed'),
  spec: fc.constantFrom({}, released),
  metadata: fc.constantFrom({}, {}, { deletionTimestamp: STAMP }, { ownerReferences: [] }),
});

const world = fc
  .tuple(fc.array(slot, { maxLength: 5 }), fc.constantFrom('live', 'live', 'deleting', 'expired'))
  .map(([slots, life]) => {
    const named = slots.map((each, index) => ({ ...each, name: `e${index}` }));
    const infra = infraOf(
      named.flatMap(({ name, state, restartPolicy, releaseRequestedAt }) =>
        state ? { name, state, restartPolicy, releaseRequestedAt } : [],
      ),
      {
        kind: EphemeralInfra,
        metadata: { deletionTimestamp: life === 'deleting' ? STAMP : undefined },
        status: {
          contracts: named.flatMap(({ name, previous }) => (previous ? { name, phase: previous } : [])),
        },
      },
    );
    const contracts = named.flatMap((each) =>
      each.child ? contractOf(infra, each.name, each.child, each) : [],
    );
    return { infra, contracts, life, now: NOW + (life === 'expired' ? 60 * MINUTE : 0) };
  });

test('no plan rents twice, forgets a machine, or touches a contract of someone else', () => {
  fc.assert(
    fc.property(world, ({ infra, contracts, life, now }) => {
      const { actions, status, over } = plan(infra, contracts, now);
      const of = (type) => actions.filter((action) => action.type === type);
      const names = actions.map(({ child, draft }) => (child ?? draft).metadata.name);
      const running = contracts.filter((each) => isOwnedBy(each, infra) && !isFinished(each));
      const taken = contracts.map(({ metadata }) => metadata.name);

      expect(new Set(names).size).toBe(names.length);
      expect(actions.filter(({ child }) => child && !isOwnedBy(child, infra))).toEqual([]);
      expect(
        of('delete').filter(({ child }) => !isFinished(child) || child.metadata.deletionTimestamp),
      ).toEqual([]);
      expect(
        of('create').filter(({ draft }) => over || life !== 'live' || taken.includes(draft.metadata.name)),
      ).toEqual([]);
      expect(over && running.length > 0).toBe(false);
      const kept = running.filter(({ spec, metadata }) => !spec.release && !names.includes(metadata.name));
      expect(life === 'live' ? [] : kept).toEqual([]);
      expect(() => validate(EphemeralInfra, { ...infra, status })).not.toThrow();
    }),
    { seed: 1, numRuns: 250 },
  );
});

test('carrying out plans comes to rest, having rented each entry at most once', () => {
  fc.assert(
    fc.property(world, ({ infra, contracts, now }) => {
      const created = [];
      for (let passes = 0; passes < 4; passes++) {
        const { actions, status } = plan(infra, contracts, now);
        for (const { type, child, draft, stamp } of actions) {
          if (type === 'create') created.push(draft.metadata.name);
          const next = {
            create: () => ({
              ...draft,
              metadata: { ...draft.metadata, uid: 'new' },
              status: { phase: 'Held' },
            }),
            release: () => ({
              ...child,
              spec: { ...child.spec, release: true, releaseRequestedAt: stamp },
              status: { phase: 'Released' },
            }),
            delete: () => [],
          }[type]();
          contracts = contracts.filter((each) => each !== child).concat(next);
        }
        infra = { ...infra, status };
      }
      expect(plan(infra, contracts, now).actions).toEqual([]);
      expect(new Set(created).size).toBe(created.length);
    }),
    { seed: 1, numRuns: 300 },
  );
});

const result = { status: { contract: { sandbox: { exitCode: 0, stdout: 'hi', stderr: '' } } } };

test.each([
  [{ kind: EphemeralInfra }, 'release', 'Releasing'],
  [{ kind: EphemeralInfra, endWhen: 'Deadline' }, undefined, 'Deployed'],
  [{}, undefined, 'Deployed'],
])(
  'a sandbox with a result is released only where that completes something (%#)',
  (options, action, phase) => {
    const infra = infraOf([{ name: 'a', state: 'Requested' }], options);
    const { actions, status } = plan(infra, [contractOf(infra, 'a', 'Held', result)], NOW);
    expect([actions[0]?.type, status.phase]).toEqual([action, phase]);
    expect(status.contracts[0].sandbox).toEqual({ exitCode: 0 });
  },
);

test.each([
  ['Complete', result, 'disown'],
  ['Deadline', result, 'disown'],
  ['Deleted', result, 'delete'],
  ['Complete', {}, 'delete'],
])(
  'an EphemeralInfra leaves only output behind, and only if it ended by itself (%#)',
  (endReason, child, action) => {
    const ended = { metadata: { deletionTimestamp: STAMP }, status: { endedAt: STAMP, endReason } };
    const infra = infraOf([{ name: 'a', state: 'Requested' }], { kind: EphemeralInfra, ...ended });
    expect(plan(infra, [contractOf(infra, 'a', 'Released', child)], NOW).actions).toMatchObject([
      { type: action },
    ]);
  },
);

test("the status lists the entries as declared, each with its contract's name, winner, receipt and message", () => {
  const infra = infraOf([{ name: 'z' }, { name: 'a', state: 'Requested' }]);
  const contract = { winner: { did: 'did:plc:b' }, receipt: { uri: 'at://r' } };
  const child = contractOf(infra, 'a', 'Held', { status: { message: 'ready', contract } });
  expect(plan(infra, [child], NOW).status.contracts).toEqual([
    { name: 'z', phase: 'Staged' },
    {
      name: 'a',
      phase: 'Deployed',
      computeContract: 'infra-shop-a',
      winner: 'did:plc:b',
      receiptUri: 'at://r',
      message: 'ready',
    },
  ]);
});

test('two entries cannot have one name', () => {
  expect(() => infraOf([{ name: 'a' }, { name: 'a' }])).toThrow('contracts[1].name');
});
