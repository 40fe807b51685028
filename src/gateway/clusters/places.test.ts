import { expect, it } from 'vitest';
import { Places } from './places.ts';

it("limits each member's places apart, frees one when its use ends, and ends all when the member goes", () => {
  const places = new Places(2, 'watches');
  const leaving = new AbortController();
  const alice = { did: 'alice', gone: leaving.signal };
  const bob = { did: 'bob', gone: new AbortController().signal };
  function take(member) {
    const use = new AbortController();
    places.take(member, use);
    return use;
  }
  const [first, second] = [take(alice), take(alice)];
  expect(() => take(alice)).toThrow('you have 2 watches open');
  const his = take(bob);
  first.abort();
  const third = take(alice);
  leaving.abort();
  expect([second, third, his].map(({ signal }) => signal.aborted)).toEqual([true, true, false]);
  expect(() => take(alice)).toThrow('has just ended');
});
