groups:
  - {name: core, description: Look at the scene., default_active: true}
  - {name: extended, description: "List and select objects, and begin, open or save a scene.", default_active: false}

tools:
  - name: get_scene_info
    description: >-
      Get an overview of the scene: its file, units, timeline and top-level objects.
    search_aliases: [what is in the scene, outliner, hierarchy, scene summary]
    affinity: main
    group: core
    annotations: {read_only_hint: true, destructive_hint: false, idempotent_hint: true, open_world_hint: false}
    input_schema:
      type: object
      additionalProperties: false
      properties:
        offset: &offset {type: integer, minimum: 0, default: 0, description: How many to skip.}
        limit: &limit {type: integer, minimum: 1, maximum: 1000, default: 50, description: How many to list.}

  - name: get_selection
    description: List the selected objects and components.
    search_aliases: [what is selected, current selection]
    affinity: main
    group: core
    annotations: {read_only_hint: true, destructive_hint: false, idempotent_hint: true, open_world_hint: false}
    input_schema:
      type: object
      additionalProperties: false
      properties:
        offset: *offset
        limit: *limit

  - name: get_session_info
    description: >-
      Get Maya's version, project, scene path, frame rate and object count, and whether there are unsaved changes.
    search_aliases: [maya version, fps, current file, units]
    affinity: main
    group: core
    annotations: {read_only_hint: true, destructive_hint: false, idempotent_hint: true, open_world_hint: false}
    input_schema:
      type: object
      additionalProperties: false
      properties: {}

  - name: list_objects
    description: List the nodes of a type, optionally by name.
    search_aliases: [find objects, find by name, list meshes, list cameras, list lights, ls]
    affinity: main
    group: extended
    annotations: {read_only_hint: true, destructive_hint: false, idempotent_hint: true, open_world_hint: false}
    input_schema:
      type: object
      additionalProperties: false
      properties:
        type: {type: string, default: transform, description: "A node type, such as mesh, camera, light or joint."}
        pattern: {type: string, maxLength: 256, default: "*", description: "Such as `chair*`, in any case."}
        offset: *offset
        limit: *limit

  - name: set_selection
    description: Select objects or components, or clear the selection.
    search_aliases: [select, deselect, pick, select faces]
    affinity: main
    group: extended
    annotations: {read_only_hint: false, destructive_hint: false, idempotent_hint: true, open_world_hint: false}
    input_schema:
      type: object
      additionalProperties: false
      required: [names]
      properties:
        names:
          type: array
          items: {type: string}
          maxItems: 1000
          description: Such as `ball` or `ball.f[0:3]`. An empty list selects nothing.
        add: {type: boolean, default: false, description: Keep what is selected already.}

  - name: new_scene
    description: Begin an empty scene. Refuses if there are unsaved changes. Cannot be undone.
    search_aliases: [new file, clear scene, start over, reset]
    affinity: main
    group: extended
    annotations: {read_only_hint: false, destructive_hint: true, idempotent_hint: false, open_world_hint: false}
    input_schema:
      type: object
      additionalProperties: false
      properties:
        discard_unsaved: &discard_unsaved
          type: boolean
          default: false
          description: Throw away unsaved changes. Ask the artist first.

  - name: open_scene
    description: >-
      Open a Maya scene file in place of the present one. Refuses if there are unsaved changes. Cannot be undone.
    search_aliases: [load scene, open file, ma, mb]
    affinity: main
    group: extended
    timeout_hint_secs: 600
    annotations: {read_only_hint: false, destructive_hint: true, idempotent_hint: false, open_world_hint: false}
    input_schema:
      type: object
      additionalProperties: false
      required: [path]
      properties:
        path: {type: string, description: An absolute path to a .ma or .mb file.}
        discard_unsaved: *discard_unsaved
        run_script_nodes: {type: boolean, default: false, description: Run the file's own code. Only if it is trusted.}

  - name: save_scene
    description: Save the scene, under its own name or a new one. Saving over any file, its own too, needs `overwrite`.
    search_aliases: [save file, save as, write scene]
    affinity: main
    group: extended
    timeout_hint_secs: 600
    annotations: {read_only_hint: false, destructive_hint: true, idempotent_hint: false, open_world_hint: false}
    input_schema:
      type: object
      additionalProperties: false
      properties:
        path: {type: string, description: "An absolute path that ends in .ma or .mb. By default, the scene's own."}
        overwrite: {type: boolean, default: false, description: Replace a file that exists.}
