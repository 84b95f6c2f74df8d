apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: fogsieve
labels:
  - pairs: {app.kubernetes.io/name: fogsieve, app.kubernetes.io/component: node}
    includeSelectors: true
resources:
  - statefulset.yaml
images:
  - {name: fogsieve-fog, newName: registry.example.com/fogsieve-fog, newTag: 0.3.0}
