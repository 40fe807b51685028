// tender sandbox examples/sandbox.ts
const primes: number[] = [];
for (let n = 2; primes.length < 10; n++) if (primes.every((prime) => n % prime !== 0)) primes.push(n);
console.log(`the first ten primes add up to ${primes.reduce((sum, prime) => sum + prime)}`);
