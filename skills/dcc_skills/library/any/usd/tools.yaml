tools:
  - name: inspect_usd_stage
    description: Read the prims, layers, units and up-axis of a USD file.
    affinity: any
    annotations: &reads {read_only_hint: true, destructive_hint: false, idempotent_hint: true, open_world_hint: false}
    input_schema:
      type: object
      additionalProperties: false
      required: [input_path]
      properties:
        input_path: &path {type: string, description: An absolute path.}
        offset: &offset {type: integer, minimum: 0, default: 0}
        limit: {type: integer, minimum: 1, maximum: 100000, default: 50}

  - name: validate_usd_stage
    description: Run OpenUSD's validators on a USD file. The verdict is `valid`.
    affinity: any
    search_aliases: [usdchecker]
    annotations: *reads
    input_schema:
      type: object
      additionalProperties: false
      required: [input_path]
      properties:
        input_path: *path

  - name: convert_usd_stage
    description: Rewrite a USD file as usda, usdc or usdz.
    affinity: any
    annotations: &writes {read_only_hint: false, destructive_hint: true, idempotent_hint: false, open_world_hint: false}
    input_schema:
      type: object
      additionalProperties: false
      required: [input_path, output_path]
      properties:
        input_path: *path
        output_path: *path
        flatten: {type: boolean, default: false, description: Bake sublayers and references into one layer.}
        overwrite: &overwrite {type: boolean, default: false, description: Replace what exists.}

  - name: scene_info_json_to_stage
    description: Write a USD stage from JSON. It holds transforms, and no geometry.
    call_examples:
      - arguments:
          scene_info: {units: m, up_axis: Z, objects: [{name: Crate, location: [0, 0, 1]}]}
          output_path: /shots/layout.usda
    affinity: any
    annotations: *writes
    input_schema:
      type: object
      additionalProperties: false
      required: [scene_info, output_path]
      properties:
        scene_info:
          type: object
          description: Other keys, here and in an object, are stored and come back.
          required: [units, up_axis]
          properties:
            units:
              description: A name, or metres per unit.
              anyOf: [{enum: [mm, cm, m, km, in, ft, yd]}, {type: number, exclusiveMinimum: 0}]
            up_axis: {enum: ["Y", Z, "y", z]}
            fps: {type: number, exclusiveMinimum: 0}
            frame_range: {type: [array, "null"], items: {type: number}, minItems: 2, maxItems: 2}
            objects:
              type: array
              maxItems: 100000
              items:
                type: object
                description: The transform is relative to the parent, with angles in degrees.
                required: [name]
                properties:
                  name: {type: string, minLength: 1}
                  parent: {type: [string, "null"]}
                  location: &vector {type: array, items: {type: number}, minItems: 3, maxItems: 3}
                  rotation: *vector
                  rotation_order: {enum: [XYZ, XZY, YXZ, YZX, ZXY, ZYX]}
                  scale: *vector
                  pivot: *vector
                  matrix:
                    type: array
                    items: {type: array, items: {type: number}, minItems: 4, maxItems: 4}
                    minItems: 4
                    maxItems: 4
                    description: USD's four rows, in place of the rest of the transform.
                  hidden: {type: boolean}
        output_path: *path
        overwrite: *overwrite

  - name: stage_to_scene_info_json
    description: Read a USD stage back as JSON.
    affinity: any
    annotations: *reads
    input_schema:
      type: object
      additionalProperties: false
      required: [input_path]
      properties:
        input_path: *path
        offset: *offset
        limit: {type: integer, minimum: 1, maximum: 100000, default: 200}
