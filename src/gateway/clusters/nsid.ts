const CLUSTER = 'com.publicdomainrelay.temp.cluster';
const K8S = 'computer.socialweb.k8s';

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
} as const;
