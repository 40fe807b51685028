import { Argument } from 'commander';
import type { Api } from '../../client/api.ts';
import { exitCodeFor, STOP_SIGNALS } from '../../host/signals.ts';
import { formatDuration } from '../../kinds/quantity.ts';
import { IMAGE_NAMES, type ImageName } from '../../machines/images/names.ts';
import { action, command } from '../command.ts';
import { columns, type Format, formatOption, inMiB, note, print, printData } from '../output.ts';
import { during } from '../progress.ts';

const SHORT_DIGEST = 12;

export const image = command('image', 'Build and list the images that VMs boot from', {
  'Build the one for ordinary VMs': 'tender image build',
  'See what is cached': 'tender image list',
})
  .addCommand(
    command('build', 'Build images, or check the cached ones against their hashes', {
      'All of them': 'tender image build base node full',
      "With Debian's latest updates": 'tender image build --force',
    })
      .addArgument(new Argument('[name...]', 'the images').choices(IMAGE_NAMES).default(['base'], 'base'))
      .option('--force', 'build again, from the newest packages')
      .action(action(build)),
  )
  .addCommand(
    command('list', 'List the images in the cache', { 'With their paths': 'tender image list -o yaml' })
      .addOption(formatOption())
      .action(action(list)),
  );

async function build(_api: Api, names: ImageName[], { force = false }) {
  const { ensureImage } = await import('../../machines/images/ensure.ts');
  const stop = new AbortController();
  for (const signal of STOP_SIGNALS) process.once(signal, () => stop.abort(signal));
  const options = { force, verify: true, signal: stop.signal };
  for (const name of new Set(names)) {
    try {
      const { digest } = await during(`preparing image/${name}`, ({ step }) =>
        ensureImage(name, { ...options, onProgress: step }),
      );
      print(`image/${name} is ready: ${digest}`);
    } catch (error) {
      if (!stop.signal.aborted) throw error;
      note(`tender: interrupted; nothing is left of the unfinished ${name} image`);
      return exitCodeFor(stop.signal.reason as NodeJS.Signals);
    }
  }
  return 0;
}

async function list(_api: Api, { output }: { output?: Format }) {
  const items = (await import('../../machines/images/list.ts')).listImages();
  if (output) return printData({ items }, output);
  if (items.length === 0)
    return note('No image has been built yet. The first VM builds one, or run: tender image build');
  const ago = (time: string) => `${formatDuration(Date.now() - Date.parse(time))} ago`;
  const rows = items.map(({ name, digest, state, bytes, builtAt, usedAt }) => [
    name,
    digest.slice(0, SHORT_DIGEST),
    state,
    inMiB(bytes),
    ago(builtAt),
    ago(usedAt),
  ]);
  print(...columns([['NAME', 'DIGEST', 'STATE', 'SIZE', 'BUILT', 'USED'], ...rows]));
}
