# Everything that `history --revision` describes. It has no replicas, so none of it need exist.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: rich
  annotations: {kubernetes.io/change-cause: hello there}
spec:
  replicas: 0
  selector:
    matchLabels: {app: rich}
  template:
    metadata:
      labels: {app: rich, b: c}
      annotations: {a: b, multi: 'x

          y

          ', long: aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa}
    spec:
      serviceAccountName: sa
      priorityClassName: high
      nodeSelector: {a: b, c: d}
      tolerations:
      - {key: k, operator: Exists, effect: NoExecute, tolerationSeconds: 5}
      - {key: a, value: b, effect: NoSchedule}
      - {operator: Exists}
      topologySpreadConstraints:
      - maxSkew: 1
        topologyKey: zone
        whenUnsatisfiable: DoNotSchedule
        labelSelector:
          matchLabels: {app: rich}
      - {maxSkew: 2, topologyKey: host, whenUnsatisfiable: ScheduleAnyway}
      initContainers:
      - name: init
        image: i
        command: [sh, -c, 'a

            b']
        args: [x]
        restartPolicy: Always
      containers:
      - name: app
        image: registry.test/app:1
        securityContext:
          seccompProfile: {type: Localhost, localhostProfile: p}
        ports:
        - {containerPort: 80, name: http}
        - {containerPort: 53, protocol: UDP, hostPort: 53}
        resources:
          limits: {memory: 1Gi, cpu: 500m}
          requests: {cpu: 100m}
        livenessProbe:
          httpGet: {path: /h, port: http}
        readinessProbe:
          exec:
            command: [a, b]
          initialDelaySeconds: 3
        startupProbe:
          tcpSocket: {port: 80}
        envFrom:
        - configMapRef: {name: cm}
          prefix: P_
        - secretRef: {name: s, optional: true}
        env:
        - {name: A, value: b}
        - {name: E}
        - {name: M, value: 'a

            b'}
        - name: F
          valueFrom:
            fieldRef: {fieldPath: metadata.name}
        - name: R
          valueFrom:
            resourceFieldRef: {resource: limits.memory, divisor: 1Mi}
        - name: R2
          valueFrom:
            resourceFieldRef: {resource: limits.ephemeral-storage}
        - name: S
          valueFrom:
            secretKeyRef: {name: s, key: k}
        - name: C
          valueFrom:
            configMapKeyRef: {name: cm, key: k, optional: true}
        volumeMounts:
        - {name: e, mountPath: /z, readOnly: true, subPath: x}
        - {name: c, mountPath: /a}
        volumeDevices:
        - {name: p, devicePath: /dev/x}
      - name: two
        image: x
        ports:
        - {containerPort: 81}
        livenessProbe:
          grpc: {port: 9, service: s}
        resources: {}
        envFrom:
        - secretRef: {name: s}
      volumes:
      - name: e
        emptyDir: {}
      - name: e2
        emptyDir: {medium: Memory, sizeLimit: 1Gi}
      - name: c
        configMap: {name: cm}
      - name: s
        secret: {secretName: s, optional: true}
      - name: p
        persistentVolumeClaim: {claimName: cl}
      - name: h
        hostPath: {path: /x}
      - name: n1
        nfs: {server: s, path: /x}
      - name: d
        downwardAPI:
          items:
          - path: a
            fieldRef: {fieldPath: metadata.labels}
          - path: b
            resourceFieldRef: {containerName: app, resource: limits.cpu}
      - name: pr
        projected:
          sources:
          - secret: {name: s}
          - configMap: {name: c, optional: true}
          - downwardAPI:
              items:
              - path: a
                fieldRef: {fieldPath: metadata.labels}
          - serviceAccountToken: {path: t}
      - name: cs
        csi:
          driver: d.io
          readOnly: true
          volumeAttributes: {a: b, c: d}
      - name: cs2
        csi: {driver: d.io}
      - name: ep
        ephemeral:
          volumeClaimTemplate:
            spec:
              accessModes: [ReadWriteOnce]
              storageClassName: x
              resources:
                requests: {storage: 1Gi}
