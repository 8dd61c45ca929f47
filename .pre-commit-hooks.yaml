- id: blueprint-check
  name: blueprint check
  description: Checks the spec that `args` names.
  language: python
  entry: blueprint check
  args: [stacks/main]
  files: \.(ya?ml|j2)$
  pass_filenames: false
- id: blueprint-lint
  name: blueprint lint
  description: Says whether the changed manifests will run on the spec that `args` names.
  language: python
  entry: blueprint lint
  files: \.ya?ml$
  require_serial: true
