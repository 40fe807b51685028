import { once } from 'node:events';
import { existsSync, readFileSync } from 'node:fs';
import { type AddressInfo, createServer } from 'node:net';
import { writeDurably } from '../../host/files.ts';

export const LOOPBACK = '127.0.0.1';

export interface Ports {
  api: number;
  etcd: number;
  etcdPeer: number;
}

export const urlAt = (port: number) => `https://${LOOPBACK}:${port}`;

/** The ports in `file`, which the system picks the first time. A URL that was given out outlives even that file. */
export async function keptPorts(file: string, url: string | undefined): Promise<Ports> {
  if (existsSync(file)) return JSON.parse(readFileSync(file, 'utf8')) as Ports;
  // All are held at once, so that they differ.
  const [api, etcd, etcdPeer] = await Promise.all([holdPort(), holdPort(), holdPort()]);
  const ports = { api: url ? Number(new URL(url).port) : api.port, etcd: etcd.port, etcdPeer: etcdPeer.port };
  await Promise.all([api, etcd, etcdPeer].map(({ server }) => once(server.close(), 'close')));
  writeDurably(file, JSON.stringify({ version: 1, ...ports }));
  return ports;
}

async function holdPort() {
  const server = createServer((socket) => socket.destroy());
  await once(server.listen(0, LOOPBACK), 'listening');
  return { server, port: (server.address() as AddressInfo).port };
}
