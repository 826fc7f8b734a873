apiVersion: apps/v1
kind: Deployment
metadata:
  name: bookstore
spec:
  replicas: 4
  minReadySeconds: 2
  strategy:
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  selector:
    matchLabels:
      app: bookstore
  template:
    metadata:
      labels:
        app: bookstore
    spec:
      terminationGracePeriodSeconds: 10
      containers:
        - name: web
          image: registry.test/app:4
          env:
            - name: VERSION
              value: 1.2.0
          ports:
            - name: http
              containerPort: 8080
          readinessProbe:
            httpGet:
              path: /
              port: http
            periodSeconds: 1
          lifecycle:
            preStop:
              exec:
                command: [sleep, "3"]
          resources:
            requests:
              cpu: 10m
              memory: 16Mi
---
apiVersion: v1
kind: Service
metadata:
  name: bookstore
spec:
  selector:
    app: bookstore
  ports:
    - port: 80
      targetPort: http
