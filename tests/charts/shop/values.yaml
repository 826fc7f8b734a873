tag: 1
replicas: 1
greeting: hello
# It is set in a ConfigMap, a Secret, a variable and an object of its own.
extra: ""
# The script of a Job that runs before each install and upgrade.
migration: ""
migrationAnnotations: {}
hooks: true
cache:
  enabled: true
