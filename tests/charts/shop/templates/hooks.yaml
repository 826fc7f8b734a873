{{- if .Values.hooks }}
{{- range $operation := list "install" "upgrade" "rollback" "delete" }}
{{- range $when := list "pre" "post" }}
{{- /* The weights and the names give different orders. */}}
{{- range list (list "a" 5 "") (list "c" -1 "before-hook-creation,hook-succeeded") (list "b" -1 "before-hook-creation,hook-failed") (list "d" 0 "hook-succeeded") }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $when }}-{{ $operation }}-{{ index . 0 }}
  labels: {hook: "true"}
  annotations:
    helm.sh/hook: {{ $when }}-{{ $operation }}
    helm.sh/hook-weight: {{ index . 1 | quote }}
    {{- with index . 2 }}
    helm.sh/hook-delete-policy: {{ . }}
    {{- end }}
data:
  revision: {{ $.Release.Revision | quote }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
{{- with .Values.migration }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: migrate
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
    {{- with $.Values.migrationAnnotations }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: migrate
          image: registry.test/app:1
          command: [sh, -c, {{ quote . }}]
{{- end }}
---
apiVersion: v1
kind: Pod
metadata:
  name: check
  annotations:
    helm.sh/hook: test
spec:
  restartPolicy: Never
  containers:
    - name: check
      image: registry.test/app:1
      command: [sh, -c, "true"]
