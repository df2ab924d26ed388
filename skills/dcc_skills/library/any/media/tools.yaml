tools:
  - name: probe
    description: Read the codecs, resolution, duration and frame rate of a video or audio file.
    affinity: any
    search_aliases: [ffprobe, video length]
    annotations: &reads {read_only_hint: true, destructive_hint: false, idempotent_hint: true, open_world_hint: false}
    input_schema:
      type: object
      additionalProperties: false
      required: [input_path]
      properties:
        input_path: &path {type: string, description: An absolute path.}

  - name: sequence_to_mp4
    description: Encode numbered image files as an H.264 video. An odd side is padded by one pixel.
    affinity: any
    execution: async
    search_aliases: [image sequence to movie, mp4 from frames]
    annotations: &writes {read_only_hint: false, destructive_hint: true, idempotent_hint: false, open_world_hint: false}
    input_schema:
      type: object
      additionalProperties: false
      required: [input_pattern, output_path]
      properties:
        input_pattern:
          type: string
          description: "The absolute path of any one frame, or with ####, %04d, $F4 or * for the number. Padding is ignored."
        output_path: *path
        fps: {type: number, minimum: 0.01, maximum: 1000, default: 24}
        start_frame: {type: integer}
        end_frame: {type: integer}
        gaps:
          enum: [hold, skip, error]
          default: error
          description: For a missing frame, repeat the one before, leave it out, or refuse.
        crf: &crf {type: integer, minimum: 0, maximum: 51, default: 18, description: Lower is better and larger.}
        overwrite: &overwrite {type: boolean, default: false, description: Replace what exists.}

  - name: transcode
    description: Convert a video or audio file to another format or codec.
    affinity: any
    execution: async
    annotations: *writes
    input_schema:
      type: object
      additionalProperties: false
      required: [input_path, output_path]
      properties:
        input_path: *path
        output_path: {type: string, description: "Absolute. Ends in .mp4, .mov, .mkv, .webm, .wav, .flac, .mp3 or .m4a."}
        codec: {enum: [h264, h265, vp9, prores], description: "By default h264, or vp9 for .webm."}
        crf: *crf
        width: {type: integer, minimum: 2, maximum: 16384}
        fps: &fps {type: number, minimum: 0.01, maximum: 1000}
        overwrite: *overwrite

  - name: extract_frames
    description: Split a video file into numbered pictures.
    affinity: any
    execution: async
    annotations: *writes
    input_schema:
      type: object
      additionalProperties: false
      required: [input_path, output_dir]
      properties:
        input_path: *path
        output_dir: {type: string, description: Absolute. It is made if its parent exists.}
        prefix: {type: string, default: frame., maxLength: 200, pattern: '^[^/\\:]*$'}
        format: {enum: [png, jpg, tif], default: png}
        start_number: {type: integer, minimum: 0, default: 1}
        padding: {type: integer, minimum: 1, maximum: 12, default: 4}
        fps: *fps
        start_secs: &time {type: number, minimum: 0, default: 0}
        duration_secs: {type: number, exclusiveMinimum: 0}
        overwrite: *overwrite

  - name: thumbnail
    description: Take a small still from a video file.
    affinity: any
    annotations: *writes
    input_schema:
      type: object
      additionalProperties: false
      required: [input_path, output_path]
      properties:
        input_path: *path
        output_path: {type: string, description: Absolute. Ends in .png or .jpg.}
        time_secs: *time
        width: {type: integer, minimum: 1, maximum: 16384, default: 320}
        overwrite: *overwrite
