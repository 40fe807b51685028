import { expect, test } from 'vitest';
import { BALLAST_BYTES } from '../../src/store/ballast.ts';
import { canTest } from '../support/guests.ts';
import { scratch } from '../support/scratch.ts';
import { newUser, start } from '../support/tender.ts';

test.runIf(canTest(process.getuid() === 0 ? [] : ['root, to mount a small disk']))(
  'on a disk that is completely full nothing is sold, and machines are released',
  async () => {
    // The mount is in a namespace of its own, which lasts as long as this process.
    const disk = scratch();
    const mount = 'mount -t tmpfs -o size=700m,mode=0700 small "$0" && echo mounted && exec cat';
    const holder = start(['unshare', '--mount', 'sh', '-c', mount, disk], { input: null });
    await holder.said('mounted');
    const inside = ['nsenter', `--target=${holder.child.pid}`, '--mount'];
    const user = newUser({ wrapper: [...inside, 'env', `TENDER_HOME=${disk}`] });
    const sh = async (script) =>
      (await user.exec([...inside, 'sh', '-c', `cd "$0"; ${script}`, disk])).stdout.trim();
    const fill = async () => expect(await sh('cat /dev/zero >> filler; stat -f -c %f .')).toBe('0');

    for (const name of ['a', 'b', 'c']) await user.ok(`run --hold --name ${name} --disk 64M`);
    await expect.poll(() => sh('stat -c %s ballast')).toBe(String(BALLAST_BYTES));
    await fill();
    expect(await user.tender('run --disk 64M -- true')).toMatchObject({
      code: 125,
      stderr: expect.stringMatching(/has \dM of disk free, and needs 514M/),
    });
    await fill();
    await user.ok('release a');
    expect(await sh('ls machines | wc -l')).toBe('2');

    await user.killDaemon();
    await fill();
    await user.ok('down --release');
    expect(await sh('ls machines')).toBe('');
    expect(Number(await sh('stat -c %s ballast'))).toBeLessThan(BALLAST_BYTES);

    await sh('rm filler');
    await user.ok('run --disk 64M -- true');
    await expect.poll(() => sh('stat -c %s ballast')).toBe(String(BALLAST_BYTES));
  },
);
