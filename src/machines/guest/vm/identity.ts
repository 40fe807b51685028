import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { closeSync, openSync, readFileSync, readSync, writeFileSync } from 'node:fs';
import type { Identity } from '../../vm-protocol.ts';

const HOST_KEY = '/etc/ssh/ssh_host_ed25519_key';

/**
 * Node has neither call, and every Debian has Perl. Writing to /dev/urandom is not enough: clones go on returning the
 * same numbers until the generator is told to reseed.
 */
const RESEED_AND_SET_CLOCK = `
my ($RNDADDENTROPY, $RNDRESEEDCRNG, $clock_settime) = (0x40085203, 0x5207, 227);
open my $random, '>', '/dev/urandom' or die $!;
syswrite STDOUT, 'ready';
my ($hex, $ms) = split ' ', <STDIN>;
my $seed = pack 'H*', $hex;
my $entropy = pack 'iia*', 8 * length $seed, length $seed, $seed;
ioctl $random, $RNDADDENTROPY, $entropy and ioctl $random, $RNDRESEEDCRNG, 0 or die $!;
my $time = pack 'q2', $ms / 1000, $ms % 1000 * 1e6;
syscall($clock_settime, 0, $time) == 0 or die $!;
syswrite STDOUT, 'done';
`;

/** Called in the template, so that a clone has no program to start. Resolves to what gives it its identity, once. */
export async function prepareIdentity(): Promise<(identity: Identity) => Promise<void>> {
  const perl = spawn('/usr/bin/perl', ['-e', RESEED_AND_SET_CLOCK], { stdio: ['pipe', 'pipe', 'inherit'] });
  async function answer(): Promise<void> {
    await once(perl.stdout, 'readable');
    if (!perl.stdout.read()) throw new Error('cannot reseed the kernel and set its clock');
  }
  await answer();
  return async ({ seed, now, hostname, hostKey }) => {
    perl.stdin.write(`${seed} ${now}\n`);
    await answer();
    writeFileSync('/proc/sys/kernel/hostname', hostname);
    writeFileSync(HOST_KEY, hostKey.privateKey, { mode: 0o600 });
    writeFileSync(`${HOST_KEY}.pub`, `${hostKey.type} ${hostKey.publicKey}\n`);
    writeFileSync('/etc/machine-id', `${freshId()}\n`);
    // The kernel draws its own once, and the template may have asked for it. This file is mounted over that.
    writeFileSync('/run/tender/boot_id', readFileSync('/proc/sys/kernel/random/uuid'));
  };
}

/** From the file, since cloud-init may have been given another key to put there. */
export function hostKey(): { type: string; publicKey: string } {
  const [type = '', publicKey = ''] = readFileSync(`${HOST_KEY}.pub`, 'utf8').split(/\s/);
  return { type, publicKey };
}

/** Not from node:crypto, whose state every clone shares. */
function freshId(): string {
  const [random, bytes] = [openSync('/dev/urandom', 'r'), Buffer.alloc(16)];
  readSync(random, bytes);
  closeSync(random);
  return bytes.toString('hex');
}
