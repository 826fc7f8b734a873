# Save as .github/workflows/deploy.yml. Replace OWNER and COMMIT with where you keep rollsure.
# The runner needs Helm 3.13 or later on its PATH.
name: deploy
on:
  push:
    branches: [main]
permissions:
  contents: read
concurrency: production

jobs:
  deploy:
    runs-on: ubuntu-24.04
    environment: production
    # Longer than the wait, the soak and a rollback together.
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v4

      - name: Write the kubeconfig
        env:
          CONTENT: ${{ secrets.KUBECONFIG }}
        run: |
          umask 077
          printf '%s\n' "$CONTENT" > "$RUNNER_TEMP/kubeconfig"
          echo "KUBECONFIG=$RUNNER_TEMP/kubeconfig" >> "$GITHUB_ENV"

      - id: rollsure
        uses: OWNER/rollsure@COMMIT
        with:
          chart: ./chart
          values: |
            values/common.yaml
            values/production.yaml
          set: image=registry.example/shop/web:${{ github.sha }}
          namespace: shop
          release: shop
          timeout: 5m
          args: --create-namespace

      - if: failure() && steps.rollsure.outputs.reports != ''
        uses: actions/upload-artifact@v4
        with:
          name: rollsure-${{ steps.rollsure.outputs.cause }}
          path: ${{ steps.rollsure.outputs.reports }}
