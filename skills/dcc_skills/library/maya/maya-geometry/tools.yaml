tools:
  - name: import_file
    description: >-
      Import an FBX, OBJ, Alembic or Maya file into the scene, and list its top-level objects. Cannot be undone: delete
      them instead.
    search_aliases: [load model, bring in, import fbx, import obj, import abc]
    affinity: main
    timeout_hint_secs: 600
    annotations: {read_only_hint: false, destructive_hint: false, idempotent_hint: false, open_world_hint: false}
    input_schema:
      type: object
      additionalProperties: false
      required: [path]
      properties:
        path: {type: string, description: "An absolute path to a .fbx, .obj, .abc, .ma or .mb file."}
        run_script_nodes: {type: boolean, default: false, description: Run the file's own code. Only if it is trusted.}

  - name: export_fbx
    description: Export the scene or the selection to an FBX file.
    search_aliases: [save fbx, write fbx, export for unreal, export for unity]
    affinity: main
    timeout_hint_secs: 600
    annotations: {read_only_hint: false, destructive_hint: true, idempotent_hint: false, open_world_hint: false}
    input_schema:
      type: object
      additionalProperties: false
      required: [path]
      properties:
        path: {type: string, description: An absolute path that ends in .fbx.}
        selected_only: &selected_only
          type: boolean
          default: false
          description: Only the selection, rather than the whole scene.
        bake_animation: {type: boolean, default: false, description: Turn constraints and expressions into keys.}
        overwrite: &overwrite {type: boolean, default: false, description: Replace a file that exists.}

  - name: export_obj
    description: Export the meshes of the scene or the selection to an OBJ file.
    search_aliases: [save obj, write obj, wavefront]
    affinity: main
    timeout_hint_secs: 600
    annotations: {read_only_hint: false, destructive_hint: true, idempotent_hint: false, open_world_hint: false}
    input_schema:
      type: object
      additionalProperties: false
      required: [path]
      properties:
        path: {type: string, description: An absolute path that ends in .obj.}
        selected_only: *selected_only
        materials: {type: boolean, default: true, description: Also write a .mtl file beside it.}
        overwrite: *overwrite
