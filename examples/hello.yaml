# For a cluster's own API, with kubectl. See cluster.sh.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: hello
spec:
  replicas: 1
  selector:
    matchLabels: { app: hello }
  template:
    metadata:
      labels: { app: hello }
    spec:
      terminationGracePeriodSeconds: 0
      containers:
        - name: hello
          image: docker.io/library/busybox:1.36.1
          imagePullPolicy: Never
          command: [sh, -c, 'echo hello from a rented node; sleep 3600']
          resources:
            requests: { cpu: 100m, memory: 32Mi }
