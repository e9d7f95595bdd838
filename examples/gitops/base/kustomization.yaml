# What every environment shares. The Secret bookings-db is not in Git: have your secret store create it,
# with the label toolbox-operator.dev/credentials=source.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - toolbox.yaml
  - source.yaml
  - tools.yaml
