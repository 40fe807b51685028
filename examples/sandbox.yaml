# tender apply -f examples/sandbox.yaml --wait
# tender why contract/einfra-sums-squares
apiVersion: socialweb.computer/v1alpha1
kind: EphemeralInfra
metadata:
  name: sums
spec:
  contracts:
    - name: squares
      state: Requested
      computeKind: deno
      userData: |
        const squares = [1, 2, 3].map((n: number) => n * n);
        console.log(`the squares add up to ${squares.reduce((sum, n) => sum + n)}`);
