import { expect, test } from 'vitest';
import { place } from './placement.ts';

const namespace = { name: 'namespace', driver: { sharesKernel: true, flavors: [] } };
const qemu = { name: 'qemu', driver: { sharesKernel: false, flavors: ['full'] } };
const placed = (user_data, ...candidates) =>
  place(
    { bidder: { spec: { sharedKernel: 'Trusted' } }, requester: 'did:plc:a', vm: { user_data } },
    candidates,
  );

test("another implementation's user data gets the full image or nothing", () => {
  const own = '#cloud-config\nruncmd:\n  - systemctl start iroh\n';
  const theirs = `${own}  - cp /run/ticket /run/guest-fqdn\n`;
  expect(placed(own, namespace, qemu)).toMatchObject({ backend: 'namespace' });
  expect(placed(theirs, namespace, qemu)).toEqual({ backend: 'qemu', flavor: 'full' });
  expect(placed(theirs, namespace)).toMatchObject({ message: 'sells no VMs with the full image' });
});
