import type { Finding } from '../driver.ts';
import { checkHost } from '../namespace/check.ts';

export async function checkSandboxes(): Promise<Finding[]> {
  return (await checkHost()).filter(({ name }) => name !== 'disk limit');
}
