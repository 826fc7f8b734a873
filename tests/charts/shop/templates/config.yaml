apiVersion: v1
kind: ConfigMap
metadata:
  name: settings
data:
  GREETING: {{ .Values.greeting | quote }}
{{- with .Values.extra }}
  EXTRA: {{ quote . }}
{{- end }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: release
data:
  isUpgrade: {{ .Release.IsUpgrade | quote }}
  revision: {{ .Release.Revision | quote }}
  kubernetes: {{ .Capabilities.KubeVersion.Version | quote }}
{{- with .Values.extra }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: extra
{{- end }}
