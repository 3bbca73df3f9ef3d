# Needs the dask-kubernetes operator, which names the scheduler's service mtl-scheduler.
apiVersion: kubernetes.dask.org/v1
kind: DaskCluster
metadata:
  name: mtl
spec:
  scheduler:
    spec:
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true}
      containers:
        - name: scheduler
          image: mtl:local
          args: [dask, scheduler, --host, 0.0.0.0, --port, "8786", --no-dashboard, --dashboard-address, "0.0.0.0:8787"]
          ports:
            - {name: tcp-comm, containerPort: 8786, protocol: TCP}
            - {name: http-dashboard, containerPort: 8787, protocol: TCP}
          readinessProbe:
            httpGet: {port: http-dashboard, path: /health}
          resources:
            requests: {cpu: 500m, memory: 1Gi}
    service:
      type: ClusterIP
      selector:
        dask.org/cluster-name: mtl
        dask.org/component: scheduler
      ports:
        - {name: tcp-comm, port: 8786, targetPort: tcp-comm, protocol: TCP}
        - {name: http-dashboard, port: 8787, targetPort: http-dashboard, protocol: TCP}
  worker:
    replicas: 2
    spec:
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, fsGroup: 10001, fsGroupChangePolicy: OnRootMismatch}
      containers:
        - name: worker
          image: mtl:local
          # The operator sets DASK_WORKER_NAME and DASK_SCHEDULER_ADDRESS.
          args:
            [dask, worker, --name, $(DASK_WORKER_NAME), --nthreads, "2", --memory-limit, 4GiB,
             --no-dashboard, --dashboard-address, "127.0.0.1:0"]
          resources:
            requests: {cpu: "2", memory: 4Gi}
            limits: {memory: 4Gi}
          volumeMounts:
            - {name: data, mountPath: /srv/mtl}
      volumes:
        - name: data
          persistentVolumeClaim: {claimName: mtl-data}
