import { existsSync, openSync, read, readdirSync, readFileSync, write } from 'node:fs';
import { Duplex } from 'node:stream';
import { promisify } from 'node:util';
import { SERIAL_MARK, SERIAL_NONCE_LENGTH, SERIAL_PORT } from '../../vm-protocol.ts';

const PORTS = '/sys/class/virtio-ports';
/** The kernel's buffer. A read returns one at most, and the host's first bytes are always in a new one. */
const BUFFER_SIZE = 4096;

const [readFrom, writeTo] = [promisify(read), promisify(write)];

/** The port's device, if the machine has it. Its number varies. */
export function findSerialPort(): string | undefined {
  const isOurs = (name: string) =>
    existsSync(`${PORTS}/${name}/name`) &&
    readFileSync(`${PORTS}/${name}/name`, 'utf8').trim() === SERIAL_PORT;
  const name = existsSync(PORTS) ? readdirSync(PORTS).find(isOurs) : undefined;
  return name && `/dev/${name}`;
}

/** Hands `attach` a stream for each time that the host connects. Node cannot poll a device, so this uses its threads. */
export async function serveSerial(device: string, attach: (wire: Duplex) => void): Promise<never> {
  const port = openSync(device, 'r+');
  let sent = Promise.resolve();
  let wire: Duplex | undefined;

  /** One after another, so that nothing of an old connection comes after the mark of a new one. */
  const send = (bytes: Buffer) =>
    (sent = sent.then(async () => {
      for (let at = 0; at < bytes.length;) at += (await writeTo(port, bytes, at)).bytesWritten;
    }));

  for (const buffer = Buffer.alloc(BUFFER_SIZE); ;) {
    const { bytesRead } = await readFrom(port, buffer, 0, BUFFER_SIZE, null);
    const chunk = Buffer.from(buffer.subarray(0, bytesRead));
    if (bytesRead === 0) {
      wire?.destroy();
      // With no host a read returns at once, whereas a write waits for one.
      await send(Buffer.from('\n'));
    } else if (isMark(chunk)) {
      wire?.destroy();
      void send(chunk);
      wire = new Duplex({
        read() {},
        writev: (writes, done) =>
          void send(Buffer.concat(writes.map((each) => each.chunk as Buffer))).then(() => done()),
      });
      attach(wire);
    } else if (wire && !wire.destroyed) wire.push(chunk);
  }
}

function isMark(chunk: Buffer): boolean {
  return (
    chunk.length === SERIAL_MARK.length + SERIAL_NONCE_LENGTH && chunk.toString().startsWith(SERIAL_MARK)
  );
}
