tools:
  - name: resize
    description: Resample a PNG, JPEG or other image file.
    search_aliases: [downsample image]
    affinity: any
    annotations: &writes {read_only_hint: false, destructive_hint: true, idempotent_hint: false, open_world_hint: false}
    input_schema:
      type: object
      additionalProperties: false
      required: [input_path, output_path]
      properties:
        input_path: &path {type: string, description: An absolute path.}
        output_path: &output {type: string, description: "Absolute. Ends in .png, .jpg, .tif, .webp, .bmp or .tga."}
        width: &side {type: integer, minimum: 1, maximum: 65500}
        height: *side
        fit:
          enum: [contain, cover, stretch]
          default: contain
          description: With both sides given, fit inside them, fill them and crop, or distort.
        allow_8_bit: &allow {type: boolean, default: false, description: Let a 16-bit image become an 8-bit PNG or TIFF.}
        overwrite: &overwrite {type: boolean, default: false, description: Replace what exists.}

  - name: composite
    description: Lay one image file over another.
    affinity: any
    search_aliases: [watermark]
    annotations: *writes
    input_schema:
      type: object
      additionalProperties: false
      required: [base_path, overlay_path, output_path]
      properties:
        base_path: *path
        overlay_path: *path
        output_path: *output
        x: &offset {type: integer, minimum: -65500, maximum: 65500, default: 0, description: Pixels from the top left.}
        "y": *offset
        opacity: {type: number, minimum: 0, maximum: 1, default: 1}
        blend: {enum: [over, multiply, screen, add], default: over}
        allow_8_bit: *allow
        overwrite: *overwrite
