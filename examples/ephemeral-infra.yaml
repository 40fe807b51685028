# A machine for half an hour, after which it is released and this object deletes itself.
# tender apply -f examples/ephemeral-infra.yaml --wait
apiVersion: socialweb.computer/v1alpha1
kind: EphemeralInfra
metadata:
  name: review
spec:
  ttlSeconds: 1800
  endWhen: Deadline
  contracts:
    - name: preview
      state: Requested
