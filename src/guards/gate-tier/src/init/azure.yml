# No `paths:` here: a pipeline that does not start reports no result.
trigger: [main]
pr: [main]
parameters:
  - name: tiers
    displayName: The tiers of a manual run, separated by commas
    default: all
jobs:
  - job: plan
    steps:
      # A shallow checkout is deepened, which needs the credentials.
      - checkout: self
        persistCredentials: "true"
      - task: GateTier@1
        name: plan
        inputs:
          tiers: ${{ parameters.tiers }}
#JOB
  - job: JOB_NAME
    dependsOn: plan
    condition: CONDITION
    steps:
      - task: RunPhase@1
        inputs:
          run: pytest
#JOB
  - job: verdict
    # A manual run of some tiers gets another name, so that it cannot satisfy the required check.
    displayName: ${{ iif(eq(parameters.tiers, 'all'), 'verdict', 'partial verdict') }}
    dependsOn: [plan, ALL_JOBS]
    condition: always()
    variables:
      planned: $[ dependencies.plan.outputs['plan.plan'] ]
      results: $[ convertToJson(dependencies) ]
    steps:
      - checkout: none
      - task: GateTier@1
        inputs:
          command: verdict
          plan: $(planned)
          needs: $(results)
