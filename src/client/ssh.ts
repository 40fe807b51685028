import type { Socket } from 'node:net';
import type { Client } from 'ssh2';
import type { ComputeContract } from '../kinds/compute-contract.ts';
import { loadSsh, logInOver } from '../requester/log-in.ts';
import type { Api } from './api.ts';

export interface SshConnection {
  client: Client;
  socket: Socket;
}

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

export async function logIn(api: Api, contract: ComputeContract): Promise<SshConnection> {
  const [privateKey] = await Promise.all([fetchSshKey(api), loadSsh()]);
  const socket = await openPort(api, contract, 22);
  return { client: await logInOver(socket, contract, privateKey), socket };
}
