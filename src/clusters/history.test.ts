import { expect, test } from 'vitest';
import { Histories, MAX_SAMPLES } from './history.ts';

const DEMO = { namespace: 'default', name: 'demo' };

function aHistory() {
  let now = 0;
  const histories = new Histories({ now: () => now, after: () => () => {} });
  const note = (at: number, counts: Parameters<Histories['note']>[1]) => {
    now = at;
    histories.note(DEMO, counts);
  };
  return { histories, note, samples: () => histories.of(DEMO).samples };
}

test('keeps one sample for each change, and one for a burst', () => {
  const { histories, note, samples } = aHistory();
  for (let pending = 1; pending <= 100; pending++) note(pending, { pending });
  note(1000, { pending: 100 });
  note(2000, { nodes: 1 });
  expect(samples()).toEqual([
    { at: 1, nodes: 0, starting: 0, pending: 100 },
    { at: 2000, nodes: 1, starting: 0, pending: 100 },
  ]);
  expect(histories.of({ ...DEMO, namespace: 'other' }).samples).toEqual([]);
  histories.forget(DEMO);
  expect(samples()).toEqual([]);
});

test('drops the oldest', () => {
  const { note, samples } = aHistory();
  for (let pending = 0; pending <= MAX_SAMPLES; pending++) note(pending * 1000, { pending });
  expect([samples().length, samples()[0]?.pending]).toEqual([MAX_SAMPLES, 1]);
});
