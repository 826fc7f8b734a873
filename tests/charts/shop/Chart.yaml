apiVersion: v2
name: shop
description: Uses each feature of Helm that a render with no cluster gets wrong.
version: 1.0.0
appVersion: "1"
dependencies:
  - name: cache
    version: 0.1.0
    condition: cache.enabled
