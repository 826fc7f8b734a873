apiVersion: apps/v1
kind: Deployment
metadata:
  name: app
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels: {app: app}
  template:
    metadata:
      labels: {app: app}
    spec:
      terminationGracePeriodSeconds: 1
      containers:
        - name: app
          image: registry.test/app:{{ .Values.tag }}
          envFrom:
            - configMapRef: {name: settings}
          env:
            - name: PASSWORD
              valueFrom:
                secretKeyRef: {name: db, key: password}
            {{- with .Values.extra }}
            - {name: MORE, value: {{ quote . }}}
            {{- end }}
