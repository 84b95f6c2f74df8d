apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: fogsieve
labels:
  - pairs: {app.kubernetes.io/name: fogsieve, app.kubernetes.io/component: server}
    includeSelectors: true
resources:
  - deployment.yaml
  - services.yaml
images:
  - {name: fogsieve-full, newName: registry.example.com/fogsieve-full, newTag: 0.3.0}
