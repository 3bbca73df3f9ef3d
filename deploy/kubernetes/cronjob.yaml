# kubectl create configmap mtl-config --from-file=configs/scheduled.toml
apiVersion: batch/v1
kind: CronJob
metadata:
  name: mtl
spec:
  schedule: "0 3 * * *"
  timeZone: Etc/UTC
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      activeDeadlineSeconds: 21600
      backoffLimit: 3  # a retry resumes where the last try stopped
      podFailurePolicy:
        rules:
          - action: FailJob  # bad input would fail again
            onExitCodes: {containerName: job, operator: In, values: [2]}
      template:
        metadata:
          labels:
            app.kubernetes.io/name: mtl-job
        spec:
          restartPolicy: Never
          automountServiceAccountToken: false
          securityContext: {runAsNonRoot: true, fsGroup: 10001, fsGroupChangePolicy: OnRootMismatch}
          containers:
            - name: job
              image: mtl:local
              args: [mtl, run, /etc/mtl/scheduled.toml, --scheduler, "tcp://mtl-scheduler:8786", --json]
              resources:
                requests: {cpu: "1", memory: 2Gi}
              volumeMounts:
                - {name: data, mountPath: /srv/mtl}
                - {name: config, mountPath: /etc/mtl, readOnly: true}
          volumes:
            - name: data
              persistentVolumeClaim: {claimName: mtl-data}
            - name: config
              configMap: {name: mtl-config}
