tools:
  - name: workflows_run
    description: Start a durable workflow from a YAML spec, or a skill's workflow by name.
    served_by: workflow
    annotations: &acts {read_only_hint: false, destructive_hint: true}
    input_schema:
      type: object
      additionalProperties: false
      properties:
        spec: {type: [string, object], description: "Describe the skill `workflow` for its format."}
        skill: &text {type: string}
        name: *text
        inputs: {type: object}
        parent_job_id: *text
        wait_secs: &wait {type: number, minimum: 0, maximum: 45, description: Wait this long for it to end.}

  - name: workflows_get_status
    description: Report a workflow's status, outputs and pending approvals.
    served_by: workflow
    annotations: &reads {read_only_hint: true, idempotent_hint: true}
    input_schema:
      type: object
      additionalProperties: false
      required: [workflow_id]
      properties: {workflow_id: *text, wait_secs: *wait, include_outputs: {type: boolean, default: true}}

  - name: workflows_cancel
    description: Cancel a workflow.
    served_by: workflow
    annotations: {read_only_hint: false, idempotent_hint: true}
    input_schema: {type: object, additionalProperties: false, required: [workflow_id], properties: {workflow_id: *text}}

  - name: workflows_lookup
    description: Look up the workflows that skills bring.
    served_by: workflow
    annotations: *reads
    input_schema: {type: object, additionalProperties: false, properties: {skill: *text, name: *text, query: *text}}

  - name: workflows_resume
    description: Resume a failed, cancelled or interrupted workflow.
    served_by: workflow
    annotations: *acts
    input_schema:
      type: object
      additionalProperties: false
      required: [workflow_id]
      properties:
        workflow_id: *text
        force_steps: {type: array, items: *text, description: Steps to repeat though they finished or may have.}
        inputs: {type: object, description: "The secret inputs, which are not kept once a run has stopped."}
        spec: {type: [string, object], description: "The same spec again, if it holds a secret."}
        expected_spec_hash: *text
        strict: {type: boolean}
        wait_secs: *wait

  - name: run_chain
    description: Chain several tools, with each one's context as the next one's {placeholders}.
    served_by: workflow
    timeout_hint_secs: 1800
    annotations: *acts
    input_schema:
      type: object
      additionalProperties: false
      required: [steps]
      properties:
        context: {type: object}
        steps:
          type: array
          minItems: 1
          maxItems: 100
          items:
            type: object
            additionalProperties: false
            required: [action]
            properties: {action: *text, params: {type: object}, label: *text, stop_on_failure: {type: boolean}}
