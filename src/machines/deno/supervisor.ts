import type { Socket } from 'node:net';
import type { Readable, Writable } from 'node:stream';
import type { SandboxResult } from '../driver.ts';

export interface Orders {
  /** Starts Deno. Descriptor 3 is for Deno's stderr, which leaves 2 to the `unshare` that waits for it. */
  argv: string[];
  bootMs: number;
  timeoutMs: number;
  /** How much of each stream is stored, and how much of it gets the program stopped. */
  keptBytes: number;
  floodBytes: number;
  /** Only where no cgroup limits memory. The contents of the tmpfs at `files` count, as they would in one. */
  memory?: { bytes: number; files: string };
}

/** The contents of `exit.json`. */
export interface Exit {
  version: 1;
  /** Absent if a signal ended the program. */
  code?: number;
  signal?: string;
  stoppedBy?: SandboxResult['stoppedBy'];
}

/** A program for Node. As with the agent, a running daemon keeps starting the one that it was built with. */
export function supervisorSource(orders: Orders): string {
  // tsx wraps inner functions in a helper of this name.
  return `const __name = (named) => named;\n(${supervise.toString()})(${JSON.stringify(orders)});\n`;
}

/**
 * Runs as pid 1 around a sandbox, in its folder and outside its cgroups, and enforces the caps whether or not the daemon
 * lives. Connections to descriptor 3 close once the program has begun, and those to 4 once `exit.json` is written.
 * It is run from its own text, so it can use nothing else in this module.
 */
function supervise({ argv: [program = '', ...args], ...orders }: Orders): void {
  const fs = process.getBuiltinModule('node:fs');
  const { createServer } = process.getBuiltinModule('node:net');
  const { spawn } = process.getBuiltinModule('node:child_process');
  const MEMORY_INTERVAL = 20;

  const waiting: Socket[] = [];
  const starting = createServer((socket) => waiting.push(socket.on('error', () => {}))).listen({ fd: 3 });
  createServer((socket) => socket.on('error', () => {}).resume()).listen({ fd: 4 });

  const child = spawn(program, args, { stdio: ['pipe', 'pipe', 'pipe', 'pipe'] });
  const [stdin, stdout, complaints, stderr] = child.stdio as unknown as [
    Writable,
    Readable,
    Readable,
    Readable,
  ];
  let begun = false;
  let complaint = '';
  let stoppedBy: Exit['stoppedBy'];
  let deadline = setTimeout(stop, orders.bootMs, 'Time');
  const output = { stdout: keep(stdout), stderr: keep(stderr) };
  stdin.on('error', () => {});
  complaints.on('data', (chunk) => (complaint += chunk));

  // Deno sends one byte when it is ready, and loads the program only when its stdin ends.
  stdout.once('data', () => {
    if (stoppedBy) return;
    fs.writeFileSync('booted', '');
    begun = true;
    clearTimeout(deadline);
    deadline = setTimeout(stop, orders.timeoutMs, 'Time');
    if (orders.memory) setInterval(checkMemory, MEMORY_INTERVAL, orders.memory);
    stdin.end();
    starting.close();
    for (const socket of waiting) socket.destroy();
  });

  child.on('close', (code, signal) => {
    if (!begun) {
      const how = stoppedBy
        ? `reached its cap on ${stoppedBy.toLowerCase()}`
        : `ended with ${signal ?? code}`;
      fs.writeSync(2, `Deno ${how} before it was ready\n${complaint}${output.stderr().subarray(0, 500)}`);
      process.exit(1);
    }
    // `unshare` passes a signal on by raising it. Some versions fail to do that with SIGKILL, and complain.
    const end = signal || complaint ? { signal: signal ?? 'SIGKILL' } : { code: code ?? undefined };
    fs.writeFileSync('stdout', output.stdout().subarray(1), { flush: true });
    fs.writeFileSync('stderr', output.stderr(), { flush: true });
    fs.writeFileSync('exit.new', JSON.stringify({ version: 1, ...end, stoppedBy } satisfies Exit));
    fs.renameSync('exit.new', 'exit.json');
    process.exit(0);
  });

  function stop(cap: Exit['stoppedBy']): void {
    stoppedBy ??= cap;
    // From pid 1 of a namespace, this is every other process in it. Anywhere else it would be a disaster.
    if (process.pid !== 1) throw new Error('the supervisor is not in a pid namespace of its own');
    try {
      process.kill(-1, 'SIGKILL');
    } catch {
      // They have just ended.
    }
  }

  function keep(stream: Readable): () => Buffer {
    const kept = Buffer.alloc(orders.keptBytes);
    let seen = 0;
    stream.on('data', (chunk: Buffer) => {
      if (seen < kept.length) chunk.copy(kept, seen);
      seen += chunk.length;
      if (seen > orders.floodBytes) stop('Output');
    });
    return () => kept.subarray(0, seen);
  }

  function checkMemory({ bytes, files }: NonNullable<Orders['memory']>): void {
    const { blocks, bfree, bsize } = fs.statfsSync(files);
    const pids = fs.readdirSync('/proc').filter((name) => Number(name) > 1);
    if (pids.reduce((sum, pid) => sum + memoryOf(pid), (blocks - bfree) * bsize) > bytes) stop('Memory');
  }

  function memoryOf(pid: string): number {
    try {
      const sizes = fs
        .readFileSync(`/proc/${pid}/status`, 'utf8')
        .matchAll(/^(?:RssAnon|RssShmem|VmSwap):\s*(\d+)/gm);
      return [...sizes].reduce((sum, [, kib]) => sum + Number(kib) * 1024, 0);
    } catch {
      // It has just ended.
      return 0;
    }
  }
}
