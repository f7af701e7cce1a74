# Has an overlay's `images` rewrite AGENT_IMAGE too, which names the operator's own image.
images:
  - kind: Deployment
    path: spec/template/spec/containers[]/env[]/value
