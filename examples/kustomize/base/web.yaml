apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      terminationGracePeriodSeconds: 10
      containers:
        - name: web
          image: registry.test/app:1
          envFrom:
            - configMapRef: {name: web}
          readinessProbe:
            httpGet: {path: /, port: 8080}
            periodSeconds: 1
