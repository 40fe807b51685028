import { describe, expect, onTestFinished, test } from 'vitest';
import { ownedBy } from '../../src/kinds/kind.ts';
import { retryOnConflict } from '../../src/store/store.ts';
import { draft, key, ME, Widget } from './runtime.ts';

const YOU = { manager: 'you' };
const STATUS = { ...ME, subresource: 'status' };
const a = key('a');
const fails = (promise, reason) => expect(promise).rejects.toMatchObject({ reason });

/**
 * What every Store promises. `open` gives an empty `store` that serves Widgets, `reopen` for another
 * connection to the same data, and `forget`, after which no watch can start from an earlier version.
 */
export function storeSuite(open) {
  async function setUp() {
    const opened = await open();
    const { store } = opened;
    return {
      ...opened,
      create: (...parts) => store.create(Widget, draft(...parts), ME),
      patch: (patch, options = ME) => store.patch(Widget, a, patch, options),
      apply: (spec, options = ME, metadata = {}) => store.apply(Widget, draft('a', spec, metadata), options),
      names: async (selector) =>
        (await store.list(Widget, selector)).items.map(({ metadata }) => metadata.name),
      watch(selector, version) {
        const stop = new AbortController();
        onTestFinished(() => stop.abort());
        const events = store.watch(Widget, selector, version, stop.signal)[Symbol.asyncIterator]();
        async function next() {
          const { value } = await events.next();
          return value && `${value.type} ${value.object.metadata.name}`;
        }
        return { next, stop: () => stop.abort() };
      },
    };
  }

  describe('writes', () => {
    test('fill in defaults, and refuse twins, strangers and invalid objects', async () => {
      const { store, create, patch } = await setUp();
      expect(await store.get(Widget, a)).toBeUndefined();
      expect(await store.delete(Widget, a)).toBeUndefined();
      await fails(patch({}), 'NotFound');
      const made = await create('a');
      expect(made).toMatchObject({ kind: 'Widget', metadata: { generation: 1 }, spec: { size: 1 } });
      expect(await store.get(Widget, a)).toEqual(made);
      await fails(create('a'), 'AlreadyExists');
      await fails(create('b', { size: 'big' }), 'Invalid');
      await fails(create('Not a name'), 'Invalid');
      await fails(patch({ spec: { stranger: 1 } }), 'Invalid');
      await fails(store.apply(Widget, draft('a', { stranger: 1 }), ME), 'Invalid');
    });

    test('happen only while their version and uid match', async () => {
      const { store, create, patch } = await setUp();
      const old = await create('a');
      await patch({ spec: { size: 2 } });
      const { resourceVersion } = old.metadata;
      await fails(store.update(Widget, old, ME), 'Conflict');
      await fails(patch({ metadata: { resourceVersion }, spec: { size: 3 } }), 'Conflict');
      await fails(patch({ metadata: { uid: 'another' }, spec: { size: 3 } }), 'Conflict');
      await fails(patch({ metadata: { uid: 'another' }, status: { phase: 'Up' } }, STATUS), 'Conflict');
      await patch({ metadata: { uid: old.metadata.uid }, status: { phase: 'Up' } }, STATUS);
      await fails(store.delete(Widget, a, { resourceVersion }), 'Conflict');
      await fails(store.delete(Widget, a, { uid: 'another' }), 'Conflict');
      expect((await store.get(Widget, a)).spec.size).toBe(2);
    });

    test('that race lose no update', async () => {
      const { store, create } = await setUp();
      await create('a');
      async function grow() {
        const object = await store.get(Widget, a);
        return store.update(Widget, { ...object, spec: { size: object.spec.size + 1 } }, ME);
      }
      await Promise.all([1, 2, 3, 4].map(() => retryOnConflict(grow)));
      expect((await store.get(Widget, a)).spec.size).toBe(5);
    });

    test('that change nothing keep the version', async () => {
      const { store, patch, apply } = await setUp();
      const made = await apply({ color: 'red' });
      expect(await apply({ color: 'red' })).toEqual(made);
      expect(await patch({ spec: { color: 'red' } }, YOU)).toEqual(made);
      expect(await store.update(Widget, made, YOU)).toEqual(made);
    });

    test('change the status or the rest, and only the spec raises the generation', async () => {
      const { create, patch } = await setUp();
      await create('a');
      await patch({ metadata: { labels: { x: 'y' } } });
      expect(await patch({ spec: { size: 2 }, status: { phase: 'Up' } }, STATUS)).toMatchObject({
        metadata: { generation: 1 },
        spec: { size: 1 },
        status: { phase: 'Up' },
      });
      expect(await patch({ spec: { size: 2 }, status: { phase: 'Down' } })).toMatchObject({
        metadata: { generation: 2 },
        spec: { size: 2 },
        status: { phase: 'Up' },
      });
    });

    test('by merge patch remove nulls and replace lists', async () => {
      const { create, patch } = await setUp();
      await create('a', { size: 2, color: 'red', tags: ['x', 'y'] });
      expect((await patch({ spec: { color: null, tags: ['z'] } })).spec).toEqual({ size: 2, tags: ['z'] });
    });

    test('survive a reopening', async () => {
      const { create, reopen } = await setUp();
      const made = await create('a');
      const store = await reopen();
      expect(await store.get(Widget, a)).toEqual(made);
      const next = await store.create(Widget, draft('b'), ME);
      expect(next.metadata.resourceVersion).not.toBe(made.metadata.resourceVersion);
    });
  });

  describe('apply', () => {
    test("takes another manager's field only by force", async () => {
      const { apply } = await setUp();
      await apply({ color: 'red' });
      await expect(apply({ color: 'blue' }, YOU)).rejects.toThrow('.spec.color');
      await apply({ color: 'blue' }, { ...YOU, force: true });
      await fails(apply({ color: 'red' }), 'Conflict');
    });

    test('removes a field when its last manager leaves it out', async () => {
      const { apply } = await setUp();
      await apply({ color: 'red', size: 5 });
      await apply({ color: 'red' }, YOU);
      expect((await apply({})).spec).toEqual({ color: 'red', size: 1 });
      expect((await apply({}, YOU)).spec).toEqual({ size: 1 });
    });

    test("merges managers' finalizers, and sees no conflict in an empty object", async () => {
      const { apply } = await setUp();
      await apply({}, ME, { finalizers: ['x.test/me'] });
      await apply({}, YOU, { finalizers: ['x.test/you'] });
      expect((await apply({})).metadata.finalizers).toEqual(['x.test/you']);
    });

    test('of a status creates nothing', async () => {
      const { store } = await setUp();
      await fails(store.apply(Widget, { metadata: a, status: { phase: 'Up' } }, STATUS), 'NotFound');
      expect(await store.get(Widget, a)).toBeUndefined();
    });
  });

  describe('deletion', () => {
    test('waits for finalizers, and takes no new one', async () => {
      const { store, create, patch, names } = await setUp();
      await create('a', {}, { finalizers: ['x.test/hold'] });
      const marked = await store.delete(Widget, a);
      expect(marked.metadata).toMatchObject({ deletionTimestamp: expect.any(String), generation: 2 });
      expect(await store.delete(Widget, a)).toEqual(marked);
      await fails(patch({ metadata: { finalizers: ['x.test/hold', 'x.test/more'] } }), 'Invalid');
      await patch({ metadata: { finalizers: [] } });
      expect(await names()).toEqual([]);
    });

    test('takes along what has no other owner, even if that is made later', async () => {
      const { store, create, names } = await setUp();
      const under = (name, ...owners) =>
        create(
          name,
          {},
          { ownerReferences: owners.map((owner) => ({ ...ownedBy(owner), controller: false })) },
        );
      const [first, second] = [await create('a'), await create('b')];
      await under('grandchild', await under('child', first));
      await under('shared', first, second);
      await store.delete(Widget, a);
      await under('late', first);
      await expect.poll(names).toEqual(['b', 'shared']);
      await store.delete(Widget, key('b'));
      await expect.poll(names).toEqual([]);
    });
  });

  test('lists select by workspace, name and labels', async () => {
    const { create, names } = await setUp();
    await create('a', {}, { labels: { x: '1', y: '1' } });
    await create('b', {}, { labels: { x: '2' } });
    await create('c', {}, { namespace: 'other' });
    expect(await names({ namespace: 'other' })).toEqual(['c']);
    expect(await names({ name: 'b' })).toEqual(['b']);
    const cases = {
      'x=1': 'a',
      'x!=1': 'bc',
      x: 'ab',
      '!x': 'c',
      'x in (1, 2),!y': 'b',
      'x notin (2)': 'ac',
      constructor: '',
    };
    for (const [labels, found] of Object.entries(cases))
      expect((await names({ labels })).join('')).toBe(found);
    await fails(names({ labels: 'x in (' }), 'BadRequest');
  });

  test('lists select by fields, of which a missing one is empty', async () => {
    const { create, names } = await setUp();
    await create('a', { color: 'red' });
    await create('b', { color: 'blue' });
    await create('c', {});
    const cases = {
      'spec.color=red': 'a',
      'spec.color=': 'c',
      'spec.color!=red': 'bc',
      'spec.color!=red,spec.color!=green,spec.color!=blue': 'c',
    };
    for (const [fields, found] of Object.entries(cases))
      expect((await names({ fields })).join('')).toBe(found);
  });

  describe('a watch', () => {
    test('gives each change after its version, as its selector sees it, until aborted', async () => {
      const { store, create, patch, watch } = await setUp();
      const { metadata } = await create('a');
      const { next, stop } = watch({ labels: 'x=1' }, metadata.resourceVersion);
      await patch({ metadata: { labels: { x: '1' } } });
      await patch({ spec: { size: 2 } });
      await patch({ metadata: { labels: { x: '2' } } });
      await create('b', {}, { labels: { x: '1' } });
      await store.delete(Widget, key('b'));
      await create('c', {}, { labels: { x: '1' } });
      for (const event of ['ADDED a', 'MODIFIED a', 'DELETED a', 'ADDED b', 'DELETED b'])
        expect(await next()).toBe(event);
      stop();
      expect(await next()).toBeUndefined();
    });

    test('from a forgotten version is Expired', async () => {
      const { create, watch, forget } = await setUp();
      const { metadata } = await create('a');
      await forget();
      await expect(watch({}, metadata.resourceVersion).next()).rejects.toMatchObject({ reason: 'Expired' });
    });
  });
}
