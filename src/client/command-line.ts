import { TenderError } from '../host/errors.ts';
import { shellWords } from '../host/shell.ts';

/** The line travels in one ssh packet, and no server need take a larger one. */
const MAX_LINE_BYTES = 32 * 1024;

function checkVariableName(name: string): string {
  if (/^[a-z_]\w*$/i.test(name)) return name;
  throw new TenderError('Invalid', `"${name}" cannot be the name of an environment variable`, {
    next: 'Use letters, digits and "_", and do not begin with a digit.',
  });
}

/** The line for the guest's shell. An empty list of arguments means a login shell. */
export function commandLine(
  command: string | readonly string[],
  { cwd, env = {} }: { cwd?: string; env?: Record<string, string> },
): string {
  const setup = Object.entries(env).map(
    ([name, value]) => `export ${checkVariableName(name)}=${shellWords(value)}`,
  );
  if (cwd !== undefined) setup.push(`cd -- ${shellWords(cwd)} || exit 125`);
  if (typeof command === 'string') setup.push(command);
  else setup.push(command.length > 0 ? shellWords(...command) : 'exec "${SHELL:-sh}" -l');
  const line = setup.join('\n');
  if (Buffer.byteLength(line) <= MAX_LINE_BYTES) return line;
  throw new TenderError('Invalid', 'the command and its variables are over the limit of 32 KiB', {
    next: 'Pass the long part on stdin, or in a file.',
  });
}
