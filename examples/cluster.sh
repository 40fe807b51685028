#!/bin/sh
# A pod, from a cluster with no nodes and back, with no image registry. In a clone: sh examples/cluster.sh
set -eu

examples=$(cd "$(dirname "$0")" && pwd)
node "$examples/../scripts/setup.mjs"
tender() { node "$examples/../dist/tender.cjs" "$@"; }
kubectl() { tender kubectl -- --kubeconfig "$work/kubeconfig" --cache-dir "$work/cache" "$@"; }
say() { printf '\n== %s\n' "$*"; }

work=$(mktemp -d)
cluster=example-$$
trap 'tender cluster delete "$cluster" || true; rm -rf "$work"' EXIT
trap 'exit 130' INT TERM

say 'Installing what is missing, and making a small image'
tender doctor --fix
sh "$examples/busybox-image.sh" "$work/busybox.tar"

say 'A cluster with no nodes'
tender cluster create "$cluster" --idle-hold 5s --preload "$work/busybox.tar"
tender cluster kubeconfig "$cluster" >"$work/kubeconfig"
kubectl get nodes

say 'A pod needs one, so a machine is rented'
kubectl apply -f "$examples/hello.yaml"
kubectl rollout status deployment/hello --timeout 15m
kubectl get nodes,pods -o wide
kubectl logs deployment/hello
tender why "cluster/$cluster"

say 'When the work is gone, so is the machine'
kubectl delete -f "$examples/hello.yaml"
kubectl wait --for delete nodes --all --timeout 1m
kubectl get nodes
