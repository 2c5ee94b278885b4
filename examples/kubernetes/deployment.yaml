# Three workers of one cluster (docs/cluster.md). Build the image from the Dockerfile, name it below, and then:
#   kubectl create secret generic tailrace --from-file=token --from-file=kafka --from-file=shop --from-file=reports
#   kubectl apply -f .
# `token` is the admin's, and the other files hold passwords. These manifests are checked against Kubernetes's
# schemas and their command line is run, but no Kubernetes has run them.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: tailrace
  labels: {app.kubernetes.io/name: tailrace}
spec:
  replicas: 3
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels: {app.kubernetes.io/name: tailrace}
  template:
    metadata:
      labels: {app.kubernetes.io/name: tailrace}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      # A worker that is told to stop hands its work over first.
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: tailrace}
      containers:
        - name: tailrace
          image: registry.example.com/tailrace:latest
          args:
            - run
            - /etc/tailrace
            - --cluster=kafka://tailrace:${file:/run/secrets/tailrace/kafka}@kafka.example.com:9093?sasl.mechanism=SCRAM-SHA-512
            - --worker=$(POD_NAME)
            - --data=/data
            - --listen=0.0.0.0:8083
            - --token-file=/run/secrets/tailrace/token
            - --log-format=json
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
          ports:
            - {name: http, containerPort: 8083}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 500m, memory: 1Gi}
            limits: {memory: 4Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
            - {name: pipelines, mountPath: /etc/tailrace, readOnly: true}
            - {name: secrets, mountPath: /run/secrets/tailrace, readOnly: true}
      volumes:
        # Only a cache: row stores and the state of views are rebuilt if it is lost.
        - name: data
          emptyDir: {}
        - name: tmp
          emptyDir: {}
        - name: pipelines
          configMap: {name: tailrace}
        - name: secrets
          secret:
            secretName: tailrace
            defaultMode: 288 # 0440
