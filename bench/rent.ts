import { setTimeout as pause } from 'node:timers/promises';
import { Api } from '../src/client/api.ts';
import { objectsOf } from '../src/client/objects.ts';
import { rent } from '../src/client/rent.ts';
import type { ComputeVM } from '../src/kinds/compute-vm.ts';
import { bareGuest, nodeStart, protocolWork, sshLogin, UNTIL_HELD } from './floors.ts';
import { withHome } from './home.ts';
import { type Figure, medians, run } from './measure.ts';
import { cpuMs, residentMiB, SETTLE_SECONDS } from './usage.ts';

const ROUNDS = 21;
/** Long enough to hold a heartbeat. */
const IDLE_SECONDS = 60;

export async function renting(dir: string): Promise<Figure[]> {
  const [ssh, guest, protocol] = [await sshLogin(dir), bareGuest(dir), await protocolWork(dir, UNTIL_HELD)];
  const { first } = await medians(5, {
    first: () => withHome(dir, async ({ tender }) => (await tender('run -- true')).ms),
  });

  return withHome(dir, async ({ home, tender, daemonPid }) => {
    await tender('up');
    const ms = await medians(ROUNDS, {
      run: async () => (await tender('run -- true')).ms,
      node: nodeStart,
      guest,
      ssh: ssh.measure,
      market: () => marketShare(home),
      protocol,
      refusal: async () => (await tender('run --mem 900T -- true', 125)).ms,
    });
    const idle = await idleUse(await daemonPid());
    const bare = {
      value: ms.node + ms.guest + ms.ssh,
      of: `Node ${Math.round(ms.node)} + guest ${Math.round(ms.guest)} + ssh ${Math.round(ms.ssh)}`,
    };
    const node = { value: ms.node, of: "Node's start-up" };
    return [
      { what: 'tender run -- true', value: ms.run, unit: 'ms', floor: bare, target: 2 * bare.value },
      {
        what: "the market's share of that",
        value: ms.market,
        unit: 'ms',
        floor: { value: ms.protocol, of: 'signatures and synced writes' },
        target: 100,
      },
      { what: 'the first run in an empty home', value: first, unit: 'ms', floor: bare, target: 2000 },
      { what: 'a request that is too large', value: ms.refusal, unit: 'ms', floor: node, target: 2000 },
      {
        what: `idle memory, after ${2 * ROUNDS} rentals`,
        value: idle.mib,
        unit: 'MiB',
        floor: { value: await idleNode(), of: 'an idle Node' },
        target: 120,
      },
      { what: `idle CPU, over ${IDLE_SECONDS} s`, value: idle.percent, unit: '%', target: 0.1 },
    ];
  }).finally(ssh.close);
}

/** From the contract's creation to Held, less the time from the driver's start to the guest's report. */
async function marketShare(home: string): Promise<number> {
  const machine = await rent({ home });
  const [vm] = (await objectsOf<ComputeVM>(new Api({ home }), 'computevms').list()).items;
  await machine.release();
  const between = (from = '', to = '') => Date.parse(to) - Date.parse(from);
  const { metadata, status } = machine.contract;
  return (
    between(metadata.creationTimestamp, status.contract?.timestamps.network) -
    between(vm?.status.startedAt, vm?.status.bootedAt)
  );
}

async function idleUse(pid: number): Promise<{ mib: number; percent: number }> {
  await pause(SETTLE_SECONDS * 1000);
  const before = cpuMs(pid);
  await pause(IDLE_SECONDS * 1000);
  return { mib: residentMiB(pid), percent: (cpuMs(pid) - before) / 10 / IDLE_SECONDS };
}

async function idleNode(): Promise<number> {
  return Number((await run([process.execPath, '-p', 'process.memoryUsage.rss()'])).stdout) / 2 ** 20;
}
