export interface CpioEntry {
  path: string;
  /** Permissions, or a whole `st_mode`, as for a link (0o120777), whose content is its target. */
  mode: number;
  /** A folder has none. */
  content?: Buffer | string;
}

const [TYPE, FILE, FOLDER] = [0o170000, 0o100000, 0o040000];

/** An archive in the "newc" format, owned by root. Linux unpacks several in a row, and wants folders listed first. */
export function cpio(entries: CpioEntry[]): Buffer {
  const records = entries.flatMap(({ path, mode, content }, index) => {
    const type = mode & TYPE || (content === undefined ? FOLDER : FILE);
    return record(path.replace(/^\/+/, ''), index + 1, type | mode, Buffer.from(content ?? ''));
  });
  return Buffer.concat([...records, ...record('TRAILER!!!', 0, 0, Buffer.alloc(0))]);
}

function record(path: string, inode: number, mode: number, content: Buffer): Buffer[] {
  // inode, mode, uid, gid, links, mtime, size, four device numbers, the name's size, checksum
  const fields = [inode, mode, 0, 0, 1, 0, content.length, 0, 0, 0, 0, Buffer.byteLength(path) + 1, 0];
  const head = Buffer.from(`070701${fields.map((n) => n.toString(16).padStart(8, '0')).join('')}${path}\0`);
  return [head, content].flatMap((part) => [part, Buffer.alloc(-part.length & 3)]);
}
