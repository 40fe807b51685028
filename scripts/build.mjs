// Bundles each program. Node starts a bundle several times faster than a tree of modules, and
// users install no dependency's install script.
import { build } from 'rolldown';

const common = { platform: 'node', external: ['libsql', 'cpu-features', /\.node$/] };

// Every guest loads ssh2, and needs only its server. The rest would bring in Node's HTTP and TLS, and WebAssembly.
const sshServerOnly = {
  name: 'ssh-server-only',
  load(id) {
    if (/ssh2.lib.(client|agent|http-agents|keygen)\.js$/.test(id)) return 'module.exports = {};';
    if (/ssh2.lib.protocol.SFTP\.js$/.test(id)) return 'exports.SFTP = class {};';
    if (/ssh2.lib.protocol.crypto.poly1305\.js$/.test(id)) {
      return 'module.exports = () => ({ _malloc() {}, cwrap() {} });';
    }
  },
};

// A guest sees this one file and nothing else of the package.
await build({
  ...common,
  input: 'src/machines/guest/main.ts',
  plugins: [sshServerOnly],
  output: { file: 'dist/guest.cjs', format: 'cjs', codeSplitting: false },
});
