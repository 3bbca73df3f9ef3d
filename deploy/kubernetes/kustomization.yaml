apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [volume.yaml, network-policy.yaml, cluster.yaml, cronjob.yaml]
images:
  - name: mtl
    newName: registry.example.com/mtl  # where you pushed the image of deploy/Dockerfile
    newTag: 0.2.0
