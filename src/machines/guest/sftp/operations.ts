import { constants, existsSync } from 'node:fs';
import * as fs from 'node:fs/promises';
import { codeOf } from '../../../host/errors.ts';
import type { Reader } from '../../../host/ssh-wire.ts';
import { HOME } from '../processes.ts';
import { applyAttributes, readAttributes } from './attributes.ts';
import type { Handles } from './handles.ts';
import * as reply from './replies.ts';

/** Resolving to nothing means success. */
type Operation = (request: Reader, handles: Handles) => Promise<reply.Reply | void>;

const MAX_READ = 255 * 1024;
const NAMES_PER_REPLY = 100;
const SLASH = Buffer.from('/');

const Request = {
  open: 3,
  close: 4,
  read: 5,
  write: 6,
  lstat: 7,
  fstat: 8,
  setstat: 9,
  fsetstat: 10,
  opendir: 11,
  readdir: 12,
  remove: 13,
  mkdir: 14,
  rmdir: 15,
  realpath: 16,
  stat: 17,
  rename: 18,
  readlink: 19,
  symlink: 20,
  extended: 200,
};

const operations: Record<number, Operation> = {
  async [Request.open](request, handles) {
    const [path, flags, { mode }] = [pathOf(request), openFlags(request.uint32()), readAttributes(request)];
    return reply.handle(handles.add(await fs.open(path, flags, mode)));
  },
  async [Request.read](request, handles) {
    const [file, position] = [handles.file(request.sized()), request.uint64()];
    const buffer = Buffer.allocUnsafe(Math.min(request.uint32(), MAX_READ));
    const { bytesRead } = await file.read({ buffer, position });
    return bytesRead > 0 ? reply.data(buffer.subarray(0, bytesRead)) : reply.END;
  },
  async [Request.write](request, handles) {
    const [file, position, bytes] = [handles.file(request.sized()), request.uint64(), request.sized()];
    for (let done = 0; done < bytes.length;) {
      done += (await file.write(bytes, done, bytes.length - done, position + done)).bytesWritten;
    }
  },
  async [Request.opendir](request, handles) {
    const path = pathOf(request);
    return reply.handle(handles.add({ path, names: await fs.readdir(path, 'buffer') }));
  },
  async [Request.readdir](request, handles) {
    const { path, names } = handles.listing(request.sized());
    const entries = names.splice(0, NAMES_PER_REPLY).map(async (name) => ({
      name,
      stats: await fs.lstat(Buffer.concat([path, SLASH, name])).catch(() => undefined),
    }));
    return entries.length > 0 ? reply.names(await Promise.all(entries)) : reply.END;
  },
  async [Request.rename](request) {
    const [from, to] = [pathOf(request), pathOf(request)];
    if (existsSync(to)) throw new Error('the new name is taken');
    await fs.rename(from, to);
  },
  [Request.close]: (request, handles) => handles.close(request.sized().toString()),
  [Request.stat]: async (request) => reply.attributes(await fs.stat(pathOf(request))),
  [Request.lstat]: async (request) => reply.attributes(await fs.lstat(pathOf(request))),
  [Request.fstat]: async (request, handles) => reply.attributes(await handles.file(request.sized()).stat()),
  [Request.setstat]: (request) => applyAttributes(pathOf(request), readAttributes(request)),
  [Request.fsetstat]: (request, handles) =>
    applyAttributes(`/proc/self/fd/${handles.file(request.sized()).fd}`, readAttributes(request)),
  [Request.remove]: (request) => fs.unlink(pathOf(request)),
  [Request.mkdir]: (request) => fs.mkdir(pathOf(request), readAttributes(request).mode),
  [Request.rmdir]: (request) => fs.rmdir(pathOf(request)),
  [Request.realpath]: async (request) => reply.names([{ name: await resolve(pathOf(request)) }]),
  [Request.readlink]: async (request) =>
    reply.names([{ name: await fs.readlink(pathOf(request), 'buffer') }]),
  // OpenSSH sends the target first, against the specification, and other clients follow it.
  [Request.symlink]: (request) => fs.symlink(request.sized(), pathOf(request)),
  [Request.extended]: async (request, handles) =>
    (extensions.get(request.sized().toString()) ?? unsupported)(request, handles),
};

const extensions = new Map<string, Operation>([
  ['posix-rename@openssh.com', (request) => fs.rename(pathOf(request), pathOf(request))],
  ['hardlink@openssh.com', (request) => fs.link(pathOf(request), pathOf(request))],
  ['fsync@openssh.com', (request, handles) => handles.file(request.sized()).sync()],
]);

export const EXTENSIONS = [...extensions.keys()];

export async function perform(type: number, request: Reader, handles: Handles): Promise<reply.Reply | void> {
  return (operations[type] ?? unsupported)(request, handles);
}

async function unsupported(): Promise<reply.Reply> {
  return reply.UNSUPPORTED;
}

/** Paths stay bytes, since a file's name need not be UTF-8. */
function pathOf(request: Reader): Buffer {
  const path = request.sized();
  return path[0] === SLASH[0] ? path : Buffer.concat([Buffer.from(HOME), SLASH, path]);
}

/** The last part may be missing: `scp -r` asks about a folder before it makes it. */
async function resolve(path: Buffer): Promise<Buffer> {
  try {
    return await fs.realpath(path, 'buffer');
  } catch (error) {
    if (codeOf(error) !== 'ENOENT') throw error;
    const cut = path.lastIndexOf(SLASH, -2);
    const parent = cut > 0 ? await fs.realpath(path.subarray(0, cut), 'buffer') : Buffer.alloc(0);
    return Buffer.concat([parent, path.subarray(cut)]);
  }
}

function openFlags(wanted: number): number {
  const { O_RDONLY, O_WRONLY, O_RDWR, O_APPEND, O_CREAT, O_TRUNC, O_EXCL, O_NONBLOCK } = constants;
  const access = wanted & 2 ? (wanted & 1 ? O_RDWR : O_WRONLY) : O_RDONLY;
  const options = [O_APPEND, O_CREAT, O_TRUNC, O_EXCL].filter((_, bit) => wanted & (4 << bit));
  // Opening a FIFO would otherwise hold one of the agent's few threads for good.
  return options.reduce((flags, option) => flags | option, access | O_NONBLOCK);
}
