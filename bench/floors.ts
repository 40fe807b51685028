// What a rental would cost with no Tender in it.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { closeSync, fdatasyncSync, mkdirSync, openSync, writeFileSync, writeSync } from 'node:fs';
import { type AddressInfo, createServer } from 'node:net';
import { join } from 'node:path';
import ssh2 from 'ssh2';
import { generateSecret, importKey, verifySignature } from '../src/atproto/keys.ts';
import { generateSshKey, type SshKey } from '../src/host/ssh-key.ts';
import { ENV, run } from './measure.ts';

export const nodeStart = async () => (await run([process.execPath, '-e', '0'])).ms;

const BARE_GUEST = `set -e
ip link set lo up
mount --bind "$1" "$1"
cd "$1"
mkdir -p usr proc dev/pts old
mount --rbind -o ro /usr usr
for name in bin sbin lib lib64; do ln -sfn usr/$name $name; done
mount -t proc proc proc
mount -t devpts -o newinstance devpts dev/pts
for name in null zero urandom; do : > dev/$name; mount --bind /dev/$name dev/$name; done
pivot_root . old
umount -l /old
exec setpriv --bounding-set=-all --no-new-privs true`;

/** Namespaces with a root of their own, by util-linux and a shell, that run `true`. */
export function bareGuest(dir: string): () => Promise<number> {
  const root = join(dir, 'bare');
  mkdirSync(root);
  const env = { PATH: `${ENV.PATH}:/usr/sbin:/sbin` };
  return async () =>
    (await run(['unshare', '-Urpmnuif', '--kill-child', 'sh', '-c', BARE_GUEST, 'sh', root], { env })).ms;
}

/** OpenSSH runs `true` on a server that is already listening on loopback. */
export async function sshLogin(dir: string): Promise<{ measure(): Promise<number>; close(): void }> {
  const [hostKey, userKey] = [generateSshKey(), generateSshKey()];
  const sshd = new ssh2.Server({ hostKeys: [hostKey.privateKey] }, (client) => {
    client.on('error', () => {});
    client.on('authentication', (attempt) =>
      attempt.method === 'publickey' ? attempt.accept() : attempt.reject(['publickey']),
    );
    client.on('session', (accept) =>
      accept().on('exec', (open) => {
        const channel = open();
        spawn('sh', ['-c', 'true']).on('close', (code) => {
          channel.exit(code ?? 1);
          channel.end();
        });
      }),
    );
  });
  const server = createServer({ noDelay: true }, (socket) => sshd.injectSocket(socket));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const argv = sshCommand(dir, (server.address() as AddressInfo).port, hostKey, userKey);
  return { measure: async () => (await run(argv)).ms, close: () => void server.close() };
}

/** Runs `true` as root at a port of the loopback. The keys are written to `dir`. */
export function sshCommand(dir: string, port: number, hostKey: SshKey, userKey: SshKey): string[] {
  const [key, known] = [join(dir, 'key'), join(dir, 'known_hosts')];
  writeFileSync(key, userKey.privateKey, { mode: 0o600 });
  writeFileSync(known, `bare ${hostKey.type} ${hostKey.publicKey}\n`);
  const options = ['HostKeyAlias=bare', `UserKnownHostsFile=${known}`, 'IdentitiesOnly=yes', 'BatchMode=yes'];
  const settings = options.flatMap((option) => ['-o', option]);
  return ['ssh', '-F', 'none', '-i', key, '-p', String(port), ...settings, 'root@127.0.0.1', 'true'];
}

/**
 * Nine signed records in five commits, each signed once and checked once. Those commits are synced, and so are the seven
 * steps that the two sides store before they act.
 */
export const UNTIL_HELD = { signatures: 9 + 5, syncedWrites: 5 + 7 };
/** The release adds four records in two commits, and three steps. */
export const WHOLE_RENTAL = { signatures: 13 + 7, syncedWrites: 7 + 10 };

export async function protocolWork(
  dir: string,
  { signatures, syncedWrites }: typeof UNTIL_HELD,
): Promise<() => Promise<number>> {
  const key = await importKey(generateSecret());
  const page = Buffer.alloc(4096, 1);
  return async () => {
    const file = openSync(join(dir, 'synced'), 'a');
    const began = performance.now();
    for (let count = 0; count < signatures; count++)
      await verifySignature(key.did, page, await key.sign(page));
    for (let count = 0; count < syncedWrites; count++) {
      writeSync(file, page);
      fdatasyncSync(file);
    }
    const ms = performance.now() - began;
    closeSync(file);
    return ms;
  };
}
