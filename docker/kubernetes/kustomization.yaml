# openssl rand -hex 32 | tr -d '\n' > docker/kubernetes/token
# kubectl apply --kustomize docker/kubernetes
resources:
  - descentd.yaml
secretGenerator:
  - name: descentd
    files:
      - token
images:
  # Add newName with your registry's copy.
  - name: descentd
    newTag: 0.2.0
