# Four nodes with a quarter of Fashion-MNIST each. Needs Kubernetes 1.28, and the key:
#   kubectl create secret generic rumor-key --from-file=cluster.key
apiVersion: v1
kind: Service
metadata:
  name: rumor
spec:
  clusterIP: None
  # A pod must be able to look up the seed, and itself, before it is ready.
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: rumor}
  ports:
    - {name: gossip, port: 7600}
    - {name: http, port: 7680}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: rumor
spec:
  serviceName: rumor
  replicas: 4 # As in --shard and --wait-for.
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app.kubernetes.io/name: rumor}
  template:
    metadata:
      labels: {app.kubernetes.io/name: rumor}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 300
      securityContext:
        runAsNonRoot: true
        fsGroup: 7600
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: rumor
          image: rumor # Where you pushed the Containerfile's image.
          imagePullPolicy: IfNotPresent
          # A StatefulSet restarts whatever exits, so this idles after a finished or refused job.
          command: [rumor-once, run]
          args:
            # The first pod founds. The service's own name leads to any member.
            - --seed=rumor-0.rumor:7600,rumor:7600
            - --key-file=/etc/rumor-key/cluster.key
            - --data=fashion-mnist
            - --shard=$(POD_INDEX)/4
            - --wait-for=4
            - --epochs=10
            - --http=0.0.0.0:7680
          env:
            - name: POD_INDEX
              valueFrom:
                fieldRef:
                  fieldPath: metadata.labels['apps.kubernetes.io/pod-index']
          ports:
            - {name: gossip, containerPort: 7600}
            - {name: http, containerPort: 7680}
          # There is no liveness probe: /healthz ends with the job, which would then be restarted.
          readinessProbe:
            exec:
              command: [test, "!", -e, /tmp/rumor-refused]
          resources:
            requests: {cpu: "1", memory: 256Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: state, mountPath: /state}
            - {name: key, mountPath: /etc/rumor-key, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: key
          secret: {secretName: rumor-key, defaultMode: 288} # 0440
        - name: tmp
          emptyDir: {}
  volumeClaimTemplates:
    - metadata:
        name: state
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 1Gi}
