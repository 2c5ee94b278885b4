# Any worker answers the APIs and the console for the whole cluster.
apiVersion: v1
kind: Service
metadata:
  name: tailrace
  labels: {app.kubernetes.io/name: tailrace}
spec:
  selector: {app.kubernetes.io/name: tailrace}
  ports:
    - {name: http, port: 8083, targetPort: http}
