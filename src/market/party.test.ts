import { expect, test } from 'vitest';
import { FakeClock } from '../../test/support/clock.ts';
import { Account } from '../atproto/account.ts';
import { fenced } from './party.ts';

test('a fenced party goes on reading, and neither publishes nor calls once its check throws', async () => {
  const [clock, did, sent] = [new FakeClock(), 'did:web:me.test', []];
  const body = Buffer.from(JSON.stringify({ did, accessJwt: 'a', refreshJwt: 'r' }));
  const http = { request: async (url) => (sent.push(url), { status: 200, headers: {}, body }) };
  const credentials = { did, password: 'right' };
  const account = new Account({ http, clock, pdsUrl: 'https://pds.test', credentials });
  let leads = true;
  const party = fenced({ account, http, clock }, () => {
    if (!leads) throw new Error('replaced');
  });
  await party.account.put('com.example.note', 'a', {});

  leads = false;
  sent.length = 0;
  await expect(party.account.put('com.example.note', 'a', {})).rejects.toThrow('replaced');
  await expect(party.http.request('https://bidder.test/', { method: 'POST' })).rejects.toThrow('replaced');
  await party.http.request('https://pds.test/read');
  expect(sent).toEqual(['https://pds.test/read']);
});
