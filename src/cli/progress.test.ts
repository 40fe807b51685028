import { expect, onTestFinished, test, vi } from 'vitest';
import { Progress } from './progress.ts';

test('a reason that keeps changing is shown all the same, and one that returns is not repeated', () => {
  vi.useFakeTimers();
  const write = vi.spyOn(process.stderr, 'write').mockReturnValue(true);
  onTestFinished(() => void vi.useRealTimers().restoreAllMocks());
  const progress = new Progress();
  for (const reason of ['10%', '20%', '30%', '40%', '50%', '60%', 'asking again', '60%', '60%']) {
    progress.waiting(reason);
    vi.advanceTimersByTime(500);
  }
  expect(write.mock.calls.flat()).toEqual(['... 30%\n', '... 60%\n']);
});
