# Needs KubeRay 1.5 or later, and the Secret "outsole". See docs/runbook.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - cluster.yaml
  - network-policy.yaml
  - settings.yaml
images:
  - name: outsole
    newName: registry.example.com/outsole
    newTag: 0.1.0
