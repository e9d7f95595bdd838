apiVersion: toolbox-operator.dev/v1alpha1
kind: Source
metadata:
  name: bookings
spec:
  type: postgres
  host: postgres
  database: bookings
  readOnly: true
  credentials:
    secretRef: {name: bookings-db}
