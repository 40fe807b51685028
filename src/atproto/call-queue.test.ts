import { expect, test, vi } from 'vitest';
import { FakeClock } from '../../test/support/clock.ts';
import { HOUR, MINUTE, SECOND } from '../host/clock.ts';
import { CallQueue } from './call-queue.ts';
import { allowanceOf } from './rate-limit.ts';
import { Repos } from './repos.ts';

const reply = (status, headers = {}) => ({ status, headers, body: Buffer.from('{}') });
const left = (remaining, reset = 3600) =>
  reply(200, {
    'ratelimit-limit': '1000',
    'ratelimit-remaining': `${remaining}`,
    'ratelimit-reset': `${reset}`,
  });

function start() {
  const [clock, onChange, sent] = [new FakeClock(), vi.fn(), []];
  const queue = new CallQueue(clock, onChange);
  const call = (priority, answer = () => reply(200), meter = 'writes') =>
    queue.run({ host: 'pds.test', meter, priority }, async () => (sent.push(priority), answer()));
  return { clock, queue, onChange, sent, call };
}

const date = 'Tue, 01 Jan 2030 00:00:00 GMT';
const epoch = Date.parse(date) / SECOND;

test.each([
  [429, { 'retry-after': '120' }, 2 * MINUTE],
  [429, { 'retry-after': 'Tue, 01 Jan 2030 00:05:00 GMT', date }, 5 * MINUTE],
  [429, { 'ratelimit-reset': `${epoch + 600}`, date }, 10 * MINUTE],
  [429, { 'ratelimit-reset': '90' }, 90 * SECOND],
  [429, { 'retry-after': '5', 'ratelimit-reset': '90' }, 5 * SECOND],
  [429, { 'retry-after': 'soon', 'ratelimit-reset': '-1' }, 30 * SECOND],
  [429, { 'retry-after': '0' }, SECOND],
  [429, { 'retry-after': '9'.repeat(30) }, 24 * HOUR],
  [503, { 'retry-after': '7' }, 7 * SECOND],
  [503, {}, undefined],
  [200, { 'ratelimit-remaining': 'many', 'ratelimit-reset': '5' }, undefined],
])('%i with %o means a wait of %s ms, whatever our clock says', (status, headers, wait) => {
  expect(allowanceOf(reply(status, headers), 0)?.resetAt).toBe(wait);
});

test('the end of a limit is kept for releases, and heartbeats stop first', async () => {
  const { call, clock, queue } = start();
  await call('ordinary', () => left(201));
  await call('heartbeat', () => left(200));
  await expect(call('heartbeat')).rejects.toMatchObject({ reason: 'RateLimited' });
  await call('ordinary', () => left(100));
  await expect(call('ordinary')).rejects.toThrow(/few writes are left .* kept for releases until 2\d{3}-/);
  await call('ordinary', undefined, 'calls');
  // A reply that was overtaken does not open it again.
  await call('release', () => left(150));
  expect(queue.obstacle('pds.test')?.reason).toBe('RateLimited');
  await call('release', () => left(0));
  await expect(call('release')).rejects.toThrow('pds.test takes no more writes until');
  await clock.advance(HOUR);
  expect(queue.obstacle('pds.test')).toBeUndefined();
  await call('heartbeat');
});

test('after a 429 nothing is sent until its time, and then releases go first', async () => {
  const { call, clock, sent, onChange } = start();
  const refusal = () => reply(429, { 'retry-after': '60' });
  await expect(call('ordinary', refusal)).rejects.toMatchObject({ reason: 'RateLimited' });
  await expect(call('release')).rejects.toMatchObject({ reason: 'RateLimited' });
  onChange.mockClear();
  await clock.advance(58 * SECOND);
  expect(onChange).toHaveBeenCalledOnce();
  const calls = Promise.all([call('heartbeat'), call('ordinary'), call('release')]);
  await clock.advance(2 * SECOND - 1);
  expect(sent).toEqual(['ordinary']);
  await clock.advance(1);
  await calls;
  expect(sent).toEqual(['ordinary', 'release', 'ordinary', 'heartbeat']);
});

test('a short wait is sat out, but not for ever', async () => {
  const { call, clock, sent } = start();
  const failed = call('ordinary', () => reply(429, { 'retry-after': '1' })).catch((error) => error);
  await expect.poll(() => clock.advance(SECOND).then(() => sent.length)).toBe(3);
  expect(await failed).toMatchObject({ reason: 'RateLimited' });
});

test("a peer's 429 is no absence, and its PDS is left alone until the time that it gave", async () => {
  const clock = new FakeClock();
  const body = Buffer.from('{"error":"RecordNotFound"}');
  const request = vi.fn(async () => ({ status: 429, headers: { 'retry-after': '60' }, body }));
  const repos = new Repos({
    http: { request },
    directory: { service: async () => 'https://pds.test' },
    clock,
  });
  const read = () => repos.get('at://did:web:a.test/com.example.note/a');
  await expect(read()).rejects.toMatchObject({ reason: 'RateLimited' });
  await expect(repos.list('did:web:b.test', 'com.example.note')).rejects.toMatchObject({
    reason: 'RateLimited',
  });
  expect(request).toHaveBeenCalledOnce();
  await clock.advance(MINUTE);
  request.mockResolvedValue({ status: 400, headers: {}, body });
  expect(await read()).toBeUndefined();
});
