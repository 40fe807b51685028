import { defineConfig } from 'vitest/config';

const limits = {
  testTimeout: 30_000,
  hookTimeout: 30_000,
  expect: { poll: { timeout: 15_000, interval: 10 } },
};

export default defineConfig({
  test: {
    // Most tests wait on other processes for much of their time.
    maxWorkers: 3,
    projects: [
      { test: { ...limits, name: 'quick', include: ['src/**/*.test.ts', 'test/*.test.ts'] } },
      { test: { ...limits, name: 'full', include: ['test/full/*.test.ts'], testTimeout: 600_000 } },
    ],
  },
});
