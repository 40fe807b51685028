import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import {
  closeSync,
  existsSync,
  mkdirSync,
  openSync,
  readdirSync,
  readFileSync,
  rmSync,
  statSync,
  truncateSync,
  utimesSync,
  writeFileSync,
} from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { beforeEach, describe, expect, onTestFinished, test, vi } from 'vitest';
import { scratch } from '../../../test/support/scratch.ts';
import { HOUR } from '../../host/clock.ts';
import { sha256 } from '../../host/hash.ts';
import { cacheDir } from '../../host/install/ensure.ts';
import { build } from './build.ts';
import { draftOf, folderOf, manifestOf } from './cache.ts';
import { checkImageTools, ensureImage } from './ensure.ts';
import { listImages } from './list.ts';
import { pruneCache } from './prune.ts';
import { surveyTools } from './tools.ts';

// test/full/images.test.ts has the real builder, which takes most of a minute.
vi.mock('./build.ts');
vi.mock('./tools.ts');

const DAY = 24 * HOUR;

function write(file, content = 'x') {
  mkdirSync(dirname(file), { recursive: true });
  writeFileSync(file, content);
  return file;
}

async function tinyBuild(name) {
  const out = join(draftOf(name), 'out');
  for (const file of ['kernel', 'initrd', 'disk']) write(join(out, file), randomBytes(64));
  return out;
}

/** Makes the next build stop half-way, until it is finished or aborted. */
function holdBuild() {
  let finish;
  const finished = new Promise((resolve) => (finish = resolve));
  const started = new Promise((resolve) => {
    build.mockImplementationOnce(async (name, _lock, { signal }) => {
      const out = await tinyBuild(name);
      resolve();
      await Promise.race([finished, once(signal, 'abort')]);
      signal.throwIfAborted();
      return out;
    });
  });
  return { started, finish };
}

async function ensure(options = {}) {
  const said = [];
  const image = await ensureImage('base', { ...options, onProgress: (step) => said.push(step) });
  return { image, said: said.join('\n') };
}

function age(path, ms) {
  const then = new Date(Date.now() - ms);
  utimesSync(path, then, then);
  return path;
}

beforeEach(() => {
  vi.stubEnv('TENDER_CACHE', scratch());
  build.mockReset().mockImplementation(tinyBuild);
  return () => vi.unstubAllEnvs();
});

describe.runIf(process.platform === 'linux')('ensureImage', () => {
  test('builds once for callers at once, and then answers in silence', async () => {
    const [image, same] = await Promise.all([ensureImage('base'), ensureImage('base')]);
    expect([same, await ensure()]).toEqual([image, { image, said: '' }]);
    expect(build).toHaveBeenCalledOnce();
    const sums = ['kernel', 'initrd', 'disk'].map(
      (file) => `${sha256(readFileSync(image[file])).toString('hex')}  ${file}\n`,
    );
    expect(image.digest).toBe(sha256(sums.join('')).toString('hex'));
  });

  test('hashes a file that was only touched, once, and always if asked to', async () => {
    const { image } = await ensure();
    age(image.disk, DAY);
    expect(listImages()).toMatchObject([{ state: 'Changed' }]);
    const checked = { image, said: expect.stringMatching(/^Checking[^\n]*$/) };
    expect(await ensure()).toEqual(checked);
    expect(await ensure()).toEqual({ image, said: '' });
    expect(await ensure({ verify: true })).toEqual(checked);
  });

  test.each([
    ['its disk does not match its hash', ({ disk }) => writeFileSync(disk, randomBytes(statSync(disk).size))],
    ['its kernel does not match its hash', ({ kernel }) => truncateSync(kernel, 10)],
    ['its initrd is missing', ({ initrd }) => rmSync(initrd)],
    ['its kernel is missing', ({ disk }) => rmSync(dirname(disk), { recursive: true })],
    ['its manifest cannot be read', () => truncateSync(manifestOf('base'), 30)],
  ])('builds again, and says so, when %s', async (damage, spoil) => {
    const { image: old } = await ensure();
    spoil(old);
    const { image, said } = await ensure();
    expect(said).toContain(`damaged, and will be built again: ${damage}`);
    expect(image.digest).not.toBe(old.digest);
    expect(await ensure()).toEqual({ image, said: '' });
  });

  test('keeps the old image when a forced build meets a full disk', async () => {
    const { image } = await ensure();
    build.mockImplementationOnce(async (name) => writeFileSync('/dev/full', await tinyBuild(name)));
    await expect(ensure({ force: true })).rejects.toMatchObject({ reason: 'DiskFull' });
    expect([existsSync(draftOf('base')), await ensure()]).toEqual([false, { image, said: '' }]);
  });

  test('leaves nothing when it is aborted, and clears away what a killed build left', async () => {
    const killed = write(join(draftOf('base'), 'work', 'part'));
    const [{ started }, stop] = [holdBuild(), new AbortController()];
    const building = ensure({ signal: stop.signal });
    await started;
    expect(existsSync(killed)).toBe(false);
    stop.abort(new Error('enough'));
    await expect(building).rejects.toThrow('enough');
    expect(readdirSync(folderOf('base'))).toEqual([]);
  });

  test('waits for a rival that shares only the cache, and takes its image', async () => {
    const { started, finish } = holdBuild();
    const first = ensureImage('base', { verify: true });
    await started;
    const onProgress = vi.fn(finish);
    expect(await ensureImage('base', { onProgress })).toEqual(await first);
    expect(onProgress).toHaveBeenCalledWith(expect.stringContaining('Waiting for another process'));
    expect(build).toHaveBeenCalledOnce();
  });

  test.each(['/proc/nothing/cache', '/etc/passwd'])('refuses %s as a cache', async (cache) => {
    vi.stubEnv('TENDER_CACHE', cache);
    await expect(ensure()).rejects.toMatchObject({ next: expect.stringContaining('TENDER_CACHE') });
  });

  test('a missing tool stops no one who has the image', async () => {
    surveyTools.mockResolvedValue({ findings: [{ status: 'failed', detail: 'no tool' }] });
    await ensure();
    expect(await checkImageTools('base')).toMatchObject([{ status: 'partial' }]);
    expect(await checkImageTools('node')).toMatchObject([{ status: 'failed' }]);
  });
});

function template(name, digest, unusedFor = 0) {
  const record = write(join(cacheDir(), 'templates', name, 'template.json'), JSON.stringify({ digest }));
  return age(dirname(record), unusedFor);
}

async function prune(options) {
  const pruned = await pruneCache(options);
  return Object.fromEntries(
    pruned.map(({ path, outcome, reason }) => [basename(path), `${outcome}: ${reason}`]),
  );
}

describe.runIf(process.platform === 'linux')('pruneCache', () => {
  test('removes superseded and long unused images with their templates, as a dry run foretells', async () => {
    const [old, current] = [await ensureImage('base'), await ensureImage('base', { force: true })];
    const [unused, used] = [await ensureImage('node'), await ensureImage('full')];
    age(dirname(current.disk), 29 * DAY);
    for (const { disk } of [unused, used]) age(dirname(disk), 31 * DAY);
    await ensureImage('full');
    template('of-old', old.digest);
    template('of-current', current.digest);
    write(join(draftOf('full'), 'part'));
    const expected = {
      [old.digest]: 'Freed: superseded',
      [unused.digest]: 'Freed: unused for 30 days',
      '.draft': 'Freed: abandoned',
      'of-old': 'Freed: its image is gone',
    };
    expect([await prune({ dryRun: true }), await prune(), await prune()]).toEqual([expected, expected, {}]);
    expect(listImages().map(({ digest }) => digest)).toEqual([current.digest, used.digest]);
    expect(readdirSync(folderOf('node'))).toEqual([]);
  });

  test('bounds templates by age and count', async () => {
    const { digest } = await ensureImage('base');
    for (let hours = 1; hours <= 9; hours++) template(`t${hours}`, digest, hours * HOUR);
    template('stale', digest, 8 * DAY);
    template('.draft-old', digest, 2 * HOUR);
    template('.draft-new', digest);
    expect(await prune()).toEqual({
      t9: 'Freed: not among the 8 last used',
      stale: 'Freed: unused for 7 days',
      '.draft-old': 'Freed: abandoned',
    });
    expect(readdirSync(join(cacheDir(), 'templates'))).toHaveLength(9);
  });

  test('spares what is open and a build under way, even when told to remove all', async () => {
    const [open, idle] = [await ensureImage('base'), await ensureImage('node')];
    template('idle', open.digest);
    const fd = openSync(open.disk, 'r');
    onTestFinished(() => closeSync(fd));
    const { started, finish } = holdBuild();
    const building = ensureImage('full');
    await started;
    expect(await prune({ all: true })).toEqual({
      [open.digest]: 'Kept: in use',
      [idle.digest]: 'Freed: not in use',
      full: 'Kept: being built or checked',
      idle: 'Freed: not in use',
    });
    finish();
    await building;
    expect(listImages()).toMatchObject(['base', 'full'].map((name) => ({ name, state: 'Ready' })));
  });
});
