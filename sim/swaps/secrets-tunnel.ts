// In place of src/requester/secrets-tunnel.ts: the model network says who is at a tunnel's other end.
export function secretsTunnel({ process }, _contracts, answer) {
  process.tunnel = answer;
  return { close() {} };
}
