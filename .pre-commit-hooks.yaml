- id: pin-check
  name: pin-check
  description: Find unpinned actions, images and templates
  language: script
  entry: scripts/install --run pin-check --empty-ok
  # Templates and scripts are read together with the pipelines that use them.
  pass_filenames: false
  files: '\.(ya?ml|sh|bash)$'
