// Poses as `firecracker`, in the jail and as the jail's user, so the kernel itself judges each path and device.
// firecracker.ts bundles it, with `SETTINGS` in front.
import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import {
  accessSync,
  constants,
  openSync,
  readFileSync,
  readlinkSync,
  writeFileSync,
  writeSync,
} from 'node:fs';
import { createServer } from 'node:http';
import { createServer as createSocketServer } from 'node:net';
import { json } from 'node:stream/consumers';
import { splice } from '../../src/host/streams.ts';
import { VSOCK_PORT } from '../../src/machines/vm-protocol.ts';
import { emulatedGuest, pretendGuest } from './firecracker-guests.ts';
import { validate } from './firecracker-schema.ts';

const { version, api, hostNetwork, emulation, faults } = SETTINGS;
if (process.argv[2] === '--version') {
  writeSync(1, `Firecracker v${version}\n\n`);
  process.exit();
}

const guest = emulation ? emulatedGuest(emulation) : pretendGuest(faults);

/** The bodies of what can be set only before the boot, by the first word of the path. */
let config = {};
let state = 'Not started';
/** Requests, across a snapshot. */
let history = [];
let unanswered = faults.unanswered ?? 0;

function need(condition, complaint) {
  if (!condition) throw new Error(complaint);
}

const PRE_BOOT = {
  'machine-config': () => {},
  entropy: () => {},
  'boot-source'({ kernel_image_path, initrd_path }) {
    for (const file of [kernel_image_path, initrd_path].filter(Boolean)) openSync(file, 'r');
  },
  drives: ({ path_on_host, is_read_only }) => openSync(path_on_host, is_read_only ? 'r' : 'r+'),
  'network-interfaces'({ host_dev_name }) {
    openSync('/dev/net/tun', 'r+');
    const tap = execFileSync('/bin/ip', ['-details', 'link', 'show', host_dev_name], { encoding: 'utf8' });
    need(tap.includes('tun type tap') && tap.includes(` user ${process.getuid()} `), 'the tap is not ours');
  },
  vsock: ({ uds_path }) => once(createSocketServer(serveVsock).listen(uds_path), 'listening'),
};

const ACTIONS = {
  'PUT /logger': () => {},
  async 'PUT /actions'({ action_type }) {
    need(action_type === 'InstanceStart' && state === 'Not started', `${action_type} is out of order`);
    need(config['boot-source'], 'there is no kernel');
    await guest.boot(config);
    state = 'Running';
  },
  async 'PATCH /vm'(body) {
    need(state !== 'Not started', 'the VM has not started');
    await (body.state === 'Paused' ? guest.pause() : guest.resume());
    state = body.state === 'Paused' ? 'Paused' : 'Running';
  },
  async 'PUT /snapshot/create'({ snapshot_path, mem_file_path }) {
    need(state === 'Paused', 'the VM is not paused');
    const devices = await guest.save(config, mem_file_path);
    writeFileSync(snapshot_path, JSON.stringify({ config, history, devices }), { mode: 0o600 });
  },
  async 'PUT /snapshot/load'({ snapshot_path, mem_backend, resume_vm }) {
    need(state === 'Not started' && Object.keys(config).length === 0, 'the process is not fresh');
    const saved = JSON.parse(readFileSync(snapshot_path, 'utf8'));
    accessSync(mem_backend.backend_path, constants.R_OK);
    [config, history] = [saved.config, [...saved.history, ...history]];
    for (const name of ['drives', 'network-interfaces', 'vsock']) await PRE_BOOT[name](config[name]);
    await guest.load(config, mem_backend.backend_path, saved.devices);
    state = 'Paused';
    if (resume_vm) await ACTIONS['PATCH /vm']({ state: 'Resumed' });
  },
};

async function perform(method, path, body) {
  const call = `${method} ${path}`;
  writeFileSync('/history.json', JSON.stringify((history = [...history, call])));
  if (call === faults.dieAt) {
    console.log('died on purpose');
    process.exit(1);
  }
  need(call !== faults.refuse, 'refused on purpose');
  if (api) validate(api, method, path, body);
  if (ACTIONS[call]) return ACTIONS[call](body);
  const [, name] = path.split('/');
  need(method === 'PUT' && PRE_BOOT[name], `the stand-in does not serve ${call}`);
  need(state === 'Not started', `${call} is not supported after starting the microVM`);
  await PRE_BOOT[name](body);
  config[name] = body;
}

async function serveApi(request, response) {
  try {
    need(request.headers['content-length'], 'a body needs a Content-Length');
    await perform(request.method, request.url, await json(request));
    response.writeHead(204).end();
  } catch (error) {
    const endsProcess = request.url === '/snapshot/load';
    response.statusCode = 400;
    response.end(JSON.stringify({ fault_message: error.message }), () => endsProcess && process.exit(1));
  }
}

function serveVsock(caller) {
  caller.on('error', () => {});
  caller.once('data', async (line) => {
    caller.pause();
    const listens = String(line) === `CONNECT ${VSOCK_PORT}\n` && state === 'Running';
    const agent = listens && (await guest.connect().catch(() => undefined));
    if (!agent) return caller.destroy();
    caller.write('OK 1073741824\n');
    const isClone = history.includes('PUT /snapshot/load');
    if (caller.destroyed || (isClone && unanswered-- > 0)) agent.destroy();
    else splice(caller, agent);
  });
}

need(process.getuid() !== 0 && !process.getgroups().includes(0), 'it runs as root');
need(readlinkSync('/proc/self/ns/net') !== hostNetwork, "it is on the host's network");
createServer(serveApi).listen('/run/firecracker.socket');
