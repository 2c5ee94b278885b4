# The pipelines. A worker that starts makes these the cluster's, so after an edit:
#   kubectl apply -f . && kubectl rollout restart deployment/tailrace
apiVersion: v1
kind: ConfigMap
metadata:
  name: tailrace
  labels: {app.kubernetes.io/name: tailrace}
data:
  tailrace.yaml: |
    sources:
      shop:
        url: postgres://cdc:${file:/run/secrets/tailrace/shop}@db.example.com/shop
    sinks:
      reports:
        from: shop
        url: postgres://app:${file:/run/secrets/tailrace/reports}@reports.example.com/reports
