"""Sources of `type: table`: bronze mirrors tables that another tool loads into the warehouse. Start at steps.py."""
