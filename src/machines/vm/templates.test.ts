import { appendFileSync, existsSync, readdirSync, utimesSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { beforeEach, expect, test, vi } from 'vitest';
import { scratch } from '../../../test/support/scratch.ts';
import { ensureTemplate, MOST_TEMPLATES, noteFailure, noteSuccess } from './templates.ts';

let make;
const ensure = (size = 0) => ensureTemplate('digest', { size }, make);

beforeEach(() => {
  vi.stubEnv('TENDER_CACHE', scratch());
  make = vi.fn(async (draft) => writeFileSync(join(draft, 'memory'), 'booted'));
  return () => void vi.unstubAllEnvs();
});

test('callers share one template, until a file of it changes', async () => {
  const [folder, same] = await Promise.all([ensure(), ensure()]);
  expect([same, await ensure(), make.mock.calls.length]).toEqual([folder, folder, 1]);
  appendFileSync(join(folder, 'memory'), '!');
  await ensure();
  expect(make).toHaveBeenCalledTimes(2);
});

test('a failure leaves nothing, and does not fail the caller who waited', async () => {
  make.mockRejectedValueOnce(new Error('no boot'));
  const [first, second] = await Promise.allSettled([ensure(), ensure()]);
  expect([first.status, second.status]).toEqual(['rejected', 'fulfilled']);
  expect(readdirSync(dirname(second.value))).toHaveLength(1);
});

test('the one that was used longest ago makes room', async () => {
  const folders = [];
  for (let size = 0; size < MOST_TEMPLATES; size++) {
    folders.push(await ensure(size));
    utimesSync(folders[size], size, size);
  }
  await ensure(0);
  await ensure(MOST_TEMPLATES);
  expect(folders.filter((folder) => !existsSync(folder))).toEqual([folders[1]]);
});

test('a template goes only when two clones in a row have failed', async () => {
  const folder = await ensure();
  await noteFailure(folder);
  noteSuccess(folder);
  await noteFailure(folder);
  expect(existsSync(folder)).toBe(true);
  await noteFailure(folder);
  expect(existsSync(folder)).toBe(false);
});
