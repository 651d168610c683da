"""What the YAML files of a project can say."""
