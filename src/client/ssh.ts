import type { Socket } from 'node:net';
import type { CipherAlgorithm, Client } from 'ssh2';
import { TenderError } from '../host/errors.ts';
import type { ComputeContract } from '../kinds/compute-contract.ts';
import type { Api } from './api.ts';

export interface SshConnection {
  client: Client;
  socket: Socket;
}

/** The build leaves out ChaCha20. */
const CIPHERS: CipherAlgorithm[] = [
  'aes128-gcm@openssh.com',
  'aes256-gcm@openssh.com',
  'aes128-ctr',
  'aes256-ctr',
];

/** ssh2 takes a while to load, so a rental starts on that while it waits for the market. */
export const loadSsh = () => import('ssh2').then((module) => module.default);

export async function fetchSshKey(api: Api): Promise<string> {
  return (await api.json<{ privateKey: string }>(api.local('ssh-key'))).privateKey;
}

export function openPort(
  api: Api,
  { metadata }: ComputeContract,
  port: number,
  signal?: AbortSignal,
): Promise<Socket> {
  return api.stream(`${api.local('contracts', metadata.name, 'ports', port)}?uid=${metadata.uid}`, signal);
}

/** Logs in as root through the tunnel. The guest must show a host key that its bidder signed. */
export async function logIn(api: Api, contract: ComputeContract): Promise<SshConnection> {
  const pinned = contract.status.contract?.hostKeys?.keys.map(({ publicKey }) => publicKey) ?? [];
  const [privateKey, { Client }] = await Promise.all([fetchSshKey(api), loadSsh()]);
  const socket = await openPort(api, contract, 22);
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
  return { client, socket };
}
