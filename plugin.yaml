# Lets Helm run rollsure, as in `helm rollsure upgrade --install ...`. rollsure must be on the PATH.
name: rollsure
version: 0.1.0
usage: Install, upgrade, roll back or uninstall a release, and prove that it works
description: Runs Helm's command through rollsure, which awaits the release, names the cause of a failure, and puts back what was there.
command: rollsure helm
