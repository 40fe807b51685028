import fc from 'fast-check';
import { expect, test } from 'vitest';
import { MAX_BUNDLE_BYTES } from '../../src/kinds/secret-bundle.ts';

const ref = { path: 'accounts/me' };

/** What every vault does. `open` gives an empty one, which ends with the test. */
export function vaultSuite(open) {
  async function start() {
    const vault = await open();
    return { vault, secrets: vault.workspace('one'), others: vault.workspace('two') };
  }

  test('a path holds values by key, and a write changes only its own', async () => {
    const { secrets } = await start();
    expect(await secrets.get(ref)).toBeUndefined();
    await secrets.put(ref, 'first');
    await secrets.put({ ...ref, key: 'other' }, '');
    await secrets.put({ ...ref, key: 'value' }, 'second');
    const keys = [undefined, 'other', 'absent', 'constructor'];
    expect(await Promise.all(keys.map((key) => secrets.get({ ...ref, key })))).toEqual([
      'second',
      '',
      undefined,
      undefined,
    ]);
  });

  test.each([
    ['__proto__', '{"a": 1}'],
    ['', 'null'],
    ['a/b c', '\0\r\n"\\ ключ 🔑'],
    ['large', 'x'.repeat(MAX_BUNDLE_BYTES - 1024)],
  ])('the value at the key "%s" comes back as it was', async (key, value) => {
    const { secrets } = await start();
    await secrets.put({ ...ref, key }, value);
    expect((await secrets.get({ ...ref, key })) === value).toBe(true);
  });

  test('removing a path removes all its keys, and spares those below it and other workspaces', async () => {
    const { secrets, others } = await start();
    for (const each of [secrets, others])
      for (const place of [{ path: 'a' }, { path: 'a', key: 'k' }, { path: 'a/b' }])
        await each.put(place, 'x');
    await secrets.remove('a');
    await secrets.remove('a');
    expect(await secrets.list()).toEqual([{ path: 'a/b', key: 'value' }]);
    expect(await others.list()).toHaveLength(3);
    expect(await secrets.ensure({ path: 'a' }, () => 'new')).toBe('new');
  });

  test('a prefix is listed and removed by whole words, and in one workspace only', async () => {
    const { secrets, others } = await start();
    const paths = async (prefix) => (await secrets.list(prefix)).map(({ path }) => path);
    await Promise.all(['c/a_', 'c/a_/ca/x', 'c/a_b', 'c/ab/ca'].map((path) => secrets.put({ path }, 'x')));
    await others.put({ path: 'c/a_' }, 'x');
    expect([await paths('c/a_'), await paths('c/ab/')]).toEqual([['c/a_', 'c/a_/ca/x'], ['c/ab/ca']]);
    await secrets.removeAll('c/a_');
    expect(await paths()).toEqual(['c/a_b', 'c/ab/ca']);
    expect(await others.list()).toHaveLength(1);
  });

  test('callers who race to ensure a secret get the same one, and later ones make none', async () => {
    const { secrets } = await start();
    const got = await Promise.all([...'abcdef'].map((value) => secrets.ensure(ref, () => value)));
    expect(new Set([...got, await secrets.ensure(ref, () => expect.unreachable())]).size).toBe(1);
  });

  test('writes that race to one path lose no key', async () => {
    const { secrets } = await start();
    await Promise.all([...'abcdefgh'].map((key) => secrets.put({ ...ref, key }, key)));
    expect((await secrets.list()).map(({ key }) => key).join('')).toBe('abcdefgh');
  });

  test('no path leads out of its workspace, or to the place of another', async () => {
    const { vault, secrets, others } = await start();
    await others.put({ path: 'x' }, 'theirs');
    const paths = [
      '../two/x',
      '%2e%2e/two/x',
      '..%2ftwo/x',
      './x',
      '/x',
      'x',
      'x/',
      'x?version=1',
      'x#',
      'a..b',
      'a.',
      'a~2e~',
      'é',
    ];
    for (const path of paths) {
      expect(await secrets.get({ path }), path).toBeUndefined();
      await secrets.put({ path }, path);
    }
    expect((await secrets.list()).map(({ path }) => path)).toEqual(paths.toSorted());
    await secrets.remove('../two/x');
    await secrets.removeAll('..');
    expect(await others.get({ path: 'x' })).toBe('theirs');
    expect(await vault.workspaces()).toEqual(['one', 'two']);
  });

  test("a watcher hears of its own workspace's writes until it stops", async () => {
    const { vault, secrets, others } = await start();
    const heard = [];
    const stop = secrets.watch((path) => heard.push(path));
    await vault.workspace('one').put({ path: 'a' }, 'x');
    await secrets.ensure({ path: 'b' }, () => 'x');
    await others.put({ path: 'c' }, 'x');
    stop();
    await secrets.put({ path: 'd' }, 'x');
    expect(heard).toEqual(['a', 'b']);
  });

  test('random operations leave what they would leave in a list', async () => {
    const { secrets } = await start();
    const step = fc.record({
      verb: fc.constantFrom('put', 'put', 'ensure', 'ensure', 'remove', 'removeAll'),
      path: fc.constantFrom('a', 'a/a', 'a/a/b', 'a/b', 'ab'),
      key: fc.constantFrom('k', 'l'),
      value: fc.string(),
    });
    let model = [];
    for (const { verb, path, key, value } of fc.sample(step, { seed: 6, numRuns: 60 })) {
      const found = model.find((each) => each.path === path && each.key === key);
      if (verb.startsWith('remove')) {
        await secrets[verb](path);
        model = model.filter(
          (each) => each.path !== path && !(verb === 'removeAll' && each.path.startsWith(`${path}/`)),
        );
      } else {
        await secrets[verb]({ path, key }, verb === 'put' ? value : () => value);
        if (!found) model.push({ path, key, value });
        else if (verb === 'put') found.value = value;
      }
      const held = (await secrets.list()).map(async (place) => ({
        ...place,
        value: await secrets.get(place),
      }));
      expect(new Set(await Promise.all(held))).toEqual(new Set(model));
    }
  });
}
