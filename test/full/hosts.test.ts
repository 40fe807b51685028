import { describe, expect, it } from 'vitest';
import { canMakeHosts, makeHosts } from '../support/hosts.ts';

const TELL_CALLER = `require('net').createServer((socket) => socket.end(socket.remoteAddress))
  .listen(7000, '0.0.0.0', () => console.log('listening'))`;

const DIAL = `require('net').connect({ host: process.argv[1], port: 7000, timeout: 500 })
  .on('data', (data) => process.stdout.write('seen as ' + data))
  .on('error', (error) => process.stdout.write(error.code))
  .on('timeout', function () { process.stdout.write('silence'); this.destroy(); })`;

const listenOn = (host) => host.start([process.execPath, '-e', TELL_CALLER]).said('listening');
const dial = async (from, address) => (await from.start([process.execPath, '-e', DIAL, address])).stdout;

describe.runIf(canMakeHosts())('the hosts that tests run on', () => {
  it('can dial out from behind NAT, unless cut off, and cannot be dialled there', async () => {
    const hosts = await makeHosts();
    const [open, hidden] = [await hosts.host(), await hosts.hostBehindNat()];
    await Promise.all([listenOn(open), listenOn(hidden)]);

    expect(await dial(hidden, open.address)).toBe(`seen as ${hidden.routerAddress}`);
    expect(await dial(hidden.router, hidden.address)).toMatch(/^seen as/);
    expect(await dial(open, hidden.routerAddress)).toBe('ECONNREFUSED');
    expect(await dial(open, hidden.address)).toBe('ENETUNREACH');
    open.sh(`ip route add ${hidden.address} via ${hidden.routerAddress}`);
    expect(await dial(open, hidden.address)).toBe('silence');

    hidden.cut();
    expect(await dial(hidden, open.address)).toBe('silence');
    hidden.mend();
    expect(await dial(hidden, open.address)).toMatch(/^seen as/);
  });

  it('run the daemon of a user in their own network', async () => {
    const host = await (await makeHosts()).hostBehindNat();
    const user = host.newUser();
    await user.ok('up');
    const { pid } = await user.json('status');
    expect(host.sh(`readlink /proc/${pid}/ns/net`)).toBe(host.sh('readlink /proc/self/ns/net'));
  });
});
