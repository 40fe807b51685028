import type { Readable, Writable } from 'node:stream';
import { refusal } from './refusal.ts';
import { judge, type Ranges } from './verdict.ts';

/** What may wait for QEMU to read it. Beyond that frames are dropped, as by any full queue. */
export const BACKLOG_BYTES = 1024 * 1024;

/** The sockets in a machine's folder. QEMU listens on the first three, and the filter on the last. */
export const SOCKETS = {
  frames: 'frames.sock',
  passed: 'passed.sock',
  refusals: 'refusals.sock',
  control: 'fence.sock',
};

/** On `control` the driver sends this and the allowed ranges, with spaces between. It comes back once they hold. */
export const GREETING = 'tender-fence/1';

export interface Wires {
  frames: Readable;
  passed: Writable;
  refusals: Writable;
}

/**
 * Sorts a guest's frames, each of which follows its length in four bytes. It never stops reading, since QEMU reads
 * nothing while it waits to write.
 */
export function filterFrames({ frames, passed, refusals }: Wires, ranges: (opens: boolean) => Ranges): void {
  let rest: Buffer = Buffer.alloc(0);
  frames.on('data', (chunk: Buffer) => {
    rest = rest.length > 0 ? Buffer.concat([rest, chunk]) : chunk;
    const onward: Buffer[] = [];
    const back: Buffer[] = [];
    while (rest.length >= 4 && rest.length >= 4 + rest.readUInt32BE()) {
      const record = rest.subarray(0, 4 + rest.readUInt32BE());
      rest = rest.subarray(record.length);
      const verdict = judge(record.subarray(4), ranges);
      if (verdict === 'pass') onward.push(record);
      if (verdict === 'refuse') back.push(withLength(refusal(record.subarray(4))));
    }
    send(passed, onward);
    send(refusals, back);
  });
}

function withLength(frame: Buffer): Buffer {
  const record = Buffer.concat([Buffer.alloc(4), frame]);
  record.writeUInt32BE(frame.length);
  return record;
}

function send(wire: Writable, records: Buffer[]): void {
  if (records.length > 0 && wire.writableLength < BACKLOG_BYTES) wire.write(Buffer.concat(records));
}
