# No `paths:` here: a pipeline that does not start reports no result.
# GitHub's merge queue arrives as a push to `gh-readonly-queue/…`.
trigger:
  branches:
    include: [main, "gh-readonly-queue/*"PUSHES]
#tag   tags:
#tag     include: ["*"]
pr: ["*"]
#schedule schedules:
#schedule   - cron: "0 3 * * *"
#schedule     branches:
#schedule       include: [main]
#schedule     always: "true"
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
#PART
  - job: JOB_NAME
    dependsOn: plan
    condition: and(succeeded(), CONDITION)
    steps:
      - task: RunPhase@1
        inputs:
          run: pytest
#PART
  - job: JOB_NAME
    dependsOn: plan
    condition: and(succeeded(), CONDITION)
    strategy:
      parallel: SHARD_COUNT
    steps:
      - task: RunPhase@1
        inputs:
          each: tests/**/test_*.py
          shard: $(System.JobPositionInPhase)/SHARD_COUNT
          record: shard-$(System.JobPositionInPhase).json
          run: pytest {}
      # Unlike a pipeline artifact, a build artifact takes files from several jobs and attempts.
      - task: PublishBuildArtifacts@1
        condition: succeededOrFailed()
        inputs:
          PathtoPublish: shard-$(System.JobPositionInPhase).json
          ArtifactName: JOB_NAME_shards
  # This job proves that the shards together ran every test.
  - job: MERGE_NAME
    dependsOn: [plan, JOB_NAME]
    condition: and(not(canceled()), CONDITION)
    steps:
      - checkout: none
      - download: current
        artifact: JOB_NAME_shards
      - task: RunPhase@1
        inputs:
          merge: $(Pipeline.Workspace)/JOB_NAME_shards/shard-*.json
#PART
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
