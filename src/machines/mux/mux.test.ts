import { duplexPair } from 'node:stream';
import { setImmediate as turn } from 'node:timers/promises';
import { expect, onTestFinished, test } from 'vitest';
import { Mux } from './mux.ts';

/** The far side's routes take until the test ends them. */
async function slowPeer(maxIncoming) {
  const [here, there] = duplexPair();
  const routes = [];
  const route = () => new Promise((resolve) => routes.push(resolve));
  const near = new Mux(here, { side: 'guest', maxIncoming: 0, route });
  const far = new Mux(there, { side: 'host', maxIncoming, route });
  onTestFinished(() => near.close('the test is over'));
  await Promise.all([near.ready, far.ready]);
  async function openAndGiveUp() {
    const patience = new AbortController();
    const outcome = near.open('x', patience.signal).catch((error) => error.reason);
    await turn();
    patience.abort();
    expect(await outcome).toBe('Refused');
    await turn();
  }
  return { near, routes, openAndGiveUp };
}

test('streams that are given up count against the limit until their routes have ended', async () => {
  const { routes, openAndGiveUp } = await slowPeer(2);
  for (let count = 0; count < 5; count++) await openAndGiveUp();
  expect(routes).toHaveLength(2);
  routes[0](undefined);
  await turn();
  await openAndGiveUp();
  expect(routes).toHaveLength(3);
});

test('a stream that was accepted in time outlasts the patience', async () => {
  const { near, routes } = await slowPeer(1);
  const patience = new AbortController();
  const opening = near.open('x', patience.signal);
  await expect.poll(() => routes).toHaveLength(1);
  routes[0](() => {});
  const stream = await opening;
  patience.abort();
  expect(stream.destroyed).toBe(false);
});
