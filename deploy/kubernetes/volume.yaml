apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: mtl-data
spec:
  accessModes: [ReadWriteMany]  # the job and every worker write here
  resources:
    requests:
      storage: 100Gi
