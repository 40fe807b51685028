import fc from 'fast-check';
import { ComputeContract } from '../../src/kinds/compute-contract.ts';
import { Infra } from '../../src/kinds/infra.ts';
import { Requester } from '../../src/kinds/parties.ts';

const of = fc.constantFrom;
/** Mostly one of the first values, and now and then `rare`. */
const mostly = (usual, ...rare) =>
  fc.oneof({ weight: 12, arbitrary: of(...usual) }, { weight: 1, arbitrary: of(...rare) });
/** An object with some of these fields. */
const some = (fields, requiredKeys = []) => fc.record(fields, { requiredKeys, noNullPrototype: true });
const all = (fields) => some(fields, Object.keys(fields));

const SPECS = new Map([
  // Nested objects, required fields, a union, and defaults at several depths.
  [
    Requester,
    {
      required: { plcRef: { name: 'plc' }, pdsRef: { name: 'pds' }, accountRef: { path: 'a' } },
      fields: {
        suspend: fc.boolean(),
        restartPolicy: mostly(['Always', 'Never'], 'Sometimes'),
        bidWindowSeconds: mostly([30, 5], 0),
        allowedHosts: fc.subarray(['a.test', 'b.test']),
        relayRefs: mostly([[], [{ name: 'a' }], [{ url: 'https://b.test' }]], [{}]),
        serve: some({
          port: mostly([0, 80, 81], 70_000),
          tlsRef: mostly([{ path: 'a' }, { path: 'b' }], {}),
        }),
      },
    },
  ],
  // Fields that cannot change.
  [
    ComputeContract,
    {
      required: {},
      fields: {
        cpus: mostly([1], 2, 0),
        mem: mostly(['1G'], 512, 'lots'),
        release: fc.boolean(),
        ttlSecondsAfterFinished: mostly([0, 60], -1),
      },
    },
  ],
  // A list of objects with defaults.
  [
    Infra,
    {
      required: { contracts: [] },
      fields: {
        contracts: fc.subarray([
          { name: 'web', state: 'Staged' },
          { name: 'db', state: 'Requested', cpus: 2 },
        ]),
      },
    },
  ],
]);

const label = mostly(['1', '2', ''], 'not valid');
const finalizers = fc.subarray(['x.test/one', 'x.test/two']);
const labels = some({ x: label, y: label });
const condition = (type) =>
  all({
    type: of(type),
    status: mostly(['True', 'False'], 'Maybe'),
    reason: of('Because'),
    message: of(''),
    lastTransitionTime: of('2026-01-01T00:00:00Z'),
  });
const status = some({
  message: of('one', 'two'),
  phase: mostly(['Pending', 'Failed'], 'Odd'),
  conditions: fc.tuple(condition('A'), condition('B')).chain((both) => fc.subarray(both)),
});
const orNull = (fields) =>
  Object.fromEntries(Object.entries(fields).map(([name, value]) => [name, fc.option(value, { freq: 4 })]));

const pointer = of('/metadata/labels', '/metadata/labels/x', '/metadata/labels/y', '/spec/missing/deep');
const step = fc.oneof(
  all({
    op: of('add', 'replace', 'test'),
    path: of('/metadata/labels/x', '/metadata/labels/y'),
    value: label,
  }),
  all({ op: of('add', 'replace'), path: of('/metadata/labels'), value: labels }),
  all({
    op: of('add', 'replace'),
    path: of(...['0', '1', '-', '9'].map((at) => `/metadata/finalizers/${at}`)),
    value: of('x.test/three'),
  }),
  all({ op: of('remove'), path: fc.oneof(pointer, of('/metadata/finalizers')) }),
  all({ op: of('move'), from: of('/metadata/labels/x'), path: of('/metadata/labels/y') }),
);

/** It sets what it copies: where that is missing, Kubernetes copies a null. */
const copying = of([
  { op: 'add', path: '/metadata/labels/x', value: '2' },
  { op: 'copy', from: '/metadata/labels/x', path: '/metadata/labels/y' },
]);

const selectors = {
  labelSelector: mostly(
    ['x=1', 'x!=1', 'x', '!y', 'x in (1,2),y', 'y notin (2)', 'x=', 'x>1'],
    'x in (',
    '=1',
  ),
  fieldSelector: mostly(
    ['metadata.name=a', 'metadata.name!=a', 'metadata.name==b,metadata.name!=c'],
    'spec.x=1',
    'a',
  ),
};

/** Random requests about a few objects of one kind. `version` and `uid` say which of those a request carries. */
export function operationsOn(kind) {
  const { required, fields } = SPECS.get(kind);
  const spec = some(fields).map((chosen) => ({ ...required, ...chosen }));
  const object = some({ metadata: some({ labels, finalizers }), spec, status }, ['spec']);
  const guard = fc.oneof(
    { weight: 4, arbitrary: of(undefined) },
    { weight: 1, arbitrary: of('latest', 'stale') },
  );
  const write = (weight, verb, more) => ({
    weight,
    arbitrary: all({
      verb: of(verb),
      name: mostly(['a', 'a', 'b', 'c'], 'c', 'Not-a-name'),
      manager: of('ann', 'bob', 'cy'),
      dryRun: mostly([false], true),
      ...more,
    }),
  });
  const guards = { version: guard, uid: guard };
  const metadataPatch = some(orNull({ labels: some(orNull({ x: label, y: label })), finalizers }));
  return fc.oneof(
    write(3, 'create', { body: object }),
    // Kubernetes answers an apply that has a value of the wrong type with a 500.
    write(1, 'create', {
      body: of({ spec: 'text' }, { spec: { ...required, [Object.keys(fields)[0]]: [1.5] } }),
    }),
    write(1, 'get', {}),
    write(2, 'replace', { body: object, version: of('latest', 'latest', 'stale'), uid: guard }),
    write(1, 'replace', {
      body: all({ spec, status }),
      version: of('latest', 'latest', 'stale'),
      uid: guard,
      status: of(true),
    }),
    write(4, 'merge', {
      body: some({ metadata: metadataPatch, spec: some(orNull(fields)), status }),
      ...guards,
    }),
    // In a patch of the status Kubernetes ignores the uid, which we check.
    write(2, 'merge', { body: some({ spec, status }), version: guard, status: of(true) }),
    write(2, 'jsonPatch', { body: fc.array(step, { minLength: 1, maxLength: 2 }) }),
    write(1, 'jsonPatch', { body: copying }),
    write(6, 'apply', { body: object, force: fc.boolean(), ...guards }),
    write(3, 'apply', { body: all({ status }), force: fc.boolean(), status: of(true), version: guard }),
    write(2, 'delete', guards),
    write(2, 'list', { query: some({ ...selectors, limit: of(1, 2) }) }),
  );
}

export const COMPARED_KINDS = [...SPECS.keys()];
