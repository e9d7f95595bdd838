apiVersion: v1
kind: Config
current-context: toolbox-operator
contexts:
  - name: toolbox-operator
    context: {cluster: toolbox-operator, user: developer}
clusters:
  - name: toolbox-operator
    cluster:
      server: https://127.0.0.1:${PORT}
      certificate-authority-data: ${CA}
users:
  - name: developer
    user:
      token: "${TOKEN}"
