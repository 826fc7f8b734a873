# Add to .gitlab-ci.yml. Set KUBECONFIG as a CI/CD variable of type File.
deploy:
  image: python:3.12
  variables:
    # Anything that pip installs: git+URL@COMMIT, or the path of a wheel.
    ROLLSURE_SOURCE: git+URL_OF_THIS_REPOSITORY@COMMIT
    NAMESPACE: shop
    IMAGE: $CI_REGISTRY_IMAGE:$CI_COMMIT_SHA
  rules:
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
  environment: production
  resource_group: production
  interruptible: false
  # Longer than the wait, the soak and a rollback together.
  timeout: 15m
  before_script:
    - python3 -m pip install --quiet "$ROLLSURE_SOURCE"
  script:
    - >-
      rollsure deploy -f k8s/ -n "$NAMESPACE" --image "web=$IMAGE" --timeout 5m
      --junit deploy.xml --report deploy.html
  # 4 is "no verdict, try again". A failed release is never retried.
  retry:
    max: 2
    exit_codes: 4
  artifacts:
    when: always
    paths: [deploy.html]
    reports:
      junit: deploy.xml
