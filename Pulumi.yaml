name: blueprint
description: A shared GPU cluster from one spec. A stack deploys stacks/<its name>, or its `spec` setting.
runtime:
  name: python
  options:
    virtualenv: .venv
stackConfigDir: stacks
