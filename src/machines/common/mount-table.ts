export interface Mounted {
  /** The folder of the filesystem that is mounted. */
  root: string;
  point: string;
  type: string;
  options: string[];
}

export interface Mount {
  source: string;
  /** As the guest sees it. */
  target: string;
  type: string;
  options: string;
}

/** Parses /proc/self/mountinfo. */
export function parseMountinfo(text: string): Mounted[] {
  const unescape = (field = '') =>
    field.replace(/\\([0-7]{3})/g, (_, octal: string) => String.fromCharCode(parseInt(octal, 8)));
  return text
    .trim()
    .split('\n')
    .map((line) => {
      const fields = line.split(' ');
      const [type = '', , options = ''] = fields.slice(fields.indexOf('-') + 1);
      return { root: unescape(fields[3]), point: unescape(fields[4]), type, options: options.split(',') };
    });
}

/** An fstab that mounts everything under the folder `root`. */
export function formatFstab(mounts: Mount[], root: string): string {
  const escape = (field: string) =>
    field.replace(/[ \t\n\\]/g, (character) => `\\${character.charCodeAt(0).toString(8).padStart(3, '0')}`);
  return mounts
    .map(
      ({ source, target, type, options }) =>
        `${escape(source)} ${escape(root + target)} ${type} ${options}\n`,
    )
    .join('');
}
