"""Clinical knowledge as YAML: concepts, sources, scores and studies."""
