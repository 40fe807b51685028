// What Kubernetes' clients send.
import assert from 'node:assert/strict';
import { isDeepStrictEqual } from 'node:util';
import fc from 'fast-check';
import { jsonPatch, jsonPatchBody } from '../../src/apiserver/json-patch.ts';
import { Pages } from '../../src/apiserver/pages.ts';
import { decodeMetadata, encodeField } from '../../src/apiserver/protobuf.ts';
import type { Clock } from '../../src/host/clock.ts';
import type { Resource } from '../../src/kinds/kind.ts';
import * as sets from '../../src/store/field-sets.ts';
import { isJsonObject, mergePatch } from '../../src/store/json.ts';
import { fieldTerms, matcher } from '../../src/store/selector.ts';
import { must, orRefused, target } from './harness.ts';
import { damagedBytes, damagedText, damagedValue, json, jsonObject, pathsIn, word } from './inputs.ts';

const labelled = (labels: Record<string, string>) => ({ metadata: { name: 'a', labels } }) as Resource;

const labelKey = fc.constantFrom('a', 'x.example/b', 'constructor', 'in');
const labelValue = fc.constantFrom('1', '2', 'v-1');
const labels = fc.array(fc.tuple(labelKey, labelValue), { maxLength: 3 });
const requirement = fc
  .tuple(labelKey, labelValue, labelValue, fc.nat(6))
  .map(([key, one, two, form]): [string, (labels: Map<string, string>) => boolean] => {
    const isListed = (all: Map<string, string>) => all.get(key) === one || all.get(key) === two;
    const forms: [string, (labels: Map<string, string>) => boolean][] = [
      [key, (all) => all.has(key)],
      [`!${key}`, (all) => !all.has(key)],
      [`${key}=${one}`, (all) => all.get(key) === one],
      [`${key} != ${one}`, (all) => all.get(key) !== one],
      [`${key} in (${one}, ${two})`, isListed],
      [`${key} notin (${one},${two})`, (all) => !isListed(all)],
      [`${key}>1`, (all) => all.get(key) === '2'],
    ];
    return forms[form] ?? assert.fail();
  });

const pointerOf = (path: string[]) =>
  path.map((part) => `/${part.replaceAll('~', '~0').replaceAll('/', '~1')}`).join('');
const valueAt = (value: unknown, path: string[]) =>
  path.reduce((parent, part) => (parent as Record<string, unknown>)[part], value);

const PATCH = [
  { op: 'add', path: '/a/-', value: { b: 1 } },
  { op: 'copy', from: '/a', path: '/__proto__' },
  { op: 'move', from: '/a/0', path: '/c' },
  { op: 'replace', path: '/c', value: 2 },
  { op: 'test', path: '/c', value: 2 },
  { op: 'remove', path: '/a/0/b' },
];

const short = fc.string({ unit: 'grapheme', maxLength: 3 });
const metadata = fc.record({ name: short, key: fc.oneof(short, fc.constant('__proto__')), value: short });
function envelope({ name, key, value }: { name: string; key: string; value: string }): Buffer {
  const label = encodeField(11, encodeField(1, key), encodeField(2, value));
  return Buffer.concat([Buffer.from('k8s\0'), encodeField(2, encodeField(1, encodeField(1, name), label))]);
}

const stored = damagedValue([
  {
    metadata: { finalizers: ['a', 'b'], ownerReferences: [{ uid: '1' }] },
    spec: { cpus: 1, list: [1], map: { a: {} } },
    status: { conditions: [{ type: 'Ready', status: 'True' }] },
  },
]);

export const api = [
  target('label selectors', fc.tuple(fc.array(requirement, { maxLength: 3 }), labels), ([all, pairs]) => {
    const matches = matcher({ labels: all.map(([text]) => text).join(',') });
    assert.equal(
      matches(labelled(Object.fromEntries(pairs))),
      all.every(([, holds]) => holds(new Map(pairs))),
    );
  }),

  target('damaged label selectors', damagedText(['a=b,c!=d,!e,f', 'a in (b, c),d notin (e),n>1']), (text) => {
    orRefused(['BadRequest'], () => matcher({ labels: text }))?.(labelled({ a: 'b' }));
  }),

  target(
    'field selectors',
    fc.tuple(word, damagedText(['metadata.name=a,status.phase!=Held', String.raw`a==b\,c\=\\`])),
    ([value, text]) => {
      const terms = fieldTerms(`a.b!=${value.replace(/[\\,=]/g, '\\$&')}`);
      assert.deepEqual(terms, [{ field: 'a.b', value, wanted: false }]);
      orRefused(['BadRequest'], () => matcher({ fields: text }))?.(labelled({}));
    },
  ),

  target('JSON patches', fc.tuple(jsonObject, fc.nat(), json), ([document, at, value]) => {
    const paths = pathsIn(document);
    const keys = paths[at % paths.length] ?? [];
    const [path, old] = [pointerOf(keys), valueAt(document, keys)];
    assert.deepEqual(valueAt(jsonPatch(document, [{ op: 'replace', path, value }]), keys), value);
    const undone = [
      { op: 'test', path, value: old },
      { op: 'remove', path },
      { op: 'add', path, value: old },
      { op: 'move', from: path, path },
    ];
    assert.deepEqual(jsonPatch(document, undone), document);
    const tested = orRefused(['Invalid'], () => jsonPatch(document, [{ op: 'test', path, value }]));
    assert.equal(tested !== undefined, isDeepStrictEqual(old, value));
  }),

  target('damaged JSON patches', damagedValue([PATCH]), (body) => {
    const document = { a: [0] };
    orRefused(['Invalid'], () => jsonPatch(document, jsonPatchBody.safeParse(body).data ?? []));
    assert.deepEqual(document, { a: [0] });
    assert.deepEqual(Object.keys(Object.prototype), []);
  }),

  target('merge patches', fc.tuple(jsonObject, jsonObject), ([document, patch]) => {
    function expectMerged(before: unknown, change: unknown, after: unknown): void {
      if (!isJsonObject(change)) return assert.deepEqual(after, change);
      must(isJsonObject(after) && Object.getPrototypeOf(after) === Object.prototype);
      const [old, given, now] = [isJsonObject(before) ? before : {}, change, after].map(
        (each) => new Map(Object.entries(each)),
      ) as [Map<string, unknown>, Map<string, unknown>, Map<string, unknown>];
      for (const key of [...old.keys(), ...given.keys(), ...now.keys()]) {
        if (given.get(key) === null) must(!now.has(key));
        else if (given.has(key)) expectMerged(old.get(key), given.get(key), now.get(key));
        else assert.deepEqual(now.get(key), old.get(key));
      }
    }
    const copy = structuredClone(document);
    expectMerged(copy, patch, mergePatch(document, patch));
    assert.deepEqual(document, copy);
  }),

  target(
    'protobuf',
    metadata.chain((sent) => fc.tuple(fc.constant(sent), damagedBytes([envelope(sent)]))),
    ([sent, damaged]) => {
      const { name, labels } = decodeMetadata(envelope(sent));
      assert.deepEqual([name, Object.entries(labels ?? {})], [sent.name, [[sent.key, sent.value]]]);
      orRefused(['BadRequest'], () => decodeMetadata(damaged));
    },
  ),

  target('continue tokens', damagedText(['.1', '.2'], 16_000), (suffix) => {
    const pages = new Pages({ after: () => () => {} } as unknown as Clock);
    const items = [labelled({ n: '0' }), labelled({ n: '1' }), labelled({ n: '2' })];
    const [id] = pages.first('/p', { items, resourceVersion: '1' }, 1).metadata.continue?.split('.') ?? [];
    const page = orRefused(['BadRequest'], () => pages.next('/p', id + suffix, 0));
    assert.deepEqual(page?.items, /^\.\d+$/.test(suffix) ? items.slice(Number(suffix.slice(1))) : undefined);
  }),

  target('field sets', fc.tuple(stored, stored), ([one, two]) => {
    const [a, b] = [sets.leavesOf(one), sets.leavesOf(two)];
    const paths = (fields: typeof a) => new Set(sets.pathsOf(fields));
    must(a === undefined || sets.isFieldSet(a));
    assert.deepEqual(paths(sets.union(a, b)), new Set([...paths(a), ...paths(b)]));
    assert.deepEqual(
      paths(sets.subtract(a, b)),
      new Set([...paths(a)].filter((path) => !paths(b).has(path))),
    );
    assert.deepEqual(sets.presentIn(one, a), a);
    assert.equal(sets.changes(sets.overlay(one, two), two), undefined);
  }),
];
