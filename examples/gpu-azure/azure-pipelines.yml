# No `paths:` here: a pipeline that does not start reports no result.
trigger: [main, "gh-readonly-queue/*"] # The second is GitHub's merge queue.
pr: [main]

stages:
  # A stage of its own, so that a change to the docs asks nobody for an approval.
  - stage: plan
    jobs:
      - job: plan
        steps:
          # A shallow checkout is deepened, which needs the credentials.
          - checkout: self
            persistCredentials: "true"
          - task: PinCheck@1
            inputs:
              audit: true
          - task: GateTier@1
            name: plan

  # Put an approval check on the pool. It holds this whole stage.
  - stage: gpu
    dependsOn: plan
    condition: and(succeeded(), eq(dependencies.plan.outputs['plan.plan.gpu'], 'true'))
    jobs:
      - job: gpu
        pool: gpus
        timeoutInMinutes: "180"
        steps:
          - task: GateTier@1
            inputs:
              command: require
              tier: gpu
          - task: RunPhase@1
            displayName: CPU tests
            inputs:
              phase: cpu
          - task: RunPhase@1
            displayName: CUDA tests
            inputs:
              phase: cuda
          - task: RunPhase@1
            displayName: Standalone tests
            inputs:
              phase: standalone
          - task: RunPhase@1
            displayName: Profiling
            inputs:
              phase: profiling

  # An approval that times out skips its stage, and the build would be green without this.
  - stage: verdict
    dependsOn: [plan, gpu]
    condition: always()
    jobs:
      - job: verdict
        variables:
          planned: $[ stageDependencies.plan.plan.outputs['plan.plan'] ]
          results: $[ convertToJson(stageDependencies) ]
        steps:
          - checkout: none
          - task: GateTier@1
            inputs:
              command: verdict
              plan: $(planned)
              needs: $(results)
