import { expect, onTestFinished, test } from 'vitest';
import { knownFrom } from '../../../test/support/console.ts';
import { key, ME, quiet, testRuntime } from '../../../test/support/runtime.ts';
import { ComputeContract } from '../../kinds/compute-contract.ts';
import { liveFeed } from './live.ts';

/** A page that reads only when it is told to. */
async function aSlowPage(maxBehind?: number) {
  const runtime = testRuntime();
  const { store, clock } = runtime;
  const [messages, unread, over] = [[], [], new AbortController()];
  const socket = {
    send(text, written) {
      messages.push(JSON.parse(text));
      unread.push(written);
    },
  };
  onTestFinished(() => over.abort());
  const create = (name, namespace?) => store.create(ComputeContract, { metadata: key(name, namespace) }, ME);
  await create('first');
  void liveFeed(
    { runtime },
    { store, workspace: 'default' },
    ['computecontracts'],
    maxBehind,
  )(socket, over.signal);
  await quiet();
  async function catchUp() {
    await quiet();
    unread.shift()();
    await quiet();
    await clock.advance(1000);
    await quiet();
  }
  const known = () => knownFrom(messages, 'computecontracts').map(({ metadata }) => metadata.name);
  return { store, clock, messages, create, catchUp, known };
}

test('a slow reader gets one message, with the latest state of what changed in its workspace', async () => {
  const { store, clock, messages, create, catchUp, known } = await aSlowPage();
  await create('foreign', 'other');
  await store.delete(ComputeContract, key('first'));
  const { metadata } = await create('first');
  for (let step = 1; step <= 5; step++) {
    await store.patch(ComputeContract, metadata, { spec: { ttlSecondsAfterFinished: step } }, ME);
    await clock.advance(1000);
  }
  expect(messages).toHaveLength(1);
  await catchUp();
  expect(messages.slice(1)).toMatchObject([
    { changed: [{ metadata: { uid: metadata.uid }, spec: { ttlSecondsAfterFinished: 5 } }] },
  ]);
  expect(known()).toEqual(['first']);
  await catchUp();
  expect(messages).toHaveLength(2);
});

test('a reader that is far behind gets the list again', async () => {
  const { store, messages, create, catchUp, known } = await aSlowPage(2);
  for (const name of ['a', 'b', 'c']) await create(name);
  await store.delete(ComputeContract, key('first'));
  await catchUp();
  expect([messages.map(({ type }) => type), known()]).toEqual([
    ['list', 'list'],
    ['a', 'b', 'c'],
  ]);
});
