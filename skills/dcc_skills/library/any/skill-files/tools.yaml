tools:
  - name: skill_refs__list
    description: Name a skill's reference documents.
    served_by: skill_files
    annotations: &reads {read_only_hint: true, idempotent_hint: true, open_world_hint: false}
    input_schema: &of_skill
      type: object
      additionalProperties: false
      required: [skill]
      properties:
        skill: &name {type: string, maxLength: 200}

  - name: skill_refs__read
    description: Read one of a skill's reference documents.
    served_by: skill_files
    annotations: *reads
    input_schema:
      type: object
      additionalProperties: false
      required: [skill, path]
      properties:
        skill: *name
        path: {type: string, maxLength: 1000, description: Such as references/NAMING.md.}

  - name: recipes__list
    description: Name a skill's recipes.
    served_by: skill_files
    annotations: *reads
    input_schema: *of_skill

  - name: recipes__get
    description: Read one of a skill's recipes.
    served_by: skill_files
    annotations: *reads
    input_schema:
      type: object
      additionalProperties: false
      required: [skill, anchor]
      properties:
        skill: *name
        anchor: *name

  - name: dcc_admin__reload_skills
    description: Look for new and changed skills at once.
    served_by: skill_files
    annotations: *reads
    input_schema: {type: object, additionalProperties: false, properties: {}}
