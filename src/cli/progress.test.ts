import { expect, onTestFinished, test, vi } from 'vitest';
import { during, Progress } from './progress.ts';

test('a reason that keeps changing is shown all the same, and one that returns is not repeated', () => {
  vi.useFakeTimers();
  const write = vi.spyOn(process.stderr, 'write').mockReturnValue(true);
  onTestFinished(() => void vi.useRealTimers().restoreAllMocks());
  const progress = new Progress();
  for (const reason of ['10%', '20%', '30%', '40%', '50%', '60%', 'asking again', '60%', '60%']) {
    progress.waiting(reason);
    vi.advanceTimersByTime(340);
  }
  expect(write.mock.calls.flat()).toEqual(['... 30%\n', '... 60%\n']);
});

test.each([
  { ms: 999, isTTY: true, said: [] },
  { ms: 2500, isTTY: false, said: ['... copying\n'] },
  { ms: 2500, isTTY: true, said: ['... copying\n', ' 2500 ms  copying\n'] },
])('work of $ms ms, with isTTY $isTTY, says $said', async ({ ms, isTTY, said }) => {
  vi.useFakeTimers();
  const write = vi.spyOn(process.stderr, 'write').mockReturnValue(true);
  const before = process.stderr.isTTY;
  process.stderr.isTTY = isTTY;
  onTestFinished(() => {
    process.stderr.isTTY = before;
    vi.useRealTimers().restoreAllMocks();
  });
  await during('copying', async () => void vi.advanceTimersByTime(ms));
  vi.runAllTimers();
  expect(write.mock.calls.flat()).toEqual(said);
});
