import { expect, onTestFinished, test, vi } from 'vitest';
import { hasProgram } from '../common/host.ts';
import { surveyTools } from './tools.ts';

vi.mock('../common/host.ts', { spy: true });

test.runIf(process.arch === 'x64')(
  'root is told what other users lack for a build, and can build all the same',
  async () => {
    const geteuid = vi.spyOn(process, 'geteuid').mockReturnValue(0);
    onTestFinished(() => geteuid.mockRestore());
    const builds = async () =>
      (await surveyTools('base')).findings.find(({ name }) => name === 'image builds');
    hasProgram.mockImplementation((name) => name !== 'newuidmap');
    expect(await builds()).toMatchObject({ status: 'ok', packages: ['uidmap'] });
    hasProgram.mockReturnValue(true);
    expect((await builds()).packages).toBeUndefined();
  },
);
