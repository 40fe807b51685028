# tender apply -f examples/infra.yaml --wait
# tender ssh shop/web -- cat /root/role
# tender delete -f examples/infra.yaml
apiVersion: socialweb.computer/v1alpha1
kind: Infra
metadata:
  name: shop
spec:
  contracts:
    - &machine
      name: web
      state: Requested
      restartPolicy: OnFailure
      mem: 512M
      tunnels:
        - { tag: http, port: 8080 }
      userData: |
        #!/bin/sh
        echo web > /root/role
    - <<: *machine
      name: worker
      userData: |
        #!/bin/sh
        echo worker > /root/role
    - <<: *machine
      name: spare
      state: Staged
