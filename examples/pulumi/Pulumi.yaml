name: web
description: Pulumi applies; rollsure decides whether it works.
runtime: python
