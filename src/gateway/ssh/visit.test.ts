import { EventEmitter } from 'node:events';
import { expect, test } from 'vitest';
import { FakeClock } from '../../../test/support/clock.ts';
import { log } from '../../../test/support/log.ts';
import { generateSshKey } from '../../host/ssh-key.ts';
import { readLoginKey } from '../../kinds/login-key.ts';
import { Claims } from './claims.ts';
import { serveVisit } from './visit.ts';

test('an idle connection outlasts its PDS, and ends within a minute of losing its key', async () => {
  const [clock, key, said] = [new FakeClock(), `ssh-ed25519 ${generateSshKey().publicKey}`, []];
  const repos = {
    list: async () => [{ uri: 'at://did:web:me.test/sh.tangled.publicKey/a', value: { key } }],
  };
  let held;
  const machines = { hold: (_member, _wish, over) => ((held = over), new Promise(() => {})) };
  const never = new AbortController().signal;
  serveVisit(
    { runtime: { clock, log }, claims: new Claims(clock), machines },
    {
      gateway: { network: { repos } },
      member: { did: 'did:web:me.test', gone: never },
      ...readLoginKey(key),
    },
    { client: new EventEmitter(), closed: never, hangUp: (why) => said.push(why) },
  );
  await clock.advance(120_000);
  repos.list = () => Promise.reject(new Error('down'));
  await clock.advance(120_000);
  expect([held.aborted, said]).toEqual([false, []]);
  repos.list = async () => [];
  await clock.advance(60_000);
  expect([held.aborted, said]).toEqual([true, ['the key of this connection has been removed']]);
});
