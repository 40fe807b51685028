import { rent } from 'tender-compute';

const machine = await rent({ cpus: 1, mem: '512M' });
try {
  await machine.upload('package.json', '/tmp/');
  const { stdout, exitCode } = await machine.exec(['sh', '-c', 'uname -a; wc -c /tmp/package.json']);
  console.log(stdout, exitCode);
} finally {
  await machine.release();
}
