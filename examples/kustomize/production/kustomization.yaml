# rollsure deploy -k production -n shop --release shop --prune
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../base]
images:
  - {name: registry.test/app, newTag: "2"}
configMapGenerator:
  - name: web
    behavior: merge
    literals: [LOG_LEVEL=info]
