apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: tailrace
  labels: {app.kubernetes.io/name: tailrace}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: tailrace}
