{{- if .Capabilities.APIVersions.Has "GROUP/v1/Widget" }}
apiVersion: GROUP/v1
kind: Widget
metadata:
  name: first
spec:
  colour: red
{{- end }}
