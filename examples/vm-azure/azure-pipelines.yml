trigger: [main]
pr: none

variables:
  subscription: 00000000-0000-0000-0000-000000000000
  location: eastus
  group: e2e
  size: Standard_NC4as_T4_v3
  image: microsoft-dsvm:ubuntu-hpc:2204:latest
  login: ci
  vm: gpu-$(Build.BuildId)-$(System.JobAttempt)

jobs:
  # The agents are VMs in the same virtual network, so they reach the new VM by its name. Their
  # managed identity is Reader on the subscription, and Contributor on the group.
  - job: vm
    pool: e2e
    timeoutInMinutes: "120"
    steps:
      - script: az login --identity --output none
      - task: ReclaimGpuQuota@1
        name: create
        inputs:
          subscription: $(subscription)
          location: $(location)
          size: $(size)
          onlyGroup: $(group)
          delete: true
          run: >-
            az vm create --subscription "$SUBSCRIPTION" --resource-group "$GROUP" --name "$VM"
            --location "$LOCATION" --size "$SIZE" --image "$IMAGE" --admin-username "$LOGIN"
            --generate-ssh-keys --public-ip-address "" --nsg ""
            --os-disk-delete-option Delete --nic-delete-option Delete
      - task: WaitSsh@1
        displayName: Update
        inputs:
          hosts: $(login)@$(vm)
          check: cloud-init status --wait || [ $? = 2 ] # 2 is "done, with recoverable errors"
          run: ssh {} 'sudo apt-get update && sudo DEBIAN_FRONTEND=noninteractive apt-get -y full-upgrade python3-pytest'
      # If the new kernel has no GPU driver, this is the step that fails.
      - task: WaitSsh@1
        displayName: Reboot, and copy the project
        inputs:
          hosts: $(login)@$(vm)
          reboot: sudo reboot
          gpus: 1
          run: rsync --archive --exclude=.git ./ {}:project/
      - task: RunPhase@1
        name: tests
        inputs:
          timeout: 1h
          run: ssh -o BatchMode=yes "$TARGET" bash project/run-job.sh "$BUILD_BUILDID"
        env:
          TARGET: $(login)@$(vm)
      - task: InspectJobs@1
        name: inspect
        condition: and(failed(), eq(variables['create.state'], 'ok'))
        inputs:
          folder: $(login)@$(vm):project/jobs
          probe: true
          save: $(Build.ArtifactStagingDirectory)
      - publish: $(Build.ArtifactStagingDirectory)
        artifact: jobs-$(System.JobAttempt)
        condition: failed()
      # A VM that this misses is the first that a later run reclaims.
      - script: az vm delete --yes --subscription "$SUBSCRIPTION" --resource-group "$GROUP" --name "$VM"
        condition: always()
