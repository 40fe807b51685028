import { Argument } from 'commander';
import type { Api } from '../../client/api.ts';
import { packageVersion } from '../../host/package.ts';
import { SYSTEM_NAMESPACE } from '../../kinds/store-choice.ts';
import { action, command } from '../command.ts';
import { badInput } from '../failure.ts';
import { type Format, formatOption, printData } from '../output.ts';

const PARTS = ['crds', 'rbac', 'deployment'] as const;
type Part = (typeof PARTS)[number];

export const manifests = command(
  'manifests',
  'Print what a Kubernetes API server needs to hold the objects',
  {
    'Prepare a cluster for: tender up --kubeconfig FILE': 'tender manifests crds rbac | kubectl apply -f -',
    'Run the daemon in the cluster too':
      'tender manifests --image registry.example/tender | kubectl apply -f -',
  },
)
  .addArgument(new Argument('[parts...]', 'print only these').choices(PARTS))
  .option('--image <image>', "the Deployment's image, which you build (default: tender:VERSION)")
  .addOption(formatOption())
  .addHelpText(
    'after',
    `\nHere -n names the namespace of the account, Leases and Deployment (default: ${SYSTEM_NAMESPACE}).`,
  )
  .action(function (parts: Part[]) {
    return action(show).call(this, parts, this.optsWithGlobals());
  });

async function show(_: Api, parts: Part[], options: { namespace?: string; image?: string; output?: Format }) {
  const { namespace = SYSTEM_NAMESPACE, image = `tender:${packageVersion()}`, output } = options;
  if (!/^[!-~]+$/.test(image)) throw badInput(`"${image}" cannot be the name of an image`);
  const installation = await import('../installation.ts');
  const items = PARTS.filter((part) => parts.length === 0 || parts.includes(part)).flatMap((part) =>
    installation[part](namespace, image),
  );
  if (output === 'json') return printData({ apiVersion: 'v1', kind: 'List', items }, output);
  const { stringify } = await import('yaml');
  // Kubernetes reads YAML 1.1, where a bare "on" or "no" is a boolean.
  const style = { version: '1.1', aliasDuplicateObjects: false } as const;
  process.stdout.write(items.map((item) => stringify(item, style)).join('---\n'));
}
