const CLUSTER = 'com.publicdomainrelay.temp.cluster';
const K8S = 'computer.socialweb.k8s';
const GATEWAY = 'computer.socialweb.gateway';

export const METHODS = {
  kubectlApplyServerSide: `${K8S}.kubectlApplyServerSide`,
  getJob: `${K8S}.getJob`,
  createCluster: `${CLUSTER}.createCluster`,
  controlPlaneUp: `${CLUSTER}.controlPlaneUp`,
  controlPlaneDown: `${CLUSTER}.controlPlaneDown`,
  deleteCluster: `${CLUSTER}.deleteCluster`,
  listClusters: `${CLUSTER}.listClusters`,
  setPublishInfra: `${CLUSTER}.setPublishInfra`,
  getKubeconfig: `${CLUSTER}.getKubeconfig`,
  listKubeconfigs: `${CLUSTER}.listKubeconfigs`,
  revokeKubeconfig: `${CLUSTER}.revokeKubeconfig`,
  revokeIdentity: `${CLUSTER}.revokeIdentity`,
  subscribeClusters: `${CLUSTER}.subscribeClusters`,
  addAddress: `${GATEWAY}.addAddress`,
  listAddresses: `${GATEWAY}.listAddresses`,
  removeAddress: `${GATEWAY}.removeAddress`,
} as const;
