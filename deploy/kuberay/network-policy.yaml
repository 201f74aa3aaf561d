# Only the cluster's own pods reach Ray. The metrics have a token of their own.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: outsole
spec:
  podSelector:
    matchLabels: {ray.io/cluster: outsole}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {ray.io/cluster: outsole}
    - ports:
        - port: 9464
