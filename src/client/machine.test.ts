import { EventEmitter, once } from 'node:events';
import { expect, test, vi } from 'vitest';
import { TenderError } from '../host/errors.ts';
import { Machine } from './machine.ts';

const daemon = vi.hoisted(() => ({}));
vi.mock('node:timers/promises', () => ({ setTimeout: () => new Promise(setImmediate) }));
vi.mock('./ssh.ts', () => ({
  logIn: () => Promise.reject(new TenderError('ConnectionLost', 'the connection was lost')),
  openPort: (...args) => daemon.openPort(...args),
}));
vi.mock('./objects.ts', () => ({ contractsOf: () => daemon }));

/** Runs a command whose connection breaks. The contract stays Held until it is ended, and port 22 is refused for `reason`. */
function broken(reason, options) {
  const contract = { metadata: { name: 'a' }, spec: {}, status: { phase: 'Held' } };
  const news = new EventEmitter();
  daemon.openPort = vi.fn(async (_api, _contract, _port, signal) => {
    signal.throwIfAborted();
    throw new TenderError(reason, 'no');
  });
  daemon.follow = async function* (_, signal) {
    yield contract;
    yield { ...contract, status: (await once(news, 'end', { signal }))[0] };
  };
  const outcome = new Machine({}, contract).exec('true', options).catch((error) => error);
  const probedOften = () => expect.poll(() => daemon.openPort.mock.calls.length).toBeGreaterThan(3);
  return { outcome, probedOften, end: (status) => news.emit('end', status) };
}

test.each(['Unreachable', 'Refused'])('a machine whose port is %s is not waited for', async (reason) => {
  expect(await broken(reason).outcome).toMatchObject({ reason: 'ConnectionLost' });
  expect(daemon.openPort).toHaveBeenCalledOnce();
});

test('a machine that its bidder has lost touch with is waited for, to say how it ended', async () => {
  const { outcome, probedOften, end } = broken('NotRunning');
  await probedOften();
  end({ phase: 'Released', message: 'the guest shut itself down' });
  expect((await outcome).message).toContain('shut itself down');
});

test('a signal ends that wait', async () => {
  const interruption = new AbortController();
  const { outcome, probedOften } = broken('NotRunning', { signal: interruption.signal });
  await probedOften();
  interruption.abort('SIGINT');
  expect(await outcome).toBe('SIGINT');
});
