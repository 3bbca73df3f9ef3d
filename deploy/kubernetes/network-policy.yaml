# Whoever reaches the scheduler or a worker can run code there: admit the cluster itself, the job and the operator.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: mtl
spec:
  podSelector:
    matchLabels: {dask.org/cluster-name: mtl}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {dask.org/cluster-name: mtl}
        - podSelector:
            matchLabels: {app.kubernetes.io/name: mtl-job}
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: dask-operator}
