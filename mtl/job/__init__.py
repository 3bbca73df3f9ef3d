"""The run: plan, build, check, publish. And the upkeep of its versions."""
