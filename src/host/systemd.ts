export interface Unit {
  /** The words that run `tender`. */
  tender: string[];
  /** What follows `up --foreground`. */
  flags: string[];
  env: Record<string, string>;
  /** Whom a unit of the system runs as. Without one it is a user's own unit. */
  user?: string;
}

/** A service that runs the daemon, and that guests outlive. */
export function unitText({ tender, flags, env, user }: Unit): string {
  const [program = '', ...words] = tender;
  // Variables are expanded in the arguments of a command, and nowhere else.
  const line = (...args: string[]) =>
    [program, ...[...words, ...args].map((word) => word.replaceAll('$', '$$$$'))].map(quoted).join(' ');
  return [
    '[Unit]',
    'Description=Tender, which rents and sells machines',
    ...(user ? ['Wants=network-online.target', 'After=network-online.target'] : []),
    '# The address of a VPN may come long after the boot.',
    'StartLimitIntervalSec=0',
    '',
    '[Service]',
    ...(user ? [`User=${quoted(user)}`] : []),
    ...Object.entries(env).map(([name, value]) => `Environment=${quoted(`${name}=${value}`)}`),
    '# Takes over from a daemon that a command has started. No machine ends.',
    `ExecStartPre=-${line('down', '--keep')}`,
    `ExecStart=${line('up', '--foreground', ...flags)}`,
    'Restart=on-failure',
    'RestartSec=5',
    '# A wrong setting is not mended by trying again.',
    'RestartPreventExitStatus=2',
    '# Guests outlive the daemon, and the next one adopts them.',
    'KillMode=process',
    'OOMPolicy=continue',
    "# Guests' limits are cgroups below this unit's. The second line needs systemd 254.",
    'Delegate=yes',
    'DelegateSubgroup=tender-daemon',
    'TasksMax=infinity',
    '',
    '[Install]',
    `WantedBy=${user ? 'multi-user' : 'default'}.target`,
    '',
  ].join('\n');
}

function quoted(word: string): string {
  if (/^[\w./,=:@-]+$/.test(word)) return word;
  const escaped = word
    .replace(/["\\]/g, '\\$&')
    .replace(/\p{Cc}/gu, (control) => `\\u${control.charCodeAt(0).toString(16).padStart(4, '0')}`);
  return `"${escaped.replaceAll('%', '%%')}"`;
}
