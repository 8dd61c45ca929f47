import blueprint

blueprint.deploy()
