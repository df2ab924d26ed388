"""Reads and checks a workflow's YAML. The daemon runs it."""

from dcc_mcp_core._install import full_install

with full_install("WorkflowSpec"):
    from dcc_nodes.workflow.spec import BackoffKind as BackoffKind
    from dcc_nodes.workflow.spec import RetryPolicy as RetryPolicy
    from dcc_nodes.workflow.spec import StepPolicy as StepPolicy
    from dcc_nodes.workflow.spec import WorkflowSpec as WorkflowSpec
