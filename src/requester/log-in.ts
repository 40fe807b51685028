import type { Duplex } from 'node:stream';
import type { CipherAlgorithm, Client } from 'ssh2';
import { TenderError } from '../host/errors.ts';
import type { ComputeContract } from '../kinds/compute-contract.ts';

/** The build leaves out ChaCha20. */
const CIPHERS: CipherAlgorithm[] = [
  'aes128-gcm@openssh.com',
  'aes256-gcm@openssh.com',
  'aes128-ctr',
  'aes256-ctr',
];

/** ssh2 takes a while to load, so a rental starts on that while it waits for the market. */
export const loadSsh = () => import('ssh2').then((module) => module.default);

/** Logs in as root over a stream to the guest's port 22. The guest must show a host key that its bidder signed. */
export async function logInOver(
  socket: Duplex,
  contract: ComputeContract,
  privateKey: string,
): Promise<Client> {
  const pinned = contract.status.contract?.hostKeys?.keys.map(({ publicKey }) => publicKey) ?? [];
  const { Client } = await loadSsh();
  const client = new Client();
  let impostor = false;
  const hostVerifier = (key: Buffer) => {
    impostor = !pinned.includes(key.toString('base64'));
    return !impostor;
  };
  // ssh has no use for a half-open connection, and would wait on one for ever.
  socket.once('end', () => socket.destroy());
  await new Promise<void>((resolve, reject) => {
    const fail = (cause?: Error) => {
      socket.destroy();
      const { name } = contract.metadata;
      const problem = impostor
        ? 'its host key is not the one that its bidder signed'
        : (cause?.message ?? 'it hung up');
      const next = `See how it is with: tender why contract/${name}`;
      reject(
        new TenderError(
          impostor ? 'HostKeyMismatch' : 'LoginFailed',
          `cannot log in to "${name}": ${problem}`,
          { next },
        ),
      );
    };
    client.on('ready', resolve).on('error', fail).on('close', fail);
    client.connect({
      sock: socket,
      username: 'root',
      privateKey,
      hostVerifier,
      authHandler: ['publickey'],
      algorithms: { cipher: CIPHERS, compress: ['none'] },
    });
  });
  return client;
}
