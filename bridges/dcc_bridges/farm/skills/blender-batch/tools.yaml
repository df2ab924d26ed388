tools:
  - name: open_file
    description: Open a .blend file whole, without running its scripts. Refuses if an earlier file has left a mark.
    affinity: main
    annotations: {read_only_hint: false, destructive_hint: true, idempotent_hint: true, open_world_hint: false}
    input_schema:
      type: object
      additionalProperties: false
      required: [path, to_save]
      properties:
        path: {type: string, description: The absolute path of a .blend file.}
        to_save: {type: boolean, description: Refuse a file that this Blender is too old to save whole.}
        ignore_drivers: {type: boolean, default: false, description: Accept a file with drivers that need Python.}

  - name: write_draft
    description: Write the open file under another name, exactly as it should be under its own.
    affinity: main
    annotations: {read_only_hint: false, destructive_hint: false, idempotent_hint: true, open_world_hint: false}
    input_schema:
      type: object
      additionalProperties: false
      required: [path, draft]
      properties:
        path: {type: string, description: The file that must be open.}
        draft: {type: string, description: Where to write it.}
